/** One window serves a file's scenarios. Each uses files of its own and leaves nothing pending. */

import { deepStrictEqual } from "node:assert";
import { after, before, it } from "node:test";
import type { Run } from "../src/protocol";
import { isLive, openHunks } from "../src/protocol";
import { Rig } from "./rig";
import type { Workbench } from "./workbench";

/** Its first line is bait for the editor's trimming on save. */
export const TEXT = "bait  \none\ntwo\nthree\nfour\nfive\nsix\nseven\neight\n";
export const shout = (file: string, ...words: string[]) =>
  `sed -i '${words.map((word) => `s/^${word}$/${word.toUpperCase()}/`).join(";")}' ${file}`;
export const shouted = (...words: string[]) =>
  words.reduce((text, word) => text.replace(word, word.toUpperCase()), TEXT);

export interface Scene {
  rig: Rig;
  ui: Workbench;
  runs: () => Promise<Run[]>;
  /** Makes a proposal from outside the editor, which opens nothing. */
  propose: (command: string) => Promise<void>;
  settled: () => Promise<void>;
  discardAll: (title: string | RegExp) => Promise<void>;
}

/** Opens a window on these files for the enclosing suite, and returns the way to add a scenario. */
export function scenarios(files: Record<string, string | Buffer>, env: NodeJS.ProcessEnv = {}) {
  let rig: Rig;
  let ui: Workbench;

  before(async () => {
    rig = new Rig();
    rig.settings({});
    for (const [path, data] of Object.entries(files)) rig.write(path, data);
    ui = await rig.start(env).catch(async (error: unknown) => {
      await rig.keepEvidence("start");
      throw error;
    });
    await ui.command("View: Show Shepherd");
  });
  after(() => rig.stop());

  const runs = async () => JSON.parse(await rig.cli("list", "--json")) as Run[];
  const propose = async (command: string) => {
    await rig.cli("exec", "--", "sh", "-c", command);
    await ui.status(`${(await runs()).flatMap(openHunks).length} pending`).waitFor();
  };
  const settled = () => ui.status("Shepherd").waitFor();
  const discardAll = async (title: string | RegExp) => {
    await ui.press(ui.item(title), "Discard proposal");
    await settled();
  };

  return (name: string, body: (scene: Scene) => Promise<void>): void => {
    it(name, async () => {
      try {
        await body({ rig, ui, runs, propose, settled, discardAll });
        deepStrictEqual(rig.errors, []);
      } catch (error) {
        await rig.keepEvidence(name);
        await ui.page.keyboard.press("Escape");
        for (const run of await runs()) {
          if (isLive(run)) await rig.cli("stop", run.id);
          if (openHunks(run).length) await rig.cli("discard", run.id);
        }
        throw error;
      } finally {
        await ui.tidy();
      }
    });
  };
}

export const texts = (...names: string[]) =>
  Object.fromEntries(names.map((name) => [`${name}.txt`, TEXT]));
