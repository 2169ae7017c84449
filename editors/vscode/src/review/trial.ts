/** Trying a command in a proposal, in a terminal of its own. */

import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, relative } from "node:path";
import { Uri, workspace } from "vscode";
import type { ExtensionContext } from "vscode";
import { ask } from "../dialogs";
import type { Target } from "../protocol";
import type { Runs } from "../runs";
import { inTerminal } from "../terminal";
import { count, oneLine } from "../words";
import { isWhole } from "./decisions";
import type { Decisions } from "./decisions";
import { isProposed } from "./documents";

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

    const cwd = Uri.parse(this.runs.get(run).folder).fsPath;
    const scratch = await mkdtemp(join(tmpdir(), "shepherd-try-"));
    const buffers = join(scratch, "buffers.json");
    await writeFile(buffers, JSON.stringify(unsavedIn(cwd)));
    const what =
      step !== undefined
        ? ["--step", String(step)]
        : ["--merged", "--buffers", buffers, ...hunks.flatMap((id) => ["--hunk", id])];
    const argv = ["-C", cwd, "try", run, "--tty", ...what, "--", "sh", "-c", command];
    try {
      await inTerminal(this.context, argv, {
        name: `Try: ${oneLine(command, 30)}`,
        icon: "beaker",
        heading: `$ ${command}  (${where})`,
        after: "Nothing was kept.",
      });
    } finally {
      await rm(scratch, { recursive: true, force: true });
    }
  }
}
