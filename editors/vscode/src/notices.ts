/** Telling the user that a run has ended or waits for them, without taking the focus. */

import { window, workspace } from "vscode";
import { complain, execute, reporting, tell } from "./dialogs";
import { isLive, openFiles, openHunks } from "./protocol";
import type { Run } from "./protocol";
import { offerRefusedHosts } from "./refusals";
import type { Review } from "./review/review";
import type { Runs } from "./runs";
import { asText, count, oneLine } from "./words";

/** Changes whenever the user types, moves the cursor or turns to another editor. */
function whereabouts(): string {
  const editor = window.activeTextEditor;
  const tab = window.tabGroups.activeTabGroup.activeTab;
  // Someone who is watching a trace or reading a page is not waiting for a diff.
  if (tab && !editor) return String(Math.random());
  return JSON.stringify([
    tab?.label,
    editor?.document.version,
    editor?.selection,
    editor?.visibleRanges[0]?.start,
  ]);
}

export class Notices {
  /** The runs that this window started, with where the user was at the time. */
  private readonly followed = new Map<string, string>();
  private readonly asked = new Set<string>();

  constructor(
    private readonly runs: Runs,
    private readonly review: Review,
  ) {
    runs.changed.event((run) => {
      for (const each of run ? [run] : runs.all()) {
        // It may be from before a reload. Its end is announced, but opens no review unasked.
        if (!run && isLive(each) && !each.attempt_of) this.followed.set(each.id, "");
        this.check(each);
      }
    });
    offerRefusedHosts(runs, (run) => this.follow(run));
  }

  follow(run: Run): Run {
    this.followed.set(run.id, whereabouts());
    this.check(this.runs.find(run.id) ?? run);
    return run;
  }

  private check(run: Run): void {
    const target = { run: run.id };
    const name = `“${oneLine(run.title, 60)}”`;
    if (!run.waiting) this.asked.delete(run.id);
    else if (!this.asked.has(run.id)) {
      this.asked.add(run.id);
      tell(
        "Warning",
        `${name} waits for your approval of ${run.waiting.effect}, which cannot be undone.`,
        {
          "Review…": () => execute("approve", target),
          "Deny…": () => execute("deny", target),
        },
      );
    }

    const was = this.followed.get(run.id);
    if (was === undefined || isLive(run)) return;
    this.followed.delete(run.id);
    const trace = { "Show trace": () => execute("showTrace", target) };
    const resume = { Resume: () => execute("followUp", { ...target, prompt: "" }) };
    const onward = { ...(run.resumable && resume), ...trace };
    const hunks = openHunks(run).length;
    if (run.diverged_at !== null)
      tell("Warning", `The replay of ${name} differs from step ${run.diverged_at} on.`, trace);
    else if (run.status === "failed") complain(`${name} failed. ${run.error ?? ""}`, onward);
    else if (run.status === "interrupted")
      tell("Warning", `${name} lost its process. ${run.warnings.join(" ")}`, onward);
    else if (run.status !== "done") return;
    else if (!hunks)
      tell(
        "Information",
        `${name} made no changes. ${run.result ? oneLine(asText(run.result), 400) : ""}`,
        trace,
      );
    else if (was === whereabouts() && workspace.getConfiguration("shepherd").get("openReview")) {
      void reporting(() => this.review.open(target, { preserveFocus: true }));
    } else {
      tell(
        "Information",
        `${name} proposes ${count(hunks, "hunk")} in ${count(openFiles(run).length, "file")}.`,
        {
          Review: () => this.review.open(target),
          ...trace,
        },
      );
    }
  }
}
