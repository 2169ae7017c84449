/** One window serves all scenarios. Each uses files of its own and leaves nothing pending. */

import { deepStrictEqual } from "node:assert";
import { after, before, describe, it } from "node:test";
import type { Run } from "../src/protocol";
import { isLive, openHunks } from "../src/protocol";
import { Chat } from "./chat";
import { Rig } from "./rig";
import type { Workbench } from "./workbench";

/** Its first line is bait for the editor's trimming on save. */
export const TEXT = "bait  \none\ntwo\nthree\nfour\nfive\nsix\nseven\neight\n";
export const shout = (file: string, ...words: string[]) =>
  `sed -i '${words.map((word) => `s/^${word}$/${word.toUpperCase()}/`).join(";")}' ${file}`;
export const shouted = (...words: string[]) =>
  words.reduce((text, word) => text.replace(word, word.toUpperCase()), TEXT);
export const texts = (...names: string[]) =>
  Object.fromEntries(names.map((name) => [`${name}.txt`, TEXT]));

export interface Scene {
  rig: Rig;
  ui: Workbench;
  chat: Chat;
  runs: () => Promise<Run[]>;
  /** Makes a proposal from outside the editor, which opens nothing. Gives its run. */
  propose: (command: string) => Promise<string>;
  settled: () => Promise<void>;
  discardAll: (title: string | RegExp) => Promise<void>;
}

/** `lacking` says why it cannot run here. In CI it runs all the same, and fails. */
type Scenario = (
  name: string,
  body: (scene: Scene) => Promise<void>,
  lacking?: string | false,
) => void;

export interface Suite {
  name: string;
  /** The one view of the side bar that is unfolded as each scenario begins. */
  view: "Conversation" | "Runs";
  files: Record<string, string | Buffer>;
  scenarios: (scenario: Scenario) => void;
}

export function sceneOf(rig: Rig, ui: Workbench): Scene {
  const runs = async () => JSON.parse(await rig.cli("list", "--json")) as Run[];
  const propose = async (command: string) => {
    const before = await ui.pending();
    const run = JSON.parse(await rig.cli("exec", "--json", "--", "sh", "-c", command)) as Run;
    await ui.status(`${before + openHunks(run).length} pending`).waitFor();
    return run.id;
  };
  const settled = () => ui.status("Shepherd").waitFor();
  const discardAll = async (title: string | RegExp) => {
    await ui.press(ui.item(title), "Discard proposal");
    await settled();
  };
  return { rig, ui, chat: new Chat(ui), runs, propose, settled, discardAll };
}

/** So that one failure is not followed by others that it caused. */
async function recover({ rig, ui, runs }: Scene): Promise<void> {
  await ui.page.keyboard.press("Escape");
  for (const run of await runs()) {
    if (isLive(run)) await rig.cli("stop", run.id);
    if (openHunks(run).length) await rig.cli("discard", run.id);
  }
  rig.forgetPlans();
}

export function inOneWindow(suites: Suite[]): void {
  let rig: Rig;
  let scene: Scene;

  before(async () => {
    rig = new Rig();
    rig.settings({});
    for (const [path, data] of suites.flatMap(({ files }) => Object.entries(files)))
      rig.write(path, data);
    const ui = await rig.start().catch(async (error: unknown) => {
      await rig.keepEvidence("start");
      throw error;
    });
    await ui.command("View: Show Shepherd");
    scene = sceneOf(rig, ui);
  });
  after(() => rig.stop());

  for (const { name: title, view, scenarios } of suites) {
    describe(title, () =>
      scenarios((name, body, lacking) => {
        it(name, { skip: process.env.CI !== "true" && lacking }, async () => {
          try {
            await scene.ui.showOnly(view);
            await body(scene);
            deepStrictEqual(rig.errors.splice(0), []);
          } catch (error) {
            await rig.keepEvidence(name);
            await recover(scene);
            throw error;
          } finally {
            await scene.ui.tidy();
          }
        });
      }),
    );
  }
}
