import { deepStrictEqual, ok } from "node:assert";
import { test } from "node:test";
import type { Run, Step } from "../src/protocol";
import type { Branch } from "../src/trace/messages";
import { layOut } from "../webview/trace/graph";

/** One letter a step: start, words, a silent model turn, a request, a tool. */
function branch(id: string, letters: string, origin?: Branch["origin"]): Branch {
  const kinds = { s: "start", w: "model", m: "model", q: "tool_request", t: "tool" };
  const steps = letters.split("").map((letter, i) => {
    const n = i + (origin ? origin.n + 1 : 0);
    const usage = letter === "m" ? { output: n } : undefined;
    return {
      n,
      parent: n - 1,
      kind: kinds[letter as "s"],
      text: letter === "w" ? "Hi" : "",
      usage,
    } as Step;
  });
  return { run: { id } as Run, origin, steps };
}

const keys = (branches: Branch[], all = false) =>
  layOut(branches, all)
    .rows.map((row) => row.key)
    .join(" ");

test("a tool's row stands for its silent turn and its request, and keeps their tokens", () => {
  const run = [branch("a", "smqtw")];
  deepStrictEqual(keys(run), "a a:0 a:3 a:4");
  deepStrictEqual(layOut(run, false).rows[2]?.turn?.usage, { output: 1 });
  deepStrictEqual(keys(run, true), "a a:0 a:1 a:2 a:3 a:4");
});

test("a request that is still running, and a step that a fork left from, are never folded", () => {
  deepStrictEqual(keys([branch("a", "smq")]), "a a:0 a:2");
  deepStrictEqual(
    keys([branch("a", "smqt"), branch("b", "w", { run: "a", n: 1 })]),
    "a a:0 a:1 a:3 b b:2",
  );
});

test("each fork leaves from its step, and no two lines share a stretch of a lane", () => {
  let seed = 7;
  const below = (limit: number) => (seed = (seed * 48271) % 2147483647) % limit;
  for (let round = 0; round < 100; round++) {
    const branches = [branch("r0", "smqtmqtw")];
    for (let i = 1; i < 8; i++) {
      const parent = branches[below(i)];
      const step = parent?.steps[below(parent.steps.length)];
      ok(parent && step);
      branches.push(branch(`r${i}`, "mqtw", { run: parent.run.id, n: step.n }));
    }
    const { rows, lines } = layOut(branches, false);
    for (const [i, line] of lines.entries()) {
      const origin = branches[i]?.origin;
      if (origin) deepStrictEqual(rows[line.from]?.key, `${origin.run}:${origin.n}`);
      ok(lines.slice(0, i).every((other) => other.lane !== line.lane || other.to <= line.from));
    }
  }
});
