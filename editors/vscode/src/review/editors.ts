/** Opening a proposal in diff editors, and moving from hunk to hunk across its files. */

import { isUtf8 } from "node:buffer";
import { basename } from "node:path";
import {
  Range,
  Selection,
  TabInputText,
  TabInputTextDiff,
  TextEditorRevealType,
  Uri,
  commands,
  window,
  workspace,
} from "vscode";
import type { Tab, TextDocumentShowOptions } from "vscode";
import { openFiles } from "../protocol";
import type { Run, RunFile, Target } from "../protocol";
import type { Runs } from "../runs";
import { oneLine } from "../words";
import { REVIEW, addressOf, uriOf } from "./documents";
import type { Previews } from "./documents";
import type { Placement } from "./placement";

/**
 * Whether the user's own document can be the left side. Opening one that is not plain text would
 * make the editor re-encode it, or even out its line ends, on the save after an accept.
 */
async function opensExactly(uri: Uri): Promise<boolean> {
  if (workspace.textDocuments.some((each) => String(each.uri) === String(uri))) return true;
  try {
    const bytes = Buffer.from(await workspace.fs.readFile(uri));
    const endings = new Set(bytes.toString("latin1").match(/\r\n?|\n/g));
    return isUtf8(bytes) && !bytes.includes(0) && endings.size <= 1 && !endings.has("\r");
  } catch {
    return false;
  }
}

async function sides(run: Run, file: RunFile): Promise<[Uri, Uri]> {
  const own = Uri.parse(file.uri);
  const isEdit = file.change === "modified" && file.hunks.every((hunk) => hunk.kind === "text");
  const left =
    isEdit && (await opensExactly(own))
      ? own
      : uriOf(REVIEW, run, { path: file.path, current: true });
  return [left, uriOf(REVIEW, run, { path: file.path })];
}

function reviewed(tab: Tab | undefined): Target | undefined {
  const input = tab?.input;
  const uri =
    input instanceof TabInputTextDiff ? input.modified : input instanceof TabInputText && input.uri;
  return uri && uri.scheme === REVIEW ? addressOf(uri) : undefined;
}

export class Review {
  constructor(
    private readonly runs: Runs,
    private readonly previews: Previews,
    private readonly placement: Placement,
  ) {}

  /** The proposal and file in the active editor, with the hunk at the cursor if there is one. */
  async here(): Promise<Target | undefined> {
    const editor = window.activeTextEditor;
    if (!editor) return undefined;
    const { document, selection } = editor;
    const line = selection.active.line;
    const hunks = (await this.placement.in(document)) ?? [];
    const at = hunks.find(
      ({ start, end }) =>
        Math.min(start, document.lineCount - 1) <= line && line < Math.max(end, start + 1),
    );
    if (at) return { run: at.run, path: at.file.path, hunk: at.hunk.id };
    if (document.uri.scheme === REVIEW) {
      const { run, path } = addressOf(document.uri);
      return { run, path };
    }
    return hunks[0] && { run: hunks[0].run, path: hunks[0].file.path };
  }

  /** The inline diff of one file: the target's, or else the first with something to decide. */
  async open(target: Target, options: TextDocumentShowOptions = {}): Promise<void> {
    const run = this.runs.get(target.run);
    const active = String(window.activeTextEditor?.document.uri);
    const pending = openFiles(run);
    const file = target.path
      ? run.files.find((each) => each.path === target.path)
      : (pending.find((each) => String(Uri.parse(each.uri)) === active) ?? pending[0]);
    if (!file) throw new Error(`“${run.title}” has nothing left to review.`);
    if (!pending.includes(file)) return this.openFile({ run: run.id, path: file.path });

    const hunks = (await this.previews.get({ run: run.id, path: file.path }))?.hunks ?? [];
    const line = (hunks.find((each) => each.id === target.hunk) ?? hunks[0])?.preview_start ?? 0;
    const what = {
      modified: "proposal",
      added: "new file",
      deleted: "deleted",
      renamed: `was ${file.old_path ?? ""}`,
    };
    const title = `${basename(file.path)} (${what[file.change]})`;
    const how = { selection: new Range(line, 0, line, 0), ...options };
    const [left, right] = await sides(run, file);
    // A diff against nothing would begin with a red line that no file ever had.
    if (file.change === "added" && file.state === "pending")
      await commands.executeCommand("vscode.open", right, how, title);
    else await commands.executeCommand("vscode.diff", left, right, title, how);
  }

  async openAll(target: Target): Promise<void> {
    const run = this.runs.get(target.run);
    const files = openFiles(run);
    if (!files.length) throw new Error(`“${run.title}” has nothing left to review.`);
    const resources = await Promise.all(
      files.map(async (file) => {
        const [left, right] = await sides(run, file);
        return [right, left, right];
      }),
    );
    await commands.executeCommand("vscode.changes", oneLine(run.title, 40), resources);
  }

  async openFile(target: Target): Promise<void> {
    const file = this.runs.get(target.run).files.find((each) => each.path === target.path);
    const uri = file && Uri.parse(file.uri);
    if (!uri || !(await exists(uri)))
      throw new Error(`${target.path ?? "That file"} is not in the workspace.`);
    await commands.executeCommand("vscode.open", uri);
  }

  /** To the next or the previous hunk; past the file's last one, into the next file. */
  async move(target: Target, direction: 1 | -1): Promise<void> {
    const editor = window.activeTextEditor;
    const inOrder = <T>(items: T[]) => (direction > 0 ? items : items.toReversed());
    if (editor && target.path) {
      const { document, selection } = editor;
      const hunks = (await this.placement.in(document)) ?? [];
      const lineOf = (start: number) => Math.min(start, document.lineCount - 1);
      const next = inOrder(hunks).find(
        ({ start }) => (lineOf(start) - selection.active.line) * direction > 0,
      );
      if (next) {
        editor.selection = new Selection(lineOf(next.start), 0, lineOf(next.start), 0);
        editor.revealRange(editor.selection, TextEditorRevealType.InCenterIfOutsideViewport);
        return;
      }
    }
    const file = this.fileAfter(target, direction);
    if (!file) throw new Error(`“${this.runs.get(target.run).title}” has nothing left to review.`);
    const hunks = (await this.previews.get({ run: target.run, path: file.path }))?.hunks ?? [];
    await this.open({ run: target.run, path: file.path, hunk: inOrder(hunks)[0]?.id });
  }

  /** After a decision: on to the next hunk, and away from reviews that have nothing left. */
  async advance(target: Target, wasAt: number): Promise<void> {
    const run = this.runs.get(target.run);
    const isSpent = (tab: Tab) => {
      const shown = reviewed(tab);
      return shown?.run === run.id && !openFiles(run).some((file) => file.path === shown.path);
    };
    const active = window.tabGroups.activeTabGroup.activeTab;
    const shown = reviewed(active);
    if (active && shown?.run === run.id) {
      if (!isSpent(active)) {
        if (shown.path !== target.path || !target.hunk) return;
        const { hunks = [] } = run.files.find((file) => file.path === shown.path) ?? {};
        const next = hunks
          .slice(wasAt)
          .find((hunk) => hunk.state === "pending" || hunk.state === "conflict");
        await this.open({ ...shown, hunk: next?.id });
        return;
      }
      const next = this.fileAfter(shown, 1);
      if (next) await this.open({ run: run.id, path: next.path });
      else await this.openFile(shown).catch(() => undefined);
    }
    // Closing the last view of an unsaved file would ask the user to save it.
    const spent = window.tabGroups.all
      .flatMap((group) => group.tabs)
      .filter((tab) => isSpent(tab) && !tab.isDirty);
    await window.tabGroups.close(spent, true);
  }

  private fileAfter(target: Target, direction: 1 | -1): RunFile | undefined {
    const run = this.runs.get(target.run);
    const files = direction > 0 ? run.files : run.files.toReversed();
    const after = files.findIndex((file) => file.path === target.path) + 1;
    const pending = openFiles(run);
    return [...files.slice(after), ...files.slice(0, after)].find((file) => pending.includes(file));
  }
}

const exists = (uri: Uri): Thenable<boolean> =>
  workspace.fs.stat(uri).then(
    () => true,
    () => false,
  );
