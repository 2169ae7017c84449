import { describe } from "node:test";
import { obstacle } from "./rig";
import { inOneWindow } from "./scenarios";
import { commit } from "./suites/commit";
import { conversation } from "./suites/conversation";
import { dialogue } from "./suites/dialogue";
import { firstUse } from "./suites/first-use";
import { hunks } from "./suites/hunks";
import { pace } from "./suites/pace";
import { review } from "./suites/review";
import { runs } from "./suites/runs";

// The last two leave a long run and a Git repository behind.
describe("in VS Code", { skip: obstacle() }, () =>
  inOneWindow([firstUse, conversation, dialogue, review, hunks, pace, runs, commit]),
);
