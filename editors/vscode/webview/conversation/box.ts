/** The text box: its kept draft, its history on the arrow keys, and `@` for files. */

import { element } from "../dom";
import { call } from "./host";
import { Menu } from "./menu";

const MOST_REMEMBERED = 100;
const MENTION = /(?:^|\s)@([^\s@]*)$/;

export class Box {
  readonly root = element("textarea", "");
  readonly menu = new Menu(this.root);
  private history: string[] = [];
  /** While the arrow keys go through the history: the place in it, and the draft that waits. */
  private recalled: { at: number; draft: string } | undefined;
  private searches = 0;

  constructor(
    private readonly changed: () => void,
    private readonly submit: () => void,
  ) {
    Object.assign(this.root, { ariaLabel: "Message", rows: 2 });
    this.root.addEventListener("input", () => {
      const draft = this.recalled?.draft;
      this.recalled = undefined;
      if (draft) this.remember(draft);
      this.keep();
      void this.complete();
    });
    this.root.addEventListener("keydown", (event) => this.press(event));
    this.root.addEventListener("click", () => this.stopCompleting());
  }

  get text(): string {
    return this.root.value;
  }

  set text(text: string) {
    if (this.recalled?.draft) this.remember(this.recalled.draft);
    this.recalled = undefined;
    this.root.value = text;
    this.stopCompleting();
    this.keep();
  }

  restore(text: string, history: string[]): void {
    this.root.value = text + this.root.value;
    this.history = history;
  }

  remember(text: string): void {
    if (!text.trim()) return;
    this.history = [...this.history.filter((each) => each !== text), text].slice(-MOST_REMEMBERED);
    void call("keep", { history: this.history });
  }

  /** As if it were typed, so that undo takes it back. */
  insert(text: string): void {
    this.root.focus();
    // eslint-disable-next-line @typescript-eslint/no-deprecated -- nothing else keeps the undo stack
    document.execCommand("insertText", false, text);
  }

  private keep(): void {
    void call("keep", { text: this.text });
    this.changed();
  }

  private press(event: KeyboardEvent): void {
    if (event.isComposing || this.menu.takes(event)) return;
    const { key, shiftKey, altKey } = event;
    if (key === "ArrowLeft" || key === "ArrowRight") this.stopCompleting();
    if (shiftKey || altKey) return;
    if (key === "Enter") this.submit();
    else if (!(key === "ArrowUp" && this.recall(-1)) && !(key === "ArrowDown" && this.recall(1)))
      return;
    event.preventDefault();
  }

  /** The history begins above the very start of the draft, so the arrows move within it as usual. */
  private recall(direction: 1 | -1): boolean {
    if (!this.recalled && (direction > 0 || this.root.selectionEnd > 0)) return false;
    const { at, draft } = this.recalled ?? { at: this.history.length, draft: this.text };
    const next = at + direction;
    if (next < 0) return false;
    this.root.value = this.history[next] ?? draft;
    this.recalled = next < this.history.length ? { at: next, draft } : undefined;
    this.changed();
    return true;
  }

  private stopCompleting(): void {
    this.searches += 1;
    this.menu.suggest([]);
  }

  private mention(): string | undefined {
    return MENTION.exec(this.text.slice(0, this.root.selectionStart))?.[1];
  }

  private async complete(): Promise<void> {
    const typed = this.mention();
    if (typed === undefined) {
      this.stopCompleting();
      return;
    }
    const search = ++this.searches;
    const paths = await call("findFiles", typed).catch(() => []);
    if (search !== this.searches || document.activeElement !== this.root) return;
    this.menu.suggest(
      paths.map((path) => ({
        title: path.slice(path.lastIndexOf("/") + 1),
        detail: path.slice(0, Math.max(0, path.lastIndexOf("/"))),
        glyph: "file",
        choose: () => {
          const end = this.root.selectionStart;
          this.root.setSelectionRange(end - (this.mention()?.length ?? 0), end);
          this.insert(/\s/.test(path) ? `"${path}" ` : `${path} `);
        },
      })),
    );
  }
}
