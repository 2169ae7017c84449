/** Every command of the extension: what it acts on, and who does it. */

import { commands, window } from "vscode";
import type { Disposable, ExtensionContext } from "vscode";
import { ask, confirm, reporting, tell } from "./dialogs";
import { installServer } from "./install";
import type { Notices } from "./notices";
import { isLive } from "./protocol";
import type { Json, Run, Target } from "./protocol";
import { inFront, isTarget, reviewCommands } from "./review/commands";
import type { ReviewParts } from "./review/commands";
import { acceptAndCommit } from "./review/commit";
import type { Trials } from "./review/trial";
import { API_KEY } from "./server";
import type { Server } from "./server";
import type { Launcher } from "./start/launcher";
import type { Diffs } from "./trace/diffs";
import type { Traces } from "./trace/panel";
import type { Steering } from "./trace/steering";

export interface Parts extends ReviewParts {
  context: ExtensionContext;
  server: Server;
  trials: Trials;
  notices: Notices;
  launcher: Launcher;
  steering: Steering;
  diffs: Diffs;
  traces: Traces;
}

/** Which runs a command can act on, and what to say if there is none. */
type Need = [fits: (run: Run) => boolean, none: string];

const ANY: Need = [() => true, "There are no runs yet. Start one with Run agent task."];
const LIVE: Need = [isLive, "No run is under way."];
const ENDED: Need = [(run) => !isLive(run), "No run has ended yet."];
const WAITING: Need = [(run) => run.waiting !== null, "No run is waiting for approval."];

function table(parts: Parts): Record<string, (given?: unknown) => unknown> {
  const { context, server, runs, trials, launcher, steering, diffs, traces } = parts;

  /** Acts on what was clicked, else on the proposal in the editor, else on a run that the user picks. */
  const onRun =
    ([fits, none]: Need, act: (target: Target) => unknown) =>
    async (given: unknown) => {
      if (isTarget(given)) return act(given);
      const run = runs.find((await inFront(parts))?.run);
      return act({ run: (run && fits(run) ? run : await runs.pick("Which run?", fits, none)).id });
    };

  const restart = async () => {
    if (runs.all().some(isLive)) {
      await confirm(
        "Restart Shepherd's server?",
        "The runs that it drives stop. You can resume them.",
        "Restart",
      );
    }
    await server.restart();
  };

  return {
    runTask: () => launcher.runTask(),
    runCommand: () => launcher.runCommand(),
    fixProblem: () => launcher.fixProblem(),
    demo: () => launcher.demo(),

    ...reviewCommands(parts),
    acceptAndCommit: (given) => acceptAndCommit(parts, given),
    try: onRun(ANY, (target) => trials.start(target)),

    followUp: onRun(ENDED, (target) => steering.followUp(target)),
    note: onRun(LIVE, (target) => steering.note(target)),
    stop: onRun(LIVE, ({ run }) => runs.command("stop", { run })),
    approve: onRun(WAITING, (target) => steering.approve(target)),
    deny: onRun(WAITING, (target) => steering.deny(target)),
    showTrace: onRun(ANY, ({ run, step }) => traces.show(run, step)),
    showStep: onRun(ANY, (target) => diffs.ofStep(target)),
    compare: onRun(ANY, (target) => diffs.compare(target)),
    fork: onRun(ANY, async (target) => traces.turnTo(await steering.fork(target))),
    revert: onRun(ANY, (target) => steering.revert(target)),
    replay: onRun(ANY, async (target) => traces.turnTo(await steering.replay(target, false))),
    refresh: onRun(ANY, async (target) => traces.turnTo(await steering.replay(target, true))),

    restart,
    showLog: () => server.log.show(),
    install: async () => {
      await installServer(context, server.log);
      await restart();
      if (server.state === "ready")
        tell("Information", "Shepherd is ready.", { "Run the demo": () => launcher.demo() });
    },
    setKey: async () => {
      const key = await ask("Anthropic API key", {
        hint: "Leave it empty to forget the stored key.",
        password: true,
        optional: true,
      });
      await (key ? context.secrets.store(API_KEY, key) : context.secrets.delete(API_KEY));
      await restart();
      window.setStatusBarMessage(
        key ? "$(key) API key stored" : "$(key) API key forgotten",
        10_000,
      );
    },
  };
}

interface Question {
  command: string;
  argument: Json;
  field: string;
  title: string;
}

export function registerCommands(parts: Parts): Disposable[] {
  const { server, runs, review, launcher, notices } = parts;

  // The server's code actions get the same questions and notices as our own buttons.
  const forward = async (name: string, argument: Json) => {
    if (name === "run") return launcher.start(argument);
    if ((name === "accept" || name === "discard") && isTarget(argument) && runs.find(argument.run))
      return review.decide(name, argument);
    if (name === "try") return server.command(name, argument);
    const run = await runs.command(name, argument);
    return ["fork", "replay", "resume"].includes(name) ? notices.follow(run) : run;
  };
  server.onCommand = (name, argument) => reporting(() => forward(name, argument));

  const answer = async ({ command, argument, field, title }: Question) => {
    const value = field === "args" ? await launcher.argumentsFor(argument) : await ask(title);
    return forward(command.replace("shepherd.", ""), { ...argument, [field]: value });
  };
  return [
    commands.registerCommand("shepherd.ask", (question: Question) =>
      reporting(() => answer(question)),
    ),
    ...Object.entries(table(parts)).map(([name, act]) =>
      commands.registerCommand(`shepherd-ls.${name}`, (given) => reporting(() => act(given))),
    ),
  ];
}
