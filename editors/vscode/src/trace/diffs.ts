/** Diffs of the past: what one step changed, and how two runs differ. */

import { basename } from "node:path";
import { commands } from "vscode";
import { tell } from "../dialogs";
import type { Run, Target } from "../protocol";
import { STEP, uriOf } from "../review/documents";
import type { StepFiles } from "../review/documents";
import type { Runs } from "../runs";
import type { Server } from "../server";
import { oneLine } from "../words";

interface Side {
  run: Run;
  step: number;
}

export class Diffs {
  constructor(
    private readonly server: Server,
    private readonly runs: Runs,
    private readonly files: StepFiles,
  ) {}

  /** All the step's files, or the one that the target names. */
  async ofStep({ run: id, step: n = 0, path }: Target): Promise<void> {
    const run = this.runs.get(id);
    const [step] = await this.server.request("trace", { run: id, since: n });
    const paths = path ? [path] : (step?.files ?? []);
    const shown = await this.show(
      `step ${n}`,
      { run, step: step?.parent ?? n },
      { run, step: n },
      paths,
    );
    if (!shown) tell("Information", `Step ${n} changed no file's content.`);
  }

  async compare(target: Target): Promise<void> {
    const run = this.runs.get(target.run);
    const family = this.runs.family(run.id);
    const fits = (each: Run) =>
      each !== run && (family.length > 1 ? family.includes(each) : each.folder === run.folder);
    const other = await this.runs.pick(
      `Compare “${oneLine(run.title, 40)}” with`,
      fits,
      "There is no other run to compare with. Fork this one first.",
    );
    const paths = new Set(
      [...other.files, ...run.files].flatMap((file) => [file.old_path ?? file.path, file.path]),
    );
    const title = `${other.id.slice(0, 7)} ↔ ${run.id.slice(0, 7)}`;
    const shown = await this.show(
      title,
      { run: other, step: other.head ?? 0 },
      { run, step: run.head ?? 0 },
      [...paths],
    );
    if (!shown) tell("Information", "The two runs propose the same files.");
  }

  private async show(title: string, left: Side, right: Side, paths: string[]): Promise<boolean> {
    const differing = [];
    for (const path of paths) {
      const [before, after] = await Promise.all(
        [left, right].map(({ run, step }) => this.files.content({ run: run.id, path, step })),
      );
      if (JSON.stringify(before) === JSON.stringify(after)) continue;
      const [from, to] = [left, right].map(({ run, step }) => uriOf(STEP, run, { path, step }));
      differing.push({ path, from, to, row: [to, before && from, after && to] });
    }
    const [only, ...more] = differing;
    if (more.length)
      await commands.executeCommand(
        "vscode.changes",
        title,
        differing.map(({ row }) => row),
      );
    else if (only)
      await commands.executeCommand(
        "vscode.diff",
        only.from,
        only.to,
        `${basename(only.path)} (${title})`,
      );
    return only !== undefined;
  }
}
