/** Buttons and colours on hunks. They are drawn over the text and never change it. */

import {
  CodeLens,
  EventEmitter,
  MarkdownString,
  OverviewRulerLane,
  Range,
  TabInputTextDiff,
  ThemeColor,
  languages,
  window,
  workspace,
} from "vscode";
import type { Command, Disposable, TextDocument, TextEditor } from "vscode";
import { setContext } from "../dialogs";
import type { Runs } from "../runs";
import { count, joined, noIcons, oneLine } from "../words";
import { REVIEW, STEP, addressOf, uriOf } from "./documents";
import type { Placed, Placement } from "./placement";

export const FLAGGED = "This file runs by itself, outside the jail. Read it before you accept it.";

const TALL = 20;

const color = (id: string) => new ThemeColor(id);
/** A lens drops an ordinary space after its icon. */
const spaced = (title: string) => title.replace(/^(\$\([\w-]+\)) /, "$1\u00a0");
const wholeLine = { isWholeLine: true, overviewRulerLane: OverviewRulerLane.Left };

/** Whether the document is the hidden left side of a review, where lenses would leave gaps. */
function isUnderReview(document: TextDocument): boolean {
  const editors = window.visibleTextEditors.map((editor) => editor.document.uri);
  const inTab = window.tabGroups.all.some(({ activeTab }) => {
    const input = activeTab?.input;
    return (
      input instanceof TabInputTextDiff &&
      input.modified.scheme === REVIEW &&
      input.original.path === document.uri.path
    );
  });
  return inTab || editors.some((uri) => uri.scheme === REVIEW && uri.path === document.uri.path);
}

/**
 * The lines that a hunk's buttons go above. In a diff, the hunk's first line would put them between
 * the red and the green, so there they follow the hunk. A tall one has them at both ends.
 */
function anchors({ hunk, start, end }: Placed, inReview: boolean, lineCount: number): number[] {
  const follows = inReview && hunk.kind === "text" && hunk.state === "pending";
  const lines = !follows ? [start] : end - start > TALL ? [start, end] : [end];
  return lines.map((line) => Math.min(line, lineCount - 1));
}

export class Marks {
  private readonly redraw = new EventEmitter<void>();
  readonly onDidChangeCodeLenses = this.redraw.event;

  private readonly removed = window.createTextEditorDecorationType({
    ...wholeLine,
    backgroundColor: color("diffEditor.removedLineBackground"),
    overviewRulerColor: color("editorOverviewRuler.modifiedForeground"),
  });
  private readonly added = window.createTextEditorDecorationType({
    isWholeLine: true,
    backgroundColor: color("diffEditor.insertedLineBackground"),
    borderColor: color("editorGutter.addedBackground"),
    borderStyle: "solid",
    borderWidth: "0 0 0 2px",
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
    borderColor: color("editorWarning.foreground"),
    borderStyle: "solid",
    borderWidth: "0 0 0 3px",
    overviewRulerColor: color("editorOverviewRuler.warningForeground"),
  });

  constructor(
    private readonly placement: Placement,
    private readonly runs: Runs,
  ) {}

  register(): Disposable[] {
    const paint = () => {
      setContext("inReview", window.activeTextEditor?.document.uri.scheme === REVIEW);
      if (!window.activeTextEditor) setContext("hasHunks", false);
      for (const editor of window.visibleTextEditors) void this.decorate(editor);
    };
    const draw = () => {
      this.redraw.fire();
      paint();
    };
    return [
      languages.registerCodeLensProvider([{ scheme: "file" }, { scheme: REVIEW }], this),
      this.placement.changed.event(draw),
      window.onDidChangeVisibleTextEditors(draw),
      // A click on a lens moves the focus. New lenses in the middle of it would lose the click.
      window.onDidChangeActiveTextEditor(paint),
      workspace.onDidChangeTextDocument(({ document }) => {
        if (document.uri.scheme === REVIEW) draw();
      }),
    ];
  }

  async provideCodeLenses(document: TextDocument): Promise<CodeLens[]> {
    const inReview = document.uri.scheme === REVIEW;
    if (!inReview && isUnderReview(document)) return [];
    const hunks = (await this.placement.in(document)) ?? [];
    const several = new Set(hunks.map((each) => each.run)).size > 1;
    return hunks.flatMap((placed) => {
      const buttons = this.buttons(placed, inReview, several);
      return anchors(placed, inReview, document.lineCount).flatMap((line) =>
        buttons.map((command) => new CodeLens(new Range(line, 0, line, 0), command)),
      );
    });
  }

  private buttons({ run, file, hunk }: Placed, inReview: boolean, several: boolean): Command[] {
    const target = { run, path: file.path, hunk: hunk.id };
    const button = (title: string, command: string, tooltip: string, more = {}): Command => ({
      title: spaced(title),
      tooltip,
      command: `shepherd-ls.${command}`,
      arguments: [{ ...target, ...more }],
    });
    const label = (title: string, tooltip?: string): Command => ({
      title: spaced(title),
      tooltip,
      command: "",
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
      const title = joined(hunk.summary, several && oneLine(owner?.title ?? run, 40));
      buttons.push(button(`$(diff-single) ${noIcons(title)}`, "review", "Show the inline diff"));
    } else if (hunk.kind !== "text" || file.change === "added" || file.change === "deleted") {
      buttons.push(label(noIcons(hunk.summary)));
    }
    if (inReview && file.binary && file.change !== "deleted" && owner) {
      const uri = uriOf(STEP, owner, { path: file.path, step: owner.head ?? 0, raw: true });
      buttons.push({ title: spaced("$(eye) Open"), command: "vscode.open", arguments: [uri] });
    }
    if (file.flagged) buttons.push(label("$(shield) Runs by itself", FLAGGED));
    const last = hunk.comments.at(-1);
    if (last !== undefined) {
      const title = joined(
        hunk.comments.length > 1 && count(hunk.comments.length, "comment"),
        `“${oneLine(last, 60)}”`,
      );
      buttons.push(button(noIcons(title), "followUp", "Send the comments in a follow-up"));
    }
    return buttons;
  }

  private async decorate(editor: TextEditor): Promise<void> {
    const { document } = editor;
    const hunks = await this.placement.in(document);
    if (!hunks) return;
    const inReview = document.uri.scheme === REVIEW;
    if (editor === window.activeTextEditor) {
      setContext("hasHunks", hunks.length > 0 || (inReview && !addressOf(document.uri).current));
    }
    const lines = ({ start, end }: Placed) =>
      document.validateRange(
        new Range(start, 0, Math.max(start, end - 1), Number.MAX_SAFE_INTEGER),
      );
    // A diff editor has its own red and green.
    const own =
      inReview || isUnderReview(document)
        ? []
        : hunks.filter(({ hunk }) => hunk.state === "pending" && hunk.kind === "text");
    editor.setDecorations(this.removed, own.filter((each) => each.end > each.start).map(lines));
    editor.setDecorations(this.inserted, own.filter((each) => each.end === each.start).map(lines));
    const isNew = ({ file, hunk }: Placed) => file.change === "added" && hunk.state === "pending";
    const alone = inReview && editor.viewColumn !== undefined;
    editor.setDecorations(this.added, alone ? hunks.filter(isNew).map(lines) : []);
    editor.setDecorations(
      this.conflict,
      hunks
        .filter(({ hunk }) => hunk.state === "conflict")
        .map((placed) => ({
          range: lines(placed),
          hoverMessage: inReview ? agentsLines(placed) : undefined,
        })),
    );
  }
}

function agentsLines({ hunk }: Placed): MarkdownString {
  const diff = [...hunk.old.map((line) => `-${line}`), ...hunk.new.map((line) => `+${line}`)].join(
    "\n",
  );
  // No line can close the fence: each starts with a sign, and a lone CR would start another.
  return new MarkdownString("The agent's change:").appendCodeblock(
    diff.replaceAll("\r", " "),
    "diff",
  );
}
