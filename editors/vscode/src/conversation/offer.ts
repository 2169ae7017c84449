/** What the box's pickers offer. */

import { Uri, workspace } from "vscode";
import type { Choice, Grant, Task } from "../protocol";
import type { Server } from "../server";
import { joined } from "../words";
import type { Offer } from "./messages";

function granted(grant: Grant): string {
  const partly = grant.writable.length > 0 && !grant.writable.includes(".");
  return [
    `${grant.folder === "." ? "workspace" : grant.folder}: ${grant.access}`,
    partly ? ` except ${grant.writable.join(", ")}` : "",
    grant.hidden.length ? `; hidden: ${grant.hidden.join(", ")}` : "",
    grant.hosts.length ? `; network: ${grant.hosts.join(", ")}` : "",
  ].join("");
}

/** A task is listed with what it may touch, or with why it cannot run. */
function described({ name, grants, problems }: Task, choices: Choice[]): Choice {
  const choice = choices.find(({ options }) => options.task === name);
  const access = joined(...grants.map(granted)) || "workspace: read-only";
  if (choice) return { ...choice, detail: `${choice.detail}\n${access}`.trim() };
  const detail = problems[0]?.message ?? "";
  return { title: name, detail, options: { task: name }, asks: [], default: false };
}

export async function offerIn(server: Server, folder: string): Promise<Offer> {
  const [choices, tasks, agents] = await Promise.all([
    server.request("choices", { folder }),
    server.request("tasks", { folder }),
    server.request("agents", { folder }),
  ]);
  return {
    choices: { ...choices, tasks: tasks.map((task) => described(task, choices.tasks)) },
    agents,
    model: workspace.getConfiguration("shepherd", Uri.parse(folder)).get("model", ""),
  };
}
