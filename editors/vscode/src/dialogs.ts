/** Messages and questions. All go through here, because any of them may quote an agent. */

import { commands, window } from "vscode";
import type { QuickPickItem } from "vscode";
import { lacksKey, noIcons, noLinks, oneLine } from "./words";

/** The user left a question unanswered. The command ends without a word. */
export class Cancelled extends Error {}

export type Buttons = Record<string, () => unknown>;

export const execute = (command: string, ...values: unknown[]): Thenable<unknown> =>
  commands.executeCommand(`shepherd-ls.${command}`, ...values);

const contexts = new Map<string, unknown>();

/** Views call this on every keystroke, so only a change is sent, unless `always`. */
export function setContext(key: string, value: unknown, always = false): void {
  if (!always && contexts.get(key) === value) return;
  contexts.set(key, value);
  void commands.executeCommand("setContext", `shepherd.${key}`, value);
}

export function tell(
  level: "Information" | "Warning" | "Error",
  text: string,
  buttons: Buttons = {},
): void {
  const shown = window[`show${level}Message`](noLinks(oneLine(text, 600)), ...Object.keys(buttons));
  void shown.then((choice) => reporting(() => choice && buttons[choice]?.()));
}

export function complain(text: string, buttons: Buttons = {}): void {
  const cure: Buttons = lacksKey(text) ? { "Set API key": () => execute("setKey") } : {};
  tell("Error", text, { ...cure, ...buttons });
}

/** Runs what the user asked for, and shows a failure as its one line. */
export async function reporting(work: () => unknown): Promise<unknown> {
  try {
    return await work();
  } catch (error) {
    if (!(error instanceof Cancelled))
      complain(error instanceof Error ? error.message : String(error));
    return undefined;
  }
}

export function answered<T>(answer: T | undefined): T {
  if (answer === undefined) throw new Cancelled();
  return answer;
}

interface Question {
  hint?: string;
  value?: string;
  optional?: boolean;
  password?: boolean;
  /** Tells this question from others with its title. */
  about?: string;
}

/** Answers that Escape or a refusal kept from being used. Their question offers them again. */
const unused = new Map<string, string>();

function prompt(title: string, question: Question, key: string): Promise<string | undefined> {
  const { hint = "", value = "", optional, password = false } = question;
  const box = window.createInputBox();
  Object.assign(box, { title, prompt: noLinks(hint), password, ignoreFocusOut: true });
  box.value = unused.get(key) ?? value;
  return new Promise<string | undefined>((resolve) => {
    box.onDidChangeValue((typed) => {
      box.validationMessage = undefined;
      if (typed.trim() && !password) unused.set(key, typed);
      else unused.delete(key);
    });
    box.onDidAccept(() => {
      if (optional || box.value.trim()) resolve(box.value.trim());
      else box.validationMessage = "Type an answer, or press Escape to cancel.";
    });
    box.onDidHide(() => resolve(undefined));
    box.show();
  }).finally(() => box.dispose());
}

export async function askFor<T>(
  title: string,
  question: Question,
  use: (text: string) => T | Promise<T>,
): Promise<T> {
  const key = JSON.stringify([title, question.about]);
  const result = await use(answered(await prompt(title, question, key)));
  unused.delete(key);
  return result;
}

export const ask = (title: string, question: Question = {}): Promise<string> =>
  askFor(title, question, (text) => text);

function plainItem<T extends QuickPickItem>(item: T): T {
  const plain = (text = "") => noIcons(oneLine(text));
  return {
    ...item,
    label: plain(item.label),
    description: plain(item.description),
    detail: plain(item.detail),
  };
}

export async function choose<T>(
  title: string,
  items: (QuickPickItem & { value: T })[],
): Promise<T> {
  const options = { title, matchOnDescription: true, ignoreFocusOut: true };
  return answered(await window.showQuickPick(items.map(plainItem), options)).value;
}

export async function confirm(question: string, detail: string, yes: string): Promise<void> {
  answered(await window.showWarningMessage(question, { modal: true, detail }, yes));
}
