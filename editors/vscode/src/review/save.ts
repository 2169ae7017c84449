/** Saving what an accept edited, exactly as it is. */

import { TabInputText, TabInputTextDiff, Uri, commands, window, workspace } from "vscode";
import type { Tab, TextDocument } from "vscode";
import { tell } from "../dialogs";
import { REVIEW } from "./documents";

/**
 * `TextDocument.save` runs formatters and other on-save edits. The one command that skips them acts
 * on the active tab, so each document is brought there for a moment.
 */
const SAVE = "workbench.action.files.saveWithoutFormatting";

const activeTab = (): Tab | undefined => window.tabGroups.activeTabGroup.activeTab;

function isInFront(document: TextDocument): boolean {
  const input = activeTab()?.input;
  const uri =
    input instanceof TabInputTextDiff ? input.original : input instanceof TabInputText && input.uri;
  return String(uri) === String(document.uri);
}

/** A multi-file review saves all of its files at once: right, if no other file is unsaved. */
function isReviewOfOnly(uris: string[]): boolean {
  const named = uris.map((uri) => String(Uri.parse(uri)));
  return (
    window.activeTextEditor?.document.uri.scheme === REVIEW &&
    workspace.textDocuments.every(({ isDirty, uri }) => !isDirty || named.includes(String(uri)))
  );
}

/** Never rejects: a document that could not be saved stays unsaved, and the user is told. */
export async function saveAsIs(uris: string[]): Promise<void> {
  const group = window.tabGroups.activeTabGroup;
  const before = { tabs: [...group.tabs], active: activeTab() };
  const unsaved: string[] = [];
  if (isReviewOfOnly(uris)) await commands.executeCommand(SAVE).then(undefined, () => undefined);
  for (const uri of uris.map((each) => Uri.parse(each))) {
    try {
      const document = await workspace.openTextDocument(uri);
      if (!document.isDirty) continue;
      const shown = !isInFront(document);
      if (shown)
        await window.showTextDocument(document, {
          preview: false,
          preserveFocus: true,
          viewColumn: group.viewColumn,
        });
      // Had the user switched tabs just now, the command would save a file of theirs.
      if (!isInFront(document)) throw new Error("another tab is in front");
      await commands.executeCommand(SAVE);
      const tab = activeTab();
      if (shown && tab && !tab.isDirty && isInFront(document) && !before.tabs.includes(tab)) {
        await window.tabGroups.close(tab, true);
      }
    } catch {
      unsaved.push(workspace.asRelativePath(uri));
    }
  }
  const index = before.active ? group.tabs.indexOf(before.active) : -1;
  if (index >= 0 && activeTab() !== before.active && group.isActive) {
    await commands.executeCommand("workbench.action.openEditorAtIndex", index);
  }
  if (unsaved.length)
    tell("Warning", `Edited but not saved: ${unsaved.join(", ")}. Save when ready.`);
}
