/** Saving what an accept edited, exactly as it is, without touching a tab or the focus. */

import { setTimeout } from "node:timers/promises";
import { commands, window, workspace } from "vscode";
import type { TextDocument } from "vscode";
import { tell } from "../dialogs";

const RELOAD_MS = 3000;
const OTHER_SAVE_MS = 10_000;

const isInFront = (document: TextDocument) => window.activeTextEditor?.document === document;

async function waitUntil(holds: () => boolean, patience: number): Promise<void> {
  const deadline = Date.now() + patience;
  while (!holds() && Date.now() < deadline) await setTimeout(20);
}

/**
 * The one command that skips formatters acts on the active tab. Any other document is saved in the
 * usual way, and if a formatter changed it, the exact text is written over that for it to reload.
 */
async function save(document: TextDocument): Promise<boolean> {
  const [text, wasInFront] = [document.getText(), isInFront(document)];
  if (wasInFront) await commands.executeCommand("workbench.action.files.saveWithoutFormatting");
  else await document.save();

  // In front, a difference may be the user's typing, which is theirs to save.
  const isTypedIn = () => (wasInFront || isInFront(document)) && document.getText() !== text;
  // The editor ignores a save while another, such as an automatic one, waits for the extensions
  // that take part in it. That other save then writes our text.
  await waitUntil(() => !document.isDirty || isTypedIn(), OTHER_SAVE_MS);
  if (isTypedIn()) return true;
  if (document.isDirty) return false;
  if (document.getText() === text) return true;

  const { uri, encoding, version } = document;
  await workspace.fs.writeFile(uri, await workspace.encode(text, { encoding }));
  // The next decision must not be planned against the formatted text.
  await waitUntil(() => document.version !== version, RELOAD_MS);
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
