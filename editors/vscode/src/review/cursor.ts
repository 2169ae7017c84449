/** Putting the cursor on a hunk, and noticing when the user moves it themselves. */

import {
  EventEmitter,
  Range,
  Selection,
  TextEditorRevealType,
  TextEditorSelectionChangeKind,
  window,
} from "vscode";
import type { TextDocument, TextEditor } from "vscode";
import { activeView } from "./editors";
import type { Edits } from "./edits";

export class Cursor {
  /** The user moved the cursor, typed, or turned to another editor. */
  readonly moved = new EventEmitter<"cursor" | "typing" | "editor">();
  /** The lines that we sent it to. The editor reports those moves too, some time later. */
  private readonly sentTo = new Set<number>();
  private opening = 0;
  /** The last of them, until the editor has reported it. */
  private underWay?: number;
  private front: TextDocument | "review" | undefined = window.activeTextEditor?.document;

  constructor(edits: Edits) {
    window.onDidChangeTextEditorSelection(({ textEditor, kind, selections }) => {
      if (textEditor !== window.activeTextEditor || kind === undefined) return;
      const line = selections[0]?.active.line ?? 0;
      if (line === this.underWay) this.underWay = undefined;
      const isEcho = this.opening > 0 || this.sentTo.has(line);
      if (kind === TextEditorSelectionChangeKind.Command && isEcho) return;
      this.sentTo.clear();
      // A move of ours that this one overtook is still to be reported.
      if (this.underWay !== undefined) this.sentTo.add(this.underWay);
      this.underWay = undefined;
      this.moved.fire("cursor");
    });
    edits.typed.event((document) => {
      if (document === window.activeTextEditor?.document) this.moved.fire("typing");
    });
    const turned = () => {
      const document = window.activeTextEditor?.document;
      // A review has no editor for a moment as it turns to another file.
      const front = document ?? (activeView() === "file" ? undefined : "review");
      if (front === this.front) return;
      this.front = front;
      if (!this.opening && front !== "review") this.moved.fire("editor");
    };
    window.onDidChangeActiveTextEditor(turned);
    window.tabGroups.onDidChangeTabs(turned);
  }

  /** Whatever becomes of the editors and their cursors meanwhile is not the user's doing. */
  async whileOpening(open: (sendingTo: (line: number) => void) => Promise<void>): Promise<void> {
    this.opening += 1;
    try {
      await open((line) => this.sentTo.add(line));
    } finally {
      this.opening -= 1;
    }
  }

  /** `height` is how many lines from there on should come into sight. */
  put(editor: TextEditor, line: number, height: number, reveal: boolean): void {
    this.sentTo.add(line);
    if (editor.selection.active.line !== line || (this.underWay ?? line) !== line) {
      this.underWay = line;
      editor.selection = new Selection(line, 0, line, 0);
    } else if (!reveal) return;
    const range = new Range(line, 0, line + height, 0);
    editor.revealRange(range, TextEditorRevealType.InCenterIfOutsideViewport);
  }
}
