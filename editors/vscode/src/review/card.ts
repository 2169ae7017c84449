/**
 * The current hunk's proposed text, shown between the lines of the user's own file. A comment
 * thread is the one thing in the editor's API that can open a gap of several lines there.
 */

import {
  CommentMode,
  CommentThreadCollapsibleState,
  CommentThreadState,
  MarkdownString,
  Range,
  comments,
} from "vscode";
import type { CommentThread, TextDocument } from "vscode";
import type { Placed } from "./placement";

/** A thread is costly to draw, so a hunk that the user only passes through gets none. */
const PASSING_MS = 80;

export function changeOf({ hunk }: Placed): MarkdownString {
  // The lines that go are in the file, just above. In a conflict those are the user's own.
  const gone = hunk.state === "conflict" || !hunk.new.length ? hunk.old : [];
  const diff = [...gone.map((line) => `-${line}`), ...hunk.new.map((line) => `+${line}`)].join(
    "\n",
  );
  const text = new MarkdownString();
  if (hunk.label || hunk.kind !== "text") text.appendText(`${hunk.summary}\n`);
  // No line can close the fence: each starts with a sign, and a lone CR would start another.
  return diff ? text.appendCodeblock(diff.replaceAll("\r", " "), "diff") : text;
}

export class Card {
  private readonly controller = comments.createCommentController("shepherd", "Shepherd");
  private thread?: CommentThread;
  private timer?: NodeJS.Timeout;
  private shown = "";

  show(document: TextDocument, placed: Placed, label: string): void {
    const { hunk, end } = placed;
    const line = Math.min(Math.max(end - 1, 0), document.lineCount - 1);
    const shown = JSON.stringify([document.uri, line, hunk.id, hunk.state, label]);
    if (shown === this.shown) return;
    this.hide();
    this.shown = shown;
    const name = hunk.state === "conflict" ? "The agent's version" : "Proposed";
    const comment = { author: { name }, body: changeOf(placed), mode: CommentMode.Preview };
    const range = new Range(line, 0, line, 0);
    this.timer = setTimeout(() => {
      this.thread = Object.assign(this.controller.createCommentThread(document.uri, range, []), {
        label,
        canReply: false,
        // An unresolved thread would open the Comments panel.
        state: CommentThreadState.Resolved,
        comments: [comment],
        collapsibleState: CommentThreadCollapsibleState.Expanded,
      });
    }, PASSING_MS);
  }

  hide(): void {
    clearTimeout(this.timer);
    this.thread?.dispose();
    this.thread = undefined;
    this.shown = "";
  }

  dispose(): void {
    this.controller.dispose();
  }
}
