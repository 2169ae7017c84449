/** Starting runs: from the conversation's box, a command or a problem. */

import { Uri, workspace } from "vscode";
import type { Memento } from "vscode";
import type { Current } from "../conversation/current";
import { ask, choose } from "../dialogs";
import type { Notices } from "../notices";
import { BUILT_IN } from "../protocol";
import type { Json, Run } from "../protocol";
import type { Runs } from "../runs";
import type { Server } from "../server";
import { contextOf, currentFolder, fileEditor, problemsIn } from "./context";
import { DEMO } from "./demo";

export class Launcher {
  constructor(
    private readonly server: Server,
    private readonly runs: Runs,
    private readonly notices: Notices,
    private readonly current: Current,
    private readonly memory: Memento,
  ) {}

  async start(argument: Json): Promise<Run> {
    const folder = typeof argument.folder === "string" ? Uri.parse(argument.folder) : undefined;
    const model = workspace.getConfiguration("shepherd", folder).get<string>("model") || undefined;
    const { command, script, provider, agent = BUILT_IN } = argument;
    const takesSetting = !command && !script && !provider && agent === BUILT_IN;
    return this.notices.follow(
      await this.runs.command("run", { ...(takesSetting && { model }), ...argument }),
    );
  }

  /** For a run that was not typed into the conversation, which may be out of sight. */
  async startInSight(argument: Json): Promise<Run> {
    const run = await this.start(argument);
    await this.current.reveal();
    return run;
  }

  async runCommand(): Promise<void> {
    const folder = await currentFolder();
    await this.server.ready();
    const command = await ask("Run command as proposal", {
      hint: "It runs in the jail, and what it changes becomes a proposal.",
      value: this.memory.get("command"),
    });
    await this.memory.update("command", command);
    await this.start({ folder, command });
  }

  async fixProblem(): Promise<void> {
    const editor = fileEditor();
    const all = editor ? problemsIn(editor) : [];
    if (!editor || !all.length)
      throw new Error("This file has no errors or warnings. Open one that has.");
    const { line } = editor.selection.active;
    let problems = all.filter(({ range }) => range.start.line <= line && line <= range.end.line);
    if (!problems.length) {
      problems = await choose("Fix which problem?", [
        ...all.map((each) => ({
          label: each.message,
          description: `line ${each.range.start.line + 1}`,
          value: [each],
        })),
        ...(all.length > 1 ? [{ label: "All of them", value: all }] : []),
      ]);
    }
    const prompt = `Fix: ${problems.map((each) => each.message).join("; ")}`;
    await this.startInSight({
      folder: await currentFolder(),
      prompt,
      context: contextOf(editor, problems),
    });
  }

  async demo(): Promise<void> {
    await this.startInSight({ folder: await currentFolder(), ...DEMO });
  }
}
