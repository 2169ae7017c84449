import { deepStrictEqual, match, ok, strictEqual } from "node:assert";
import { bash, say } from "../rig";
import { TEXT, shout, shouted, texts } from "../scenarios";
import type { Suite } from "../scenarios";
import { becomes, until } from "../workbench";

export const review: Suite = {
  name: "review",
  view: "Runs",
  files: {
    ...texts("review", "typing", "mixed", "multi", "clash", "reload"),
    "old.txt": "kept\nas\nit\nis\n",
    "gone.txt": "bye\n",
    "latin.txt": Buffer.from("caf\xe9\r\none\nend", "latin1"),
  },
  scenarios(scenario) {
    scenario(
      "accept one hunk, undo, accept again and discard the other",
      async ({ rig, ui, chat, settled }) => {
        const buffer = async () => {
          await ui.open("review.txt");
          return (await ui.lines()).join("\n");
        };
        const trimmed = (text: string) => text.replace("bait  ", "bait");
        await ui.open("review.txt");
        rig.plan(bash(shout("review.txt", "one", "seven")), say("Done."));
        await chat.run("Shout twice");
        await becomes(() => ui.diff(), { red: ["one", "seven"], green: 2 });
        await ui.status("2 pending").waitFor();
        deepStrictEqual([rig.read("review.txt"), await ui.isDirty()], [TEXT, false]);

        await ui.lens("Accept").first().click();
        await becomes(() => ui.diff(), { red: ["seven"], green: 1 });
        await becomes(
          async () => [rig.read("review.txt"), await ui.isDirty()],
          [shouted("one"), false],
        );

        await ui.page.keyboard.press("Control+z");
        await becomes(() => ui.diff(), { red: ["one", "seven"], green: 2 });
        await becomes(async () => [rig.read("review.txt"), await ui.isDirty()], [TEXT, false]);
        strictEqual(await buffer(), trimmed(TEXT));

        // The same buttons are in the file itself.
        await becomes(() => ui.lens("Accept").count(), 2);
        await ui.lens("Accept").first().click();
        await becomes(() => rig.read("review.txt"), shouted("one"));
        strictEqual(await buffer(), trimmed(shouted("one")));
        await ui.status("1 pending").waitFor();

        await becomes(() => ui.lens("Discard").count(), 1);
        await ui.lens("Discard").click();
        await settled();
        strictEqual(await buffer(), trimmed(shouted("one")));
        deepStrictEqual([rig.read("review.txt"), await ui.isDirty()], [shouted("one"), false]);
      },
    );

    scenario(
      "a typing user keeps the focus, and unsaved text is seen, kept and not saved",
      async ({ rig, ui, chat, settled }) => {
        await ui.open("typing.txt");
        await ui.page.keyboard.type("draft\n");
        await ui.page.keyboard.press("Shift+ArrowUp");
        const asked = rig.requests.length;
        await chat.run("Shout once");
        await chat.item("prompt", "Shout once").waitFor();
        await until("the request", () => rig.requests.length > asked);
        match(rig.requests.at(-1) ?? "", /typing\.txt.*draft/);
        await ui.showOnly("Runs");
        await ui.keys(["Control+1", "ArrowLeft"]);
        await ui.page.keyboard.type("my ");
        rig.plan(bash(`grep -q draft typing.txt && ${shout("typing.txt", "five")}`), say("Done."));
        await ui.toast("proposes 1 hunk").waitFor();
        await ui.page.keyboard.type("own ");
        await ui.lens("Accept").click();
        await becomes(
          async () => (await ui.lines()).slice(0, 7).join(" "),
          "my own draft bait one two three four FIVE",
        );
        await settled();
        deepStrictEqual([rig.read("typing.txt"), await ui.isDirty()], [TEXT, true]);
      },
    );

    scenario(
      "new, deleted, renamed, binary and Latin-1 files arrive exactly; a flagged one needs its own yes",
      async ({ rig, ui, settled }) => {
        await ui.command("Shepherd: Run command as proposal");
        await ui.answer(
          "Run command",
          `mkdir a; echo 'new  ' > a/new.txt; rm gone.txt; mv old.txt moved.txt; printf '\\0\\377' > b.bin; sed -i s/one/ONE/ latin.txt; echo true > .envrc; ${shout("mixed.txt", "two")}`,
        );
        await ui.status("7 pending").waitFor();
        await ui.item(/^latin\.txt/).click();
        await becomes(() => ui.diff(), { red: ["one"], green: 1 });
        await ui.item(/^new\.txt/).click();
        await ui.lens("add file").first().waitFor();
        await ui.tab.filter({ hasText: "new.txt (" }).waitFor();
        strictEqual(rig.read("a/new.txt"), undefined);

        await ui.press(ui.item("mkdir a"), "Accept proposal");
        await ui.toast("Left pending: .envrc").waitFor();
        const files = () =>
          [
            "a/new.txt",
            "gone.txt",
            "old.txt",
            "moved.txt",
            "b.bin",
            "latin.txt",
            "mixed.txt",
            ".envrc",
          ].map((path) => rig.read(path, "latin1"));
        deepStrictEqual(files(), [
          "new  \n",
          undefined,
          undefined,
          "kept\nas\nit\nis\n",
          "\0\xff",
          "caf\xe9\r\nONE\nend",
          shouted("two"),
          undefined,
        ]);
        strictEqual(await ui.isDirty(), false);

        await ui.lens("Runs by itself").waitFor();
        await ui.lens("Accept").click();
        await ui.page.getByRole("dialog").getByRole("button", { name: "Accept" }).click();
        await becomes(() => rig.read(".envrc"), "true\n");
        await settled();
      },
    );

    scenario(
      "keys walk and decide hunks across files, and the multi-file review accepts too",
      async ({ rig, ui, discardAll }) => {
        await ui.command("Shepherd: Run command as proposal");
        await ui.answer(
          "Run command",
          `${shout("multi.txt", "one", "four", "seven")}; echo z > z.txt`,
        );
        await becomes(() => ui.lens("Accept").count(), 3);
        for (const line of [5, 8]) {
          await ui.page.keyboard.press("Alt+]");
          await ui.page.locator(".statusbar", { hasText: `Ln ${line},` }).waitFor();
        }
        await ui.page.keyboard.press("Alt+]");
        await ui.lens("add file").waitFor();
        await ui.page.keyboard.press("Control+Backspace");
        await becomes(() => ui.lens("Accept").count(), 3);
        await ui.page.keyboard.press("Control+Enter");
        await becomes(() => rig.read("multi.txt"), shouted("one"));

        await ui.command("Shepherd: Review whole proposal");
        await ui.page.locator(".multiDiffEntry", { hasText: "multi.txt" }).waitFor();
        await becomes(() => ui.lens("Accept").count(), 2);
        await ui.lens("Accept").last().click();
        await becomes(() => rig.read("multi.txt"), shouted("one", "seven"));
        await discardAll("multi.txt; echo");
        strictEqual(rig.read("z.txt"), undefined);
      },
    );

    scenario(
      "typing in a hunk makes a conflict, which writes nothing until it is resolved",
      async ({ rig, ui, settled }) => {
        await ui.command("Shepherd: Run command as proposal");
        await ui.answer("Run command", "sed -i 1s/bait/agent/ clash.txt");
        await ui.lens("Accept").waitFor();
        await ui.open("clash.txt");
        await ui.page.keyboard.press("Control+Home");
        await ui.page.keyboard.type("my ");
        await ui.lens("Conflict").waitFor();
        await ui.item("1 conflict").waitFor();
        await ui.lens("Show").click();
        await ui.card(/The agent's version.*\+agent/s).waitFor();
        await ui.item(/^clash\.txt/).click();
        await becomes(() => ui.diff(), { red: ["my bait"], green: 1 });
        await ui.open("clash.txt");
        await ui.lens("More").click();
        strictEqual((await ui.lines())[0], "my bait");
        await ui.option("Write conflict markers").click();
        await until("markers", async () =>
          /^<{7}.*\nmy bait\n[^]*={7}\nagent\n>{7}/.test((await ui.lines()).join("\n")),
        );
        strictEqual(rig.read("clash.txt"), TEXT);
        await settled();
      },
    );

    scenario(
      "a proposal outlasts a crash of the server and a reload of the window",
      async ({ rig, ui }) => {
        await ui.command("Shepherd: Run command as proposal");
        await ui.answer("Run command", shout("reload.txt", "three"));
        await becomes(() => ui.diff(), { red: ["three"], green: 1 });

        const [server, ...others] = await rig.servers();
        ok(server && !others.length);
        process.kill(server, "SIGKILL");
        await ui.toast("server stopped").getByRole("button", { name: "Restart" }).click();
        await ui.status("1 pending").waitFor();

        await ui.reload();
        await ui.status("1 pending").click();
        await becomes(() => ui.diff(), { red: ["three"], green: 1 });
        await ui.lens("Accept").click();
        await becomes(() => rig.read("reload.txt"), shouted("three"));
      },
    );
  },
};
