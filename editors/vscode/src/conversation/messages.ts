/** What the conversation view and the extension say to each other. */

import type {
  Action,
  Agents,
  Choices,
  Conversation,
  Item,
  Json,
  Piece,
  Problem,
  ServerState,
  Status,
  Target,
} from "../protocol";

/** The only commands of the extension that the view can ask for. */
export const COMMANDS = [
  "acceptAll",
  "acceptFile",
  "demo",
  "discardAll",
  "discardFile",
  "getStarted",
  "install",
  "openFolder",
  "restart",
  "revert",
  "review",
  "setKey",
  "showConversation",
  "showLog",
  "showStep",
  "showTrace",
  "stop",
  "undo",
] as const;

export type Command = (typeof COMMANDS)[number];

export interface ChangedFile {
  path: string;
  change: string;
  added: number;
  removed: number;
  warning: string;
}

/** As much of a run as the view draws. */
export interface Heading {
  id: string;
  title: string;
  status: Status;
  isLive: boolean;
  state: string;
  lineage: string;
  parent: string | null;
  updated: number;
  agent: string | null;
  model: string | null;
  tokens: string;
}

export interface Changes {
  /** The first of the files that have open hunks. */
  files: ChangedFile[];
  count: number;
  added: number;
  removed: number;
  isDecided: boolean;
}

/** What the pickers hold, by each choice's title, and what was typed into their fields. */
export interface Setup {
  agent?: string;
  model?: string;
  task?: string;
  supervision?: string;
  effects: string[];
  values: Record<string, string>;
}

/** What outlasts the window. */
export interface Kept {
  run: string | null;
  text: string;
  images: string[];
  setup: Setup;
  /** What was sent, oldest first. */
  history: string[];
}

/** The box's next message goes into `field` of a command, and not to the agent. */
export interface Detour {
  title: string;
  placeholder: string;
  command: string;
  argument: Json;
  field: string;
  /** What the box starts with. Then it may not be sent empty. */
  text?: string;
  /** The first step that the command leaves behind. */
  from?: number;
}

/** How the box is set when a command leads to it. */
export interface Opening {
  /** For a box that is empty. */
  text?: string;
  task?: string;
  detour?: Detour;
}

export interface Message {
  text: string;
  images: string[];
  options: Json;
  withContext: boolean;
  detour?: Detour;
}

/** What of the active editor can go along with a message. */
export interface Attachment {
  label: string;
  isSelection: boolean;
  /** Differs for another file or selection. */
  place: string;
}

export interface Offer {
  choices: Choices;
  agents: Agents;
  /** The `shepherd.model` setting. */
  model: string;
}

/** The view's questions, each with its argument and its answer. */
export interface Calls {
  ready: [null, unknown];
  keep: [Partial<Kept>, unknown];
  send: [Message, unknown];
  act: [Action, unknown];
  execute: [{ command: Command; target?: Target }, unknown];
  offer: [null, Offer];
  /** Installs the agent of that name, or if it is installed, has it sign in. */
  setUpAgent: [{ name: string; installed: boolean }, unknown];
  check: [Json, Problem];
  images: [{ run: string; step: number }, string[]];
  findFiles: [string, string[]];
  isFile: [string, boolean];
  openFile: [{ path: string; line?: number }, unknown];
  copy: [string, unknown];
  leave: [null, unknown];
}

export interface Call {
  id: number;
  name: keyof Calls;
  argument: unknown;
}

export interface Refusal {
  message: string;
  /** The consent that was lacking. */
  item?: Item;
}

export interface Surroundings {
  server: ServerState | "no folder";
  recent: Heading[];
}

export interface Shown {
  run: Heading;
  changes: Changes;
  conversation: Conversation;
  /** With `reset`, what has streamed lately. */
  pieces: Piece[];
}

export type ToView =
  | { type: "answer"; id: number; result?: unknown; refusal?: Refusal }
  | ({ type: "surroundings" } & Surroundings)
  | { type: "attachment"; attachment: Attachment | null }
  | { type: "shown"; shown: Shown | null }
  | { type: "piece"; piece: Piece }
  | { type: "kept"; kept: Kept }
  | { type: "open"; run: string | null; opening: Opening };
