/** The built-in supervisors, each with the questions that set it up. */

import type { Memento } from "vscode";
import { ask } from "../dialogs";
import type { Json } from "../protocol";
import type { Server } from "../server";

export interface Supervision {
  label: string;
  description: string;
  icon: string;
  /** The fields that it adds to `shepherd.run`. */
  ask(server: Server, memory: Memento, prompt: string | undefined): Promise<Json>;
  promptOnly?: boolean;
}

async function askCheck(
  memory: Memento,
  hint: string,
  optional = false,
): Promise<string | undefined> {
  const check = await ask("Check command", { hint, optional, value: memory.get("check") });
  if (check) await memory.update("check", check);
  return check || undefined;
}

const listed = (text: string) =>
  text
    .split(",")
    .map((each) => each.trim())
    .filter(Boolean);

/** The server says what is wrong with a number. What is no number reaches it as it was typed. */
const judged = (server: Server, options: (value: unknown) => Json) => (text: string) =>
  server.request("checkOptions", options(/^\d+$/.test(text) ? Number(text) : text)).then(
    ({ problem }) => problem ?? undefined,
    (refusal: unknown) => (refusal as Error).message,
  );

export const SUPERVISIONS: Supervision[] = [
  {
    label: "With a guard…",
    description: "revert a step that touches protected paths or breaks a check",
    icon: "shield",
    async ask(server, memory) {
      const paths = await ask("Protected paths", {
        hint: "Patterns with commas between them, such as tests/**, *.lock. May be empty.",
        optional: true,
      });
      const protect = listed(paths);
      const check = await askCheck(
        memory,
        "It must pass after each step that changes files. May be empty.",
        true,
      );
      const optional = protect.length > 0 || check !== undefined;
      const hint = `The most that the agent may write, in bytes.${optional ? " May be empty." : ""}`;
      const size = await ask("Size limit", {
        hint,
        optional,
        check: judged(server, (max_bytes) => ({ guard: { max_bytes } })),
      });
      return { guard: { protect, check, max_bytes: size ? Number(size) : undefined } };
    },
  },
  {
    label: "With a model supervisor…",
    description: "a second model watches the steps",
    icon: "eye",
    ask: async () => ({ supervise: await ask("What should the supervisor watch for?") }),
  },
  {
    label: "Best of N…",
    description: "fork attempts, check each and rank them",
    icon: "list-ordered",
    ask: async (server, memory) => ({
      best_of: Number(
        await ask("How many attempts?", {
          value: "3",
          check: judged(server, (best_of) => ({ best_of })),
        }),
      ),
      check: await askCheck(memory, "It runs in each attempt. Those that pass rank first."),
    }),
  },
  {
    label: "As a pair…",
    description: "two workers, one merged and checked proposal",
    icon: "organization",
    promptOnly: true,
    ask: async (_, memory, prompt) => ({
      prompt: undefined,
      pair: [prompt, await ask("What should the second worker do?")],
      check: await askCheck(memory, "It must pass on the merged work."),
    }),
  },
  {
    label: "With effects…",
    description: "offer functions of host.py as tools; irreversible ones wait for you",
    icon: "zap",
    ask: async () => ({
      effects: listed(
        await ask("Which effects?", { hint: "Names from host.py, with commas between them." }),
      ),
    }),
  },
];
