/** Wiring only. The extension draws and forwards; diffing, merging and state are the server's. */

import { workspace } from "vscode";
import type { ExtensionContext } from "vscode";
import { registerCommands } from "./commands";
import { execute, reporting } from "./dialogs";
import { Notices } from "./notices";
import { Decisions } from "./review/decisions";
import { Previews, REVIEW, STEP, StepFiles } from "./review/documents";
import { Review } from "./review/editors";
import { Marks } from "./review/marks";
import { Placement } from "./review/placement";
import { Runs } from "./runs";
import { Server } from "./server";
import { Sidebar } from "./sidebar";
import { Launcher } from "./start/launcher";
import { showStatus } from "./status";
import { Diffs } from "./trace/diffs";
import { Traces } from "./trace/panel";
import { Steering } from "./trace/steering";

let running: Server | undefined;

export function activate(context: ExtensionContext): void {
  const server = (running = new Server(context));
  const runs = new Runs(server);
  const previews = new Previews(server, runs);
  const stepFiles = new StepFiles(server);
  const placement = new Placement(server, previews);
  const review = new Review(runs, previews, placement);
  const notices = new Notices(runs, review);
  const traces = new Traces(server, runs, context.extensionUri);
  const decisions = new Decisions(server, runs, review, context.workspaceState);
  const launcher = new Launcher(server, runs, notices, context.workspaceState);
  const steering = new Steering(server, runs, notices);
  const diffs = new Diffs(server, runs, stepFiles);

  context.subscriptions.push(
    previews.register(REVIEW, "This is a proposal. Accept it to edit it, or open your own file."),
    stepFiles.register(STEP, "This is the file as it was at a step of a run."),
    traces.register(),
    showStatus(server, runs),
    ...new Marks(placement, runs).register(),
    ...new Sidebar(runs).register(),
    ...registerCommands({
      context,
      server,
      runs,
      review,
      decisions,
      notices,
      launcher,
      steering,
      diffs,
      traces,
    }),
    workspace.onDidChangeConfiguration((change) => {
      if (change.affectsConfiguration("shepherd.serverPath")) void execute("restart");
    }),
  );
  void reporting(() => server.restart());
}

export async function deactivate(): Promise<void> {
  await running?.stop();
}
