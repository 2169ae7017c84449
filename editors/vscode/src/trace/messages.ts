/** What the trace view and the extension say to each other. */

import type { Run, Step, Target } from "../protocol";

/** The only commands that the view can ask for. */
export const ACTIONS = [
  "showStep",
  "fork",
  "revert",
  "try",
  "reviewAll",
  "followUp",
  "note",
  "showConversation",
  "stop",
  "approve",
  "deny",
  "replay",
  "compare",
] as const;

export type Action = (typeof ACTIONS)[number];

export type FromView = { type: "ready" } | { type: "action"; action: Action; target: Target };

/** A run with the steps that it made itself. */
export interface Branch {
  run: Run;
  /** The last step that it inherited. */
  origin?: { run: string; n: number };
  steps: Step[];
}

export type ToView =
  /** With `append`, the steps follow those already sent. */
  | { type: "branch"; branch: Branch; append: boolean }
  | { type: "remove"; run: string }
  | { type: "select"; run: string; step?: number };
