/** Starting runs: from a prompt, a task, a command or a problem. */

import { QuickPickItemKind, ThemeIcon, Uri, window, workspace } from "vscode";
import type { Memento, QuickPickItem } from "vscode";
import { answered, ask, choose, plainItem } from "../dialogs";
import type { Notices } from "../notices";
import type { Json, Run, Task } from "../protocol";
import type { Runs } from "../runs";
import type { Server } from "../server";
import { granted, joined } from "../words";
import { contextOf, currentFolder, describe, fileEditor, problemsIn } from "./context";
import { DEMO } from "./demo";
import { askArguments } from "./parameters";
import { SUPERVISIONS } from "./supervision";
import type { Supervision } from "./supervision";

interface Item extends QuickPickItem {
  /** A built-in task that takes the typed text as its prompt. */
  prompted?: string;
  task?: Task;
  supervision?: Supervision;
}

export class Launcher {
  constructor(
    private readonly server: Server,
    private readonly runs: Runs,
    private readonly notices: Notices,
    private readonly memory: Memento,
  ) {}

  async start(argument: Json): Promise<Run> {
    const folder = typeof argument.folder === "string" ? Uri.parse(argument.folder) : undefined;
    const model = workspace.getConfiguration("shepherd", folder).get<string>("model") || undefined;
    const usesModel = !argument.command && !argument.script;
    return this.notices.follow(
      await this.runs.command("run", { ...(usesModel && { model }), ...argument }),
    );
  }

  async runTask(): Promise<void> {
    const editor = fileEditor();
    const context = editor && contextOf(editor);
    const folder = await currentFolder();
    await this.server.ready();
    const tasks = this.server.request("tasks", { folder });
    const { item, typed, supervised } = answered(
      await pick(joined("Run agent task", context && describe(context)), tasks),
    );

    let { supervision } = item;
    let work: { task?: string; prompt?: string; args?: Json };
    if (item.task) {
      work = { task: item.task.name, args: await askArguments(runnable(item.task), await tasks) };
      if (supervised) {
        const ways = SUPERVISIONS.filter((each) => !each.promptOnly);
        supervision = await choose(
          `Run ${item.task.name}`,
          ways.map((value) => ({ ...asItem(value), value })),
        );
      }
    } else {
      const question =
        item.prompted === "ask" ? "What do you want to know?" : "What should the agent do?";
      work = { task: item.prompted, prompt: typed || (await ask(question)) };
    }
    await this.start({
      folder,
      context,
      ...work,
      ...(await supervision?.ask(this.server, this.memory, work.prompt)),
    });
  }

  async runCommand(): Promise<void> {
    const folder = await currentFolder();
    await this.server.ready();
    const command = await ask("Run command as proposal", {
      hint: "It runs in the jail, and what it changes becomes a proposal.",
      value: this.memory.get("command"),
    });
    await this.memory.update("command", command);
    await this.start({ folder, command });
  }

  async fixProblem(): Promise<void> {
    const editor = fileEditor();
    const all = editor ? problemsIn(editor) : [];
    if (!editor || !all.length)
      throw new Error("This file has no errors or warnings. Open one that has.");
    const { line } = editor.selection.active;
    let problems = all.filter(({ range }) => range.start.line <= line && line <= range.end.line);
    if (!problems.length) {
      problems = await choose("Fix which problem?", [
        ...all.map((each) => ({
          label: each.message,
          description: `line ${each.range.start.line + 1}`,
          value: [each],
        })),
        ...(all.length > 1 ? [{ label: "All of them", value: all }] : []),
      ]);
    }
    const prompt = `Fix: ${problems.map((each) => each.message).join("; ")}`;
    await this.start({
      folder: await currentFolder(),
      prompt,
      context: contextOf(editor, problems),
    });
  }

  async demo(): Promise<void> {
    await this.start({ folder: await currentFolder(), ...DEMO });
  }

  /** The arguments of the task that a Run lens or a code action names. */
  async argumentsFor({ task: name, folder }: Json): Promise<Json> {
    const tasks = await this.server.request("tasks", { folder: String(folder) });
    const task = tasks.find((each) => each.name === name);
    if (!task) throw new Error(`There is no task ${String(name)} yet. Save its file first.`);
    return askArguments(runnable(task), tasks);
  }
}

function runnable(task: Task): Task {
  const [problem] = task.problems;
  if (problem) throw new Error(`${task.name} cannot run. ${problem.message}`);
  return task;
}

const asItem = ({ label, description, icon }: Supervision): QuickPickItem => ({
  label,
  description,
  iconPath: new ThemeIcon(icon),
});

function taskItem(task: Task): Item {
  const [problem] = task.problems;
  return plainItem({
    task,
    label: task.name,
    description: task.doc.split("\n")[0],
    detail: problem?.message ?? (joined(...task.grants.map(granted)) || "workspace: read-only"),
    iconPath: new ThemeIcon(problem ? "error" : "symbol-method"),
    buttons: [{ iconPath: new ThemeIcon("shield"), tooltip: "Run supervised…" }],
  });
}

/** One box for both: what is typed is a prompt, unless it picks out a task. */
function pick(title: string, tasks: Promise<Task[]>) {
  const separator = (label: string): Item => ({ label, kind: QuickPickItemKind.Separator });
  const fixed: Item[] = [
    {
      label: "Edit",
      description: "propose the change that you type",
      iconPath: new ThemeIcon("sparkle"),
      prompted: "edit",
    },
    {
      label: "Ask",
      description: "answer a question, read-only",
      iconPath: new ThemeIcon("question"),
      prompted: "ask",
    },
    ...SUPERVISIONS.map((supervision) => ({ ...asItem(supervision), supervision })),
  ].map((item) => ({ ...item, alwaysShow: true }));

  const picker = window.createQuickPick<Item>();
  Object.assign(picker, {
    title,
    placeholder: "Type what the agent should do, or pick a task",
    items: fixed,
    busy: true,
    ignoreFocusOut: true,
  });
  return new Promise<{ item: Item; typed: string; supervised?: boolean } | undefined>(
    (resolve, reject) => {
      tasks.then((all) => {
        const named = all.filter(
          (task) => task.origin !== "builtin" || !fixed.some((item) => item.prompted === task.name),
        );
        picker.items = [...fixed, separator("tasks"), ...named.map(taskItem)];
        picker.busy = false;
      }, reject);
      picker.onDidAccept(() => {
        const item = picker.selectedItems[0] ?? fixed[0];
        resolve(item && { item, typed: picker.value.trim() });
      });
      picker.onDidTriggerItemButton(({ item }) => resolve({ item, typed: "", supervised: true }));
      picker.onDidHide(() => resolve(undefined));
      picker.show();
    },
  ).finally(() => picker.dispose());
}
