/** Carries out what is typed in the box, and the buttons that the server put in the conversation. */

import type { Notices } from "../notices";
import { isLive } from "../protocol";
import type { Action, Json, Run } from "../protocol";
import type { Runs } from "../runs";
import type { Server } from "../server";
import { contextOf, currentFolder, fileEditor } from "../start/context";
import type { Launcher } from "../start/launcher";
import type { Traces } from "../trace/panel";
import type { Current } from "./current";
import type { Message } from "./messages";

export class Sender {
  /** The run that an earlier message is still starting. */
  private starting: Promise<Run> | undefined;

  constructor(
    private readonly server: Server,
    private readonly runs: Runs,
    private readonly current: Current,
    private readonly launcher: Launcher,
    private readonly notices: Notices,
    private readonly traces: Traces,
  ) {}

  async send({ text, images, options, withContext, detour }: Message): Promise<void> {
    const editor = withContext ? fileEditor() : undefined;
    const along = { context: editor && contextOf(editor), ...(images.length > 0 && { images }) };
    if (detour) {
      const { command, argument, field } = detour;
      const more = command === "shepherd.fork" && { ...options, images: along.images };
      return this.execute(command, { ...argument, ...more, [field]: text || undefined });
    }
    if (this.starting) {
      const { id } = await this.starting;
      return this.execute("shepherd.say", { run: id, text, ...along });
    }
    const shown = this.runs.find(this.current.run);
    if (shown) return this.execute("shepherd.say", { run: shown.id, text, ...options, ...along });

    // In a pair, the message is for the first worker.
    const work = Array.isArray(options.pair)
      ? { pair: options.pair.with(0, text) }
      : { prompt: text || undefined };
    this.starting = currentFolder().then((folder) =>
      this.launcher.start({ folder, ...options, ...work, ...along }),
    );
    await this.starting.finally(() => (this.starting = undefined));
  }

  async act({ command, argument }: Action): Promise<void> {
    if (command === "shepherd.open") this.current.turnTo(String(argument.run));
    else await this.execute(command, argument);
  }

  private async execute(command: string, argument: Json): Promise<void> {
    const name = command.replace("shepherd.", "");
    if (name === "trust") {
      await this.server.command(name, argument);
      return;
    }
    const before = this.runs.find(String(argument.run));
    const run = await this.runs.command(name, argument);
    const setsGoing = name === "say" || name === "resume" || isLive(run);
    if (name === "fork" || (setsGoing && before && !isLive(before))) this.notices.follow(run);
    if (name === "fork") this.traces.turnTo(run);
  }
}
