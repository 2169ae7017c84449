/** Offering to allow a host that the jail has refused a run whose conversation is out of sight. */

import type { Current } from "./conversation/current";
import { tell } from "./dialogs";
import type { Buttons } from "./dialogs";
import { isLive } from "./protocol";
import type { Run } from "./protocol";
import type { Runs } from "./runs";
import { oneLine } from "./words";

export function offerRefusedHosts(runs: Runs, current: Current, follow: (run: Run) => Run): void {
  const offered = new Set<string>();

  const allow = async (id: string, host: string, always: boolean) => {
    const run = await runs.command("allow", { run: id, host, always });
    const again = { run: id, prompt: `I have allowed ${host}. Try again.` };
    const next: Buttons =
      run.model && !isLive(run)
        ? { "Try again": async () => follow(await runs.command("resume", again)) }
        : {};
    tell("Information", `${always ? "Runs in this project" : "The run"} may reach ${host}.`, next);
  };

  // What an ended run was refused before this window opened is no news.
  const take = (run: Run, quietly: boolean) => {
    for (const { host, reason } of run.refused) {
      const key = `${run.id} ${host}`;
      if (offered.has(key)) continue;
      offered.add(key);
      if (quietly || current.isInSight(run.id)) continue;
      tell("Warning", `“${oneLine(run.title, 60)}” was refused: ${reason}. Allow ${host}?`, {
        "Allow for this run": () => allow(run.id, host, false),
        "Always in this project": () => allow(run.id, host, true),
      });
    }
  };

  runs.changed.event((changed) => {
    for (const run of changed ? [changed] : runs.all()) take(run, !changed && !isLive(run));
  });
}
