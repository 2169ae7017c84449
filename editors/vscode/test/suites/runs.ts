import { deepStrictEqual, match, ok, strictEqual } from "node:assert";
import { bash, endless, say } from "../rig";
import { TEXT, shout, shouted, texts } from "../scenarios";
import type { Suite } from "../scenarios";
import { becomes, until } from "../workbench";

export const runs: Suite = {
  name: "traces and supervision",
  view: "Runs",
  files: {
    ...texts("talk", "fork", "guard", "best", "away"),
    "broken.json": '{"a": 1,, }\n',
  },
  scenarios(scenario) {
    scenario(
      "a comment goes into a follow-up that takes a note and stops",
      async ({ rig, ui, chat, discardAll }) => {
        rig.plan(bash(shout("talk.txt", "two")), say("Done."));
        await chat.run("Talk it over");
        await ui.lens("Comment").click();
        await ui.answer("Comment on", "Too loud");
        await ui.lens("Too loud").click();
        await ui.option("Send in a follow-up").click();
        await becomes(() => chat.box.inputValue(), "Address my comments.");
        await chat.say("See my remark");
        await until("the comment", () => /Too loud/.test(rig.requests.at(-1) ?? ""));
        await ui.command("Shepherd: Send a note to the agent");
        await chat.answer("note", "Mind the gap");
        await chat.item("note", /queued.*Mind the gap/s).waitFor();
        rig.plan(bash("true"), endless());
        await ui.status("sleep 600").waitFor();
        match(rig.requests.at(-1) ?? "", /Mind the gap/);
        await ui.press(ui.item("Talk it over"), "Stop run");
        await ui.item(/Talk it over.*stopped/).waitFor();
        await discardAll("Talk it over");
      },
    );

    scenario("fix this problem sends the problem along", async ({ rig, ui, chat }) => {
      await ui.open("broken.json");
      await ui.page.locator(".squiggly-error").first().waitFor();
      rig.plan(say("Nothing to do."));
      await ui.command("Shepherd: Fix this problem");
      await chat.hears("Nothing to do");
      match(rig.requests.at(-1) ?? "", /broken\.json:1.*Property expected/);
    });

    scenario(
      "the trace view shows steps as text, and forks, compares, reverts and replays",
      async ({ rig, ui, chat, runs, settled }) => {
        const markup = '<img src=x onerror="document.title=1">';
        await chat.run("Branch out");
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
        await chat.answer("Guide the fork", "Another way");
        await ui.row("Forked.").waitFor();
        await ui.row("fork at step 3").waitFor();
        strictEqual(await ui.trace.locator(".lines path").count(), 2);
        await ui.trace.locator("header").getByRole("button", { name: "Compare" }).click();
        await becomes(() => ui.diff(), { red: ["SEVEN", "four"], green: 2 });
        await ui.page.locator(".tab", { hasText: "Trace" }).click();

        await ui.row(/ONE/).click();
        await ui.keys(["r"]);
        const asked = ui.page.getByRole("dialog").filter({ hasText: /takes back.*fork\.txt/ });
        await asked.getByRole("button", { name: "Revert" }).click();
        await ui.toast("Took back").getByRole("button", { name: "Go back" }).waitFor();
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

    scenario("a guard's verdict shows in the trace", async ({ rig, ui, chat }) => {
      rig.plan(bash(shout("guard.txt", "one")));
      rig.plan(say("Understood."));
      await chat.begin();
      await chat.pick("Supervision", "Guard");
      await chat.field("Paths").fill("guard.txt");
      await chat.say("Be careful");
      await chat.hears("Understood.");
      await chat.item("revert", "by a supervisor").waitFor();
      await ui.press(ui.item("Be careful"), "Show trace");
      await ui.row(/verdict.*revert at step.*guard\.txt/).waitFor();
    });

    scenario(
      "best of N ranks its attempts and proposes the winner",
      async ({ rig, ui, chat, discardAll }) => {
        for (const word of ["one", "two"]) rig.plan(bash(shout("best.txt", word)), say("Done."));
        await chat.begin();
        await chat.pick("Supervision", "Best of N");
        await ui.showOnly("Conversation");
        await chat.field("How many").fill("17");
        await chat.frame.locator(".problem", { hasText: "1 to 16 attempts" }).waitFor();
        await chat.field("How many").fill("2");
        await chat.field("judges").fill("grep TWO best.txt");
        await chat.say("Race");
        await chat.item("attempt", "rank 1, passed").waitFor();
        await ui.showOnly("Runs");
        await becomes(() => ui.diff(), { red: ["two"], green: 1 });
        await ui.item("#1 · check passed").waitFor();
        await ui.item("#2 · check failed").waitFor();
        await ui.press(ui.item("Race"), "Show trace");
        await becomes(() => ui.trace.locator(".attempt").count(), 2);
        await ui.row("rank 1, passed").locator(".codicon-pass").waitFor();
        await ui.row("rank 2, failed").locator(".codicon-error").waitFor();
        await discardAll("Race");
      },
    );

    scenario(
      "a run goes on through a reload and a crash of the server, and resumes after its own",
      async ({ rig, ui, chat, runs, discardAll }) => {
        rig.plan(bash(shout("away.txt", "one")), endless());
        await chat.run("Keep going");
        await ui.status("sleep 600").waitFor();
        for (const pid of await rig.servers()) process.kill(pid, "SIGKILL");
        await ui.status("Shepherd stopped").waitFor();
        await ui.reload();
        await ui.status("sleep 600").waitFor();
        strictEqual((await runs())[0]?.status, "running");

        await ui.showOnly("Runs");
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

    scenario(
      "1,000 steps open at their end, and are searched in the trace",
      async ({ rig, ui, chat }) => {
        const script = Array.from({ length: 333 }, (_, i) => ({
          tool: "bash",
          input: { command: `: turn ${i}` },
        }));
        rig.write("../long.json", JSON.stringify([...script, { text: "The end." }]));
        await rig.cli("run", "--prompt", "Long haul", "--script", `${rig.root}/long.json`);
        await ui.item(/Long haul.*no changes/).click();
        await chat.hears("The end.");
        strictEqual(await chat.frame.locator(".kind-tool").count(), 333);
        strictEqual(await chat.frame.locator("details > .body").count(), 0);
        await chat.button("Go to the end").waitFor({ state: "hidden" });
        await chat.frame.locator(".kind-tool", { hasText: "turn 0" }).click();
        await chat.button("Go to the end").click();
        await chat.button("Go to the end").waitFor({ state: "hidden" });

        await ui.press(ui.item("Long haul"), "Show trace");
        await ui.trace.getByRole("button", { name: "All steps" }).click();
        await ui.trace.getByRole("listbox").press("End");
        await ui.trace.locator("aside", { hasText: /Step 1000.*The end/s }).waitFor();
        ok((await ui.trace.getByRole("option").count()) < 60);

        await ui.keys(["Control+f"]);
        await ui.page.keyboard.type("TURN 217\n");
        await ui.trace.locator(".search", { hasText: "2 of 2" }).waitFor();
        await ui.trace.locator("aside", { hasText: /Step 654.*turn 217/s }).waitFor();
        const width = async () => (await ui.trace.locator("aside").boundingBox())?.width ?? 0;
        const before = await width();
        await ui.trace.getByRole("separator").dragTo(ui.trace.getByRole("listbox"));
        ok((await width()) > before + 100);
      },
    );
  },
};
