/** Steering a run: follow up, approve, deny, fork, revert and replay. */

import { ThemeIcon, window } from "vscode";
import type { Current } from "../conversation/current";
import { forking } from "../conversation/detours";
import { answered, ask, askFor, choose, confirm, execute, tell } from "../dialogs";
import type { Notices } from "../notices";
import { isLive } from "../protocol";
import type { Run, Target } from "../protocol";
import type { Runs } from "../runs";
import type { Server } from "../server";
import { asText, joined, stepIcon } from "../words";

export class Steering {
  constructor(
    private readonly server: Server,
    private readonly runs: Runs,
    private readonly notices: Notices,
    private readonly current: Current,
  ) {}

  async followUp({ run, prompt }: Target): Promise<void> {
    if (prompt !== undefined) {
      this.notices.follow(await this.runs.command("resume", { run, prompt: prompt || undefined }));
      return;
    }
    const { resumable, files } = this.runs.get(run);
    const hasComments = files.some(({ hunks }) => hunks.some((hunk) => hunk.comments.length));
    await this.current.open(run, hasComments && !resumable ? { text: "Address my comments." } : {});
  }

  /** Always shows the arguments in full first: this cannot be taken back. */
  async approve({ run }: Target): Promise<void> {
    const { waiting } = this.runs.get(run);
    if (!waiting) throw new Error("That run is no longer waiting for approval.");
    const question = `Approve ${waiting.effect}? It cannot be undone.`;
    const answer = answered(
      await window.showWarningMessage(
        question,
        { modal: true, detail: asText(waiting.input) },
        "Approve",
        "Deny",
      ),
    );
    if (asText(this.runs.get(run).waiting) !== asText(waiting)) {
      throw new Error("That request was answered elsewhere in the meantime, so nothing was sent.");
    }
    await this.runs.command(answer === "Approve" ? "approve" : "deny", { run });
  }

  async deny({ run }: Target): Promise<void> {
    const question = { hint: "Tell the agent why. May be empty.", optional: true, about: run };
    await askFor("Deny the effect", question, (reason) =>
      this.runs.command("deny", { run, prompt: reason || undefined }),
    );
  }

  async fork(target: Target): Promise<void> {
    const step = target.step ?? (await this.pickStep("Fork from which step?", target.run));
    await this.current.open(target.run, { detour: forking(target.run, step) });
  }

  /** A click needs no confirmation: the steps left behind stay in the trace, to be returned to. */
  async revert(target: Target): Promise<void> {
    const { run } = target;
    const step = target.step ?? (await this.pickStep("Revert to which step?", run));
    const before = this.runs.get(run);
    let reason = "";
    if (isLive(before)) {
      const hint = "Tell the agent why. May be empty.";
      reason = await ask(`Revert to step ${step}`, { hint, optional: true, about: run });
    } else if (target.confirm) {
      const { message } = await this.server.request("checkRevert", { run, step });
      await confirm(`Revert to step ${step}?`, message, "Revert");
    }
    const { message = "", back } = await this.runs.command("revert", {
      run,
      step,
      prompt: reason || undefined,
    });
    const steps = await this.server.request("trace", { run, since: (before.head ?? 0) + 1 });
    const keptAccepted = steps.some((each) => each.kind === "revert" && each.accepted.length);
    if (this.current.isInSight(run) && !keptAccepted) return;
    tell(keptAccepted ? "Warning" : "Information", message, {
      ...(back !== undefined && { "Go back": () => execute("revert", { run, step: back }) }),
      ...(keptAccepted && { "Undo the accept": () => execute("undo", { run }) }),
    });
  }

  async replay({ run }: Target, refresh: boolean): Promise<Run> {
    return this.notices.follow(await this.runs.command("replay", { run, refresh }));
  }

  private async pickStep(title: string, run: string): Promise<number> {
    const steps = await this.server.request("trace", { run });
    return choose(
      title,
      steps.toReversed().map((step) => {
        const { label, text } = step.headline;
        return {
          label: `${step.n}  ${label}`,
          description: joined(text, !step.active && "reverted"),
          iconPath: new ThemeIcon(stepIcon(step)),
          value: step.n,
        };
      }),
    );
  }
}
