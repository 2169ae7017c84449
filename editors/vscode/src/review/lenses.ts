/**
 * The buttons on each hunk.
 *
 * Before the editor asks for lenses it pauses for as long as its last answers took, in any file,
 * and each word of a change starts that pause again. So one slow answer, as while the server
 * starts, would hold back the buttons of every review after it.
 */

import { setTimeout as sleep } from "node:timers/promises";
import { CodeLens, EventEmitter, Range, commands, languages, window } from "vscode";
import type { CancellationToken, Command, Disposable, TextDocument } from "vscode";
import type { Runs } from "../runs";
import { count, joined, noIcons, oneLine } from "../words";
import { FLAGGED } from "./decisions";
import type { Decisions } from "./decisions";
import { REVIEW, STEP, isProposed, uriOf } from "./documents";
import type { Editors } from "./editors";
import type { Placed, Placement } from "./placement";

const TALL = 20;
const PROMPT_MS = 100;
const FIRST_REMINDER_MS = 500;
const REMINDERS = 5;

/** A lens drops an ordinary space after its icon. */
const spaced = (title: string) => title.replace(/^(\$\([\w-]+\)) /, "$1\u00a0");

const label = (title: string, tooltip?: string): Command => ({ title, tooltip, command: "" });

/**
 * The lines that a hunk's buttons go above. In a diff, the hunk's first line would put them between
 * the red and the green, so there they follow the hunk. A tall one has them at both ends.
 */
function anchors({ hunk, start, end }: Placed, inReview: boolean, lineCount: number): number[] {
  const follows = inReview && hunk.kind === "text";
  const lines = !follows ? [start] : end - start > TALL ? [start, end] : [end];
  return lines.map((line) => Math.min(line, lineCount - 1));
}

class Button extends CodeLens {
  constructor(
    line: number,
    readonly does: Command,
  ) {
    super(new Range(line, 0, line, 0));
  }
}

export class Lenses {
  private readonly redraw = new EventEmitter<void>();
  readonly onDidChangeCodeLenses = this.redraw.event;
  private readonly bound = new Map<string, string>();
  /** The documents in sight for which the editor has yet to ask since the last change. */
  private unasked = new Set<TextDocument>();
  private reminder: NodeJS.Timeout | undefined;
  /** When the editor's pause last began, and how long it last took. */
  private readonly pause = { began: 0, took: 0 };
  private readonly withButtons = new WeakSet<TextDocument>();

  constructor(
    private readonly runs: Runs,
    private readonly placement: Placement,
    private readonly decisions: Decisions,
    private readonly editors: Editors,
  ) {}

  register(): Disposable[] {
    return [
      languages.registerCodeLensProvider([{ scheme: "file" }, { scheme: REVIEW }], this),
      this.placement.changed.event(() => this.renew()),
      this.decisions.changed.event(() => this.renew()),
      window.onDidChangeVisibleTextEditors(() => this.expectAsking()),
    ];
  }

  private renew(): void {
    this.redraw.fire();
    this.expectAsking();
  }

  /**
   * An editor asks for lenses a moment after a change, and forgets to if it loses the focus in that
   * moment, as to the conversation's box. No event tells of that, so it is reminded until it asks.
   */
  private expectAsking(): void {
    const shown = window.visibleTextEditors.map(({ document }) => document);
    this.unasked = new Set(shown.filter((each) => each.uri.scheme === "file" || isProposed(each)));
    const remind = (wait: number, left: number) => {
      this.pause.began = Date.now();
      if (!left) return;
      this.reminder = setTimeout(() => {
        if (!this.unasked.size) return;
        this.redraw.fire();
        remind(2 * wait, left - 1);
      }, wait);
    };
    clearTimeout(this.reminder);
    remind(Math.max(FIRST_REMINDER_MS, 1.5 * this.pause.took), REMINDERS);
  }

  async provideCodeLenses(document: TextDocument, token: CancellationToken): Promise<Button[]> {
    const inReview = document.uri.scheme === REVIEW;
    if (this.unasked.delete(document)) this.pause.took = Date.now() - this.pause.began;
    const hunks = await this.hunksIn(document, token);
    if (token.isCancellationRequested) return [];
    this.withButtons[hunks.length ? "add" : "delete"](document);
    const several = new Set(hunks.map((each) => each.run)).size > 1;
    return hunks
      .filter(({ run, hunk }) => this.decisions.isOpen(run, hunk))
      .flatMap((placed) => {
        const buttons = this.buttons(placed, inReview, several);
        return anchors(placed, inReview, document.lineCount).flatMap((line) =>
          buttons.map((command) => new Button(line, command)),
        );
      });
  }

  /** Old buttons stay, and work, while this waits. With none to keep, it does not wait long. */
  private async hunksIn(document: TextDocument, token: CancellationToken): Promise<Placed[]> {
    const settled = this.placement.settledIn(document, () => !token.isCancellationRequested);
    if (this.withButtons.has(document)) return settled;
    const hunks = await Promise.race([settled, sleep(PROMPT_MS)]);
    if (!hunks) void settled.then((late) => late.length > 0 && this.renew());
    return hunks ?? [];
  }

  /**
   * The editor forgets a lens's arguments when it asks for new lenses, well before it draws them,
   * and a click in between is lost. So each button gets a command of its own, which needs none.
   */
  resolveCodeLens(button: Button): Button {
    const { title, tooltip, command, arguments: values = [] } = button.does;
    const key = JSON.stringify([command, values]);
    if (command && !this.bound.has(key)) {
      const id = `_shepherd-ls.lens.${this.bound.size}`;
      commands.registerCommand(id, () =>
        commands.executeCommand(command, ...(values as unknown[])),
      );
      this.bound.set(key, id);
    }
    button.command = { title: spaced(title), tooltip, command: this.bound.get(key) ?? "" };
    return button;
  }

  private buttons({ run, file, hunk }: Placed, inReview: boolean, several: boolean): Command[] {
    const target = { run, path: file.path, hunk: hunk.id };
    const button = (title: string, command: string, tooltip: string, more = {}): Command => ({
      title,
      tooltip,
      command: `shepherd-ls.${command}`,
      arguments: [{ ...target, ...more }],
    });
    const owner = this.runs.find(run);
    const buttons =
      hunk.state === "conflict"
        ? [
            label("$(warning) Conflict", hunk.reason),
            button("Keep mine", "discardHunk", "Discard the agent's change"),
            button("Take the agent's", "acceptHunk", "Replace your lines", { resolve: "theirs" }),
            button("More…", "acceptHunk", "Write conflict markers, or have the agent redo it"),
          ]
        : [
            button("$(check) Accept", "acceptHunk", "Apply this hunk to your file"),
            button("$(close) Discard", "discardHunk", "Drop this hunk"),
            button("$(comment) Comment", "comment", "Leave a remark for the next follow-up"),
          ];
    if (!inReview) {
      const title = joined(`Show ${hunk.summary}`, several && owner && this.editors.nameOf(owner));
      buttons.push(button(`$(eye) ${noIcons(title)}`, "showHunk", "Read the change here"));
    } else if (hunk.kind !== "text" || file.change === "added" || file.change === "deleted") {
      buttons.push(label(noIcons(hunk.summary)));
    } else if (hunk.label) buttons.push(label(`$(whitespace) ${noIcons(hunk.label)}`));
    if (inReview && file.binary && file.change !== "deleted" && owner) {
      const uri = uriOf(STEP, owner, { path: file.path, step: owner.head ?? 0, raw: true });
      buttons.push({ title: "$(eye) Open", command: "vscode.open", arguments: [uri] });
    }
    if (file.flagged) buttons.push(label("$(shield) Runs by itself", FLAGGED));
    const last = hunk.comments.at(-1);
    if (last !== undefined) {
      const title = joined(
        hunk.comments.length > 1 && count(hunk.comments.length, "comment"),
        `“${oneLine(last, 40)}”`,
      );
      buttons.push(button(noIcons(title), "editComment", "Edit, remove or send the comments"));
    }
    if (typeof hunk.step === "number") {
      const { step, why } = hunk;
      const title = `$(git-commit) Step ${step}${why && `: ${noIcons(oneLine(why, inReview ? 56 : 40))}`}`;
      const redo = `Redo from step ${step}, with a comment`;
      // A command run as a proposal has no agent to ask.
      if (owner?.task !== "exec") buttons.push(button("$(debug-restart) Redo", "redo", redo));
      buttons.push(
        button(title, "showTrace", `${why}\nShow this step in the trace`.trim(), { step }),
      );
    }
    return buttons;
  }
}
