/**
 * Accept, discard and undo: the questions that they need, and sending them one after another.
 *
 * A hunk counts as decided from the moment that its decision is queued. So the next key finds the
 * next hunk at once, however long the server and the save take.
 */

import { EventEmitter, window } from "vscode";
import { choose, confirm, execute, reporting, tell } from "../dialogs";
import { isDecided, openHunks } from "../protocol";
import type { Hunk, Resolve, Run, Target } from "../protocol";
import type { Runs } from "../runs";
import { count, noIcons } from "../words";
import { entries } from "./order";
import type { Entry } from "./order";

export const FLAGGED = "This file runs by itself, outside the jail. Read it before you accept it.";

/** The server's own code actions may name several files or hunks. */
export type Choice = Target & {
  resolve?: Resolve;
  paths?: string[];
  hunks?: string[];
  /** With a message, an accept is also committed, along with what was accepted before. */
  message?: string;
};

export type Verb = "accept" | "discard";

const mention = (text: string) => window.setStatusBarMessage(noIcons(text), 5000);

export class Decisions {
  /** A decision was queued or has been carried out. */
  readonly changed = new EventEmitter<void>();
  private readonly queued = new Set<string>();
  private readonly openIds = new WeakMap<Run, Set<string>>();
  private queue: Promise<unknown> = Promise.resolve();

  constructor(private readonly runs: Runs) {}

  /** By the run's own record, since a document's hunks follow it a moment later. */
  isOpen(id: string, hunk: Hunk): boolean {
    const run = this.runs.find(id);
    if (!run || this.queued.has(`${id}/${hunk.id}`)) return false;
    const open = this.openIds.get(run) ?? new Set(openHunks(run).map((each) => each.id));
    this.openIds.set(run, open);
    return open.has(hunk.id);
  }

  /** The open hunks that a choice names. */
  chosen(choice: Choice): Entry[] {
    const ids = new Set([choice.hunk, ...(choice.hunks ?? [])]);
    const paths = new Set([choice.hunk ? undefined : choice.path, ...(choice.paths ?? [])]);
    return entries(this.runs.get(choice.run)).filter(
      ({ file, hunk }) =>
        this.isOpen(choice.run, hunk) &&
        (isWhole(choice) || ids.has(hunk.id) || paths.has(file.path)),
    );
  }

  /** Returns once the decision is queued, with the hunks that it takes. */
  async decide(verb: Verb, choice: Choice): Promise<Entry[]> {
    const chosen = this.chosen(choice);
    if (!chosen.length && !choice.message) {
      mention("That is decided already.");
      return [];
    }
    return verb === "accept" ? this.accept(choice, chosen) : this.send(verb, choice, chosen);
  }

  /** Gives the ids of the hunks that came back. `recent` spares decisions made before a restart. */
  async undo(run: string, recent: boolean): Promise<string[]> {
    await this.settled();
    try {
      const { undone, message } = await this.runs.command("undo", { run, recent });
      if (message) mention(message);
      return undone?.hunks ?? [];
    } catch (error) {
      if (isDecided(this.runs.get(run)) || !(error instanceof Error)) throw error;
      // A key too many deserves no error dialog.
      mention(error.message);
      return [];
    }
  }

  async settled(): Promise<void> {
    await this.queue;
  }

  private async accept(choice: Choice, named: Entry[]): Promise<Entry[]> {
    const flagged = new Set(named.filter(({ file }) => file.flagged).map(({ file }) => file.path));
    if (flagged.size && !isWhole(choice))
      await confirm(`Accept ${[...flagged].join(", ")}?`, FLAGGED, "Accept");
    const chosen = isWhole(choice) ? named.filter(({ file }) => !file.flagged) : named;
    const conflicts = chosen.filter(({ hunk }) => hunk.state === "conflict");
    const clean = chosen.filter(({ hunk }) => hunk.state !== "conflict");
    if (!conflicts.length) return this.send("accept", choice, chosen);

    const { run } = choice;
    const way = choice.resolve ?? (await chooseWay(conflicts.length, clean.length));
    if (way === "redo") {
      const paths = [...new Set(conflicts.map(({ file }) => file.path))].join(", ");
      const prompt = `Your change to ${paths} conflicts with my edits. Redo it on today's code.`;
      await execute("followUp", { run, prompt });
      return [];
    }
    if (way !== "mine")
      return this.send("accept", { ...choice, resolve: way }, way === "clean" ? clean : chosen);
    this.send("discard", { run, hunks: conflicts.map(({ hunk }) => hunk.id) }, conflicts);
    if (clean.length || choice.message) this.send("accept", choice, clean);
    return chosen;
  }

  /** One at a time, so that each finds the files of the one before saved. */
  private send(verb: Verb, choice: Choice, taken: Entry[]): Entry[] {
    const { run, path, hunk, paths, hunks, resolve } = choice;
    const keys = taken.map((each) => `${run}/${each.hunk.id}`);
    for (const key of keys) this.queued.add(key);
    // With its path beside it, a hunk would stand for the whole file.
    const argument = { run, path: hunk ? undefined : path, hunk, paths, hunks, resolve };
    const carryOut = async () => {
      const commit = choice.message ? { commit: true, message: choice.message } : undefined;
      const answer = this.runs.command(verb, { ...argument, ...commit });
      if (commit) window.setStatusBarMessage("$(sync~spin) Committing", answer.catch(String));
      const { held = [], message, advice } = await answer;
      if (message && commit) tell("Information", message);
      else if (message && !hunk) mention(message);
      if (advice) tell("Information", advice);
      if (!held.length) return;
      tell(
        "Warning",
        `Left pending: ${held.join(", ")}. A file that runs by itself needs its own accept.`,
        { Review: () => execute("review", { run, path: held[0] }) },
      );
    };
    this.queue = this.queue.then(async () => {
      await reporting(carryOut);
      for (const key of keys) this.queued.delete(key);
      this.changed.fire();
    });
    this.changed.fire();
    return taken;
  }
}

export const isWhole = ({ path, hunk, paths, hunks }: Choice): boolean =>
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
