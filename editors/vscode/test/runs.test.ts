import { deepStrictEqual, match, ok, strictEqual } from "node:assert";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { describe } from "node:test";
import { KEY, bash, obstacle, say, use } from "./rig";
import { TEXT, scenarios, shout, shouted, texts } from "./scenarios";
import { PATIENCE, becomes, until } from "./workbench";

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

describe("tasks, traces and supervision in VS Code", { skip: obstacle() }, () => {
  const scenario = scenarios(
    {
      ...texts("talk", "fork", "guard", "best", "away"),
      "broken.json": '{"a": 1,, }\n',
      "out/VERSION": "0",
      ".shepherd/tasks.py": TASKS,
      "../home/.config/shepherd-ls/host.py": HOST,
    },
    { ANTHROPIC_API_KEY: KEY },
  );

  scenario(
    "a comment goes into a follow-up that takes a note and stops",
    async ({ rig, ui, discardAll }) => {
      rig.plan(bash(shout("talk.txt", "two")), say("Done."));
      await ui.run("Talk it over");
      await ui.lens("Comment").click();
      await ui.answer("Comment on", "Too loud");
      await ui.lens("Too loud").click();
      await ui.option("Send in a follow-up").click();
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

  scenario(
    "a task shows its grants, and its Run lens asks for arguments by type",
    async ({ rig, ui, settled }) => {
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
    },
  );

  scenario("fix this problem sends the problem along", async ({ rig, ui }) => {
    await ui.open("broken.json");
    await ui.page.locator(".squiggly-error").first().waitFor();
    rig.plan(say("Nothing to do."));
    await ui.command("Shepherd: Fix this problem");
    await ui.toast("Nothing to do").waitFor();
    match(rig.requests.at(-1) ?? "", /broken\.json:1.*Property expected/);
  });

  scenario(
    "the trace view shows steps as text, and forks, compares, reverts and replays",
    async ({ rig, ui, runs, settled }) => {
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
      await ui.row(/revert.*to step 3/).waitFor();
      await ui.trace.locator(".row.reverted", { hasText: "SEVEN" }).waitFor();
      await ui.trace.locator("header").getByRole("button", { name: "Replay" }).click();
      await ui.row(/replay · 1 hunk to review/).waitFor();

      const family = (await runs()).slice(0, 3);
      const found = await Promise.all(family.map(({ id }) => rig.cli("cat", id, "fork.txt")));
      deepStrictEqual(found, [shouted("one"), shouted("one", "four"), shouted("one")]);
      strictEqual(rig.read("fork.txt"), TEXT);
      await Promise.all(family.map(({ id }) => rig.cli("discard", id)));
      await settled();
    },
  );

  scenario("a guard's verdict shows in the trace", async ({ rig, ui }) => {
    rig.plan(bash(shout("guard.txt", "one")));
    rig.plan(say("Understood."));
    await ui.run("Be careful", "With a guard");
    await ui.answer("Protected paths", "guard.txt");
    await ui.answer("Check command", "");
    await ui.answer("Size limit", "");
    await ui.toast("made no changes").getByRole("button", { name: "Show trace" }).click();
    await ui.row(/verdict.*revert at step.*guard\.txt/).waitFor();
  });

  scenario(
    "best of N ranks its attempts and proposes the winner",
    async ({ rig, ui, discardAll }) => {
      for (const word of ["one", "two"]) rig.plan(bash(shout("best.txt", word)), say("Done."));
      await ui.run("Race", "Best of N");
      await ui.answer("How many", "17");
      await ui.page.locator(".quick-input-message", { hasText: "1 to 16 attempts" }).waitFor();
      await ui.answer("How many", "2");
      await ui.answer("Check command", "grep TWO best.txt");
      await becomes(() => ui.diff(), { red: ["two"], green: 1 });
      await ui.item("#1 · check passed").waitFor();
      await ui.item("#2 · check failed").waitFor();
      await ui.press(ui.item("Race"), "Show trace");
      await becomes(() => ui.trace.locator(".attempt").count(), 2);
      await discardAll("Race");
    },
  );

  scenario(
    "an irreversible effect waits, shows its arguments, and fires once approved",
    async ({ rig, ui }) => {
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

  scenario(
    "a refused host is allowed from its notice, and the run goes on",
    async ({ rig, ui }) => {
      const site = createServer((_, response) => response.end("served")).listen(0, "127.0.0.1");
      await once(site.unref(), "listening");
      const host = `127.0.0.1:${(site.address() as AddressInfo).port}`;
      const fetch = `curl -s http://${host}/`;
      rig.plan(bash(fetch), bash(`until ${fetch}; do sleep .1; done`), say("Fetched."));
      await ui.run("Fetch the page");
      await ui.toast(host).waitFor();
      await ui.toast(host).getByRole("button", { name: "Allow for this run" }).click();
      await ui.toast("Fetched.").waitFor();
      match(rig.requests.at(-1) ?? "", /served.*I have allowed/);
      site.close();
    },
  );

  scenario(
    "a run goes on through a reload and a crash of the server, and resumes after its own",
    async ({ rig, ui, runs, discardAll }) => {
      rig.plan(bash(shout("away.txt", "one")), bash("sleep 600"));
      await ui.run("Keep going");
      await ui.status("sleep 600").waitFor();
      for (const pid of await rig.servers()) process.kill(pid, "SIGKILL");
      await ui.status("Shepherd stopped").waitFor();
      await ui.page.reload();
      await ui.status("sleep 600").waitFor({ timeout: 3 * PATIENCE });
      strictEqual((await runs())[0]?.status, "running");

      for (const pid of await rig.owners()) process.kill(pid, "SIGKILL");
      rig.plan(say("Back again."));
      await ui
        .toast(/sleep 600. was interrupted/)
        .getByRole("button", { name: "Resume" })
        .click();
      await becomes(async () => (await runs())[0]?.result, "Back again.");
      match(rig.requests.at(-1) ?? "", /This call was interrupted/);
      await discardAll("Keep going");
    },
  );

  scenario("a trace of 1,000 steps draws only the rows in sight", async ({ rig, ui }) => {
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
});
