// Generated from the server's records by scripts/records.py. Do not edit.

export interface Isolation {
  backend: string | null;
  gaps: string[];
}

export interface Rank {
  run: string;
  passed: boolean;
  exit_code: number | null;
  output: string;
  files: number;
  lines: number;
  rank: number;
}

export interface Waiting {
  effect: string;
  input: Record<string, unknown>;
}

export interface Usage {
  input?: number;
  output?: number;
  cache_read?: number;
  cache_write?: number;
  /** The share of the input that the provider read from its cache. */
  cache_share?: number | null;
  /** In US dollars. Null if the price, or the count, of any part is unknown. */
  cost?: number | null;
}

export interface RefusedHost {
  /** What to pass to `allow`. */
  host: string;
  reason: string;
}

export interface HunkReview {
  id: string;
  kind: "text" | "file" | "mode" | "rename";
  state: "pending" | "accepted" | "discarded" | "conflict";
  start: number;
  /** With `start`, its lines in today's text: from 0, the end excluded. */
  end: number;
  old?: string[];
  new?: string[];
  /** Its first line in the proposed text. */
  new_start: number;
  summary: string;
  comments: string[];
  /** Why it conflicts, as a clause about its file. */
  reason?: string;
  /** The last step that changed its lines. */
  step: number | null;
  /** The agent's words at that step. */
  why: string;
  excerpt: string;
  /** What a diff does not show of it, such as a change of line endings. */
  label: string;
}

export interface FileReview {
  path: string;
  old_path?: string | null;
  /** Where the file is today: its old path until a rename is accepted, or where it was moved. */
  location: string;
  change: "added" | "modified" | "deleted" | "renamed";
  flagged: boolean;
  binary: boolean;
  hunks: HunkReview[];
  /** Where it may have been moved, if it is gone. Accepting with `moved` takes the guess. */
  guess?: string | null;
  state: "pending" | "accepted" | "discarded" | "conflict" | "partial";
}

export interface Commit {
  id: string;
  subject: string;
  body: string;
}

export interface GitWork {
  /** The last step that has it. A resume with a prompt starts again from the user's history. */
  step: number;
  /** The Git folder, relative to the workspace. */
  repository: string;
  is_head: boolean;
  /** None for a detached `HEAD`. */
  branch: string | null;
  before: string | null;
  after: string | null;
  /** Newest first. */
  commits: Commit[];
  /** There may be commits that are not listed: the run made a pack; or, if `after` is None, the references lie in a reftable, which is not read. */
  packed: boolean;
}

export interface Summary {
  id: string;
  status: "running" | "waiting" | "done" | "failed" | "stopped" | "interrupted";
  parent: string | null;
  forked_at: number | null;
  /** The id of its first ancestor. Runs that share it belong in one tree. */
  family: string;
  /** Null until the first step is recorded. */
  head: number | null;
  created: number;
  updated: number;
  task: string;
  title: string;
  model: string | null;
  /** `builtin` or an external agent's name. Null if no agent has worked in it. */
  agent: string | null;
  result: unknown;
  error: string | null;
  exit_code: number | null;
  isolation: Isolation | null;
  diverged_at: number | null;
  replay_of: string | null;
  attempt_of: string | null;
  ranking: Rank[] | null;
  /** Of an attempt: its row in the ranking of the run that it serves. */
  rank: Rank | null;
  /** Of an attempt: its number, rank and check result, in words. */
  standing: string;
  /** The effects that it has had outside the jail, or may have had. */
  fired: string[];
  activity: string;
  waiting: Waiting | null;
  /** It was cut short, and a resume with no prompt goes on from there. */
  resumable: boolean;
  usage: Usage;
  /** The usage and its cost in words, or nothing if no model was called. */
  tokens: string;
  /** How far its review has come, in words. */
  progress: string;
  warnings: string[];
  /** The latest few hosts that it was refused, and that are still not allowed. */
  refused: RefusedHost[];
  /** How many of the files that it wrote are not proposed: ignored, too large or odd. */
  left_out: number;
  /** Up to 100 names for them, the likeliest to be missed first. A folder ends in `/`. */
  left_out_paths: string[];
  files: FileReview[];
  /** What was decided before the last follow-up. */
  earlier: FileReview[];
  /** The commits that it made and where it left `HEAD`. `warnings` says the same in words. */
  git: GitWork[];
  /** What an accept with `commit` uses if it is given none. */
  commit_message: string;
}

export interface Action {
  title: string;
  command: string;
  argument: Record<string, unknown>;
  /** The key of `argument` for words that the user may add. */
  field: string | null;
  primary: boolean;
}

export interface Item {
  id: string;
  kind: "prompt" | "note" | "text" | "thinking" | "tool" | "question" | "approval" | "host" | "trust" | "trouble" | "revert" | "notice" | "attempt" | "status" | "end";
  title: string;
  text: string;
  /** To be shown on request, in a fixed font. */
  detail: string;
  tone: "plain" | "muted" | "user" | "good" | "warn" | "bad";
  /** Its own step. */
  n: number | null;
  /** The step to fork or revert to. */
  step: number | null;
  time: number;
  state: "" | "running" | "waiting" | "queued";
  outcome: string;
  files: string[];
  images: number;
  /** When the next try is due. */
  until: number | null;
  /** How long a call took. */
  seconds: number | null;
  /** What the turn of a message took and cost, in words. */
  tokens: string;
  editable: boolean;
  actions: Action[];
}

export interface Conversation {
  run: string;
  /** What to pass as `since` next time. */
  cursor: number;
  reset: boolean;
  /** Streamed pieces whose `after` is less than this are in the items. */
  settled: number;
  items: Item[];
  tail: Item[];
  mode: "note" | "answer" | "follow_up" | "none";
  placeholder: string;
  elapsed: number;
  task: string;
}

export interface Ask {
  /** A dotted path into the argument of `shepherd.run`. */
  field: string;
  title: string;
  type: "text" | "number" | "list";
  required: boolean;
  /** For an empty field: the type, or the default. */
  hint: string;
  /** All the values that it takes, if they are few. */
  choices: string[] | null;
}

export interface Choice {
  title: string;
  detail: string;
  options: Record<string, unknown>;
  asks: Ask[];
  default: boolean;
}

export interface Choices {
  models: Choice[];
  tasks: Choice[];
  supervision: Choice[];
  effects: Choice[];
  trust: Item | null;
  problem: string | null;
}

export interface Headline {
  label: string;
  text: string;
  tone: "plain" | "muted" | "user" | "good" | "warn" | "bad";
  /** What went wrong with a call: `exit 2`, `refused` or `interrupted`. */
  outcome: string;
  /** What the model was sent and gave back, and what that cost. */
  tokens: string;
}

export interface Shown {
  n: number;
  id: string;
  /** The run that made it, which for an inherited step is an ancestor. */
  run: string;
  parent: number | null;
  time: number;
  active: boolean;
  files: string[];
  headline: Headline;
}

export interface StartStep extends Shown {
  kind: "start";
  task: string;
  /** The first message, exactly as the model gets it. */
  prompt: string;
  policy: Record<string, unknown>;
  command: string[] | null;
  /** Where the command starts, relative to the workspace. */
  folder: string;
}

export interface ModelStep extends Shown {
  kind: "model";
  text: string;
  stop_reason: string;
  model: string;
  /** Empty if no model was called, and all zero if its server counts nothing. */
  usage: Usage;
  seconds: number;
}

export interface ToolRequestStep extends Shown {
  kind: "tool_request";
  call: string;
  tool: string;
  input: Record<string, unknown>;
}

export interface Connection {
  host: string;
  port: number;
  allowed: boolean;
  cure?: string;
  cause?: string;
  /** What the user would allow to lift the refusal. */
  entry?: string;
}

export interface ToolStep extends Shown {
  kind: "tool";
  call: string;
  tool: string;
  input: Record<string, unknown>;
  output: string;
  exit_code: number;
  files: string[];
  seconds: number;
  /** The jail refused something: a path, a host, or the step's changes. */
  refused: boolean;
  network: Connection[];
  /** The call did not run to its end: the run was stopped, or its owner died. */
  interrupted: boolean;
}

export interface NoteStep extends Shown {
  kind: "note";
  text: string;
  author: "user" | "runtime";
  files: string[];
}

export interface AnswerStep extends Shown {
  kind: "answer";
  call: string;
  text: string;
}

export interface RetryStep extends Shown {
  kind: "retry";
  cause: string;
  /** When the next try is due, in seconds since the epoch. */
  until: number;
  throttled: boolean;
}

export interface RestoreStep extends Shown {
  kind: "restore";
  how: "restarted" | "restored";
  commands: string[];
  reason: string;
}

export interface FollowUpStep extends Shown {
  kind: "follow_up";
  prompt: string;
  /** The prompt with news of the review, as the model gets it. */
  text: string;
  /** Fingerprints of discarded hunks that stay discarded if the agent makes them again. */
  discarded: string[];
}

export interface CompactStep extends Shown {
  kind: "compact";
  text: string;
  usage: Usage;
  /** Why an external agent could not go on with its own conversation. */
  reason: string;
}

export interface VerdictStep extends Shown {
  kind: "verdict";
  verdict: "deny" | "approve" | "inject" | "revert" | "stop";
  reason: string;
  on: number;
  /** The tool call that was denied. */
  call: string | null;
}

export interface EffectStep extends Shown {
  kind: "effect";
  key: string;
  effect: string;
  input: Record<string, unknown>;
  tier: "compensable" | "irreversible" | "read_only";
  state: "waiting" | "denied" | "firing" | "fired" | "failed" | "cut_short" | "undoing" | "undone" | "undo_failed";
  result: unknown;
  reason: string;
  /** The tool call that asked for it. */
  call: string | null;
}

export interface RevertStep extends Shown {
  kind: "revert";
  to: number;
  reason: string;
  warnings: string[];
  /** The user's files that still hold accepted hunks of the steps left behind. */
  accepted: string[];
}

export interface AcceptStep extends Shown {
  kind: "accept";
  hunks: string[];
  files: string[];
}

export interface DiscardStep extends Shown {
  kind: "discard";
  hunks: string[];
  files: string[];
}

export interface UndoStep extends Shown {
  kind: "undo";
  of: number;
  hunks: string[];
  files: string[];
}

export interface CommentStep extends Shown {
  kind: "comment";
  hunk: string;
  path: string;
  text: string;
  /** Which of the hunk's comments it replaces. With no text, it removes that one. */
  index: number | null;
}

export interface AmendStep extends Shown {
  kind: "amend";
  path: string;
  files: string[];
  /** Those that are new. */
  hunks: string[];
  /** What the agent is told. */
  text: string;
  /** For each hunk that is gone, the one in its place. */
  heirs: Record<string, string>;
  undoes: number | null;
}

export type Step =
  | StartStep
  | ModelStep
  | ToolRequestStep
  | ToolStep
  | NoteStep
  | AnswerStep
  | RetryStep
  | RestoreStep
  | FollowUpStep
  | CompactStep
  | VerdictStep
  | EffectStep
  | RevertStep
  | AcceptStep
  | DiscardStep
  | UndoStep
  | CommentStep
  | AmendStep;
