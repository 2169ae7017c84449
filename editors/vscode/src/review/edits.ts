/**
 * Taking the server's workspace edits into open documents, and telling them from the user's typing.
 *
 * The server plans an edit against the text that it last saw. Someone who keeps typing is always a
 * few keys ahead of that, and the editor would refuse the edit every time. So an edit is moved past
 * the typing that it missed, as long as that was on other lines.
 */

import { EventEmitter, Range, Uri, workspace } from "vscode";
import type { TextDocument, TextDocumentChangeEvent, TextDocumentContentChangeEvent } from "vscode";
import { TextDocumentEdit, TextEdit } from "vscode-languageclient";
import type { ApplyWorkspaceEditParams, ApplyWorkspaceEditResult } from "vscode-languageclient";
import { saveAsIs } from "./save";

export type Apply = (params: ApplyWorkspaceEditParams) => Promise<ApplyWorkspaceEditResult>;

const REMEMBERED_CHANGES = 500;
/** Each attempt needs a gap between two keys. After this long, the server decides what to do. */
const RETRY_MS = 5000;

export const documentAt = (uri: string | Uri): TextDocument | undefined => {
  const name = String(typeof uri === "string" ? Uri.parse(uri) : uri);
  return workspace.textDocuments.find((each) => String(each.uri) === name);
};

export const withPlainEnds = (text: string): string => text.replace(/\r\n?/g, "\n");

/** Nothing if the change is on one of the edit's lines. */
function movedPast(edit: TextEdit, change: TextDocumentContentChangeEvent): TextEdit | undefined {
  const { start, end } = edit.range;
  const last = end.character === 0 && end.line > start.line ? end.line - 1 : end.line;
  if (change.range.start.line > last) return edit;
  if (change.range.end.line >= start.line) return undefined;
  const added = change.text.split("\n").length - 1;
  const shift = added - (change.range.end.line - change.range.start.line);
  const range = {
    start: { ...start, line: start.line + shift },
    end: { ...end, line: end.line + shift },
  };
  return { ...edit, range };
}

function textAfter(document: TextDocument, edits: TextEdit[]): string {
  const spans = edits.map(({ range: { start, end }, newText }) => {
    const range = new Range(start.line, start.character, end.line, end.character);
    return { from: document.offsetAt(range.start), to: document.offsetAt(range.end), newText };
  });
  return spans
    .sort((a, b) => a.from - b.from)
    .reduceRight(
      (text, { from, to, newText }) => text.slice(0, from) + newText + text.slice(to),
      document.getText(),
    );
}

export class Edits {
  /** The user changed a document. */
  readonly typed = new EventEmitter<TextDocument>();
  /** An accept or an undo changed it. */
  readonly edited = new EventEmitter<TextDocument>();

  private readonly history = new WeakMap<
    TextDocument,
    TextDocumentChangeEvent["contentChanges"][]
  >();
  /** The text that the edit under way will leave. */
  private readonly expected = new Map<TextDocument, string>();
  /** The version that our last edit or save left. */
  private readonly ours = new WeakMap<TextDocument, number>();
  /** Documents that were typed in between the server's plan and its edit. */
  private readonly overtaken = new WeakSet<TextDocument>();

  constructor() {
    workspace.onDidChangeTextDocument(({ document, contentChanges }) => {
      if (contentChanges.length && document.uri.scheme === "file") {
        const before = this.history.get(document) ?? [];
        this.history.set(document, [...before.slice(-REMEMBERED_CHANGES), contentChanges]);
        const expected = this.expected.get(document);
        if (expected !== undefined && expected === withPlainEnds(document.getText())) {
          this.ours.set(document, document.version);
          this.edited.fire(document);
        }
      }
      // A reload from the disk leaves the document clean.
      if (document.isDirty && this.ours.get(document) !== document.version)
        this.typed.fire(document);
    });
  }

  async apply(params: ApplyWorkspaceEditParams, next: Apply): Promise<ApplyWorkspaceEditResult> {
    const versions = () => [...this.expected.keys()].map((each) => each.version).join();
    const deadline = Date.now() + RETRY_MS;
    try {
      for (;;) {
        const documentChanges = [];
        for (const change of params.edit.documentChanges ?? []) {
          const current = TextDocumentEdit.is(change) ? this.upToDate(change) : change;
          if (!current) return { applied: false, failureReason: "you just changed those lines" };
          documentChanges.push(current);
        }
        const before = versions();
        const result = await next({ ...params, edit: { ...params.edit, documentChanges } });
        if (result.applied || before === versions() || Date.now() > deadline) return result;
      }
    } finally {
      this.expected.clear();
    }
  }

  /** Saves those of the documents that hold nothing of the user's but what they accepted. */
  save(uris: string[]): Promise<void> {
    const untouched = (each: TextDocument) =>
      this.ours.get(each) === each.version && !this.overtaken.has(each);
    return saveAsIs(uris.flatMap((uri) => documentAt(uri) ?? []).filter(untouched));
  }

  private upToDate(change: TextDocumentEdit): TextDocumentEdit | undefined {
    const document = documentAt(change.textDocument.uri);
    if (!document) return change;
    const behind = document.version - (change.textDocument.version ?? document.version);
    const history = this.history.get(document) ?? [];
    if (behind < 0 || behind > history.length) return undefined;
    let edits = change.edits.filter((edit) => TextEdit.is(edit));
    for (const missed of history.slice(history.length - behind).flat()) {
      const moved = edits.flatMap((edit) => movedPast(edit, missed) ?? []);
      if (moved.length < edits.length) return undefined;
      edits = moved;
    }
    if (behind) this.overtaken.add(document);
    else this.overtaken.delete(document);
    this.expected.set(document, withPlainEnds(textAfter(document, edits)));
    return { textDocument: { ...change.textDocument, version: document.version }, edits };
  }
}
