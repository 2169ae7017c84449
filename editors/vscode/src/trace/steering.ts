/** Steering a run: follow up, note, approve, deny, fork, revert and replay. */

import { ThemeIcon, window } from "vscode";
import { answered, ask, choose, execute, tell } from "../dialogs";
import type { Notices } from "../notices";
import { isLive } from "../protocol";
import type { Run, Target } from "../protocol";
import type { Runs } from "../runs";
import type { Server } from "../server";
import { asText, count, joined, stepIcon } from "../words";

export class Steering {
  constructor(
    private readonly server: Server,
    private readonly runs: Runs,
    private readonly notices: Notices,
  ) {}

  async followUp({ run, prompt }: Target): Promise<void> {
    const { resumable, files } = this.runs.get(run);
    const comments = files.flatMap((file) => file.hunks).flatMap((hunk) => hunk.comments).length;
    const hint = resumable
      ? "Leave it empty to resume where the run stopped."
      : `The agent learns what you accepted, discarded and edited${comments ? `, and reads ${count(comments, "comment")}` : ""}.`;
    const value = comments && !resumable ? "Address my comments." : undefined;
    prompt ??= await ask("Follow up", { hint, value, optional: resumable });
    this.notices.follow(await this.runs.command("resume", { run, prompt: prompt || undefined }));
  }

  async note({ run }: Target): Promise<void> {
    const text = await ask("Note to the agent", {
      hint: "It reads the note before its next turn.",
    });
    await this.runs.command("note", { run, text });
    window.setStatusBarMessage("$(comment) Note sent", 10_000);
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
    const reason = await ask("Deny the effect", {
      hint: "Tell the agent why. May be empty.",
      optional: true,
    });
    await this.runs.command("deny", { run, prompt: reason || undefined });
  }

  async fork(target: Target): Promise<Run> {
    const step = target.step ?? (await this.pickStep("Fork from which step?", target.run));
    const guidance = await ask(`Fork from step ${step}`, {
      hint: "Guidance for the fork. Leave it empty to let the agent simply try again.",
      optional: true,
    });
    return this.notices.follow(
      await this.runs.command("fork", { run: target.run, step, prompt: guidance || undefined }),
    );
  }

  /** Needs no confirmation: the steps left behind stay in the trace, and can be returned to. */
  async revert(target: Target): Promise<void> {
    const { run } = target;
    const step = target.step ?? (await this.pickStep("Revert to which step?", run));
    const before = this.runs.get(run);
    const reason = isLive(before)
      ? await ask(`Revert to step ${step}`, {
          hint: "Tell the agent why. May be empty.",
          optional: true,
        })
      : "";
    await this.runs.command("revert", { run, step, prompt: reason || undefined });
    const steps = await this.server.request("trace", { run, since: (before.head ?? 0) + 1 });
    for (const each of steps) {
      if (each.kind !== "revert" || !each.warnings.length) continue;
      const undo = { "Undo the accept": () => execute("undo", { run }) };
      tell("Warning", each.warnings.join(" "), each.accepted.length ? undo : {});
    }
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
