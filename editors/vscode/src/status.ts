/** The status bar item: what the agents are doing, and how much there is to review. */

import { StatusBarAlignment, ThemeColor, window } from "vscode";
import type { Command, Disposable } from "vscode";
import { isAsking, isLive, openHunks } from "./protocol";
import type { Run } from "./protocol";
import type { Runs } from "./runs";
import type { Server } from "./server";
import { count, noIcons, oneLine, stateOf } from "./words";

const talkTo = ({ id }: Run): Command => ({
  title: "Show conversation",
  command: "shepherd-ls.showConversation",
  arguments: [{ run: id }],
});

export function showStatus(server: Server, runs: Runs): Disposable {
  const item = window.createStatusBarItem("shepherd.status", StatusBarAlignment.Left, 2);
  item.name = "Shepherd";

  const show = (
    text: string,
    command: string | Command,
    tooltip: string,
    alarm?: "error" | "warning",
  ) => {
    const backgroundColor = alarm && new ThemeColor(`statusBarItem.${alarm}Background`);
    Object.assign(item, { text, command, tooltip, backgroundColor });
    item.show();
  };
  const draw = () => {
    const listed = runs.all().filter((run) => !run.attempt_of);
    const live = listed.filter(isLive);
    const waiting = runs.all().find((run) => run.waiting);
    const pending = listed.flatMap(openHunks).length;
    const toReview = pending ? `$(diff-single) ${pending} pending` : "";
    const lines = listed
      .filter((run) => isLive(run) || openHunks(run).length)
      .map((run) => `${oneLine(run.title, 60)}: ${stateOf(run)}`)
      .join("\n");

    if (server.state === "stopped")
      show("$(error) Shepherd stopped", "shepherd-ls.restart", "Restart the server", "error");
    else if (server.state === "missing")
      show("$(cloud-download) Set up Shepherd", "shepherd-ls.install", "Install its server");
    else if (server.state !== "ready") item.hide();
    else if (waiting) {
      const need = isAsking(waiting) ? "Answer" : "Approval";
      show(`$(bell-dot) ${need} needed`, talkTo(waiting), lines, "warning");
    } else if (live[0]) {
      const doing =
        live.length > 1 ? count(live.length, "run") : noIcons(oneLine(stateOf(live[0]), 40));
      show(
        `$(loading~spin) ${doing} ${toReview}`.trim(),
        live[1] ? "shepherd.runs.focus" : talkTo(live[0]),
        lines,
      );
    } else if (pending) show(toReview, "shepherd-ls.review", lines);
    else show("$(play) Shepherd", "shepherd-ls.runTask", "Run agent task");
  };
  runs.changed.event(draw);
  return item;
}
