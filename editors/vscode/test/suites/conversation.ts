import { deepStrictEqual, match, ok, strictEqual } from "node:assert";
import { bash, endless, say, use } from "../rig";
import { TEXT, shout, shouted, texts } from "../scenarios";
import type { Suite } from "../scenarios";
import { becomes } from "../workbench";

const CODE = "def total(items):\n    return sum(items)\n";

const HOSTILE = `<img src=x onerror="document.title=1"> ![a](https://example.invalid/a.png)
[quit](command:workbench.action.quit) [page](https://example.invalid/) **bold**
See \`total.py:2\` and absent.py:3.

\`\`\`python
${CODE}\`\`\``;

const PIXEL =
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";

/** Runs in the page. A browser without a window has no clipboard that takes pictures. */
const pasting = (base64: string) => `{
  const clipboardData = new DataTransfer();
  const bytes = Uint8Array.from(atob("${base64}"), (each) => each.charCodeAt(0));
  clipboardData.items.add(new File([bytes], "shot.png", { type: "image/png" }));
  const event = new ClipboardEvent("paste", { clipboardData, bubbles: true });
  document.querySelector("textarea").dispatchEvent(event);
}`;

export const conversation: Suite = {
  name: "the conversation",
  view: "Conversation",
  files: { ...texts("turns", "back", "keep"), "total.py": CODE, "deep/Ledger.md": "" },
  scenarios(scenario) {
    scenario(
      "three turns stream, ask, outlast a reload, and fork at an earlier one",
      async (scene) => {
        const { rig, ui, chat, settled } = scene;
        await ui.open("total.py");
        await ui.keys(["Control+a", "Control+c", "Control+Home", "Control+Alt+a"]);
        await chat.isReady();
        await ui.page.keyboard.type("Shout like this:");
        await ui.keys(["Shift+Enter", "`", "`", "`", "Shift+Enter", "Control+v", "`", "`", "`"]);
        const thought = { type: "thinking", thinking: "Which line?" };
        const first = bash(shout("turns.txt", "one"), "I will **start** here.");
        rig.plan({ content: [thought, ...first.content], held: true }, say("One is loud."));
        await ui.keys(["Enter"]);
        await chat.frame.locator(".streaming strong", { hasText: "start" }).waitFor();
        await chat.item("thinking", "Which line?").waitFor();
        strictEqual(await chat.item("prompt").locator("pre").textContent(), CODE.trimEnd());
        ok(rig.requests.at(-1)?.includes(JSON.stringify(CODE).slice(1, -1)));
        rig.goOn();
        await chat.hears("One is loud.");
        await becomes(() => ui.diff(), { red: ["one"], green: 1 });
        await chat.item("tool", "sed -i").getByRole("button", { name: "turns.txt" }).waitFor();
        match(await chat.frame.locator(".spent").innerText(), /\d s\s.* in .* out/);

        const question = { question: "Which word next?", options: ["two", "six"] };
        rig.plan(use("ask_user", question), bash(shout("turns.txt", "six")), say("Six is loud."));
        await chat.say("Now another");
        await ui.status("Answer needed").waitFor();
        await chat
          .item("question", "Which word next?")
          .getByRole("button", { name: "six" })
          .click();
        await chat.hears("Six is loud.");
        match(rig.requests.at(-1) ?? "", /Which word next.*tool_result.*six/);

        rig.plan(endless("echo tick$((1+1)); "));
        await chat.say("Take your time");
        await chat.frame.locator(".live", { hasText: "tick2" }).waitFor();
        await chat.box.fill("A draft\nof two lines");
        await chat.frame.locator(".send:enabled").waitFor();
        await becomes(() => rig.draft(), "A draft\nof two lines");
        await ui.reload();
        await chat.frame.locator(".live", { hasText: "tick2" }).waitFor();
        strictEqual(await chat.box.inputValue(), "A draft\nof two lines");
        await chat.button("Stop").click();
        await chat.item("end", "Stopped").waitFor();
        const opening = ["Shout like this:", "I will start here.", "One is loud."];
        deepStrictEqual(await chat.messages(), [
          ...opening,
          "Now another",
          "Six is loud.",
          "Take your time",
        ]);
        await chat.button("Discard").click();
        await settled();

        await ui.press(chat.item("prompt", "Now another"), "Edit in a fork");
        await becomes(() => chat.box.inputValue(), "Now another");
        rig.plan(bash(shout("turns.txt", "three")), say("Three is loud."));
        await chat.say("Now the third");
        await chat.hears("Three is loud.");
        deepStrictEqual(await chat.messages(), [...opening, "Now the third", "Three is loud."]);
        ok(!rig.requests.at(-1)?.includes("Now another"));
        strictEqual(await chat.box.inputValue(), "A draft\nof two lines");
        await chat.box.clear();
        strictEqual(rig.read("turns.txt"), TEXT);
        await chat.button("Accept").click();
        await becomes(() => rig.read("turns.txt"), shouted("one", "three"));
        await settled();
      },
    );

    scenario(
      "Markdown is drawn, with links to files, and what could act stays text",
      async (scene) => {
        const { rig, ui, chat } = scene;
        rig.plan(say(HOSTILE));
        await chat.run("Explain");
        await chat.hears("bold");
        const answer = chat.item("text");
        await becomes(() => answer.getByRole("link").allInnerTexts(), ["page", "total.py:2"]);
        strictEqual(await answer.locator("img").count(), 0);
        match(await answer.innerText(), /<img src=x.*!\[a\]\(https.*\[quit\]\(command:/s);
        strictEqual(await answer.locator(".hljs-keyword").first().innerText(), "def");

        await answer.getByRole("link", { name: "total.py:2" }).click();
        await ui.tab.filter({ hasText: "total.py" }).waitFor();
        await ui.page.locator(".statusbar", { hasText: "Ln 2," }).waitFor();
        await ui.press(answer.locator(".code"), "Copy code");
        await answer.locator(".copied").waitFor();
        await chat.box.press("Control+v");
        await becomes(() => chat.box.inputValue(), CODE.trimEnd());
        await chat.box.clear();
      },
    );

    scenario("a message takes the selection, a file, an image and a model along", async (scene) => {
      const { rig, ui, chat } = scene;
      await ui.open("total.py");
      await ui.keys(["Control+Home", "ArrowDown", "Shift+End"]);
      await chat.begin();
      await chat.button("total.py:2").waitFor();
      await chat.button(/^Model/).click();
      await ui.page.keyboard.type("other-model\n");
      await ui.page.keyboard.type("See @ledg");
      await chat.frame.getByRole("option", { name: "Ledger.md" }).waitFor();
      await ui.keys(["Enter"]);
      await becomes(() => chat.box.inputValue(), "See @deep/Ledger.md ");

      await chat.box.evaluate(pasting(btoa("no picture")));
      await chat.frame.locator(".refusal", { hasText: "is not a PNG" }).waitFor();
      await chat.box.evaluate(pasting(PIXEL));
      await becomes(() => chat.frame.locator(".pasted").count(), 1);
      rig.plan(say("Seen."));
      await chat.box.press("Enter");
      await chat.hears("Seen.");
      await chat.item("prompt").locator("img").waitFor();
      for (const part of ["other-model", "@deep/Ledger.md", "return sum(items)", PIXEL])
        ok(rig.requests.at(-1)?.includes(part), part);

      await chat.begin();
      await chat.button(/^Model/).click();
      await chat.frame.getByRole("option", { name: "from your settings" }).click();
    });

    scenario("the box keeps its text and its keys while a review is open", async (scene) => {
      const { rig, ui, chat, settled } = scene;
      rig.plan(bash(shout("keep.txt", "one", "six")), say("Twice."));
      await chat.run("Keep it");
      await chat.hears("Twice.");
      await becomes(() => ui.diff(), { red: ["one", "six"], green: 2 });
      await ui.page.keyboard.type("my own words");
      await ui.keys(["Control+Backspace"]);
      strictEqual(await chat.box.inputValue(), "my own ");
      await ui.keys(["Control+Home", "ArrowUp"]);
      strictEqual(await chat.box.inputValue(), "Keep it");
      await ui.keys(["ArrowDown", "Escape"]);
      await ui.page.locator(".editor.modified .monaco-editor.focused").waitFor();
      strictEqual(await chat.box.inputValue(), "my own ");
      await chat.box.clear();

      await ui.lens("Comment").first().click();
      await ui.box.fill("Half a thought");
      await ui.box.press("Escape");
      await ui.box.waitFor({ state: "hidden" });
      await ui.lens("Comment").first().click();
      await ui.box.waitFor();
      strictEqual(await ui.box.inputValue(), "Half a thought");
      await ui.box.press("Escape");
      await chat.button("Accept").click();
      await settled();
      await becomes(() => rig.read("keep.txt"), shouted("one", "six"));
    });

    scenario(
      "a revert says what it did and goes back; a run is renamed and deleted",
      async (scene) => {
        const { rig, ui, chat, runs, settled } = scene;
        rig.plan(bash(shout("back.txt", "one")), bash(shout("back.txt", "six")), say("Both."));
        await chat.run("There and back");
        await chat.hears("Both.");
        await ui.press(chat.item("tool", "ONE"), "Revert to here");
        await chat.item("revert", /Took back.*back\.txt/).waitFor();
        await ui.status("1 pending").waitFor();
        strictEqual(await chat.item("tool").count(), 1);
        await chat.button("Go back").click();
        await ui.status("2 pending").waitFor();

        await ui.command("Shepherd: Rename run");
        await ui.answer("Rename run", "Round trip");
        await chat.frame.getByRole("heading", { name: "Round trip" }).waitFor();
        await ui.command("Shepherd: Delete run");
        const dialog = ui.page.getByRole("dialog").filter({ hasText: "2 hunks that you have not" });
        await dialog.getByRole("button", { name: "Delete" }).click();
        await chat.button("Run the demo").waitFor();
        await settled();
        await rig.cli("exec", "--", "echo", "finished");
        await chat.frame.locator("nav", { hasText: "echo finished" }).waitFor();
        await ui.command("Shepherd: Clear finished runs");
        await ui.page.getByRole("dialog").getByRole("button", { name: "Clear" }).click();
        await chat.frame.locator("nav").waitFor({ state: "hidden" });
        await becomes(runs, []);
      },
    );
  },
};
