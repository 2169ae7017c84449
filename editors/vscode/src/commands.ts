/** Every command of the extension: what it acts on, and who does it. */

import { commands, window } from "vscode";
import type { Disposable, ExtensionContext } from "vscode";
import type { Current } from "./conversation/current";
import { ask, askFor, execute, reporting, tell } from "./dialogs";
import type { History } from "./history";
import { installServer } from "./install";
import type { Notices } from "./notices";
import { isAsking, isLive } from "./protocol";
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
import { openWalkthrough } from "./walkthrough";

export interface Parts extends ReviewParts {
  context: ExtensionContext;
  server: Server;
  trials: Trials;
  notices: Notices;
  launcher: Launcher;
  steering: Steering;
  diffs: Diffs;
  traces: Traces;
  current: Current;
  history: History;
}

/** Which runs a command can act on, and what to say if there is none. */
type Need = [fits: (run: Run) => boolean, none: string];

const ANY: Need = [() => true, "There are no runs yet. Start one with Run agent task."];
const LIVE: Need = [isLive, "No run is under way."];
const ENDED: Need = [(run) => !isLive(run), "No run has ended yet."];
const WAITING: Need = [
  (run) => run.waiting !== null && !isAsking(run),
  "No run is waiting for approval.",
];

function table(parts: Parts): Record<string, (given?: unknown) => unknown> {
  const { context, server, runs, trials, launcher, steering, diffs, traces } = parts;
  const { current, history } = parts;

  /** Acts on what was clicked, else on the proposal in the editor, else on a run that the user picks. */
  const onRun =
    ([fits, none]: Need, act: (target: Target) => unknown) =>
    async (given: unknown) => {
      if (isTarget(given)) return act(given);
      const run = runs.find((await inFront(parts))?.run);
      return act({ run: (run && fits(run) ? run : await runs.pick("Which run?", fits, none)).id });
    };

  /** The same for a button of the conversation view, which passes nothing. */
  const onShown = (act: (target: Target) => unknown) => (given: unknown) =>
    onRun(ANY, act)(isTarget(given) || !current.run ? given : { run: current.run });

  return {
    runTask: () => current.open(null),
    showConversation: async (given) =>
      current.open(isTarget(given) ? given.run : (await runs.pick("Conversations", ...ANY)).id),
    traceConversation: onShown(({ run }) => traces.show(run)),
    rename: onShown((target) => history.rename(target)),
    delete: onShown((target) => history.delete(target)),
    clear: () => history.clearFinished(),
    runCommand: () => launcher.runCommand(),
    fixProblem: () => launcher.fixProblem(),
    demo: () => launcher.demo(),

    ...reviewCommands(parts),
    acceptAndCommit: (given) => acceptAndCommit(parts, given),
    try: onRun(ANY, (target) => trials.start(target)),

    followUp: onRun(ENDED, (target) => steering.followUp(target)),
    note: onRun(LIVE, ({ run }) => current.open(run)),
    stop: onRun(LIVE, ({ run }) => runs.command("stop", { run })),
    approve: onRun(WAITING, (target) => steering.approve(target)),
    deny: onRun(WAITING, (target) => steering.deny(target)),
    showTrace: onRun(ANY, ({ run, step }) => traces.show(run, step)),
    showStep: onRun(ANY, (target) => diffs.ofStep(target)),
    compare: onRun(ANY, (target) => diffs.compare(target)),
    fork: onRun(ANY, (target) => steering.fork(target)),
    revert: onRun(ANY, (target) => steering.revert(target)),
    replay: onRun(ANY, async (target) => traces.turnTo(await steering.replay(target, false))),
    refresh: onRun(ANY, async (target) => traces.turnTo(await steering.replay(target, true))),

    getStarted: () => openWalkthrough(context.extension.id, server.state === "ready"),
    openFolder: () => commands.executeCommand("vscode.openFolder"),
    restart: () => server.restart(),
    showLog: () => server.log.show(),
    install: async () => {
      const environments = await installServer(context, server.log);
      // A live run's own process goes on from the environment before.
      const isInUse = runs.all().some(isLive);
      await server.restart();
      if (!isInUse) await environments.removeUnused();
      if (server.state === "ready")
        tell("Information", "Shepherd is ready.", {
          "Run the demo": () => launcher.demo(),
          "Get started": () => execute("getStarted"),
        });
    },
    setKey: async () => {
      const key = await ask("Anthropic API key", {
        hint: "Leave it empty to forget the stored key.",
        password: true,
        optional: true,
      });
      await (key ? context.secrets.store(API_KEY, key) : context.secrets.delete(API_KEY));
      await server.restart();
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
  const { server, runs, review, launcher, notices, current } = parts;

  // The server's code actions get the same questions and notices as our own buttons.
  const forward = async (name: string, argument: Json) => {
    if (name === "run") return launcher.startInSight(argument);
    if ((name === "accept" || name === "discard") && isTarget(argument) && runs.find(argument.run))
      return review.decide(name, argument);
    if (name === "try" || name === "trust") return server.command(name, argument);
    const run = await runs.command(name, argument);
    return ["fork", "replay", "resume"].includes(name) ? notices.follow(run) : run;
  };
  server.onCommand = (name, argument) => reporting(() => forward(name, argument));

  const answer = ({ command, argument, field, title }: Question) =>
    command === "shepherd.run"
      ? current.open(null, { task: argument.task as string | undefined })
      : askFor(title, { about: JSON.stringify(argument) }, (value) =>
          forward(command.replace("shepherd.", ""), { ...argument, [field]: value }),
        );
  return [
    commands.registerCommand("shepherd.ask", (question: Question) =>
      reporting(() => answer(question)),
    ),
    ...Object.entries(table(parts)).map(([name, act]) =>
      commands.registerCommand(`shepherd-ls.${name}`, (given) => reporting(() => act(given))),
    ),
  ];
}
