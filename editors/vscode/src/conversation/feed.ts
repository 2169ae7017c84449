/** Keeps the conversation view up with its run: the items that it lacks, and what streams. */

import { isDecided, isLive, isOpen, openFiles } from "../protocol";
import type { Piece, Run, RunFile } from "../protocol";
import { FLAGGED } from "../review/decisions";
import type { Runs } from "../runs";
import type { Server } from "../server";
import { lineage, stateOf } from "../words";
import type { Current } from "./current";
import type { ChangedFile, Changes, Heading, ToView } from "./messages";
import { withPiece } from "./pieces";

const MOST_FILES = 100;

export class Feed {
  private readonly streamed = new Map<string, Piece[]>();
  /** What the view holds: nothing yet, no run, or a run up to a cursor. */
  private sent: { run: Run; cursor: number } | null | undefined;
  private post: ((message: ToView) => void) | undefined;
  private feeding = false;
  private isDoubted = false;

  constructor(
    private readonly server: Server,
    private readonly runs: Runs,
    private readonly current: Current,
  ) {
    server.streamed.event((piece) => {
      this.streamed.set(piece.run, withPiece(this.streamed.get(piece.run) ?? [], piece));
      if (piece.run === this.sent?.run.id) this.post?.({ type: "piece", piece });
    });
    // A new server sends the step under way from its beginning.
    server.stateChanged.event(() => {
      this.streamed.clear();
      this.sent = undefined;
    });
    runs.changed.event((run) => {
      if (run && !isLive(run)) this.streamed.delete(run.id);
      void this.feed();
    });
    current.changed.event(() => void this.feed());
  }

  /** Starts over for a view that holds nothing, or stops when it is gone. */
  connect(post: ((message: ToView) => void) | undefined): void {
    this.post = post;
    this.sent = undefined;
    void this.feed();
  }

  /** A queued note or a consent changes the conversation, but not the run, so no news tells of it. */
  refresh(): void {
    this.isDoubted = true;
    void this.feed();
  }

  private get isBehind(): boolean {
    return (
      this.isDoubted ||
      this.sent === undefined ||
      this.sent?.run !== this.runs.find(this.current.run)
    );
  }

  /** News that comes meanwhile is picked up by the same loop. */
  private async feed(): Promise<void> {
    if (this.feeding) return;
    this.feeding = true;
    try {
      while (this.post && this.isBehind) await this.send(this.runs.find(this.current.run));
    } catch (error) {
      // The server or the run went away, and the news of that comes next.
      this.server.log.warn(`The conversation view is behind: ${String(error)}`);
    } finally {
      this.feeding = false;
    }
  }

  private async send(run: Run | undefined): Promise<void> {
    const before = this.sent;
    this.isDoubted = false;
    if (!run) {
      this.sent = null;
      this.post?.({ type: "shown", shown: null });
      return;
    }
    const since = before?.run.id === run.id ? before.cursor : undefined;
    const conversation = await this.server.request("conversation", { run: run.id, since });
    if (this.sent !== before || this.current.run !== run.id) return;
    this.sent = { run, cursor: conversation.cursor };
    const pieces = conversation.reset ? (this.streamed.get(run.id) ?? []) : [];
    const shown = { run: heading(run), changes: changes(run), conversation, pieces };
    this.post?.({ type: "shown", shown });
  }
}

export function heading(run: Run): Heading {
  const { id, title, status, parent, updated, agent, model, tokens } = run;
  const words = { isLive: isLive(run), state: stateOf(run), lineage: lineage(run) };
  return { id, title, status, parent, updated, agent, model, tokens, ...words };
}

const sum = (numbers: number[]) => numbers.reduce((total, each) => total + each, 0);

function changedFile(file: RunFile): ChangedFile {
  const lines = (sign: RegExp) =>
    sum(file.hunks.filter(isOpen).map(({ summary }) => Number(sign.exec(summary)?.[1] ?? 0)));
  const reason = file.hunks.find((hunk) => hunk.state === "conflict")?.reason;
  return {
    path: file.path,
    change: file.change,
    added: lines(/^\+(\d+) -\d/),
    removed: lines(/^\+\d+ -(\d+)/),
    warning: reason ? `Conflict: ${reason}` : file.flagged ? FLAGGED : "",
  };
}

function changes(run: Run): Changes {
  const files = openFiles(run).map(changedFile);
  // The server counts no lines of a whole file, and a sum without them would mislead.
  const counted = files.every((file) => file.added || file.removed) ? files : [];
  return {
    files: files.slice(0, MOST_FILES),
    count: files.length,
    added: sum(counted.map((file) => file.added)),
    removed: sum(counted.map((file) => file.removed)),
    isDecided: isDecided(run),
  };
}
