/** The shapes of docs/protocol.md. The trace view shares this file, so it imports nothing. */

export type Status = "running" | "waiting" | "done" | "failed" | "stopped" | "interrupted";
export type HunkState = "pending" | "accepted" | "discarded" | "conflict";
export type Resolve = "clean" | "theirs" | "markers";
export type Json = Record<string, unknown>;

export interface Usage {
  input?: number;
  output?: number;
  cache_read?: number;
  cache_write?: number;
  cache_share?: number | null;
}

export interface Hunk {
  id: string;
  state: HunkState;
  kind: "text" | "file" | "mode" | "rename";
  start: number;
  end: number;
  summary: string;
  comments: string[];
  /** Why it is a conflict. */
  reason?: string;
  /** The last step that changed its lines, and what the agent said about it. */
  step: number | null;
  why: string;
  excerpt: string;
  /** What a diff cannot show, such as a change of line endings. */
  label: string;
}

export interface PlacedHunk extends Hunk {
  old: string[];
  new: string[];
}

export interface ProposedFile<H = Hunk> {
  path: string;
  old_path?: string | null;
  change: "added" | "modified" | "deleted" | "renamed";
  state: HunkState | "partial";
  flagged?: boolean;
  binary?: boolean;
  hunks: H[];
}

export type RunFile = ProposedFile & { uri: string };

export interface Rank {
  run: string;
  rank: number;
  passed: boolean | null;
  exit_code: number | null;
  output: string;
  files: number;
  lines: number;
}

export interface Run {
  id: string;
  folder: string;
  task: string;
  title: string;
  status: Status;
  activity: string;
  /** Null until the first step is recorded. */
  head: number | null;
  replay_of: string | null;
  parent: string | null;
  forked_at: number | null;
  created: number;
  updated: number;
  result: unknown;
  error: string | null;
  exit_code: number | null;
  warnings: string[];
  refused: { host: string; reason: string }[];
  model: string | null;
  left_out: number;
  diverged_at: number | null;
  isolation: { backend: string; gaps: string[] } | null;
  usage: Usage;
  waiting: { effect: string; input: Json } | null;
  attempt_of: string | null;
  ranking: Rank[] | null;
  files: RunFile[];
  /** The files with hunks that were decided before a follow-up. */
  earlier?: RunFile[];
  commit_message: string;
  held?: string[];
  advice?: string | null;
  undone?: { hunks: string[] } | null;
  message?: string;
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

export interface Parameter {
  name: string;
  type: string;
  required: boolean;
  default: unknown;
  choices: unknown[] | null;
}

export interface Grant {
  name: string;
  folder: string;
  access: string;
  writable: string[];
  hidden: string[];
  hosts: string[];
}

export interface Task {
  name: string;
  doc: string;
  origin: string;
  parameters: Parameter[];
  grants: Grant[];
  problems: { message: string }[];
}

export interface Connection {
  host: string;
  port: number;
  allowed: boolean;
  cure?: string;
}

export type Payload =
  | { kind: "start"; task: string; prompt: string }
  | { kind: "model"; text: string; model: string }
  | { kind: "tool_request"; call: string; tool: string; input: Json }
  | {
      kind: "tool";
      call: string;
      tool: string;
      input: Json;
      output: string;
      exit_code: number;
      refused: boolean;
      network: Connection[];
    }
  | { kind: "note"; text: string; author: string }
  | { kind: "restore"; how: string; commands: string[]; reason: string }
  | { kind: "follow_up"; prompt: string; text: string }
  | { kind: "compact"; text: string }
  | { kind: "verdict"; verdict: string; reason: string; on: number }
  | {
      kind: "effect";
      effect: string;
      input: Json;
      tier: string;
      state: string;
      result: unknown;
      reason: string;
    }
  | { kind: "revert"; to: number; reason: string; warnings: string[] }
  | { kind: "accept" | "discard"; hunks: string[] }
  | { kind: "undo"; of: number }
  | { kind: "comment"; path: string; text: string };

export type Step = Payload & {
  n: number;
  /** The run that made it: for an inherited step, an ancestor. */
  run: string;
  parent: number | null;
  active: boolean;
  files: string[];
  seconds?: number;
  usage?: Usage;
};

export interface Requests {
  runs: [Json, Run[]];
  tasks: [{ folder: string }, Task[]];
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
}

export const isLive = (run: Run): boolean => run.status === "running" || run.status === "waiting";

export const isOpen = (hunk: Hunk): boolean =>
  hunk.state === "pending" || hunk.state === "conflict";

export const openFiles = (run: Run): RunFile[] =>
  run.files.filter((file) => file.hunks.some(isOpen));

export const openHunks = (run: Run): Hunk[] =>
  run.files.flatMap((file) => file.hunks.filter(isOpen));

export const isDecided = (run: Run): boolean => run.files.some((file) => !file.hunks.every(isOpen));
