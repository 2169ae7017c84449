/** What the user decides about a proposal: accept, discard, undo, comment, or try it first. */

import { stripVTControlCharacters } from "node:util";
import { ProgressLocation, window } from "vscode";
import type { Memento } from "vscode";
import { ask, choose, confirm, execute, tell } from "../dialogs";
import { isOpen } from "../protocol";
import type { Resolve, Target } from "../protocol";
import type { Runs } from "../runs";
import type { Server } from "../server";
import { count } from "../words";
import type { Review } from "./editors";
import { FLAGGED } from "./marks";

/** The server's own code actions may name several files or hunks. */
export type Choice = Target & { resolve?: Resolve; paths?: string[]; hunks?: string[] };

export class Decisions {
  private readonly output = window.createOutputChannel("Shepherd: Try");
  private queue: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly server: Server,
    private readonly runs: Runs,
    private readonly review: Review,
    private readonly memory: Memento,
  ) {}

  async accept(choice: Choice): Promise<void> {
    const chosen = this.chosen(choice);
    const flagged = new Set(chosen.filter(({ file }) => file.flagged).map(({ file }) => file.path));
    if (flagged.size && !isWhole(choice))
      await confirm(`Accept ${[...flagged].join(", ")}?`, FLAGGED, "Accept");

    const conflicts = chosen.filter(({ hunk }) => hunk.state === "conflict");
    let { resolve } = choice;
    if (conflicts.length && !resolve) {
      const way = await chooseWay(conflicts.length, chosen.length - conflicts.length);
      if (way === "mine") {
        await this.decide("discard", {
          run: choice.run,
          hunks: conflicts.map(({ hunk }) => hunk.id),
        });
        if (chosen.length === conflicts.length) return;
      } else if (way === "redo") {
        const paths = [...new Set(conflicts.map(({ file }) => file.path))].join(", ");
        const prompt = `Your change to ${paths} conflicts with my edits. Redo it on today's code.`;
        await execute("followUp", { run: choice.run, prompt });
        return;
      } else resolve = way;
    }
    const { held = [] } = await this.decide("accept", { ...choice, resolve });
    if (held.length) {
      tell(
        "Warning",
        `Left pending: ${held.join(", ")}. A file that runs by itself needs its own accept.`,
        {
          Review: () => this.review.open({ run: choice.run, path: held[0] }),
        },
      );
    }
  }

  async discard(choice: Choice): Promise<void> {
    await this.decide("discard", choice);
  }

  async undo({ run }: Target): Promise<void> {
    await this.inTurn(() => this.runs.command("undo", { run }));
  }

  async comment({ run, hunk }: Target): Promise<void> {
    const text = await ask("Comment on this hunk", {
      hint: "The agent reads it in your next follow-up.",
    });
    await this.runs.command("comment", { run, hunk, text });
  }

  /** Runs a command in the proposal, or in the part of it that the target names. */
  async try(target: Target): Promise<void> {
    const hunks = isWhole(target) ? undefined : this.chosen(target).map(({ hunk }) => hunk.id);
    const where =
      target.step !== undefined
        ? `at step ${target.step}`
        : hunks
          ? `with only ${count(hunks.length, "hunk")}`
          : "in the proposal";
    const command = await ask(`Try a command ${where}`, {
      hint: "It runs in the jail, and nothing that it writes is kept.",
      value: this.memory.get("try"),
    });
    await this.memory.update("try", command);
    const merged =
      target.step === undefined &&
      (await choose("Try it on", [
        { label: "The files as the agent saw them", value: false },
        {
          label: "Today's files",
          description: "your later edits, merged with the proposal",
          value: true,
        },
      ]));

    this.output.replace(`$ ${command}\n`);
    this.output.show(true);
    const progress = { location: ProgressLocation.Window, title: "Trying a command" };
    const { output, exit_code } = await window.withProgress(progress, () =>
      this.server.command<{ output: string; exit_code: number }>("try", {
        run: target.run,
        step: target.step,
        command,
        hunks,
        merged,
      }),
    );
    this.output.appendLine(
      `${stripVTControlCharacters(output).trimEnd()}\n\n[exit ${exit_code}, ${where}]`,
    );
  }

  private decide(command: "accept" | "discard", choice: Choice) {
    const { run, path, hunk, paths, hunks, resolve } = choice;
    return this.inTurn(async () => {
      const file = this.runs.get(run).files.find((each) => each.path === path);
      const index = file?.hunks.findIndex((each) => each.id === hunk) ?? 0;
      // With its path beside it, a hunk would stand for the whole file.
      const result = await this.runs.command(command, {
        run,
        path: hunk ? undefined : path,
        hunk,
        paths,
        hunks,
        resolve,
      });
      await this.review.advance(choice, Math.max(index, 0));
      return result;
    });
  }

  /** One at a time, so that a quick second click finds the first one's file saved. */
  private inTurn<T>(work: () => Promise<T>): Promise<T> {
    const result = this.queue.then(work);
    this.queue = result.catch(() => undefined);
    return result;
  }

  private chosen(choice: Choice) {
    const ids = [choice.hunk, ...(choice.hunks ?? [])];
    const paths = [choice.hunk ? undefined : choice.path, ...(choice.paths ?? [])];
    return this.runs
      .get(choice.run)
      .files.flatMap((file) => file.hunks.filter(isOpen).map((hunk) => ({ file, hunk })))
      .filter(
        ({ file, hunk }) => isWhole(choice) || ids.includes(hunk.id) || paths.includes(file.path),
      );
  }
}

const isWhole = ({ path, hunk, paths, hunks }: Choice): boolean =>
  !path && !hunk && !paths?.length && !hunks?.length;

function chooseWay(conflicts: number, clean: number) {
  return choose<Resolve | "mine" | "redo">(`${count(conflicts, "conflict")} with your own edits`, [
    ...(clean
      ? [
          {
            label: `Accept the ${count(clean, "clean hunk")}`,
            description: "decide the rest later",
            value: "clean" as const,
          },
        ]
      : []),
    {
      label: "Keep mine",
      description: "discard the agent's lines where they conflict",
      value: "mine",
    },
    { label: "Take the agent's", description: "replace your lines", value: "theirs" },
    {
      label: "Write conflict markers",
      description: "keep both, to merge by hand",
      value: "markers",
    },
    { label: "Have the agent redo it", description: "a follow-up on today's code", value: "redo" },
  ]);
}
