/** Colours and hints on hunks. They are drawn over the text and never change it. */

import {
  DecorationRangeBehavior,
  OverviewRulerLane,
  Range,
  StatusBarAlignment,
  ThemeColor,
  window,
} from "vscode";
import type { DecorationOptions, Disposable, TextDocument, TextEditor } from "vscode";
import { setContext } from "../dialogs";
import { openFiles } from "../protocol";
import type { RunFile } from "../protocol";
import type { Runs } from "../runs";
import { count, joined, oneLine } from "../words";
import { Card, changeOf } from "./card";
import type { Decisions } from "./decisions";
import { REVIEW, isProposed } from "./documents";
import { activeView } from "./editors";
import { documentAt } from "./edits";
import { KEY_NAMES } from "./keys";
import { entries, position } from "./order";
import type { Placed, Placement } from "./placement";
import type { Review } from "./review";

const color = (id: string) => new ThemeColor(id);
const wholeLine = { isWholeLine: true, overviewRulerLane: OverviewRulerLane.Left };
/** The API has no field for padding or corners. */
const CHIP = "none; padding: 0 6px; border-radius: 3px";
const afterLine = { rangeBehavior: DecorationRangeBehavior.ClosedClosed };

/** The start of what a hunk would put in, to stand beside the user's line. */
function glimpse({ hunk }: Placed): string {
  if (hunk.label) return hunk.label;
  if (!hunk.new.length) return "→ nothing";
  const first = oneLine(hunk.new.find((line) => line.trim()) ?? "", 100) || "(blank line)";
  const more = hunk.new.length > 1 ? `  … ${count(hunk.new.length, "line")}` : "";
  return `${hunk.old.length ? "→" : "+"} ${first}${more}`;
}

export class Marks {
  private readonly card = new Card();
  private readonly status = window.createStatusBarItem("shepherd.hunk", StatusBarAlignment.Left, 1);

  private readonly removed = window.createTextEditorDecorationType({
    ...wholeLine,
    backgroundColor: color("diffEditor.removedLineBackground"),
    overviewRulerColor: color("editorOverviewRuler.modifiedForeground"),
  });
  private readonly added = window.createTextEditorDecorationType({
    isWholeLine: true,
    backgroundColor: color("diffEditor.insertedLineBackground"),
  });
  private readonly inserted = window.createTextEditorDecorationType({
    ...wholeLine,
    borderColor: color("editorGutter.addedBackground"),
    borderStyle: "solid",
    borderWidth: "2px 0 0 0",
    overviewRulerColor: color("editorOverviewRuler.addedForeground"),
  });
  private readonly conflict = window.createTextEditorDecorationType({
    ...wholeLine,
    backgroundColor: color("inputValidation.warningBackground"),
    overviewRulerColor: color("editorOverviewRuler.warningForeground"),
  });
  private readonly current = window.createTextEditorDecorationType({
    isWholeLine: true,
    borderColor: color("focusBorder"),
    borderStyle: "solid",
    borderWidth: "0 0 0 3px",
  });
  private readonly proposed = window.createTextEditorDecorationType({
    ...afterLine,
    after: {
      color: color("gitDecoration.addedResourceForeground"),
      backgroundColor: color("editor.background"),
      margin: "0 0 0 2em",
      textDecoration: CHIP,
    },
  });
  private readonly hint = window.createTextEditorDecorationType({
    ...afterLine,
    after: {
      color: color("button.foreground"),
      backgroundColor: color("button.background"),
      margin: "0 0 0 2em",
      textDecoration: `${CHIP}; font-size: 85%`,
    },
  });

  constructor(
    private readonly runs: Runs,
    private readonly placement: Placement,
    private readonly decisions: Decisions,
    private readonly review: Review,
  ) {
    this.status.name = "Shepherd: current hunk";
  }

  register(): Disposable[] {
    const paint = () => {
      this.showStatus();
      const document = window.activeTextEditor?.document;
      if (!document) setContext("hasHunks", false);
      else if (this.isChanged(document)) setContext("hasHunks", true);
      if (!this.review.current?.hunk || activeView() !== "file") this.card.hide();
      for (const editor of window.visibleTextEditors) void this.decorate(editor);
    };
    return [
      this.card,
      this.status,
      this.placement.changed.event(paint),
      this.decisions.changed.event(paint),
      this.review.changed.event(paint),
      window.onDidChangeVisibleTextEditors(paint),
      window.onDidChangeActiveTextEditor(paint),
    ];
  }

  /**
   * Whether a proposal changes the document, by the runs' own records. Its hunks cannot be placed
   * while the user types, and Alt+] must work right after that.
   */
  private isChanged(document: TextDocument): boolean {
    const isIt = (file: RunFile) =>
      document.uri.path.endsWith(file.location) && documentAt(file.uri) === document;
    return (
      isProposed(document) ||
      this.runs.all().some((run) => !run.attempt_of && openFiles(run).some(isIt))
    );
  }

  /** Where the review stands, and the keys that matter there. */
  private standing(): { where: string; keys: string } | undefined {
    const { current, isDone, keys } = this.review;
    const run = this.runs.find(current?.run);
    const { accept, discard, undo, save, next } = KEY_NAMES;
    if (!run || !current) return undefined;
    if (keys.isEditing)
      return { where: "Editing the proposal", keys: `${save} keep · ${accept} accept` };
    if (current.hunk)
      return { where: position(run, current), keys: `${accept} accept · ${discard} discard` };
    if (isDone) return { where: "All reviewed", keys: `${undo} undo · Esc close` };
    const left = entries(run).filter(({ hunk }) => this.decisions.isOpen(run.id, hunk));
    return { where: `${count(left.length, "hunk")} left`, keys: `${next} next` };
  }

  private showStatus(): void {
    const standing = this.standing();
    const text = joined(standing?.where, standing?.keys);
    if (text === this.status.text) return;
    this.status.text = text;
    this.status[standing ? "show" : "hide"]();
    setContext("isDone", this.review.isDone);
  }

  private async decorate(editor: TextEditor): Promise<void> {
    const { document } = editor;
    const placed = await this.placement.in(document);
    const isActive = editor === window.activeTextEditor;
    const inReview = document.uri.scheme === REVIEW;
    if (!placed) {
      if (inReview && document.isDirty) editor.setDecorations(this.hint, []);
      return;
    }
    const hunks = this.review.openAmong(placed);
    if (isActive) setContext("hasHunks", hunks.length > 0 || this.isChanged(document));

    const lines = ({ start, end }: Placed) =>
      document.validateRange(
        new Range(start, 0, Math.max(start, end - 1), Number.MAX_SAFE_INTEGER),
      );
    const beside = (line: number, contentText: string): DecorationOptions => {
      const { end } = document.lineAt(Math.min(line, document.lineCount - 1)).range;
      return { range: new Range(end, end), renderOptions: { after: { contentText } } };
    };
    const current = hunks.find((each) => this.review.isCurrent(each));
    const conflicts = hunks.filter(({ hunk }) => hunk.state === "conflict");
    // A diff editor has its own red and green.
    const own = inReview ? [] : hunks.filter(({ hunk }) => hunk.kind === "text");
    const clean = own.filter((each) => !conflicts.includes(each));
    const isNew = ({ file, hunk }: Placed) => file.change === "added" && hunk.state === "pending";
    const alone = inReview && editor.viewColumn !== undefined;

    editor.setDecorations(this.removed, clean.filter((each) => each.end > each.start).map(lines));
    editor.setDecorations(
      this.inserted,
      clean.filter(({ start, end }) => start === end).map(lines),
    );
    editor.setDecorations(this.added, alone ? hunks.filter(isNew).map(lines) : []);
    editor.setDecorations(this.conflict, inReview ? [] : conflicts.map(lines));
    editor.setDecorations(this.current, current ? [lines(current)] : []);
    editor.setDecorations(
      this.proposed,
      own
        .filter((each) => each !== current)
        .map((each) => ({ ...beside(each.start, glimpse(each)), hoverMessage: changeOf(each) })),
    );

    const standing = this.standing();
    const hint = joined(standing?.where, standing?.keys);
    const isDone = isActive && this.review.isDone;
    const line = inReview && current ? current.start : isDone && editor.selection.active.line;
    editor.setDecorations(this.hint, line === false || !hint ? [] : [beside(line, hint)]);
    if (current && isActive && !inReview) this.card.show(document, current, hint);
  }
}
