/** The conversation view: a run's conversation, its changed files, and the box to talk to it. */

import type { Shown, Surroundings } from "../../src/conversation/messages";
import type { Action } from "../../src/protocol";
import { button, element, refill } from "../dom";
import { ChangesTray } from "./changes";
import { clock, now, span } from "./clock";
import { Composer } from "./composer";
import { call, execute, listen } from "./host";
import { Transcript } from "./transcript";
import { welcome } from "./welcome";

let surroundings: Surroundings = { server: "starting", recent: [] };
let shown: Shown | null = null;
let headed = "";
let welcomed = "";

const header = element("header", "");
const start = element("div", "welcome");
const spent = element("p", "spent facts");
const changes = new ChangesTray();
const transcript: Transcript = new Transcript(
  (action) => composer.act(action),
  (detour) => composer.beginDetour(detour),
);
const composer = new Composer({
  detoured: (from) => transcript.dimFrom(from),
  offered: drawWelcome,
  sent: () => transcript.follow(),
});
document.body.append(
  header,
  start,
  transcript.root,
  element("footer", "", changes.root, composer.root, spent),
);

function drawWelcome(): void {
  const { pickers } = composer;
  start.hidden = shown !== null;
  transcript.root.hidden = shown === null;
  const says = JSON.stringify([surroundings, pickers.offer, pickers.agent]);
  if (shown || says === welcomed) return;
  welcomed = says;
  const act = (action: Action) => composer.act(action).then(() => pickers.refresh());
  refill(start, welcome(surroundings, pickers, act));
}

function drawHeader(): void {
  const { title = "", lineage, parent } = shown?.run ?? {};
  const says = JSON.stringify([title, lineage, parent]);
  if (says === headed) return;
  headed = says;
  const back = () => execute("showConversation", { run: parent ?? "" });
  const origin = lineage && parent && button(lineage, "repo-forked", back, "chip");
  if (origin) origin.title = "Show the conversation that it came from";
  refill(header, [title && Object.assign(element("h1", "", title), { title }), origin]);
}

function drawSpent(): void {
  spent.hidden = !shown;
  if (!shown) return;
  const { run, conversation } = shown;
  const since = now() - conversation.elapsed;
  const time =
    run.status === "running" ? clock(() => span(now() - since)) : span(conversation.elapsed);
  spent.title = run.tokens;
  refill(spent, [element("span", "", time), element("span", "", run.tokens)]);
}

listen((news) => {
  switch (news.type) {
    case "kept":
      composer.restore(news.kept);
      break;
    case "surroundings":
      if (news.server === "ready" && surroundings.server !== "ready")
        void composer.pickers.refresh();
      surroundings = news;
      drawWelcome();
      break;
    case "attachment":
      composer.attachments.offer(news.attachment);
      break;
    case "piece":
      transcript.add(news.piece);
      break;
    case "open":
      composer.open(news.run, news.opening);
      break;
    case "shown":
      shown = news.shown;
      drawWelcome();
      drawHeader();
      drawSpent();
      changes.show(shown);
      composer.show(shown);
      if (shown) transcript.show(shown.conversation, shown.pieces, shown.run.isLive);
  }
});

window.addEventListener("focus", () => {
  if (document.activeElement === document.body && !document.body.matches(":hover"))
    composer.focus();
  if (!shown) void composer.pickers.refresh();
});
drawWelcome();
void call("ready", null);
