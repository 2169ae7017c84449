/** Opening the walkthrough. */

import { setTimeout } from "node:timers/promises";
import { commands } from "vscode";

const TRIES = 100;

/**
 * The editor begins to read walkthroughs only when one is first asked for, and meanwhile opens its
 * own in place of ours. No event tells when it is done, but until then it refuses to unmark a step.
 */
export async function openWalkthrough(extension: string, hasServer: boolean): Promise<void> {
  const walkthrough = `${extension}#start`;
  const mark = (how: string) =>
    commands.executeCommand(`welcome.markStep${how}`, `${walkthrough}#server`).then(
      () => true,
      () => false,
    );
  for (let n = 0; n < TRIES && !(await mark("Incomplete")); n++) await setTimeout(100);
  if (hasServer) await mark("Complete");
  await commands.executeCommand("workbench.action.openWalkthrough", walkthrough);
}
