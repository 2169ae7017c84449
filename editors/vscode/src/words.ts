/** Fitting the server's words for runs and steps into the editor and its webviews. */

import { isAsking, isLive, openHunks } from "./protocol";
import type { Rank, Run, Status, Step } from "./protocol";

export const count = (n: number, noun: string): string => `${n} ${noun}${n === 1 ? "" : "s"}`;

export function oneLine(text: string, limit = 200): string {
  const line = text
    .slice(0, limit * 4)
    .replace(/\s+/g, " ")
    .trim();
  return line.length > limit ? `${line.slice(0, limit - 1).trimEnd()}…` : line;
}

/** Notifications and input boxes turn `[x](command:y)` into a link that runs the command. */
export const noLinks = (text: string): string => text.replaceAll("](", "]\u200b(");

/** Lenses, pickers and the status bar turn `$(name)` into an icon. */
export const noIcons = (text: string): string => text.replaceAll("$(", "$\u200b(");

/** Less the colours and cursor moves that a terminal would have drawn. */
// eslint-disable-next-line no-control-regex
export const withoutColours = (text: string): string => text.replace(/\x1b\[[0-9;?]*[A-Za-z]/g, "");

/** The one variable that the extension can set for the server. */
export const lacksKey = (text: string): boolean => text.includes("ANTHROPIC_API_KEY");

export const asText = (value: unknown): string =>
  typeof value === "string" ? value : JSON.stringify(value ?? null, null, 2);

export function duration(seconds: number): string {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 60) return `${seconds.toFixed(1)} s`;
  return `${Math.floor(seconds / 60)} min ${Math.floor(seconds % 60)} s`;
}

export const joined = (...parts: (string | false | null | undefined)[]): string =>
  parts.filter(Boolean).join(" · ");

export const STATUS_ICONS: Record<Status, string> = {
  running: "loading",
  waiting: "bell-dot",
  done: "pass",
  failed: "error",
  stopped: "stop-circle",
  interrupted: "debug-disconnect",
};

/** An attempt that failed its check has ended well, but gets no tick for that. */
export const lookOf = (run: Run): Status =>
  run.status === "done" && run.rank?.passed === false ? "failed" : run.status;

export function stateOf(run: Run): string {
  if (run.waiting) return isAsking(run) ? "waiting for your answer" : "waiting for approval";
  if (isLive(run)) return oneLine(run.activity, 60) || run.status;
  const settled = run.status !== "done" && !openHunks(run).length;
  return joined(run.status !== "done" && run.status, !settled && run.progress);
}

export function lineage(run: Run): string {
  if (run.attempt_of) return "attempt";
  if (run.replay_of) return "replay";
  return run.forked_at === null ? "" : `fork at step ${run.forked_at}`;
}

export function placing(rank: Rank): string {
  const check = rank.exit_code !== null && (rank.passed ? "check passed" : "check failed");
  return joined(`#${rank.rank}`, check, count(rank.lines, "line"));
}

const STEP_ICONS: Partial<Record<Step["kind"], string>> = {
  start: "play",
  model: "sparkle",
  tool_request: "arrow-right",
  note: "comment",
  restore: "server-process",
  follow_up: "reply",
  compact: "fold",
  verdict: "shield",
  effect: "zap",
  revert: "history",
  accept: "check",
  discard: "close",
  undo: "discard",
  comment: "comment",
  amend: "edit",
  retry: "refresh",
  answer: "reply",
};

export function stepIcon(step: Step): string {
  // A newer server may know more kinds.
  if (step.kind !== "tool") return STEP_ICONS[step.kind] ?? "circle";
  if (step.interrupted) return "debug-disconnect";
  if (step.refused) return "lock";
  if (step.exit_code) return "error";
  return step.files.length ? "edit" : "terminal";
}
