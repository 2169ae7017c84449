/** Wiring only. The extension draws and forwards; diffing, merging and state are the server's. */

import { workspace } from "vscode";
import type { ExtensionContext } from "vscode";
import { registerCommands } from "./commands";
import { Current } from "./conversation/current";
import { Files } from "./conversation/files";
import { Sender } from "./conversation/sender";
import { ConversationView } from "./conversation/view";
import { execute, reporting } from "./dialogs";
import { History } from "./history";
import { Notices } from "./notices";
import { warmUpKeys } from "./review/commands";
import { Cursor } from "./review/cursor";
import { Decisions } from "./review/decisions";
import { Previews, REVIEW, STEP, StepFiles } from "./review/documents";
import { Editors } from "./review/editors";
import { Keys } from "./review/keys";
import { Lenses } from "./review/lenses";
import { Marks } from "./review/marks";
import { Placement } from "./review/placement";
import { Remarks } from "./review/remarks";
import { Review } from "./review/review";
import { Trials } from "./review/trial";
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
  const decisions = new Decisions(runs);
  const editors = new Editors(runs, previews);
  const [cursor, keys] = [new Cursor(server.edits), new Keys(server.edits)];
  const review = new Review(runs, placement, decisions, editors, cursor, keys);
  const current = new Current();
  const notices = new Notices(runs, review, current);
  const traces = new Traces(server, runs, context.extensionUri);
  const launcher = new Launcher(server, runs, notices, current, context.workspaceState);
  const steering = new Steering(server, runs, notices, current);
  const sender = new Sender(server, runs, current, launcher, notices, traces);
  const files = new Files(runs, current, editors);
  const diffs = new Diffs(server, runs, stepFiles);

  context.subscriptions.push(
    previews.register(REVIEW),
    stepFiles.register(STEP, "This is the file as it was at a step of a run."),
    traces.register(),
    ...new ConversationView(context, server, runs, current, sender, files).register(),
    showStatus(server, runs),
    ...new Marks(runs, placement, decisions, review).register(),
    ...new Lenses(runs, placement, decisions, editors).register(),
    ...new Sidebar(runs).register(),
    ...registerCommands({
      context,
      server,
      runs,
      review,
      editors,
      remarks: new Remarks(runs, notices),
      trials: new Trials(context, runs, decisions),
      notices,
      launcher,
      steering,
      diffs,
      traces,
      current,
      history: new History(server, runs),
    }),
    workspace.onDidChangeConfiguration((change) => {
      if (change.affectsConfiguration("shepherd.serverPath")) void execute("restart");
    }),
  );
  warmUpKeys();
  void reporting(() => server.restart());
}

export async function deactivate(): Promise<void> {
  await running?.stop();
}
