/** The runs as the server last told them. Every view draws from here. */

import { EventEmitter, ThemeIcon, workspace } from "vscode";
import { choose, reporting, setContext } from "./dialogs";
import { isLive } from "./protocol";
import type { Run } from "./protocol";
import type { Server } from "./server";
import { STATUS_ICONS, joined, stateOf } from "./words";

export class Runs {
  /** Carries the run that changed, or nothing when all were loaded anew. */
  readonly changed = new EventEmitter<Run | undefined>();
  areLoaded = false;
  private byId = new Map<string, Run>();
  private loading: Promise<unknown> = Promise.resolve();

  constructor(private readonly server: Server) {
    const reload = () => {
      this.areLoaded &&= server.state === "ready";
      if (server.state === "ready") this.loading = reporting(() => this.load());
      else this.replace([]);
    };
    server.runChanged.event((run) => this.put(run));
    server.runsRemoved.event((ids) =>
      this.replace(this.all().filter(({ id }) => !ids.includes(id))),
    );
    server.stateChanged.event(reload);
    // The language client tells the server first.
    workspace.onDidChangeWorkspaceFolders(() => setTimeout(reload));
  }

  /** Newest first. */
  all(): Run[] {
    return [...this.byId.values()].sort((a, b) => b.created - a.created);
  }

  find(id: string | null | undefined): Run | undefined {
    return id ? this.byId.get(id) : undefined;
  }

  get(id: string): Run {
    const run = this.byId.get(id);
    if (!run) throw new Error(`Run ${id} is no longer in this workspace. Pick another.`);
    return run;
  }

  /** The runs that the server puts in one tree with this one, oldest first. */
  family(id: string): Run[] {
    const family = this.find(id)?.family;
    return this.all()
      .filter((run) => run.family === family)
      .reverse();
  }

  /** Executes a command of the server that answers with a run. */
  async command(name: string, argument: object): Promise<Run> {
    const run = await this.server.command(name, argument);
    // News of the same step wins: hunks change state as the user types, and only news follows that.
    if ((this.find(run.id)?.updated ?? 0) < run.updated) this.put(run);
    return run;
  }

  /** The only run that fits, or the user's choice among several. */
  async pick(title: string, fits: (run: Run) => boolean, none: string): Promise<Run> {
    await this.server.ready();
    await this.loading;
    const [first, ...others] = this.all().filter(fits);
    if (!first) throw new Error(none);
    if (!others.length) return first;
    return choose(
      title,
      [first, ...others].map((run) => ({
        label: run.standing || run.title,
        description: joined(stateOf(run), run.id.slice(0, 7)),
        iconPath: new ThemeIcon(STATUS_ICONS[run.status]),
        value: run,
      })),
    );
  }

  private async load(): Promise<void> {
    const known = new Map(this.byId);
    const listed = await this.server.request("runs", {});
    // What was announced while the list was on its way is newer than the list.
    const news = this.all().filter((run) => known.get(run.id) !== run);
    this.areLoaded = true;
    this.replace([...listed, ...news]);
  }

  private replace(runs: Run[]): void {
    this.byId = new Map(runs.map((run) => [run.id, run]));
    this.announce(undefined);
  }

  private put(run: Run): void {
    // News that was on its way during a decision would show the decided hunk as pending again.
    if (run.updated < (this.find(run.id)?.updated ?? 0)) return;
    this.byId.set(run.id, run);
    this.announce(run);
  }

  private announce(run: Run | undefined): void {
    setContext("hasRuns", this.byId.size > 0);
    setContext("hasLiveRuns", [...this.byId.values()].some(isLive));
    this.changed.fire(run);
  }
}
