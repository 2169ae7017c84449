/** The list that opens above the box: for a picker, or for the files after an `@`. */

import { element, icon } from "../dom";

export interface Entry {
  title: string;
  detail?: string;
  /** A heading that goes above it. */
  group?: string;
  glyph?: string;
  chosen?: boolean;
  choose: () => void;
}

export class Menu {
  private readonly list = element("div", "entries");
  private readonly filter = element("input", "");
  readonly root = element("div", "menu", this.list, this.filter);
  private entries: Entry[] = [];
  private at = 0;
  private listed: (typed: string) => Entry[] = () => [];
  /** Has the keys while the menu is open. */
  private owner: HTMLElement | undefined;

  constructor(private readonly box: HTMLElement) {
    Object.assign(this.list, { role: "listbox", id: "menu" });
    this.root.hidden = true;
    this.list.addEventListener("mousedown", (event) => event.preventDefault());
    this.filter.addEventListener("input", () => this.draw(this.listed(this.filter.value.trim())));
    this.filter.addEventListener("keydown", (event) => this.takes(event));
    for (const each of [this.filter, box])
      each.addEventListener("blur", () => this.owner === each && this.close());
  }

  /** With a field of its own, which narrows the list. */
  pick(label: string, listed: (typed: string) => Entry[]): void {
    this.listed = listed;
    this.owner = this.filter;
    Object.assign(this.filter, { value: "", placeholder: label, ariaLabel: label, hidden: false });
    this.draw(listed(""));
    this.filter.focus();
  }

  /** While the user goes on typing in the box. */
  suggest(entries: Entry[]): void {
    if (!entries.length) {
      this.close();
      return;
    }
    this.owner = this.box;
    this.filter.hidden = true;
    this.draw(entries);
  }

  close(): void {
    this.owner?.removeAttribute("aria-activedescendant");
    this.owner = undefined;
    this.root.hidden = true;
  }

  /** Whether the key was the menu's. */
  takes(event: KeyboardEvent): boolean {
    if (!this.owner || event.isComposing) return false;
    const { length } = this.entries;
    if (event.key === "ArrowDown") this.mark((this.at + 1) % length);
    else if (event.key === "ArrowUp") this.mark((this.at + length - 1) % length);
    else if (event.key === "Enter" || event.key === "Tab") this.finish(this.entries[this.at]);
    else if (event.key === "Escape") this.finish(undefined);
    else return false;
    event.preventDefault();
    event.stopPropagation();
    return true;
  }

  private finish(entry: Entry | undefined): void {
    this.close();
    this.box.focus();
    entry?.choose();
  }

  private draw(entries: Entry[]): void {
    this.entries = entries;
    const rows = entries.flatMap((entry, i) => {
      const { title, detail, group, glyph, chosen } = entry;
      const words = element("span", "words", element("span", "", title));
      if (detail) words.append(element("span", "facts", detail));
      const row = element("div", "entry", icon(glyph ?? (chosen ? "check" : "blank")), words);
      Object.assign(row, { role: "option", id: `entry-${i}` });
      row.addEventListener("click", () => this.finish(entry));
      row.addEventListener("mousemove", () => this.mark(i));
      return group && group !== entries[i - 1]?.group ? [element("h3", "", group), row] : [row];
    });
    this.list.replaceChildren(
      ...(rows.length ? rows : [element("p", "facts", "Nothing matches.")]),
    );
    this.root.classList.toggle("brief", this.owner === this.box);
    this.root.hidden = false;
    this.mark(
      Math.max(
        0,
        entries.findIndex((entry) => entry.chosen),
      ),
    );
  }

  private mark(at: number): void {
    this.at = at;
    for (const [i, row] of this.list.querySelectorAll(".entry").entries()) {
      row.ariaSelected = String(i === at);
      if (i === at) row.scrollIntoView({ block: "nearest" });
    }
    this.owner?.setAttribute("aria-activedescendant", `entry-${at}`);
  }
}
