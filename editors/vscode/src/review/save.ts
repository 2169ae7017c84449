/** Saving what an accept edited, exactly as it is, without touching a tab or the focus. */

import { setTimeout } from "node:timers/promises";
import { commands, window, workspace } from "vscode";
import type { TextDocument } from "vscode";
import { tell } from "../dialogs";

const RELOAD_MS = 3000;
const TRIES = 4;

const isInFront = (document: TextDocument) => window.activeTextEditor?.document === document;

/**
 * The one command that skips formatters acts on the active tab. Any other document is saved in the
 * usual way, and if a formatter changed it, the exact text is written over that for it to reload.
 */
async function save(document: TextDocument): Promise<boolean> {
  if (isInFront(document)) {
    await commands.executeCommand("workbench.action.files.saveWithoutFormatting");
    return true;
  }
  const text = document.getText();
  // Auto save, or a change of focus, starts a save of its own, and that can cancel ours.
  for (let tries = 1; !(await document.save()) && document.isDirty; tries++) {
    if (tries === TRIES) return false;
    await setTimeout(100 * tries);
  }
  // In front, the difference may be the user's typing.
  if (document.getText() === text || isInFront(document) || document.isDirty) return true;
  const { uri, encoding, version } = document;
  await workspace.fs.writeFile(uri, await workspace.encode(text, { encoding }));
  // The next decision must not be planned against the formatted text.
  const deadline = Date.now() + RELOAD_MS;
  while (document.version === version && Date.now() < deadline) await setTimeout(20);
  return true;
}

/** Never rejects: a document that could not be saved stays unsaved, and the user is told. */
export async function saveAsIs(documents: TextDocument[]): Promise<void> {
  const dirty = documents.filter((document) => document.isDirty);
  const saved = await Promise.all(dirty.map((document) => save(document).catch(() => false)));
  const unsaved = dirty.filter((_, i) => !saved[i]).map(({ uri }) => workspace.asRelativePath(uri));
  if (unsaved.length)
    tell("Warning", `Edited but not saved: ${unsaved.join(", ")}. Save when ready.`);
}
