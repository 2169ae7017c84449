/** The trace view's host side: one panel for a run and its forks, fed as they change. */

import { ViewColumn, window } from "vscode";
import type { Disposable, Uri, WebviewPanel } from "vscode";
import { execute } from "../dialogs";
import { loadPage } from "../page";
import type { Run } from "../protocol";
import type { Runs } from "../runs";
import type { Server } from "../server";
import { oneLine } from "../words";
import { ACTIONS } from "./messages";
import type { FromView, ToView } from "./messages";

const TYPE = "shepherd.trace";

export class Traces {
  private readonly panels = new Set<Panel>();

  constructor(
    private readonly server: Server,
    private readonly runs: Runs,
    private readonly home: Uri,
  ) {}

  register(): Disposable {
    return window.registerWebviewPanelSerializer(TYPE, {
      deserializeWebviewPanel: (panel, state: { run?: string } | undefined) => {
        if (state?.run) this.adopt(panel, state.run);
        else panel.dispose();
        return Promise.resolve();
      },
    });
  }

  show(run: string, step?: number): void {
    const options = { retainContextWhenHidden: true };
    const panel =
      this.holding(run) ??
      this.adopt(window.createWebviewPanel(TYPE, "Trace", ViewColumn.Active, options), run);
    panel.view.reveal();
    panel.select(run, step);
  }

  /** Turns to a new fork or replay, if its family is on show. */
  turnTo(run: Run): void {
    this.holding(run.id)?.select(run.id);
  }

  private holding(run: string): Panel | undefined {
    const family = this.runs.family(run).map(({ id }) => id);
    return [...this.panels].find((panel) => family.includes(panel.run));
  }

  private adopt(view: WebviewPanel, run: string): Panel {
    loadPage(view.webview, this.home, "trace");
    const panel = new Panel(this.server, this.runs, view, run);
    const listener = this.runs.changed.event(() => {
      if (this.runs.areLoaded && !this.runs.find(run)) view.dispose();
      else void panel.feed();
    });
    this.panels.add(panel);
    view.onDidDispose(() => {
      listener.dispose();
      this.panels.delete(panel);
    });
    return panel;
  }
}

class Panel {
  /** For each run, the state last sent and how many steps of its trace. */
  private sent = new Map<string, { run: Run; count: number }>();
  private listening = false;
  private feeding = false;
  private wanted: string | undefined;
  private wantedStep: number | undefined;

  constructor(
    private readonly server: Server,
    private readonly runs: Runs,
    readonly view: WebviewPanel,
    readonly run: string,
  ) {
    view.onDidDispose(() => (this.listening = false));
    view.webview.onDidReceiveMessage((message: FromView) => {
      if (message.type === "ready") {
        this.listening = true;
        this.sent = new Map();
        this.select(this.wanted ?? run, this.wantedStep);
      } else if (ACTIONS.includes(message.action)) void execute(message.action, message.target);
    });
  }

  select(run: string, step?: number): void {
    this.wanted = run;
    this.wantedStep = step;
    void this.feed();
  }

  /** Sends what the view lacks. News that comes meanwhile is picked up by the same loop. */
  async feed(): Promise<void> {
    if (this.feeding || !this.listening) return;
    this.feeding = true;
    try {
      for (const run of this.sent.keys()) {
        if (!this.runs.areLoaded || this.runs.find(run)) continue;
        this.sent.delete(run);
        this.post({ type: "remove", run });
      }
      const stale = () =>
        this.runs.family(this.run).filter((run) => this.sent.get(run.id)?.run !== run);
      for (let runs = stale(); runs.length; runs = stale()) {
        for (const run of runs) await this.send(run);
        if (this.wanted && this.sent.has(this.wanted)) this.turn();
      }
      if (this.wanted && this.sent.has(this.wanted)) this.turn();
    } catch (error) {
      // The server or the panel went away. A restart announces every run again.
      this.server.log.warn(`The trace view is behind: ${String(error)}`);
    } finally {
      this.feeding = false;
    }
  }

  private turn(): void {
    if (this.wanted) this.post({ type: "select", run: this.wanted, step: this.wantedStep });
    this.wanted = undefined;
  }

  private async send(run: Run): Promise<void> {
    const { sent } = this;
    let since = sent.get(run.id)?.count ?? 0;
    let steps = await this.server.request("trace", { run: run.id, since });
    if (since && steps.some((step) => step.kind === "revert")) {
      since = 0;
      steps = await this.server.request("trace", { run: run.id });
    }
    // An ancestor's steps are drawn on its own branch, as long as it is there to draw.
    const inherited = steps.filter((step) => step.run !== run.id && this.runs.find(step.run));
    const last = inherited.at(-1);
    const branch = {
      run,
      origin: last && { run: last.run, n: last.n },
      steps: steps.slice(inherited.length),
    };
    if (!sent.size || run.id === run.family) this.view.title = `Trace: ${oneLine(run.title, 30)}`;
    sent.set(run.id, { run, count: since + steps.length });
    this.post({ type: "branch", branch, append: since > 0 });
  }

  private post(message: ToView): void {
    void this.view.webview.postMessage(message);
  }
}
