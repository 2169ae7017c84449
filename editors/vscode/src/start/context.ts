/** What goes along with a prompt: the folder, the active file, its selection and its problems. */

import { DiagnosticSeverity, languages, window, workspace } from "vscode";
import type { Diagnostic, TextEditor } from "vscode";
import { answered } from "../dialogs";
import { count, joined } from "../words";

export interface Context {
  uri: string;
  selection?: { start_line: number; end_line: number; text: string };
  diagnostics: { line: number; message: string; severity: string; source?: string }[];
}

/** The active editor, if it shows a file of the workspace. */
export function fileEditor(): TextEditor | undefined {
  const editor = window.activeTextEditor;
  const uri = editor?.document.uri;
  return uri?.scheme === "file" && workspace.getWorkspaceFolder(uri) ? editor : undefined;
}

/** The folder that a run would most likely start in, with no question asked. */
export function likelyFolder(): string {
  const editor = fileEditor();
  const folder = editor
    ? workspace.getWorkspaceFolder(editor.document.uri)
    : workspace.workspaceFolders?.[0];
  if (!folder) throw new Error("Agents work on a folder. Open one first.");
  return String(folder.uri);
}

export async function currentFolder(): Promise<string> {
  if (fileEditor() || (workspace.workspaceFolders?.length ?? 0) < 2) return likelyFolder();
  return String(answered(await window.showWorkspaceFolderPick()).uri);
}

export const problemsIn = (editor: TextEditor): Diagnostic[] =>
  languages
    .getDiagnostics(editor.document.uri)
    .filter((each) => each.severity <= DiagnosticSeverity.Warning);

export function contextOf(editor: TextEditor, problems = problemsIn(editor)): Context {
  const { document, selection } = editor;
  // A selection of whole lines ends at the start of the next one.
  const last = selection.end.line + (selection.end.character ? 1 : 0);
  return {
    uri: String(document.uri),
    selection: selection.isEmpty
      ? undefined
      : { start_line: selection.start.line + 1, end_line: last, text: document.getText(selection) },
    diagnostics: problems.map(({ range, message, severity, source }) => ({
      line: range.start.line + 1,
      message,
      severity: severity === DiagnosticSeverity.Error ? "error" : "warning",
      source,
    })),
  };
}

export function describe(context: Context): string {
  const { selection, diagnostics } = context;
  const lines = selection
    ? `:${[...new Set([selection.start_line, selection.end_line])].join("-")}`
    : "";
  const name = decodeURIComponent(context.uri.slice(context.uri.lastIndexOf("/") + 1));
  return joined(name + lines, diagnostics.length > 0 && count(diagnostics.length, "problem"));
}
