/** Saving what an accept edited, exactly as it is, without touching a tab or the focus. */

import { Range, TextEdit, commands, window, workspace } from "vscode";
import type { TextDocument } from "vscode";
import { tell } from "../dialogs";

const isInFront = (document: TextDocument) => window.activeTextEditor?.document === document;

/**
 * The one command that skips formatters acts on the active tab. Any other document is saved in the
 * usual way, and what the formatters did is taken back by the listener that runs last.
 */
async function save(document: TextDocument): Promise<boolean> {
  if (isInFront(document)) {
    await commands.executeCommand("workbench.action.files.saveWithoutFormatting");
    return true;
  }
  const text = document.getText();
  const restore = workspace.onWillSaveTextDocument((event) => {
    // In front, the difference may be the user's typing.
    if (event.document !== document || isInFront(document) || document.getText() === text) return;
    const whole = new Range(0, 0, document.lineCount, 0);
    event.waitUntil(Promise.resolve([TextEdit.replace(whole, text)]));
  });
  try {
    return (await document.save()) || !document.isDirty;
  } finally {
    restore.dispose();
  }
}

/** Never rejects: a document that could not be saved stays unsaved, and the user is told. */
export async function saveAsIs(documents: TextDocument[]): Promise<void> {
  const dirty = documents.filter((document) => document.isDirty);
  const saved = await Promise.all(dirty.map((document) => save(document).catch(() => false)));
  const unsaved = dirty.filter((_, i) => !saved[i]).map(({ uri }) => workspace.asRelativePath(uri));
  if (unsaved.length)
    tell("Warning", `Edited but not saved: ${unsaved.join(", ")}. Save when ready.`);
}
