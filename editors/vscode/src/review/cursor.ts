/** Putting the cursor on a hunk, and noticing when the user moves it themselves. */

import {
  EventEmitter,
  Range,
  Selection,
  TextEditorRevealType,
  TextEditorSelectionChangeKind,
  window,
} from "vscode";
import type { TextEditor } from "vscode";
import type { Edits } from "./edits";

export class Cursor {
  /** The user moved the cursor, typed, or turned to another editor. */
  readonly moved = new EventEmitter<"cursor" | "typing" | "editor">();
  /** The lines that we sent it to. The editor reports those moves too, some time later. */
  private readonly sentTo = new Set<number>();
  private opening = 0;
  private editor = window.activeTextEditor?.document;

  constructor(edits: Edits) {
    window.onDidChangeTextEditorSelection(({ textEditor, kind, selections }) => {
      if (textEditor !== window.activeTextEditor || kind === undefined) return;
      const line = selections[0]?.active.line ?? 0;
      const isEcho = this.opening > 0 || this.sentTo.has(line);
      if (kind === TextEditorSelectionChangeKind.Command && isEcho) return;
      this.sentTo.clear();
      this.moved.fire("cursor");
    });
    edits.typed.event((document) => {
      if (document === window.activeTextEditor?.document) this.moved.fire("typing");
    });
    window.onDidChangeActiveTextEditor((editor) => {
      if (!editor || editor.document === this.editor) return;
      this.editor = editor.document;
      if (!this.opening) this.moved.fire("editor");
    });
  }

  /** Whatever becomes of the editors and their cursors meanwhile is not the user's doing. */
  async whileOpening(open: () => Promise<void>): Promise<void> {
    this.opening += 1;
    try {
      await open();
    } finally {
      this.opening -= 1;
    }
  }

  /** `height` is how many lines from there on should come into sight. */
  put(editor: TextEditor, line: number, height: number, reveal: boolean): void {
    this.sentTo.add(line);
    if (!reveal && editor.selection.active.line === line) return;
    editor.selection = new Selection(line, 0, line, 0);
    const range = new Range(line, 0, line + height, 0);
    editor.revealRange(range, TextEditorRevealType.InCenterIfOutsideViewport);
  }
}
