/** Renaming runs, and clearing them away. */

import { window } from "vscode";
import { askFor, confirm, tell } from "./dialogs";
import { openHunks } from "./protocol";
import type { Target } from "./protocol";
import type { Runs } from "./runs";
import type { Server } from "./server";
import { count, noIcons, oneLine } from "./words";

interface Cleared {
  cleared: string[];
  kept: unknown[];
  message: string;
}

export class History {
  constructor(
    private readonly server: Server,
    private readonly runs: Runs,
  ) {}

  async rename({ run }: Target): Promise<void> {
    await askFor("Rename run", { value: this.runs.get(run).title, about: run }, (title) =>
      this.runs.command("rename", { run, title }),
    );
  }

  async delete(target: Target): Promise<void> {
    const run = this.runs.get(target.run);
    const open = openHunks(run).length;
    const lost = open ? `, with ${count(open, "hunk")} that you have not reviewed` : "";
    await confirm(
      `Delete “${oneLine(run.title, 60)}”?`,
      `Its conversation and trace go for good${lost}. Your files stay as they are.`,
      "Delete",
    );
    await this.clear({ runs: [run.id], discard: open > 0 });
  }

  async clearFinished(): Promise<void> {
    await confirm(
      "Clear the finished runs?",
      "Each run that has ended and has nothing left to review goes for good, with its conversation and trace. Your files stay as they are.",
      "Clear",
    );
    for (const folder of new Set(this.runs.all().map((run) => run.folder)))
      await this.clear({ folder });
  }

  private async clear(argument: object): Promise<void> {
    const { kept, message } = await this.server.command<Cleared>("clear", argument);
    if (kept.length) tell("Information", message);
    else window.setStatusBarMessage(`$(trash) ${noIcons(oneLine(message))}`, 10_000);
  }
}
