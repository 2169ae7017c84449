/** Lays a family of runs out as rows, with lanes as in `git log --graph`. Needs no DOM. */

import type { Run, Step } from "../../src/protocol";
import type { Branch } from "../../src/trace/messages";

export interface Row {
  key: string;
  run: Run;
  /** Absent on the row that heads a run. */
  step?: Step;
  /** Whose tokens it shows: the step itself, or the wordless model turn that is folded into it. */
  turn?: Step;
  lane: number;
  color: number;
}

/** A run's line. It leaves row `from` of lane `fromLane`, and goes down its own lane to row `to`. */
export interface Line {
  from: number;
  fromLane: number;
  to: number;
  lane: number;
  color: number;
}

export interface Graph {
  rows: Row[];
  lines: Line[];
  lanes: number;
}

export const keyOf = (run: string, n?: number): string => (n === undefined ? run : `${run}:${n}`);

/** Each run is a block, in the order given. Unless `all`, steps that say nothing new are folded. */
export function layOut(branches: Branch[], all: boolean): Graph {
  const pinned = new Set(
    branches.flatMap(({ origin }) => (origin ? keyOf(origin.run, origin.n) : [])),
  );
  const rows: Row[] = [];
  const lines: Line[] = [];
  const index = new Map<string, number>();
  /** For each lane, the last row that it reaches. */
  const taken: number[] = [];

  for (const [color, { run, origin, steps }] of branches.entries()) {
    const source = origin ? index.get(keyOf(origin.run, origin.n)) : index.get(run.parent ?? "");
    const from = source ?? rows.length;
    const free = taken.findIndex((last) => last <= from && (source !== undefined || last < from));
    const lane = free < 0 ? taken.length : free;
    const add = (step?: Step, turn?: Step) => {
      const key = keyOf(run.id, step?.n);
      index.set(key, rows.length);
      rows.push({ key, run, step, turn, lane, color });
    };

    add();
    const answered = new Set(steps.map((step) => (step.kind === "tool" ? step.parent : null)));
    const returnedTo = new Set(steps.map((step) => (step.kind === "revert" ? step.to : null)));
    let carried: Step | undefined;
    for (const [i, step] of steps.entries()) {
      const silent =
        step.kind === "model"
          ? !step.text && steps[i + 1]?.kind === "tool_request"
          : step.kind === "tool_request" && answered.has(step.n);
      if (silent && !all && !returnedTo.has(step.n) && !pinned.has(keyOf(run.id, step.n))) {
        carried ??= step.usage && step;
      } else {
        add(step, step.usage ? step : carried);
        carried = undefined;
      }
    }
    const to = rows.length - 1;
    taken[lane] = to;
    lines.push({ from, fromLane: rows[from]?.lane ?? lane, to, lane, color });
  }
  return { rows, lines, lanes: taken.length };
}
