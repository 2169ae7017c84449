/**
 * Who has the keys. Ctrl+Backspace and Ctrl+Z also edit text, so the review may take them only
 * while the user is plainly reviewing:
 *
 * - in a review tab, unless they are editing the proposed text;
 * - in their own file, from Alt+] until they type, move the cursor or press Escape;
 * - Ctrl+Z alone, in a file whose text is as a decision left it.
 *
 * The editor learns of this a moment late. A key that reaches us by mistake is handed back.
 * Alt+] sets `tookKeys` within the editor itself, so that the very next key counts. That is a
 * context apart from our `hasKeys`, or late news of giving the keys back would cancel it.
 * The bindings do not ask `inputFocus`: as one file gives way to the next it stays true, though
 * nothing has the focus, and keys would be lost.
 */

import { TextDocumentSaveReason, window, workspace } from "vscode";
import type { TextDocument } from "vscode";
import { setContext } from "../dialogs";
import { isProposed } from "./documents";
import { activeView } from "./editors";
import type { Edits } from "./edits";

export class Keys {
  private held = false;
  private editing = false;
  private readonly decided = new WeakMap<TextDocument, { run: string; text: string }>();

  constructor(edits: Edits) {
    edits.edited.event((document) => {
      const last = this.decided.get(document);
      if (last) this.noteDecision(document, last.run);
    });
    workspace.onDidChangeTextDocument(({ document }) => {
      if (this.decided.has(document)) this.publish();
    });
    workspace.onWillSaveTextDocument(({ document, reason }) => {
      // An automatic save comes in the middle of editing.
      if (isProposed(document) && reason === TextDocumentSaveReason.Manual) this.edit(false);
    });
    window.onDidChangeActiveTextEditor(() => this.publish());
    window.tabGroups.onDidChangeTabs(() => this.publish());
    this.publish();
  }

  get areHeld(): boolean {
    return this.held;
  }

  get isEditing(): boolean {
    return this.editing;
  }

  get areOurs(): boolean {
    return activeView() === "file" ? this.held : !this.editing;
  }

  /** The run whose decision was the last thing to happen to the file in front. */
  get undoable(): string | undefined {
    const document = window.activeTextEditor?.document;
    const last = document && this.decided.get(document);
    return last && last.text === document.getText() ? last.run : undefined;
  }

  hold(held: boolean): void {
    this.held = held;
    setContext("hasKeys", held);
  }

  /** Alt+] has reached us. From here on `hasKeys` alone says who has the keys. */
  take(): void {
    if (activeView() === "file") this.hold(true);
    setContext("tookKeys", false, true);
  }

  edit(editing: boolean): void {
    setContext("editing", editing);
    this.editing = editing;
  }

  noteDecision(document: TextDocument, run: string): void {
    this.decided.set(document, { run, text: document.getText() });
    this.publish();
  }

  forgetDecision(document: TextDocument): void {
    this.decided.delete(document);
    this.publish();
  }

  private publish(): void {
    setContext("inReview", activeView() !== "file");
    setContext("undoable", this.undoable !== undefined);
  }
}

const MAC = process.platform === "darwin";

/** As package.json binds them. */
export const KEY_NAMES = {
  accept: MAC ? "⌘↩" : "Ctrl+Enter",
  discard: MAC ? "⌘⌫" : "Ctrl+Backspace",
  undo: MAC ? "⌘Z" : "Ctrl+Z",
  save: MAC ? "⌘S" : "Ctrl+S",
  next: MAC ? "⌥]" : "Alt+]",
};

/** What the keys do when they are not ours. */
export const EDITING_COMMANDS = {
  accept: "editor.action.insertLineAfter",
  discard: MAC ? "deleteAllLeft" : "deleteWordLeft",
  comment: "editor.action.commentLine",
  undo: "undo",
};
