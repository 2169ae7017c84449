import { strictEqual } from "node:assert";
import { execFileSync } from "node:child_process";
import { TEXT, shout, shouted } from "../scenarios";
import type { Suite } from "../scenarios";

export const commit: Suite = {
  name: "committing",
  view: "Runs",
  files: { "a.txt": TEXT, "requirements.txt": "" },
  scenarios(scenario) {
    scenario("a commit takes the proposal alone, and says how to sync", async (scene) => {
      const { rig, ui, propose } = scene;
      const git = (...words: string[]) =>
        execFileSync("git", words, {
          cwd: rig.project,
          env: { PATH: process.env.PATH },
          encoding: "utf8",
        });
      git("init", "-q");
      git("config", "user.name", "Ada");
      git("config", "user.email", "ada@example.invalid");
      git("add", ".");
      git("commit", "-qm", "Start");
      rig.write("a.txt", shouted("eight"));
      await ui.open("a.txt");
      await propose(`${shout("a.txt", "one")}; echo six >requirements.txt`);

      await ui.command("Shepherd: Accept and commit");
      await ui.answer("Commit message", "Shout");
      await ui.toast(/Committed \w+ on \w+: “Shout”/).waitFor();
      await ui.toast("pip install -r requirements.txt").waitFor();
      strictEqual(git("show", "HEAD:a.txt"), shouted("one"));
      strictEqual(rig.read("a.txt"), shouted("one", "eight"));
      strictEqual(git("status", "--short"), " M a.txt\n");
    });
  },
};
