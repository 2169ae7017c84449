/** How runs and steps are put into words, in the editor and in the trace view alike. */

import { isLive, openHunks } from "./protocol";
import type { Grant, Json, Rank, Run, Status, Step, Usage } from "./protocol";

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

export const asText = (value: unknown): string =>
  typeof value === "string" ? value : JSON.stringify(value ?? null, null, 2);

export function duration(seconds: number): string {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 60) return `${seconds.toFixed(1)} s`;
  return `${Math.floor(seconds / 60)} min ${Math.floor(seconds % 60)} s`;
}

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

export function tokens(usage: Usage | undefined): string {
  const { input = 0, output = 0, cache_read = 0, cache_write = 0, cache_share } = usage ?? {};
  const total = input + output + cache_read + cache_write;
  if (!total) return "";
  const cached = cache_share == null ? "" : `, ${Math.floor(cache_share * 100)}% cached`;
  return `${compact.format(total)} tokens${cached}`;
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

export function standing(run: Run): string {
  if (run.waiting) return "waiting for approval";
  if (isLive(run)) return oneLine(run.activity, 60) || run.status;
  const open = openHunks(run);
  const conflicts = open.filter((hunk) => hunk.state === "conflict").length;
  return joined(
    run.status !== "done" && run.status,
    open.length > conflicts && `${open.length - conflicts} pending`,
    conflicts > 0 && count(conflicts, "conflict"),
    !open.length && run.status === "done" && (run.files.length ? "reviewed" : "no changes"),
  );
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

export function granted(grant: Grant): string {
  const partly = grant.writable.length > 0 && !grant.writable.includes(".");
  return [
    `${grant.folder === "." ? "workspace" : grant.folder}: ${grant.access}`,
    partly ? ` except ${grant.writable.join(", ")}` : "",
    grant.hidden.length ? `; hidden: ${grant.hidden.join(", ")}` : "",
    grant.hosts.length ? `; network: ${grant.hosts.join(", ")}` : "",
  ].join("");
}

export interface Headline {
  icon: string;
  label: string;
  text: string;
  tone?: "bad" | "warn" | "good";
}

const subject = (input: Json): string =>
  asText(input.command ?? input.pattern ?? input.path ?? input);

export function headline(step: Step): Headline {
  switch (step.kind) {
    case "start":
      return { icon: "play", label: "Start", text: step.task };
    case "model":
      return { icon: "sparkle", label: "", text: step.text || "(calls a tool)" };
    case "tool_request":
      return { icon: "arrow-right", label: `Asks for ${step.tool}`, text: subject(step.input) };
    case "tool": {
      const text = subject(step.input);
      if (step.refused || step.network.some((each) => !each.allowed)) {
        return { icon: "lock", label: "Refused", text, tone: "warn" };
      }
      if (step.exit_code) return { icon: "error", label: step.tool, text, tone: "bad" };
      return { icon: step.files.length ? "edit" : "terminal", label: step.tool, text };
    }
    case "note":
      return { icon: "comment", label: "Note", text: step.text };
    case "restore":
      return {
        icon: "server-process",
        label: `Processes ${step.how}`,
        text: step.commands.join("; "),
      };
    case "follow_up":
      return { icon: "reply", label: "Follow-up", text: step.prompt };
    case "compact":
      return { icon: "fold", label: "Compacted", text: step.text };
    case "verdict":
      return {
        icon: "shield",
        label: `Supervisor: ${step.verdict}`,
        text: step.reason,
        tone: "warn",
      };
    case "effect": {
      const tone = /failed|denied/.test(step.state) ? "bad" : "warn";
      return {
        icon: "zap",
        label: `Effect ${step.state.replace("_", " ")}`,
        text: step.effect,
        tone,
      };
    }
    case "revert":
      return { icon: "history", label: `Reverted to step ${step.to}`, text: step.reason };
    case "accept":
      return {
        icon: "check",
        label: "Accepted",
        text: count(step.hunks.length, "hunk"),
        tone: "good",
      };
    case "discard":
      return { icon: "close", label: "Discarded", text: count(step.hunks.length, "hunk") };
    case "undo":
      return { icon: "discard", label: `Undid step ${step.of}`, text: "" };
    case "comment":
      return { icon: "comment", label: "Comment", text: step.text };
    default:
      // A newer server may know more kinds.
      return { icon: "circle", label: (step as { kind: string }).kind, text: "" };
  }
}
