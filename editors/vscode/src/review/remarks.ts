/** Telling the agent about a hunk: comments for the next follow-up, or a redo at once. */

import { ThemeIcon } from "vscode";
import { askFor, choose, execute } from "../dialogs";
import type { Notices } from "../notices";
import type { Hunk, Target } from "../protocol";
import type { Runs } from "../runs";
import { entries } from "./order";

export class Remarks {
  constructor(
    private readonly runs: Runs,
    private readonly notices: Notices,
  ) {}

  async add({ run, hunk }: Target): Promise<void> {
    const hint = "The agent reads it in your next follow-up.";
    await askFor("Comment on this hunk", { hint, about: hunk }, (text) =>
      this.runs.command("comment", { run, hunk, text }),
    );
  }

  async edit(target: Target): Promise<void> {
    const { run, hunk } = target;
    const { comments } = this.hunkOf(target);
    if (!comments.length) throw new Error("This hunk has no comments.");
    const put = (index: number, text: string) =>
      this.runs.command("comment", { run, hunk, index, text });
    const item = (label: string, icon: string, description: string, value: () => unknown) => ({
      label,
      description,
      iconPath: new ThemeIcon(icon),
      value,
    });
    const act = await choose("Comments on this hunk", [
      item("Send in a follow-up", "reply", "", () => execute("followUp", { run })),
      ...comments.flatMap((value, index) => [
        item("Edit", "edit", value, () =>
          askFor("Edit comment", { value, about: value }, (text) => put(index, text)),
        ),
        item("Remove", "trash", value, () => put(index, "")),
      ]),
    ]);
    await act();
  }

  async redo(target: Target): Promise<void> {
    const { step, comments } = this.hunkOf(target);
    if (step === null) throw new Error("No step of this run made that hunk. Follow up instead.");
    const { run, hunk } = target;
    const question = {
      hint: "Say what to do differently. That step and all later ones are reverted, and stay in the trace.",
      value: comments.at(-1),
      about: hunk,
    };
    await askFor(`Redo from step ${step}`, question, async (text) =>
      this.notices.follow(await this.runs.command("redo", { run, hunk, text })),
    );
  }

  private hunkOf(target: Target): Hunk {
    const found = entries(this.runs.get(target.run)).find(({ hunk }) => hunk.id === target.hunk);
    if (!found) throw new Error("The agent has changed that hunk since. Pick it again.");
    return found.hunk;
  }
}
