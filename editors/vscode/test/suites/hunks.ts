import { deepStrictEqual, match, strictEqual } from "node:assert";
import { bash, say } from "../rig";
import { TEXT, shout, shouted, texts } from "../scenarios";
import type { Suite } from "../scenarios";
import { KEYS } from "../walk";
import { becomes, until } from "../workbench";

/** An extension that holds up each save of one file, as a slow linter would. */
const SLOW_SAVES = {
  manifest: {
    name: "slow-saves",
    publisher: "test",
    version: "1.0.0",
    engines: { vscode: "^1.100.0" },
    main: "main.js",
    activationEvents: ["onStartupFinished"],
  },
  code: `exports.activate = () => {
    const { window, workspace } = require("vscode");
    const hold = (event) => {
      if (!event.document.fileName.endsWith("slow.properties")) return;
      window.setStatusBarMessage("held up a save", 3000);
      event.waitUntil(new Promise((resolve) => setTimeout(resolve, 1200)));
    };
    workspace.onWillSaveTextDocument(hold);
    workspace.onWillSaveTextDocument((event) => hold(event));
  };`,
};

export const hunks: Suite = {
  name: "reading, changing and questioning a hunk",
  view: "Runs",
  files: {
    ...texts("here", "there", "ends", "shared", "amend", "why", "try", "all1", "all2"),
    "front.ini": TEXT,
    "back.ini": TEXT,
    "slow.properties": TEXT,
    "../extensions/test.slow-saves-1.0.0/package.json": JSON.stringify(SLOW_SAVES.manifest),
    "../extensions/test.slow-saves-1.0.0/main.js": SLOW_SAVES.code,
    ".vscode/settings.json": JSON.stringify({
      "[ini]": { "files.trimTrailingWhitespace": true },
      "[properties]": { "files.autoSave": "afterDelay", "files.autoSaveDelay": 1 },
    }),
  },
  scenarios(scenario) {
    scenario("the user's own file shows the proposed text and keeps its keys", async (scene) => {
      const { rig, ui, propose, discardAll } = scene;
      await propose("sed -i 's/^two$/first\\nsecond/' here.txt there.txt");
      await ui.open("here.txt");
      await ui.lens("Show +2 -1").waitFor();
      await ui.keys([KEYS.next]);
      await ui.card(/1 of 2, file 1 of 2.*Ctrl\+Enter.*\+first.*\+second/s).waitFor();
      await ui.keys([KEYS.accept]);
      await ui.card("2 of 2, file 2 of 2").waitFor();
      strictEqual(rig.read("here.txt"), TEXT.replace("two", "first\nsecond"));
      deepStrictEqual(await ui.tabs(), ["here.txt", "there.txt"]);
      strictEqual(await ui.page.locator(".part.panel").isVisible(), false);

      await ui.keys(["Control+End"]);
      await ui.page.keyboard.type("my word");
      await ui.keys([KEYS.discard]);
      await becomes(async () => (await ui.lines()).at(-1), "my");
      await ui.status("1 pending").waitFor();
      await discardAll("here.txt there.txt");
    });

    scenario("keys stay in the view of all files", async ({ rig, ui, propose, settled }) => {
      await propose(shout("all1.txt all2.txt", "two", "six"));
      await ui.press(ui.item("all1.txt all2"), "Review whole proposal");
      await ui.position("1 of 4").waitFor();
      await ui.page.locator(".multiDiffEntry", { hasText: "all2.txt" }).waitFor();
      await ui.keys([KEYS.next, KEYS.accept, KEYS.accept, KEYS.discard, KEYS.discard]);
      await settled();
      deepStrictEqual(
        [rig.read("all1.txt"), rig.read("all2.txt")],
        [shouted("six"), shouted("two")],
      );
      strictEqual((await ui.tabs()).length, 1);
    });

    scenario("a change of line endings is named, and accepted in its review", async (scene) => {
      const { rig, ui, propose } = scene;
      await propose("sed -i 's/$/\\r/' ends.txt");
      await ui.status("1 pending").click();
      await ui.lens("line endings LF to CRLF").waitFor();
      await ui.lens("Accept").click();
      await becomes(() => rig.read("ends.txt"), TEXT.replaceAll("\n", "\r\n"));
    });

    scenario("two proposals for one file are kept apart", async (scene) => {
      const { rig, ui, propose, discardAll } = scene;
      await propose(`: early; ${shout("shared.txt", "one", "three")}`);
      await propose(`: late; ${shout("shared.txt", "seven")}`);
      await ui.item(/^ONE/).dblclick();
      await ui.tab.filter({ hasText: "early" }).waitFor();
      await ui.item(/^SEVEN/).dblclick();
      await ui.tab.filter({ hasText: "late" }).waitFor();

      await ui.open("shared.txt");
      await ui.lens(/Show.*late/).waitFor();
      await ui.command("Shepherd: Accept file");
      await ui.option("late").click();
      await becomes(() => rig.read("shared.txt"), shouted("seven"));
      await becomes(() => ui.lens("Accept").count(), 2);
      await ui.lens("Accept").first().click();
      await becomes(() => rig.read("shared.txt"), shouted("one", "seven"));
      await ui.keys([KEYS.undo, KEYS.undo]);
      await ui.page.locator(".statusbar", { hasText: "to undo" }).waitFor();
      strictEqual(rig.read("shared.txt"), shouted("seven"));
      await discardAll(": early");
    });

    scenario("an edit to the proposed side is saved, undone and accepted", async (scene) => {
      const { rig, ui, propose } = scene;
      const run = await propose(shout("amend.txt", "two", "six"));
      const proposed = () => rig.cli("cat", run, "amend.txt");
      await ui.status("2 pending").click();
      await becomes(() => ui.diff(), { red: ["six", "two"], green: 2 });
      await ui.keys(["End"]);
      await ui.page.keyboard.type(" 2 345");
      await ui.keys([KEYS.discard, "Backspace", "Control+s"]);
      await ui.item(/^TWO 2/).waitFor();
      strictEqual(await proposed(), shouted("two", "six").replace("TWO", "TWO 2"));
      strictEqual(rig.read("amend.txt"), TEXT);

      await ui.position("1 of 2").waitFor();
      await ui.keys([KEYS.undo]);
      await becomes(proposed, shouted("two", "six"));
      await becomes(
        async () => (await ui.page.locator(".editor.modified").innerText()).includes("TWO\u00a02"),
        false,
      );
      await ui.page.locator(".statusbar", { hasText: "Ln 3," }).waitFor();
      await ui.keys(["End", "!", KEYS.accept, KEYS.discard]);
      await ui.position("All reviewed").waitFor();
      await becomes(() => rig.read("amend.txt"), TEXT.replace("two", "TWO!"));
      await ui.keys(["Escape"]);
      await becomes(() => ui.tabs(), []);
    });

    scenario(
      "a hunk leads to its step and is redone from there; comments change",
      async (scene) => {
        const { rig, ui, chat, discardAll } = scene;
        rig.plan(
          bash(shout("why.txt", "one"), "One is too quiet."),
          bash(shout("why.txt", "seven"), "Seven needs a shout."),
          say("Done."),
        );
        await chat.run("Explain yourself");
        await ui.lens(/Step 6: Seven needs a shout/).click();
        await ui.trace.locator("aside", { hasText: /Step 6.*SEVEN/s }).waitFor();
        await ui.command("View: Close Editor");
        await ui.showOnly("Runs");

        await ui.item(/^ONE/).click();
        await ui.lens("Comment").first().click();
        await ui.answer("Comment on", "Too lod");
        await ui.lens("Too lod").click();
        await ui.option(/^Edit/).click();
        await ui.answer("Edit comment", "Too loud");
        await ui.lens("Too loud").click();
        await ui.option(/^Remove/).click();
        await ui.lens("Too loud").waitFor({ state: "hidden" });

        await ui.lens("Redo").last().click();
        rig.plan(bash(shout("why.txt", "five")), say("Redone."));
        await ui.answer("Redo from step 6", "Five instead");
        await ui.item(/^FIVE/).waitFor();
        match(rig.requests.at(-1) ?? "", /Five instead/);
        strictEqual(await ui.item(/^SEVEN/).count(), 0);

        await ui.press(ui.item(/^ONE/), "Accept hunk");
        await becomes(() => rig.read("why.txt"), shouted("one"));
        await ui.command("Shepherd: Follow up");
        rig.plan(say("Nothing more."));
        await chat.say("Anything else?");
        await chat.hears("Nothing more.");
        await ui.showOnly("Runs");
        await ui.item("Decided earlier").click();
        await ui.item("accepted").click();
        await discardAll("Explain yourself");
      },
    );

    scenario("try runs in a terminal on what accept would write, and stops", async (scene) => {
      const { rig, ui, propose, discardAll } = scene;
      const command = "head -4 try.txt | tr '\\n' +; test -t 1 && echo A$((1+1))TTY; sleep 600";
      const screen = async () =>
        (await ui.page.locator(".xterm-rows:visible").innerText()).replace(/\s/g, "");
      await propose(shout("try.txt", "one", "three"));
      await ui.press(ui.item(/^THREE/), "Discard hunk");
      await ui.open("try.txt");
      await ui.page.keyboard.type("1.");
      await ui.command("Shepherd: Try a command in the proposal");
      await ui.answer("Try a command", command);
      await until("the output", async () => /1\.bait\+ONE\+two\+three\+A2TTY/.test(await screen()));
      await ui.keys(["Control+c"]);
      await until("the end", async () => (await screen()).includes("[exit130]"));
      await ui.keys(["Enter"]);
      await ui.page.locator(".xterm-rows").waitFor({ state: "hidden" });
      strictEqual(rig.read("try.txt"), TEXT);

      await ui.command("Shepherd: Try a command in the proposal");
      await ui.page.locator(".quick-input-title:visible", { hasText: "Try a command" }).waitFor();
      strictEqual(await ui.box.inputValue(), command);
      await ui.keys(["Escape"]);
      await discardAll(/sed.*try\.txt/);
    });

    scenario(
      "an automatic save that is under way does for the save after an accept",
      async (scene) => {
        const { rig, ui, propose } = scene;
        await ui.open("slow.properties");
        await ui.open("front.ini");
        await propose(shout("slow.properties", "two"));
        await ui.press(ui.item("slow.properties"), "Accept proposal");
        await ui.page.locator(".statusbar", { hasText: "held up a save" }).waitFor();
        await ui.page.locator(".statusbar", { hasText: "Accepted 1 hunk in slow" }).waitFor();
        deepStrictEqual([rig.read("slow.properties"), await ui.isDirty()], [shouted("two"), false]);
        strictEqual(await ui.toast("").count(), 0);
      },
    );

    scenario("no formatter runs on the save after an accept, in any tab", async (scene) => {
      const { rig, ui, propose } = scene;
      await ui.open("back.ini");
      await ui.open("front.ini");
      await propose(shout("back.ini front.ini", "two"));
      await ui.press(ui.item("back.ini front"), "Accept proposal");
      await becomes(
        async () => [rig.read("back.ini"), rig.read("front.ini"), await ui.isDirty()],
        [shouted("two"), shouted("two"), false],
      );
      await ui.open("back.ini");
      await ui.keys(["Control+End", "1", "Control+s"]);
      await becomes(() => rig.read("back.ini"), `${shouted("two").replace("bait  ", "bait")}1`);
    });
  },
};
