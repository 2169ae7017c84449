/** The files that the run proposes to change, above the box. */

import type { ChangedFile, Changes, Command, Shown } from "../../src/conversation/messages";
import type { Target } from "../../src/protocol";
import { count } from "../../src/words";
import { button, element, icon, refill } from "../dom";
import type { Child } from "../dom";
import { execute } from "./host";

const does = (label: string, glyph: string, command: Command, target: Target, look = "") =>
  button(label, glyph, () => execute(command, target), look);

const size = ({ added, removed }: Changes | ChangedFile) =>
  element(
    "span",
    "size",
    added > 0 && element("span", "added", `+${added}`),
    removed > 0 && element("span", "removed", `−${removed}`),
  );

function row(run: string, file: ChangedFile): HTMLElement {
  const { path, change, warning } = file;
  const target = { run, path };
  const cut = path.lastIndexOf("/");
  const glyph = warning ? "warning" : change === "added" ? "new-file" : "file";
  const open = does(
    path.slice(cut + 1),
    glyph,
    "review",
    target,
    `open ${warning ? "warn" : change}`,
  );
  const whole =
    change !== "modified" && element("span", change === "deleted" ? "removed" : "added", change);
  open.append(
    element("span", "facts", path.slice(0, Math.max(cut, 0))),
    whole ? element("span", "size", whole) : size(file),
  );
  open.title = [`Review ${path}`, warning].join("\n").trim();
  return element(
    "li",
    "",
    open,
    does(`Accept ${path}`, "check", "acceptFile", target, "decide"),
    does(`Discard ${path}`, "close", "discardFile", target, "decide"),
  );
}

export class ChangesTray {
  readonly root = element("section", "changes");
  private isFolded = false;
  private shown: Shown | null = null;
  private drawn = "";

  constructor() {
    this.root.ariaLabel = "Changed files";
  }

  show(shown: Shown | null): void {
    this.shown = shown;
    const says = JSON.stringify([shown?.run.id, shown?.run.status, shown?.changes, this.isFolded]);
    if (says !== this.drawn) refill(this.root, shown ? this.parts(shown) : []);
    this.drawn = says;
  }

  private parts({ run, changes }: Shown): Child[] {
    const target = { run: run.id };
    const undo = changes.isDecided && does("Undo", "discard", "undo", target, "undo");
    if (!changes.count) {
      const progress = element("span", "settled", icon("check"), "All reviewed");
      return [undo && element("div", "top", progress, undo)];
    }
    const fold = button(
      count(changes.count, "file"),
      this.isFolded ? "chevron-right" : "chevron-down",
      () => {
        this.isFolded = !this.isFolded;
        this.show(this.shown);
      },
      "fold",
    );
    fold.ariaExpanded = String(!this.isFolded);
    fold.append(size(changes));
    const hasEnded = !run.isLive;
    const decisions = element(
      "div",
      "buttons",
      hasEnded && does("Discard", "", "discardAll", target),
      hasEnded && does("Accept", "", "acceptAll", target),
      does("Review", "", "review", target, "primary"),
    );
    const rest = changes.count - changes.files.length;
    return [
      element("div", "top", fold, undo, decisions),
      !this.isFolded &&
        element(
          "ul",
          "",
          ...changes.files.map((file) => row(run.id, file)),
          rest > 0 && element("li", "facts", `and ${rest} more`),
        ),
    ];
  }
}
