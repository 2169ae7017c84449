/** The trace view: a run and its forks as a graph, with the selected step beside it. */

import { canReplay } from "../../src/protocol";
import type { Branch, ToView } from "../../src/trace/messages";
import { count, joined } from "../../src/words";
import { button, element, refill } from "../dom";
import { approval, runDetail, stepDetail } from "./detail";
import { keyOf, layOut } from "./graph";
import type { Row } from "./graph";
import { act, keep, send } from "./host";
import { List } from "./list";
import { Search } from "./search";
import { splitter } from "./splitter";

const branches = new Map<string, Branch>();
let allSteps = false;
let described: unknown;
let rows: Row[] = [];

const heading = element("div", "part");
const actions = element("div", "part");
const approvals = element("div", "");
const detail = element("aside", "");
const search: Search = new Search((key) => list.select(key), draw);
const list = new List(describe, search, mark);
const main = element("main", "");
main.append(list.root, splitter(main), detail);
Object.assign(detail, { ariaLabel: "Details", tabIndex: 0 });
approvals.role = "status";
document.body.append(element("header", "", heading, search.root, actions), approvals, main);

function mark(): void {
  search.mark(list.root, detail);
}

function describe(): void {
  const row = list.current;
  search.show(rows, row);
  if (!row) return;
  const { run, step, turn } = row;
  const target = { run: run.id };
  const fold = button("All steps", "list-flat", () => {
    allSteps = !allSteps;
    draw();
  });
  fold.ariaPressed = String(allSteps);
  refill(heading, [
    element("h1", "", run.title),
    element("span", "facts", joined(count((run.head ?? -1) + 1, "step"), run.tokens)),
  ]);
  refill(actions, [
    button("Conversation", "comment-discussion", () => act("showConversation", target)),
    canReplay(run) && button("Replay", "debug-restart", () => act("replay", target)),
    branches.size > 1 && button("Compare", "git-compare", () => act("compare", target)),
    fold,
  ]);
  // Left alone while it says the same, so that text selected in it stays selected.
  if (described === (step ?? run)) return;
  described = step ?? run;
  refill(detail, step ? stepDetail(run, step, turn?.usage) : runDetail(run));
  mark();
}

function draw(): void {
  const all = [...branches.values()];
  const graph = layOut(all, allSteps);
  rows = graph.rows;
  list.show(graph);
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
    keep({ run: data.run });
    list.select(keyOf(makerOf(data.run, data.step), data.step));
    return;
  }
  if (data.type === "remove") {
    branches.delete(data.run);
    draw();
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

document.addEventListener("keydown", (event) => {
  const isSearching = event.target === search.input;
  if (event.key === "f" && (event.ctrlKey || event.metaKey)) {
    search.input.focus();
    search.input.select();
  } else if (isSearching && event.key === "Escape") list.root.focus();
  else {
    // The review has these keys too, and the editor would hear them from here.
    if (isSearching && ["Enter", "Backspace", "z"].includes(event.key)) event.stopPropagation();
    return;
  }
  event.preventDefault();
  event.stopPropagation();
});

window.addEventListener("focus", () => {
  if (document.activeElement === document.body) list.root.focus();
});
if (document.hasFocus()) list.root.focus();
send({ type: "ready" });
