/** Trying a command in a proposal, in a terminal of its own. */

import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, relative } from "node:path";
import { ThemeIcon, Uri, window, workspace } from "vscode";
import type { ExtensionContext } from "vscode";
import { ask } from "../dialogs";
import { findServer } from "../install";
import type { Target } from "../protocol";
import type { Runs } from "../runs";
import { count, noIcons, oneLine } from "../words";
import { isWhole } from "./decisions";
import type { Decisions } from "./decisions";
import { isProposed } from "./documents";

/** Outlives Ctrl+C and the command, since a terminal closes with its program. `$0` is the heading. */
const WRAPPER = `trap : INT; printf '\\033[2m%s\\033[0m\\n' "$0"; "$@"
printf '\\n\\033[2m[exit %s] Nothing was kept. Enter closes this terminal.\\033[0m' $?; read -r _; exit 0`;

function unsavedIn(folder: string): Record<string, string> {
  return Object.fromEntries(
    workspace.textDocuments
      .filter(({ isDirty, uri }) => isDirty && uri.scheme === "file")
      .map((document) => [relative(folder, document.uri.fsPath), document.getText()] as const)
      .filter(([path]) => !path.startsWith("../")),
  );
}

export class Trials {
  constructor(
    private readonly context: ExtensionContext,
    private readonly runs: Runs,
    private readonly decisions: Decisions,
  ) {}

  /** On what accepting the target would write, unsaved text included; or at one of the steps. */
  async start(target: Target): Promise<void> {
    const { run, step } = target;
    const hunks = isWhole(target) ? [] : this.decisions.chosen(target).map(({ hunk }) => hunk.id);
    const where =
      step !== undefined
        ? `at step ${step}`
        : `with ${hunks.length ? `only ${count(hunks.length, "hunk")}` : "the proposal"} accepted`;
    const command = await ask(`Try a command ${where}`, {
      hint: "It runs in the jail, and nothing that it writes is kept.",
      value: this.context.workspaceState.get("try"),
    });
    await this.context.workspaceState.update("try", command);
    await Promise.all(
      workspace.textDocuments
        .filter((each) => each.isDirty && isProposed(each))
        .map(async (each) => each.save()),
    );
    await this.decisions.settled();

    const program = findServer(this.context);
    if (!program) throw new Error("Shepherd's server is not installed. Run Install server.");
    const cwd = Uri.parse(this.runs.get(run).folder).fsPath;
    const scratch = await mkdtemp(join(tmpdir(), "shepherd-try-"));
    const buffers = join(scratch, "buffers.json");
    await writeFile(buffers, JSON.stringify(unsavedIn(cwd)));
    const what =
      step !== undefined
        ? ["--step", String(step)]
        : ["--merged", "--buffers", buffers, ...hunks.flatMap((id) => ["--hunk", id])];
    const argv = [program, "-C", cwd, "try", run, "--tty", ...what, "--", "sh", "-c", command];
    const terminal = window.createTerminal({
      name: `Try: ${noIcons(oneLine(command, 30))}`,
      iconPath: new ThemeIcon("beaker"),
      shellPath: "/bin/sh",
      shellArgs: ["-c", WRAPPER, `$ ${command}  (${where})`, ...argv],
      // Not in the workspace: a version manager's shim would read the project's files.
      cwd: scratch,
      isTransient: true,
    });
    const closing = window.onDidCloseTerminal((closed) => {
      if (closed !== terminal) return;
      closing.dispose();
      void rm(scratch, { recursive: true, force: true });
    });
    terminal.show();
  }
}
