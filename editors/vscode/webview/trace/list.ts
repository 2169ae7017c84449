/** The graph as a list. Only the rows in sight exist, so its cost does not grow with the trace. */

import {
  STATUS_ICONS,
  count,
  duration,
  joined,
  lineage,
  lookOf,
  oneLine,
  stateOf,
  stepIcon,
} from "../../src/words";
import type { Action } from "../../src/trace/messages";
import { button, element, icon, shape } from "../dom";
import type { Graph, Line, Row } from "./graph";
import { act } from "./host";
import type { Search } from "./search";

const ROW = 26;
const LANE = 14;
const SPARE = 10;
const COLORS = 5;
const KEYS: Record<string, Action | undefined> = { Enter: "showStep", f: "fork", r: "revert" };

const x = (lane: number) => 14 + lane * LANE;
const y = (row: number) => row * ROW + ROW / 2;

export class List {
  readonly root = element("div", "list");
  private readonly sheet = element("div", "sheet");
  private readonly lines = shape("svg", { class: "lines", "aria-hidden": "true" });
  private readonly rows = element("div", "");
  private readonly drawn = new Map<string, { made: HTMLElement; says: unknown[] }>();
  private graph: Graph = { rows: [], lines: [], lanes: 0 };
  private selected = "";

  constructor(
    private readonly onSelect: () => void,
    private readonly search: Search,
    private readonly onDraw: () => void,
  ) {
    Object.assign(this.root, {
      role: "listbox",
      tabIndex: 0,
      ariaLabel: "Steps. Enter shows the diff, F forks, R reverts.",
    });
    this.sheet.append(this.rows, this.lines);
    this.root.append(this.sheet);
    this.root.addEventListener("scroll", () => this.draw());
    this.root.addEventListener("keydown", (event) => this.press(event));
    new ResizeObserver(() => this.draw()).observe(this.root);
  }

  get current(): Row | undefined {
    return this.graph.rows.find((row) => row.key === this.selected);
  }

  show(graph: Graph): void {
    const { scrollTop, clientHeight, scrollHeight } = this.root;
    const following = this.selected && scrollTop + clientHeight >= scrollHeight - ROW;
    const grew = graph.rows.length > this.graph.rows.length;
    const was = this.current;
    this.graph = graph;
    this.sheet.style.height = `${graph.rows.length * ROW}px`;
    this.sheet.style.setProperty("--gutter", `${x(graph.lanes)}px`);
    if (following && grew) this.root.scrollTop = this.root.scrollHeight;
    // The selected step may just have been folded into the next.
    if (was && !graph.rows.some((row) => row.key === was.key)) {
      const own = graph.rows.filter((row) => row.run.id === was.run.id);
      this.selected =
        (own.find((row) => (row.step?.n ?? -1) > (was.step?.n ?? 0)) ?? own[0])?.key ?? "";
    }
    this.draw();
  }

  select(key: string): void {
    const index = this.graph.rows.findIndex((row) => row.key === key);
    const row = this.graph.rows[index];
    if (!row) return;
    this.selected = key;
    const { scrollTop, clientHeight } = this.root;
    this.root.scrollTop = Math.min(
      index * ROW,
      Math.max(scrollTop, (index + 1) * ROW - clientHeight),
    );
    this.draw();
    this.onSelect();
  }

  private press(event: KeyboardEvent): void {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const { rows } = this.graph;
    const at = rows.findIndex((row) => row.key === this.selected);
    const page = Math.floor(this.root.clientHeight / ROW);
    const moves: Record<string, number | undefined> = {
      ArrowDown: at + 1,
      ArrowUp: at - 1,
      PageDown: at + page,
      PageUp: at - page,
      Home: 0,
      End: rows.length,
    };
    const to = moves[event.key];
    const action = KEYS[event.key];
    const row = rows[at];
    if (to !== undefined) this.select(rows[Math.max(0, Math.min(to, rows.length - 1))]?.key ?? "");
    else if (action && row?.step) act(action, { run: row.run.id, step: row.step.n, confirm: true });
    else if (event.key === "Enter" && row) act("reviewAll", { run: row.run.id });
    else return;
    event.preventDefault();
  }

  private draw(): void {
    const { rows, lines } = this.graph;
    const first = Math.max(0, Math.floor(this.root.scrollTop / ROW) - SPARE);
    const visible = rows.slice(first, first + Math.ceil(this.root.clientHeight / ROW) + 2 * SPARE);

    // Rows that still say the same are kept, so that a click survives the arrival of a step.
    const keys = new Set(visible.map((row) => row.key));
    for (const [key, { made }] of this.drawn) {
      if (keys.has(key)) continue;
      made.remove();
      this.drawn.delete(key);
    }
    let previous: HTMLElement | undefined;
    for (const [offset, row] of visible.entries()) {
      const says = [row.step ?? row.run, row.turn];
      const old = this.drawn.get(row.key);
      const made = old?.says.every((part, i) => part === says[i]) ? old.made : this.make(row);
      if (made !== old?.made) {
        old?.made.remove();
        if (previous) previous.after(made);
        else this.rows.prepend(made);
        this.drawn.set(row.key, { made, says });
      }
      made.style.top = `${(first + offset) * ROW}px`;
      made.ariaSelected = String(row.key === this.selected);
      made.classList.toggle("missed", this.search.text !== "" && !this.search.matches(row));
      made.ariaPosInSet = String(first + offset + 1);
      made.ariaSetSize = String(rows.length);
      previous = made;
    }
    this.root.setAttribute("aria-activedescendant", this.selected);
    const last = first + visible.length;
    this.lines.replaceChildren(
      ...lines
        .filter((line) => line.from < last && line.to >= first)
        .reverse()
        .map(path),
      ...visible.map((row, offset) => dot(row, first + offset)),
    );
    this.onDraw();
  }

  private make(row: Row): HTMLElement {
    const made = row.step ? stepRow(row, row.step) : runRow(row);
    Object.assign(made, { id: row.key, role: "option" });
    made.addEventListener("mousedown", () => this.select(row.key));
    return made;
  }
}

function path({ from, fromLane, to, lane, color }: Line): SVGElement {
  const [top, below] = [y(from), y(from + 1)];
  const middle = (top + below) / 2;
  const bend =
    lane === fromLane ? "" : `C${x(fromLane)} ${middle} ${x(lane)} ${middle} ${x(lane)} ${below}`;
  return shape("path", {
    class: `lane-${color % COLORS}`,
    d: `M${x(fromLane)} ${top}${bend}V${y(to)}`,
  });
}

function dot({ step, lane, color }: Row, index: number): SVGElement {
  const look = !step ? "head" : step.active ? "" : "hollow";
  return shape("circle", {
    class: `lane-${color % COLORS} ${look}`,
    cx: x(lane),
    cy: y(index),
    r: step ? 3 : 5,
  });
}

function runRow({ run }: Row): HTMLElement {
  return element(
    "div",
    `row run ${lookOf(run)}`,
    icon(STATUS_ICONS[lookOf(run)]),
    element("span", "text", run.standing || oneLine(run.title)),
    element(
      "span",
      "facts",
      joined(!run.standing && lineage(run), stateOf(run), run.id.slice(0, 7)),
    ),
  );
}

function stepRow({ run, turn }: Row, step: NonNullable<Row["step"]>): HTMLElement {
  const { label, text, tone, outcome } = step.headline;
  const target = { run: run.id, step: step.n };
  const { files, seconds } = step;
  const actions = [
    ...(files.length && step.kind === "tool"
      ? [button("Show diff", "diff-single", () => act("showStep", target))]
      : []),
    button("Fork from here", "repo-forked", () => act("fork", target)),
    button("Revert to here", "history", () => act("revert", target)),
  ];
  // The keys and the pane beside the list offer the same, so Tab can leave the list at once.
  for (const each of actions) each.tabIndex = -1;
  const made = element(
    "div",
    `row ${step.kind} ${tone} ${step.active ? "" : "reverted"}`,
    element("span", "n", String(step.n)),
    icon(stepIcon(step)),
    !(step.kind === "model" && text) && element("span", "kind", label),
    element("span", "text", text),
    outcome && element("span", "chip", outcome),
    files.length > 0 &&
      element(
        "span",
        "chip",
        files.length > 1 ? count(files.length, "file") : files[0]?.split("/").at(-1),
      ),
    element(
      "span",
      "facts",
      element("span", "tokens", turn?.headline.tokens),
      element("span", "time", seconds ? duration(seconds) : ""),
    ),
    element("span", "actions", ...actions),
  );
  made.ariaLabel = joined(`Step ${step.n}`, label, text, outcome, !step.active && "reverted");
  return made;
}
