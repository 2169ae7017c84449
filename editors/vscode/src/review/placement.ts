/** Which hunks a document shows and where: in the user's own file, or in a preview. */

import { setTimeout } from "node:timers/promises";
import { EventEmitter, Uri, workspace } from "vscode";
import type { TextDocument } from "vscode";
import type { DocumentHunks, PlacedHunk, ProposedFile } from "../protocol";
import type { Server } from "../server";
import { Previews, REVIEW, addressOf, isProposed } from "./documents";

const CATCH_UP_MS = 5000;

export interface Placed {
  run: string;
  file: ProposedFile<PlacedHunk>;
  hunk: PlacedHunk;
  /** Lines of the document; `end` is exclusive. */
  start: number;
  end: number;
}

/** The first line of a hunk, or for one past the end of the text, the last line. */
export const lineOf = (document: TextDocument, { start }: Placed): number =>
  Math.min(start, document.lineCount - 1);

export const covers = (document: TextDocument, placed: Placed, line: number): boolean =>
  lineOf(document, placed) <= line && line < Math.max(placed.end, placed.start + 1);

export class Placement {
  readonly changed = new EventEmitter<void>();
  private readonly known = new Map<string, DocumentHunks>();
  private readonly shown = new WeakMap<TextDocument, { version: number; hunks: Placed[] }>();

  constructor(
    private readonly server: Server,
    private readonly previews: Previews,
  ) {
    server.hunksChanged.event((hunks) => {
      this.known.set(String(Uri.parse(hunks.uri)), hunks);
      this.changed.fire();
    });
    server.stateChanged.event(() => {
      this.known.clear();
      this.changed.fire();
    });
    previews.changed.event(() => this.changed.fire());
    workspace.onDidChangeTextDocument(({ document }) => {
      if (isProposed(document)) this.changed.fire();
    });
    workspace.onDidCloseTextDocument(({ uri }) => this.known.delete(String(uri)));
  }

  /** In order of lines. Nothing, rather than an empty list, while the document is catching up. */
  async in(document: TextDocument): Promise<Placed[] | undefined> {
    if (this.server.state !== "ready") return [];
    if (document.uri.scheme === REVIEW) return this.inPreview(document);
    if (document.uri.scheme !== "file") return [];
    const uri = String(document.uri);
    let hunks = this.known.get(uri);
    if (!hunks || (hunks.runs.length && hunks.version !== document.version)) {
      const before = hunks;
      const answer = await this.server.request("hunks", { uri }).catch(() => undefined);
      // News that came meanwhile is not followed by more, so an older answer must not replace it.
      if (this.known.has(uri) && this.known.get(uri) !== before) return this.in(document);
      hunks = answer;
      if (!hunks) return [];
      if (hunks.runs.length && hunks.version !== document.version) return undefined;
      this.known.set(uri, hunks);
    }
    return hunks.runs
      .flatMap((file) =>
        file.hunks.map((hunk) => ({ run: file.run, file, hunk, start: hunk.start, end: hunk.end })),
      )
      .sort((a, b) => a.start - b.start);
  }

  /** Waits for the document to catch up. */
  async settledIn(document: TextDocument, isWanted = () => true): Promise<Placed[]> {
    const deadline = Date.now() + CATCH_UP_MS;
    while (isWanted() && Date.now() < deadline) {
      const hunks = await this.in(document);
      if (hunks) return hunks;
      if (document.isDirty && isProposed(document)) break;
      await setTimeout(50);
    }
    return [];
  }

  private async inPreview(document: TextDocument): Promise<Placed[] | undefined> {
    const address = addressOf(document.uri);
    const file = address.current ? undefined : await this.previews.get(address);
    if (!file) return [];
    if (!Previews.isShown(file, document.getText())) {
      // Until the editor reloads, the user sees the hunks where they were.
      const shown = this.shown.get(document);
      return shown?.version === document.version ? shown.hunks : undefined;
    }
    const hunks = file.hunks
      .map((hunk) => ({
        run: address.run,
        file,
        hunk,
        start: hunk.preview_start,
        end: hunk.preview_end,
      }))
      .sort((a, b) => a.start - b.start);
    this.shown.set(document, { version: document.version, hunks });
    return hunks;
  }
}
