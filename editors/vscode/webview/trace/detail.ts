/** The pane beside the graph: all that the selected step or run has to say, and what can be done. */

import { canReplay, isAsking, isLive, openHunks } from "../../src/protocol";
import type { Rank, Run, Step, Target, Usage } from "../../src/protocol";
import type { Action } from "../../src/trace/messages";
import {
  STATUS_ICONS,
  asText,
  count,
  duration,
  joined,
  lookOf,
  oneLine,
  placing,
  stateOf,
  stepIcon,
  withoutColours,
} from "../../src/words";
import { button, element, icon } from "../dom";
import type { Child } from "../dom";
import { act } from "./host";

const section = (title: string, ...children: Child[]) =>
  element("section", "", element("h3", "", title), ...children);
const prose = (title: string, text: string): Child =>
  text && section(title, element("p", "prose", text));
const code = (title: string, text: string): Child =>
  text && section(title, element("pre", "", withoutColours(text).trimEnd()));
const notice = (tone: string, glyph: string, text: string) =>
  element("p", `notice ${tone}`, icon(glyph), element("span", "", text));
const does = (label: string, glyph: string, action: Action, target: Target, look = "") =>
  button(label, glyph, () => act(action, target), look);

function spent(usage: Usage | undefined): Child {
  if (!usage || !Object.values(usage).some(Boolean)) return undefined;
  const { input, cache_read, cache_write, output, cache_share } = usage;
  const figures = {
    "Read from cache": cache_read?.toLocaleString("en"),
    "Written to cache": cache_write?.toLocaleString("en"),
    "Other input": input?.toLocaleString("en"),
    Output: output?.toLocaleString("en"),
    "Cache share": cache_share == null ? undefined : `${(cache_share * 100).toFixed(1)}%`,
  };
  const cells = Object.entries(figures).flatMap(([name, value]) =>
    value === undefined ? [] : [element("dt", "", name), element("dd", "", value)],
  );
  return section("Tokens", element("dl", "", ...cells));
}

function body(step: Step): Child[] {
  switch (step.kind) {
    case "start":
      return [prose("Prompt", step.prompt)];
    case "tool_request":
    case "tool": {
      const input = Object.entries(step.input).map(([name, value]) =>
        code(name.replaceAll("_", " "), asText(value)),
      );
      if (step.kind === "tool_request") return input;
      return [
        step.refused && notice("warn", "lock", "The jail refused part of this."),
        ...step.network.map(({ host, port, allowed, cure = "" }) =>
          allowed
            ? notice("", "globe", `Connected to ${host}:${port}.`)
            : notice("warn", "lock", `Refused ${host}:${port}. ${cure}`),
        ),
        ...input,
        code("Output", step.output),
      ];
    }
    case "verdict":
      return [prose(`On step ${step.on}`, step.reason)];
    case "effect":
      return [
        code(`${step.effect} (${step.tier})`, asText(step.input)),
        step.result != null && code("Result", asText(step.result)),
        prose("Reason", step.reason),
      ];
    case "revert":
      return [
        ...step.warnings.map((text) => notice("warn", "warning", text)),
        prose("Reason", step.reason),
      ];
    case "restore":
      return [code("Commands", step.commands.join("\n")), prose("Reason", step.reason)];
    default:
      return ["text" in step && element("p", "prose", step.text)];
  }
}

export function stepDetail(run: Run, step: Step, usage: Usage | undefined): Child[] {
  const { label, tone, outcome } = step.headline;
  const target = { run: run.id, step: step.n };
  const changed = step.kind === "tool" || step.kind === "note" ? step.files : [];
  return [
    element("h2", tone, icon(stepIcon(step)), label),
    element(
      "p",
      "facts",
      joined(
        `Step ${step.n}`,
        step.kind === "model" && step.model,
        step.kind === "tool" && (outcome || "exit 0"),
        !!step.seconds && duration(step.seconds),
        step.headline.tokens,
        !step.active && "left behind by a revert",
      ),
    ),
    element(
      "div",
      "buttons",
      does("Fork from here", "repo-forked", "fork", target, "primary"),
      does("Revert to here", "history", "revert", target),
      changed.length > 0 && does("Show diff", "diff-single", "showStep", target),
      does("Try", "beaker", "try", target),
    ),
    ...body(step),
    step.files.length > 0 &&
      section(
        "Files",
        ...step.files.map((path) =>
          changed.length
            ? does(path, "file", "showStep", { ...target, path }, "link")
            : element("p", "prose", path),
        ),
      ),
    spent(usage),
  ];
}

function ranked(rank: Rank): HTMLElement {
  const target = { run: rank.run };
  return element(
    "div",
    `attempt ${rank.passed ? "good" : "bad"}`,
    element(
      "p",
      "",
      icon(rank.passed ? "pass" : "error"),
      joined(placing(rank), count(rank.files, "file")),
    ),
    rank.output.trim() && element("pre", "", withoutColours(rank.output).trimEnd()),
    element(
      "div",
      "buttons",
      does(`Review #${rank.rank}`, "diff-multiple", "reviewAll", target),
      does("Compare", "git-compare", "compare", target),
    ),
  );
}

export function runDetail(run: Run): Child[] {
  const target = { run: run.id };
  const live = isLive(run);
  return [
    element("h2", lookOf(run), icon(STATUS_ICONS[lookOf(run)]), run.standing || run.title),
    element("p", "facts", joined(run.task, stateOf(run), run.id)),
    element(
      "div",
      "buttons",
      openHunks(run).length > 0 && does("Review", "diff-multiple", "reviewAll", target, "primary"),
      run.resumable && does("Resume", "debug-continue", "followUp", { ...target, prompt: "" }),
      live
        ? does("Note", "comment", "note", target)
        : does("Follow up", "reply", "followUp", target),
      live
        ? does("Stop", "debug-stop", "stop", target)
        : canReplay(run) && does("Replay", "debug-restart", "replay", target),
      does("Compare", "git-compare", "compare", target),
    ),
    run.error && notice("bad", "error", run.error),
    run.diverged_at !== null &&
      notice("warn", "warning", `This replay differs from step ${run.diverged_at} on.`),
    ...run.warnings.map((text) => notice("warn", "warning", text)),
    run.left_out > 0 &&
      notice(
        "",
        "info",
        `Left out of the proposal: ${oneLine(run.left_out_paths.join(", "), 400)}`,
      ),
    run.result != null && prose("Result", asText(run.result)),
    run.rank && code("The check's output", run.rank.output),
    run.ranking &&
      section("Ranked attempts", element("div", "attempts", ...run.ranking.map(ranked))),
    spent(run.usage),
    run.isolation && prose("Jail", [run.isolation.backend, ...run.isolation.gaps].join("\n")),
  ];
}

export function approval(run: Run): Child {
  const target = { run: run.id };
  if (isAsking(run)) {
    return element(
      "div",
      "approval",
      notice("warn", "question", asText(run.waiting?.input.question)),
      element("div", "buttons", does("Answer", "reply", "showConversation", target, "primary")),
    );
  }
  return (
    run.waiting &&
    element(
      "div",
      "approval",
      notice("warn", "bell-dot", `${run.waiting.effect} cannot be undone, and waits for you.`),
      element("pre", "", asText(run.waiting.input)),
      element(
        "div",
        "buttons",
        does("Approve", "pass", "approve", target, "primary"),
        does("Deny", "circle-slash", "deny", target),
      ),
    )
  );
}
