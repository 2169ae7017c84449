/** The trace view: a run and its forks as a graph, with the selected step beside it. */

import type { Branch, ToView } from "../src/trace/messages";
import { count, joined } from "../src/words";
import { approval, runDetail, stepDetail } from "./detail";
import { act, button, element, host, refill, send } from "./dom";
import { keyOf, layOut } from "./graph";
import { List } from "./list";

const branches = new Map<string, Branch>();
let allSteps = false;
let described: unknown;

const header = element("header", "");
const approvals = element("div", "");
const detail = element("aside", "");
const list = new List(describe);
Object.assign(detail, { ariaLabel: "Details", tabIndex: 0 });
approvals.role = "status";
document.body.append(header, approvals, element("main", "", list.root, detail));

function describe(): void {
  const row = list.current;
  if (!row) return;
  const { run, step, turn } = row;
  const target = { run: run.id };
  const fold = button("All steps", "list-flat", () => {
    allSteps = !allSteps;
    draw();
  });
  fold.ariaPressed = String(allSteps);
  refill(header, [
    element("h1", "", run.title),
    element("span", "facts", joined(count((run.head ?? -1) + 1, "step"), run.tokens)),
    button("Replay", "debug-restart", () => act("replay", target)),
    branches.size > 1 && button("Compare", "git-compare", () => act("compare", target)),
    fold,
  ]);
  // Left alone while it says the same, so that text selected in it stays selected.
  if (described === (step ?? run)) return;
  described = step ?? run;
  refill(detail, step ? stepDetail(run, step, turn?.usage) : runDetail(run));
}

function draw(): void {
  const all = [...branches.values()];
  list.show(layOut(all, allSteps));
  refill(
    approvals,
    all.map(({ run }) => approval(run)),
  );
  describe();
}

/** An inherited step is drawn on the branch of the ancestor that made it. */
function makerOf(run: string, step?: number): string {
  const origin = branches.get(run)?.origin;
  return origin && step !== undefined && step <= origin.n ? makerOf(origin.run, step) : run;
}

window.addEventListener("message", ({ data }: MessageEvent<ToView>) => {
  if (data.type === "select") {
    host.setState({ run: data.run });
    list.select(keyOf(makerOf(data.run, data.step), data.step));
    return;
  }
  const { branch, append } = data;
  const held = append ? branches.get(branch.run.id) : undefined;
  branches.set(
    branch.run.id,
    held ? { ...held, run: branch.run, steps: [...held.steps, ...branch.steps] } : branch,
  );
  draw();
});

window.addEventListener("focus", () => {
  if (document.activeElement === document.body) list.root.focus();
});
if (document.hasFocus()) list.root.focus();
send({ type: "ready" });
