/**
 * Telling the user that a run has ended or waits for them, without taking the focus.
 * A run whose conversation is in sight says it all there.
 */

import { window, workspace } from "vscode";
import type { Current } from "./conversation/current";
import { complain, execute, reporting, tell } from "./dialogs";
import { isAsking, isLive, openFiles, openHunks } from "./protocol";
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

const nameOf = (run: Run) => `“${oneLine(run.title, 60)}”`;

export class Notices {
  /** The runs that this window started, with where the user was at the time. */
  private readonly followed = new Map<string, string>();
  /** What each run was last seen to wait for. */
  private readonly asked = new Map<string, string>();

  constructor(
    private readonly runs: Runs,
    private readonly review: Review,
    private readonly current: Current,
  ) {
    runs.changed.event((run) => {
      for (const each of run ? [run] : runs.all()) {
        // It may be from before a reload. Its end is announced, but opens no review unasked.
        if (!run && isLive(each) && !each.attempt_of && !this.followed.has(each.id))
          this.followed.set(each.id, "");
        this.check(each);
      }
    });
    offerRefusedHosts(runs, current, (run) => this.follow(run));
  }

  follow(run: Run): Run {
    this.current.turnTo(run.id);
    this.followed.set(run.id, whereabouts());
    this.check(this.runs.find(run.id) ?? run);
    return run;
  }

  private check(run: Run): void {
    const waiting = asText(run.waiting);
    if (run.waiting && this.asked.get(run.id) !== waiting) this.tellWaiting(run);
    this.asked.set(run.id, waiting);

    const was = this.followed.get(run.id);
    if (was === undefined || isLive(run)) return;
    this.followed.delete(run.id);
    const target = { run: run.id };
    if (run.diverged_at !== null) {
      tell("Warning", `The replay of ${nameOf(run)} differs from step ${run.diverged_at} on.`, {
        "Show trace": () => execute("showTrace", target),
      });
    } else if (
      run.status === "done" &&
      openHunks(run).length &&
      was === whereabouts() &&
      workspace.getConfiguration("shepherd").get("openReview")
    ) {
      void reporting(() => this.review.open(target, { preserveFocus: true }));
    } else if (!this.current.isInSight(run.id)) this.tellEnd(run);
  }

  private tellWaiting(run: Run): void {
    if (!run.waiting || this.current.isInSight(run.id)) return;
    const target = { run: run.id };
    const show = () => execute("showConversation", target);
    const { effect, input } = run.waiting;
    if (isAsking(run))
      tell("Information", `${nameOf(run)} asks: ${asText(input.question)}`, { "Answer…": show });
    else {
      tell(
        "Warning",
        `${nameOf(run)} waits for your approval of ${effect}, which cannot be undone.`,
        {
          "Review…": show,
          "Deny…": () => execute("deny", target),
        },
      );
    }
  }

  private tellEnd(run: Run): void {
    const [name, target] = [nameOf(run), { run: run.id }];
    const show = { "Show conversation": () => execute("showConversation", target) };
    const resume = { Resume: () => execute("followUp", { ...target, prompt: "" }) };
    const onward = { ...(run.resumable && resume), ...show };
    const hunks = openHunks(run).length;
    if (run.status === "failed") complain(`${name} failed. ${run.error ?? ""}`, onward);
    else if (run.status === "interrupted")
      tell("Warning", `${name} lost its process. ${run.warnings.join(" ")}`, onward);
    else if (run.status !== "done") return;
    else if (!hunks) tell("Information", `${name} is done: ${run.progress}.`, show);
    else {
      const size = `${count(hunks, "hunk")} in ${count(openFiles(run).length, "file")}`;
      tell("Information", `${name} proposes ${size}.`, {
        Review: () => this.review.open(target),
        ...show,
      });
    }
  }
}
