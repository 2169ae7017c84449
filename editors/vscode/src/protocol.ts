/** The shapes of docs/protocol.md, around the server's records. The webviews share this file. */

import type {
  Choices,
  Conversation,
  FileReview,
  HunkReview,
  Step as Recorded,
  Summary,
  Usage,
} from "./records";

export type { Action, Ask, Choice, Choices, Conversation, Item, Rank, Usage } from "./records";
export type Status = Summary["status"];
export type Hunk = HunkReview;
export type HunkState = Hunk["state"];
export type Resolve = "clean" | "theirs" | "markers";
export type Json = Record<string, unknown>;
export type Step = Recorded & { seconds?: number; usage?: Usage };

export interface PlacedHunk extends Hunk {
  old: string[];
  new: string[];
}

export type ProposedFile<H = Hunk> = Omit<FileReview, "hunks"> & { hunks: H[] };

export type RunFile = ProposedFile & { uri: string };

/** With what the server adds for an editor, and what a decision adds to its result. */
export interface Run extends Summary {
  folder: string;
  files: RunFile[];
  earlier: RunFile[];
  held?: string[];
  advice?: string | null;
  undone?: { hunks: string[] } | null;
  message?: string;
  /** After a revert, the step that takes it back. */
  back?: number;
}

export interface DocumentHunks {
  uri: string;
  version: number | null;
  runs: (ProposedFile<PlacedHunk> & { run: string; title: string })[];
}

export interface Preview extends ProposedFile<
  PlacedHunk & { preview_start: number; preview_end: number }
> {
  current: string | null;
  text: string | null;
}

export interface Grant {
  folder: string;
  access: string;
  writable: string[];
  hidden: string[];
  hosts: string[];
}

export interface Task {
  name: string;
  grants: Grant[];
  problems: { message: string }[];
}

export type ServerState = "starting" | "ready" | "missing" | "stopped";

export interface Piece {
  run: string;
  kind: "text" | "thinking" | "output";
  text: string;
  after: number;
}

export interface Problem {
  problem: string | null;
  field: string | null;
}

export const BUILT_IN = "builtin";

export interface Agent {
  name: string;
  title: string;
  /** Null unless the server has a package for it. */
  version: string | null;
  installed: boolean;
  ready: boolean;
  state: string;
}

export interface Agents {
  agents: Agent[];
  default: string | null;
}

export interface Requests {
  runs: [Json, Run[]];
  checkOptions: [Json, Problem];
  checkRevert: [{ run: string; step: number }, { message: string }];
  choices: [{ folder: string }, Choices];
  tasks: [{ folder: string }, Task[]];
  agents: [{ folder: string }, Agents];
  conversation: [{ run: string; since?: number }, Conversation];
  images: [{ run: string; step: number }, string[]];
  trace: [{ run: string; since?: number }, Step[]];
  content: [{ run: string; path: string; step?: number }, { text: string | null; base64?: string }];
  hunks: [{ uri: string }, DocumentHunks];
  preview: [{ run: string; path: string; resolve?: Resolve }, Preview];
}

/** What a command acts on. Side bar items, lenses and the trace view all pass one. */
export interface Target {
  run: string;
  path?: string;
  hunk?: string;
  step?: number;
  /** For a follow-up. Empty, it resumes without asking. */
  prompt?: string;
  /** For a revert by a bare key, which may have been pressed by mistake. */
  confirm?: boolean;
}

export const isLive = (run: Run): boolean => run.status === "running" || run.status === "waiting";

/** Only an external agent itself can make its calls again. */
export const canReplay = (run: Run): boolean => (run.agent ?? BUILT_IN) === BUILT_IN;

export const isAsking = (run: Run): boolean => run.waiting?.effect === "ask_user";

export const isOpen = (hunk: Hunk): boolean =>
  hunk.state === "pending" || hunk.state === "conflict";

export const openFiles = (run: Run): RunFile[] =>
  run.files.filter((file) => file.hunks.some(isOpen));

export const openHunks = (run: Run): Hunk[] =>
  run.files.flatMap((file) => file.hunks.filter(isOpen));

export const isDecided = (run: Run): boolean => run.files.some((file) => !file.hunks.every(isOpen));
