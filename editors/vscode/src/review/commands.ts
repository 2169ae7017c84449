/** The commands of a review: what each acts on, be it a click, a key or the palette. */

import { Uri, commands } from "vscode";
import { choose, setContext } from "../dialogs";
import { isDecided, openHunks } from "../protocol";
import type { Run, Target } from "../protocol";
import type { Runs } from "../runs";
import { joined, stateOf } from "../words";
import type { Choice, Verb } from "./decisions";
import { activeView } from "./editors";
import type { Editors } from "./editors";
import { EDITING_COMMANDS } from "./keys";
import type { Remarks } from "./remarks";
import type { Review } from "./review";

export interface ReviewParts {
  runs: Runs;
  review: Review;
  editors: Editors;
  remarks: Remarks;
}

/** Menus of the editor pass a URI, keys a word, and the palette nothing. */
export const isTarget = (value: unknown): value is Choice =>
  typeof value === "object" && value !== null && !(value instanceof Uri) && "run" in value;

const isWaiting = (run: Run) => openHunks(run).length > 0 && !run.attempt_of;

/** What the editor in front shows. Between several proposals for a file, the user chooses. */
export async function inFront({ runs, review }: ReviewParts): Promise<Target | undefined> {
  const found = await review.here();
  if (found.length < 2) return found[0];
  return choose(
    "Which proposal?",
    found.map((value) => {
      const run = runs.get(value.run);
      return { label: run.title, description: joined(stateOf(run), run.id.slice(0, 7)), value };
    }),
  );
}

type Table = Record<string, (given?: unknown) => unknown>;

const BOUND_TO_KEYS = [
  "nextHunk",
  "previousHunk",
  "acceptHunk",
  "discardHunk",
  "comment",
  "undo",
  "leaveReview",
];

/**
 * The editor holds back the first use of a command while it asks which extensions to start, and a
 * later key could overtake it. So each is used once, to no effect, by way of the editor.
 */
export function warmUpKeys(): void {
  const idle = BOUND_TO_KEYS.map((name) => ({ command: `shepherd-ls.${name}`, args: "idle" }));
  void commands.executeCommand("runCommands", { commands: idle });
}

export function reviewCommands(parts: ReviewParts): Table {
  const { runs, review, editors, remarks } = parts;
  const { keys } = review;

  const proposal = async (given: unknown): Promise<Target> => {
    if (isTarget(given)) return given;
    const shown = await inFront(parts);
    if (shown && openHunks(runs.get(shown.run)).length) return shown;
    const none = "No proposal is waiting for review.";
    return { run: (await runs.pick("Which run?", isWaiting, none)).id };
  };
  const file = async (given: unknown): Promise<Target> => {
    const target = isTarget(given) ? given : await inFront(parts);
    if (!target?.path)
      throw new Error("No proposal changes this file. Open one from the Runs view.");
    return target;
  };
  const onHunk = (act: (target: Target) => unknown) => async (given: unknown) => {
    const target = await file(given);
    return target.hunk ? act(target) : review.move(1);
  };
  const orEditing =
    (name: keyof typeof EDITING_COMMANDS, act: (given: unknown) => unknown) => (given: unknown) =>
      given === "key" && !keys.areOurs
        ? commands.executeCommand(EDITING_COMMANDS[name])
        : act(given);

  // Nothing is awaited on a key's way to the review, so that keys reach it in the order pressed.
  const decideHunk = (verb: Verb) => (given: unknown) => {
    if (isTarget(given)) return review.decide(verb, given);
    if (activeView() !== "file" || keys.areHeld) return review.decideCurrent(verb);
    return onHunk((target) => review.decide(verb, target))(given);
  };
  const decideFile = (verb: Verb) => async (given: unknown) => {
    const { run, path } = await file(given);
    return review.decide(verb, { run, path });
  };
  const decideAll = (verb: Verb) => async (given: unknown) =>
    review.decide(verb, { run: (await proposal(given)).run });
  const move = (direction: 1 | -1) => async (given: unknown) => {
    if (!(await review.move(direction)) && given !== "key")
      await review.open(await proposal(given));
  };
  const undo = async (given: unknown) => {
    if (isTarget(given)) return review.undo(given.run);
    if (given === "latest") return review.latest && review.undo(review.latest);
    if (activeView() !== "file" || keys.areHeld || keys.undoable)
      return review.undoHere(given === "key");
    const none = "Nothing has been accepted or discarded yet.";
    return review.undo((await runs.pick("Undo in which run?", isDecided, none)).id);
  };

  const table: Table = {
    review: async (given) => review.open(await proposal(given)),
    reviewAll: async (given) => review.open(await proposal(given), { view: "all" }),
    showHunk: async (given) => review.open(await file(given), { view: "file" }),
    openFile: async (given) => editors.openFile(await file(given)),
    leaveReview: () => review.leave(),
    nextHunk: move(1),
    previousHunk: move(-1),
    acceptHunk: (given) => {
      if (activeView() === "file") return orEditing("accept", decideHunk("accept"))(given);
      // In a review this key also ends an edit, and its binding takes the other keys back at once.
      return decideHunk("accept")(given).finally(() => setContext("finishing", false, true));
    },
    discardHunk: orEditing("discard", decideHunk("discard")),
    acceptFile: decideFile("accept"),
    discardFile: decideFile("discard"),
    acceptAll: decideAll("accept"),
    discardAll: decideAll("discard"),
    undo: (given) => (keys.undoable ? undo(given) : orEditing("undo", undo)(given)),
    comment: orEditing(
      "comment",
      onHunk((target) => remarks.add(target)),
    ),
    editComment: onHunk((target) => remarks.edit(target)),
    redo: onHunk((target) => remarks.redo(target)),
  };
  return Object.fromEntries(
    Object.entries(table).map(([name, act]) => [name, (given) => given === "idle" || act(given)]),
  );
}
