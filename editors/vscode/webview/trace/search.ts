/** Finding steps by anything that they hold: words, commands, output and file names. */

import type { Step } from "../../src/protocol";
import { button, element, icon } from "../dom";
import type { Row } from "./graph";

/** What the details show of a step. The rest is ids, and would match by chance. */
const SHOWN = ["prompt", "text", "input", "output", "result", "reason", "files"];

const texts = new WeakMap<Step, string>();

const leaves = (value: unknown): string[] =>
  typeof value === "string"
    ? [value]
    : typeof value === "object" && value
      ? Object.values(value).flatMap(leaves)
      : [];

function textOf(step: Step): string {
  let text = texts.get(step);
  if (text === undefined) {
    const { label, text: line, outcome } = step.headline;
    const held = Object.entries(step).filter(([name]) => SHOWN.includes(name));
    text = [label, line, outcome, ...held.flatMap(([, value]) => leaves(value))].join("\n");
    texts.set(step, (text = text.toLowerCase()));
  }
  return text;
}

export class Search {
  readonly input = element("input", "");
  private readonly tally = element("span", "facts");
  readonly root = element("div", "search", icon("search"), this.input, this.tally);
  private rows: Row[] = [];
  private selected: Row | undefined;

  constructor(
    private readonly select: (key: string) => void,
    changed: () => void,
  ) {
    Object.assign(this.input, { type: "text", placeholder: "Search", ariaLabel: "Search steps" });
    this.tally.role = "status";
    this.root.append(
      button("Previous match", "arrow-up", () => this.move(-1)),
      button("Next match", "arrow-down", () => this.move(1)),
    );
    this.input.addEventListener("input", () => {
      changed();
      if (!this.selected || !this.matches(this.selected)) this.move(1);
    });
    this.input.addEventListener("keydown", ({ key, shiftKey }) => {
      if (key === "Enter") this.move(shiftKey ? -1 : 1);
    });
  }

  get text(): string {
    return this.input.value.toLowerCase();
  }

  matches({ step, run }: Row): boolean {
    return this.text !== "" && (step ? textOf(step) : run.title.toLowerCase()).includes(this.text);
  }

  show(rows: Row[], selected: Row | undefined): void {
    [this.rows, this.selected] = [rows, selected];
    const found = rows.filter((row) => this.matches(row));
    const at = found.findIndex((row) => row.key === selected?.key) + 1;
    const place = at ? `${at} of ${found.length}` : `${found.length} found`;
    this.tally.textContent = !this.text ? "" : found.length ? place : "No results";
  }

  /** Marks the text wherever it stands in the parts, without touching their nodes. */
  mark(...parts: HTMLElement[]): void {
    const marks = new Highlight();
    for (const part of this.text ? parts : []) {
      const walker = document.createTreeWalker(part, NodeFilter.SHOW_TEXT);
      for (let node = walker.nextNode(); node; node = walker.nextNode()) {
        const text = node.nodeValue?.toLowerCase() ?? "";
        for (let at = text.indexOf(this.text); at >= 0; at = text.indexOf(this.text, at + 1)) {
          const ends = { startOffset: at, endOffset: at + this.text.length };
          marks.add(new StaticRange({ startContainer: node, endContainer: node, ...ends }));
        }
      }
    }
    CSS.highlights.set("found", marks);
  }

  private move(direction: 1 | -1): void {
    const rows = direction > 0 ? this.rows : this.rows.toReversed();
    const at = rows.findIndex((row) => row.key === this.selected?.key) + 1;
    const next = [...rows.slice(at), ...rows.slice(0, at)].find((row) => this.matches(row));
    if (next) this.select(next.key);
  }
}
