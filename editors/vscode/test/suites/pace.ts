/** Review at a user's pace and size. Nothing here waits between inputs for the extension's sake. */

import { deepStrictEqual, strictEqual } from "node:assert";
import { setTimeout } from "node:timers/promises";
import { TEXT, shout, shouted, texts } from "../scenarios";
import type { Suite } from "../scenarios";
import { KEYS, Walk, seeded } from "../walk";
import type { Key } from "../walk";
import { becomes } from "../workbench";

const SEED = Number(process.env.SEED ?? 7);
const MANY = Array.from({ length: 60 }, (_, i) => `many${String(i).padStart(2, "0")}`);

const WALKS = [false, true].flatMap((autoSave) =>
  ["file", "tab"].map((view) => ({ autoSave, view, walk: new Walk(`${view}-${autoSave}-`) })),
);

const eight = (taken: (hunk: number) => boolean) =>
  Array.from({ length: 8 }, (_, i) => `${taken(i) ? "new" : "old"} ${i}\nkept ${i}\n`).join("");

export const pace: Suite = {
  name: "review at a user's pace",
  view: "Runs",
  files: {
    ...texts(...MANY, "left", "right"),
    ...Object.fromEntries(
      WALKS.flatMap(({ walk }) => walk.names.map((name, i) => [name, walk.text(i)])),
    ),
    "keys.txt": eight(() => false),
    "clicks.txt": eight(() => false),
  },
  scenarios(scenario) {
    scenario("keys decide in order at any speed, and one too many edits nothing", async (scene) => {
      const { rig, ui, propose, settled, discardAll } = scene;
      await ui.open("keys.txt");
      await propose("sed -i s/old/new/ keys.txt");
      await ui.status("8 pending").click();
      await ui.tab.filter({ hasText: "keys.txt (" }).waitFor();
      const inTurn = Array.from({ length: 11 }, (_, i) => (i % 2 ? KEYS.discard : KEYS.accept));
      for (const pause of [500, 0]) {
        await ui.keys(inTurn, pause);
        await settled();
        await ui.position("All reviewed").waitFor();
        await becomes(
          async () => [rig.read("keys.txt"), await ui.isDirty()],
          [eight((i) => i % 2 === 0), false],
        );
        await ui.keys(Array<string>(11).fill(KEYS.undo));
        await ui.status("8 pending").waitFor();
        await ui.position("1 of 8").waitFor();
        await becomes(
          async () => [rig.read("keys.txt"), await ui.isDirty()],
          [eight(() => false), false],
        );
      }
      await discardAll("keys.txt");
    });

    scenario("a click on a lens counts while the lenses are being redrawn", async (scene) => {
      const { rig, ui, propose, settled } = scene;
      await propose("sed -i s/old/new/ clicks.txt");
      await ui.open("clicks.txt");
      await becomes(() => ui.lens("Accept").count(), 8);
      // From the bottom up, so that no button moves from under the pointer.
      const spots = [];
      for (let i = 7; i >= 0; i--) spots.push(await ui.lensAt(i % 2 ? "Discard" : "Accept", i, 8));
      for (const { x, y } of spots) await ui.page.mouse.click(x, y, { delay: 170 });
      await settled();
      await becomes(
        () => rig.read("clicks.txt"),
        eight((i) => i % 2 === 0),
      );
      strictEqual(await ui.toast("").count(), 0);
    });

    scenario("one undo in the user's file takes back a decision across files", async (scene) => {
      const { rig, ui, propose, settled, discardAll } = scene;
      const both = () => [rig.read("left.txt"), rig.read("right.txt")];
      await ui.open("left.txt");
      await propose(shout("left.txt right.txt", "two", "six"));
      await ui.press(ui.item("left.txt right.txt"), "Accept proposal");
      await settled();
      await becomes(both, [shouted("two", "six"), shouted("two", "six")]);
      await ui.open("left.txt");
      await ui.keys([KEYS.undo, KEYS.undo, KEYS.undo]);
      await ui.position("1 of 4, file 1 of 2").waitFor();
      await ui.page.locator(".statusbar", { hasText: "to undo" }).waitFor();
      await becomes(async () => [...both(), await ui.isDirty()], [TEXT, TEXT, false]);
      await discardAll("left.txt right.txt");
    });

    for (const autoSave of [false, true]) {
      const saving = `autosave ${autoSave ? "on" : "off"}`;

      scenario(`accept and undo of 60 files lose no key, ${saving}`, async (scene) => {
        const { rig, ui, propose, settled, discardAll } = scene;
        await ui.autoSave(autoSave);
        for (const name of MANY) rig.write(`${name}.txt`, TEXT);
        await ui.open("many01.txt");
        await ui.open("many00.txt");
        await propose(shout("many*.txt", "seven"));
        await ui.item("many00.txt").and(ui.page.locator("[aria-expanded=false]")).waitFor();

        const others = () => new Set(MANY.slice(1).map((name) => rig.read(`${name}.txt`)));
        let typed = "1.\n";
        await ui.keys(["Control+Home"]); // The editor remembers where the cursor last was.
        await ui.page.keyboard.type(typed);
        const typeThrough = async (button: string, done: string, word: string) => {
          await ui.press(ui.item("many*"), button);
          await ui.keys(["Control+1", "Control+Home"]);
          // The file that is typed in is one of the sixty.
          let now = "";
          for (let n = 0; n < 6 || (n < 30 && !(await ui.status(done).isVisible())); n++) {
            const more = n % 5 === 1 ? `${n}\n` : `${n}.`;
            await ui.page.keyboard.type(more, { delay: 60 });
            await setTimeout(200);
            now += more;
          }
          await ui.page.keyboard.type("\n");
          typed = `${now}\n${typed}`;
          await becomes(others, new Set([shouted(word)]));
          await becomes(() => ui.text(), (typed + shouted(word)).replace("bait  ", "bait"));
          deepStrictEqual(await ui.tabs(), ["many01.txt", "many00.txt"]);
        };
        await typeThrough("Accept proposal", "Shepherd", "seven");
        await settled();
        await typeThrough("Undo last", "60 pending", "none");
        await becomes(() => rig.read("many00.txt"), autoSave ? typed + TEXT : TEXT);
        strictEqual(await ui.toast("").count(), 0);
        await discardAll("many*");
      });

      for (const { view, walk } of WALKS.filter((each) => each.autoSave === autoSave)) {
        scenario(
          `random keys and typing match a model in the ${view}, ${saving}`,
          async (scene) => {
            const { rig, ui, propose, settled } = scene;
            await ui.autoSave(autoSave);
            const random = seeded(SEED * 1000 + Number(autoSave) * 10 + view.length);
            const run = await propose(
              walk.names.map((name, i) => `printf '${walk.text(i, true)}' > ${name}`).join(";"),
            );
            await ui.open(walk.names[0] ?? "");
            await ui.lens("Accept").first().waitFor();
            if (view === "file") await ui.keys([KEYS.next]);
            else {
              await ui.status("12 pending").click();
              await ui.position(walk.position).waitFor();
            }

            // The comment box opens when its key's turn comes, so all keys before it have been shown.
            const look = async () => {
              if (walk.pending) {
                await ui.keys(["Control+/"]);
                await ui.box.waitFor();
                await ui.keys(["Escape"]);
                await ui.box.waitFor({ state: "hidden" });
                await ui.tab.filter({ hasText: walk.names[walk.file] }).waitFor();
              }
              await ui.position(walk.position).waitFor();
            };
            const choices =
              "accept accept accept discard discard undo undo undo next previous type";
            for (let n = 0; n < 36; n++) {
              const key = choices.split(" ")[random(11)] as Key | "type";
              if (key !== "type") {
                walk.press(key);
                await ui.keys([KEYS[key]], [0, 0, 30, 150][random(4)]);
              } else if (view === "file" && walk.pending) {
                // Nobody types without looking where they are.
                await look();
                walk.type(`${n}.\n`);
                await ui.keys(["Control+Home"]);
                await ui.page.keyboard.type(`${n}.\n`);
                await ui.keys([KEYS.next]);
              }
            }
            await look();
            await ui.status(walk.pending ? `${walk.pending} pending` : "Shepherd").waitFor();

            for (const [i, name] of walk.names.entries()) {
              await ui.open(name);
              await becomes(() => ui.text(), walk.text(i));
              if (!autoSave && walk.typed[i]) await ui.keys(["Control+s"]);
              await becomes(() => rig.read(name), walk.text(i));
            }
            strictEqual(await ui.toast("").count(), 0);
            if (walk.pending) await rig.cli("discard", run);
            await settled();
          },
        );
      }
    }
  },
};
