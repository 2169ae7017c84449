/** One window serves all these tests. Each uses files of its own and leaves nothing pending. */

import { deepStrictEqual, match, ok, strictEqual } from "node:assert";
import { after, before, describe, it } from "node:test";
import type { Run } from "../src/protocol";
import { isLive, openHunks } from "../src/protocol";
import { KEY, Rig, bash, obstacle, say, use } from "./rig";
import { becomes, until } from "./workbench";
import type { Workbench } from "./workbench";

/** Its first line is bait for the editor's trimming on save. */
const TEXT = "bait  \none\ntwo\nthree\nfour\nfive\nsix\nseven\neight\n";
const shout = (file: string, ...words: string[]) =>
  `sed -i '${words.map((word) => `s/^${word}$/${word.toUpperCase()}/`).join(";")}' ${file}`;
const shouted = (...words: string[]) =>
  words.reduce((text, word) => text.replace(word, word.toUpperCase()), TEXT);

const TASKS = `from typing import Literal
import shepherd_ls as sp

@sp.task
def stamp(repo: sp.May[sp.GitRepo, sp.Writable("out")], build: int, tag: Literal["rc", "final"]) -> None:
    """Write the version."""
    (repo.path / "out" / "VERSION").write_text(f"{build + 1}-{tag}")
`;

const HOST = `import pathlib
import shepherd_ls as sp

@sp.irreversible
def mail(to: str) -> None:
    """Send a mail."""
    pathlib.Path.home().joinpath("sent").write_text(to)
`;

describe("the packaged extension in VS Code", { skip: obstacle() }, () => {
  let rig: Rig;
  let ui: Workbench;

  before(async () => {
    rig = new Rig();
    rig.settings({ "files.trimTrailingWhitespace": true });
    for (const name of "review typing many multi clash talk fork guard best reload".split(" "))
      rig.write(`${name}.txt`, TEXT);
    rig.write("README.md", "# Shop\r\n\r\nSells things.");
    rig.write("broken.json", '{"a": 1,, }\n');
    rig.write("old.txt", "kept\nas\nit\nis\n");
    rig.write("gone.txt", "bye\n");
    rig.write("latin.txt", Buffer.from("caf\xe9\r\none\nend", "latin1"));
    rig.write("out/VERSION", "0");
    rig.write(".shepherd/tasks.py", TASKS);
    rig.write("../home/.config/shepherd-ls/host.py", HOST);
    ui = await rig.start().catch(async (error: unknown) => {
      await rig.keepEvidence("start");
      throw error;
    });
    await ui.command("View: Show Shepherd");
  });
  after(() => rig.stop());

  const runs = async () => JSON.parse(await rig.cli("list", "--json")) as Run[];
  const settled = () => ui.status("Shepherd").waitFor();
  const discardAll = async (title: string | RegExp) => {
    await ui.press(ui.item(title), "Discard proposal");
    await settled();
  };

  function scenario(name: string, body: () => Promise<void>): void {
    it(name, async () => {
      try {
        await body();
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
  }

  scenario("the demo needs no key", async () => {
    await ui.page.locator(".welcome-view-content a", { hasText: "Run the demo" }).click();
    await becomes(() => ui.diff(), { red: ["# Shop"], green: 1 });
    await ui.press(ui.item("README.md"), "Accept file");
    await becomes(() => rig.read("README.md"), "# Shop (hello from Shepherd)\r\n\r\nSells things.");
    await discardAll("Demo");
    strictEqual(rig.read("hello-shepherd.sh"), undefined);
  });

  scenario("a run without a key offers to store one, which then reaches the model", async () => {
    await ui.run("What is this?", "Ask");
    await ui.toast(/key/).getByRole("button", { name: "Set API key" }).click();
    await ui.answer("API key", KEY);
    await ui.page.locator(".statusbar", { hasText: "API key stored" }).waitFor();
    rig.plan(say("A [shop](command:workbench.action.quit)."));
    await ui.run("What is this?", "Ask");
    await ui.toast("command:workbench").waitFor();
    strictEqual(
      await ui.toast("command:workbench").locator(".notification-list-item-message a").count(),
      0,
    );
  });

  scenario("accept one hunk, undo, accept again and discard the other", async () => {
    const buffer = async () => {
      await ui.open("review.txt");
      return (await ui.lines()).join("\n");
    };
    const trimmed = (text: string) => text.replace("bait  ", "bait");
    await ui.open("review.txt");
    rig.plan(bash(shout("review.txt", "one", "seven")), say("Done."));
    await ui.run("Shout twice");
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

    // The same buttons are in the file itself, where the editor's own undo works.
    await becomes(() => ui.lens("Accept").count(), 2);
    await ui.lens("Accept").first().click();
    await becomes(() => rig.read("review.txt"), shouted("one"));
    strictEqual(await buffer(), trimmed(shouted("one")));
    await ui.status("1 pending").waitFor();
    await ui.page.keyboard.press("Control+z");
    await ui.status("2 pending").waitFor();
    await ui.page.keyboard.press("Control+y");
    await ui.status("1 pending").waitFor();

    await becomes(() => ui.lens("Discard").count(), 1);
    await ui.lens("Discard").click();
    await settled();
    strictEqual(await buffer(), trimmed(shouted("one")));
    deepStrictEqual([rig.read("review.txt"), await ui.isDirty()], [shouted("one"), false]);
  });

  scenario(
    "a typing user keeps the focus, and unsaved text is seen, kept and not saved",
    async () => {
      await ui.open("typing.txt");
      await ui.page.keyboard.type("draft\n");
      await ui.page.keyboard.press("Shift+ArrowUp");
      const asked = rig.requests.length;
      await ui.run("Shout once");
      await until("the request", () => rig.requests.length > asked);
      match(rig.requests.at(-1) ?? "", /typing\.txt.*draft/);
      await ui.page.keyboard.press("ArrowLeft");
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
    async () => {
      await ui.command("Shepherd: Run command as proposal");
      await ui.answer(
        "Run command",
        `mkdir a; echo 'new  ' > a/new.txt; rm gone.txt; mv old.txt moved.txt; printf '\\0\\377' > b.bin; sed -i s/one/ONE/ latin.txt; echo true > .envrc; ${shout("many.txt", "two")}`,
      );
      await ui.status("7 pending").waitFor();
      await ui.item("latin.txt").click();
      await becomes(() => ui.diff(), { red: ["one"], green: 1 });
      await ui.item("new.txt").click();
      await ui.lens("add file").first().waitFor();
      await ui.tab.filter({ hasText: "new.txt (new file)" }).waitFor();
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
          "many.txt",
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
    async () => {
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
    async () => {
      await ui.command("Shepherd: Run command as proposal");
      await ui.answer("Run command", "sed -i 1s/bait/agent/ clash.txt");
      await ui.lens("Accept").waitFor();
      await ui.open("clash.txt");
      await ui.page.keyboard.press("Control+Home");
      await ui.page.keyboard.type("my ");
      await ui.lens("Conflict").waitFor();
      await ui.item("1 conflict").waitFor();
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
    "try shows its output, and a comment goes into a follow-up that takes a note and stops",
    async () => {
      rig.plan(bash(shout("talk.txt", "two")), say("Done."));
      await ui.run("Talk it over");
      await ui.lens("Comment").click();
      await ui.answer("Comment on", "Too loud");
      await ui.lens("Too loud").waitFor();

      await ui.command("Shepherd: Try a command in the proposal");
      await ui.answer("Try a command", "grep -n TWO talk.txt; exit 4");
      await ui.option("as the agent saw").click();
      await ui.page.locator(".part.panel", { hasText: /3:TWO.*exit\s4/s }).waitFor();
      await ui.page.keyboard.press("Control+j");

      await ui.lens("Too loud").click();
      await ui.answer("Follow up", "See my remark");
      await until("the comment", () => /Too loud/.test(rig.requests.at(-1) ?? ""));
      await ui.command("Shepherd: Send a note to the agent");
      await ui.answer("Note", "Mind the gap");
      await ui.page.locator(".statusbar", { hasText: "Note sent" }).waitFor();
      rig.plan(bash("true"), bash("sleep 600"));
      await ui.status("sleep 600").waitFor();
      match(rig.requests.at(-1) ?? "", /Mind the gap/);
      await ui.press(ui.item("Talk it over"), "Stop run");
      await ui.item(/Talk it over.*stopped/).waitFor();
      await discardAll("Talk it over");
    },
  );

  scenario("a task shows its grants, and its Run lens asks for arguments by type", async () => {
    await ui.open("tasks.py");
    await ui.command("Shepherd: Run agent task");
    await ui.option(/stamp.*read-only except out/).waitFor();
    await ui.box.press("Escape");
    await ui.lens("Run").click();
    await ui.answer("stamp: build", "many");
    await ui.page.locator(".quick-input-message", { hasText: "whole number" }).waitFor();
    await ui.answer("stamp: build", "41");
    await ui.option("final").click();
    await ui.press(ui.item("VERSION"), "Accept file");
    await becomes(() => rig.read("out/VERSION"), "42-final");
    await settled();
  });

  scenario("fix this problem sends the problem along", async () => {
    await ui.open("broken.json");
    await ui.page.locator(".squiggly-error").first().waitFor();
    rig.plan(say("Nothing to do."));
    await ui.command("Shepherd: Fix this problem");
    await ui.toast("Nothing to do").waitFor();
    match(rig.requests.at(-1) ?? "", /broken\.json:1.*Property expected/);
  });

  scenario(
    "the trace view shows steps as text, and forks, compares, reverts and replays",
    async () => {
      const markup = '<img src=x onerror="document.title=1">';
      await ui.run("Branch out");
      await ui.press(ui.item("Branch out"), "Show trace");
      await ui.row("Start").waitFor();
      rig.plan(
        bash(shout("fork.txt", "one"), markup),
        bash(shout("fork.txt", "seven")),
        say("Done."),
      );
      await ui.row("Done.").waitFor();
      await ui.row(markup).click();
      await ui.trace.locator("aside", { hasText: "Cache share" }).waitFor();
      strictEqual(await ui.trace.locator("img").count(), 0);

      await ui.page.keyboard.press("ArrowDown");
      await ui.page.keyboard.press("Enter");
      await becomes(() => ui.diff(), { red: ["one"], green: 1 });
      await ui.page.locator(".tab", { hasText: "Trace" }).click();

      await ui.press(ui.row(/ONE/), "Fork from here");
      rig.plan(bash(shout("fork.txt", "four")), say("Forked."));
      await ui.answer("Fork from step 3", "Another way");
      await ui.row("Forked.").waitFor();
      await ui.row("fork at step 3").waitFor();
      strictEqual(await ui.trace.locator(".lines path").count(), 2);
      await ui.trace.locator("header").getByRole("button", { name: "Compare" }).click();
      await becomes(() => ui.diff(), { red: ["SEVEN", "four"], green: 2 });
      await ui.page.locator(".tab", { hasText: "Trace" }).click();

      await ui.press(ui.row(/ONE/), "Revert to here");
      await ui.row("Reverted to step 3").waitFor();
      await ui.trace.locator(".row.reverted", { hasText: "SEVEN" }).waitFor();
      await ui.trace.locator("header").getByRole("button", { name: "Replay" }).click();
      await ui.row(/replay · 1 pending/).waitFor();

      const family = (await runs()).slice(0, 3);
      const texts = await Promise.all(family.map(({ id }) => rig.cli("cat", id, "fork.txt")));
      deepStrictEqual(texts, [shouted("one"), shouted("one", "four"), shouted("one")]);
      strictEqual(rig.read("fork.txt"), TEXT);
      await Promise.all(family.map(({ id }) => rig.cli("discard", id)));
      await settled();
    },
  );

  scenario("a guard's verdict shows in the trace", async () => {
    rig.plan(bash(shout("guard.txt", "one")));
    rig.plan(say("Understood."));
    await ui.run("Be careful", "With a guard");
    await ui.answer("Protected paths", "guard.txt");
    await ui.answer("Check command", "");
    await ui.answer("Size limit", "");
    await ui.toast("made no changes").getByRole("button", { name: "Show trace" }).click();
    await ui.row(/Supervisor: revert.*guard\.txt/).waitFor();
  });

  scenario("best of N ranks its attempts and proposes the winner", async () => {
    for (const word of ["one", "two"]) rig.plan(bash(shout("best.txt", word)), say("Done."));
    await ui.run("Race", "Best of N");
    await ui.answer("How many", "2");
    await ui.answer("Check command", "grep TWO best.txt");
    await becomes(() => ui.diff(), { red: ["two"], green: 1 });
    await ui.item("#1 · check passed").waitFor();
    await ui.item("#2 · check failed").waitFor();
    await ui.press(ui.item("Race"), "Show trace");
    await becomes(() => ui.trace.locator(".attempt").count(), 2);
    await discardAll("Race");
  });

  scenario(
    "an irreversible effect waits, shows its arguments, and fires once approved",
    async () => {
      rig.plan(use("mail", { to: "team@example.org" }), say("Sent."));
      await ui.run("Announce", "With effects");
      await ui.answer("Which effects", "mail");
      await ui.status("Approval needed").click();
      const dialog = ui.page.getByRole("dialog").filter({ hasText: "team@example.org" });
      await dialog.waitFor();
      strictEqual(rig.read("../home/sent"), undefined);
      await dialog.getByRole("button", { name: "Approve" }).click();
      await ui.toast("Sent.").waitFor();
      strictEqual(rig.read("../home/sent"), "team@example.org");
    },
  );

  scenario("a trace of 1,000 steps draws only the rows in sight", async () => {
    const script = Array.from({ length: 333 }, (_, i) => ({
      tool: "bash",
      input: { command: `: turn ${i}` },
    }));
    rig.write("../long.json", JSON.stringify([...script, { text: "The end." }]));
    await rig.cli("run", "--prompt", "Long haul", "--script", `${rig.root}/long.json`);
    await ui.item(/Long haul.*no changes/).click();
    await ui.trace.getByRole("button", { name: "All steps" }).click();
    await ui.trace.getByRole("listbox").press("End");
    await ui.trace.locator("aside", { hasText: /Step 1000.*The end/s }).waitFor();
    ok((await ui.trace.getByRole("option").count()) < 60);
  });

  scenario("a proposal outlasts a crash of the server and a reload of the window", async () => {
    await ui.command("Shepherd: Run command as proposal");
    await ui.answer("Run command", shout("reload.txt", "three"));
    await becomes(() => ui.diff(), { red: ["three"], green: 1 });

    const [server, ...others] = await rig.servers();
    ok(server && !others.length);
    process.kill(server, "SIGKILL");
    await ui.toast("server stopped").getByRole("button", { name: "Restart" }).click();
    await ui.status("1 pending").waitFor();

    await ui.page.reload();
    await ui.status("1 pending").click();
    await becomes(() => ui.diff(), { red: ["three"], green: 1 });
    await ui.lens("Accept").click();
    await becomes(() => rig.read("reload.txt"), shouted("three"));
  });
});
