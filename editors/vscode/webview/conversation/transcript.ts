/**
 * The conversation itself: its items, then what is streaming, then its tail.
 *
 * An item is drawn once and then left alone, with its folded parts not drawn at all, so a long
 * conversation costs nothing to scroll and no more to add to than a short one. The buttons that
 * every message has exist once, and move to the message under the pointer or the focus.
 */

import { editing, forking } from "../../src/conversation/detours";
import type { Detour } from "../../src/conversation/messages";
import { withPiece } from "../../src/conversation/pieces";
import type { Action, Conversation, Item, Piece } from "../../src/protocol";
import { withoutColours } from "../../src/words";
import { button, element, present } from "../dom";
import { execute } from "./host";
import { drawItem, thinkingLine } from "./items";
import type { Stage } from "./items";
import { forgetFiles } from "./links";
import { copyButton, extend, markdown } from "./markdown";

/** This near the end, in pixels, the view follows what is added. */
const NEAR = 24;
const PAGE = 25;

interface Drawn {
  item: Item;
  made: HTMLElement;
}

export class Transcript {
  private readonly items = element("div", "");
  private readonly stream = element("div", "");
  private readonly tail = element("div", "");
  private readonly sheet = element("div", "sheet", this.items, this.stream, this.tail);
  private readonly scroller = element("div", "transcript", this.sheet);
  private readonly toEnd = button("Go to the end", "arrow-down", () => this.follow(), "to-end");
  readonly root = element("main", "", this.scroller, this.toEnd);
  private readonly tools = element("div", "tools");
  private readonly itemOf = new WeakMap<Element, Item>();
  private readonly drawn = new Map<string, Drawn>();
  private drawnTail: Drawn[] = [];
  private readonly blocks = new Map<string, { made: HTMLElement; words: HTMLElement }>();
  private pieces: Piece[] = [];
  private stage: Stage;
  /** The last call that has not ended. */
  private running: HTMLElement | undefined;
  private following = true;
  private frame = 0;

  constructor(
    act: (action: Action) => Promise<unknown>,
    private readonly detour: (detour: Detour) => void,
  ) {
    const { scroller } = this;
    this.stage = { run: "", unfolded: new Set(), act };
    Object.assign(scroller, { role: "log", tabIndex: 0, ariaLabel: "Conversation" });
    this.stream.ariaLive = "off";
    this.toEnd.hidden = true;

    let top = 0;
    scroller.addEventListener("scroll", () => {
      const isAtEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR;
      // What is added may push the end away before this event: only a move up lets go of it.
      if (isAtEnd || scroller.scrollTop < top) this.following = isAtEnd;
      top = scroller.scrollTop;
      this.toEnd.toggleAttribute("hidden", this.following);
    });
    const resized = new ResizeObserver(() => this.following && this.follow());
    resized.observe(this.sheet);
    resized.observe(scroller);
    // Else the line that was clicked would run away upwards as it unfolds.
    scroller.addEventListener("click", ({ target }) => {
      const isUnfolding = (target as Element).closest("details:not([open]) > summary");
      if (isUnfolding && !this.tail.querySelector(".running")) this.following = false;
    });
    for (const name of ["mouseover", "focusin"])
      scroller.addEventListener(name, ({ target }) => this.offerTools(target as Element));
    scroller.addEventListener("keydown", (event) => this.press(event));
  }

  show({ run, reset, items, tail, settled }: Conversation, pieces: Piece[], live: boolean): void {
    const isAnother = run !== this.stage.run;
    if (isAnother) this.stage = { ...this.stage, run, unfolded: new Set() };
    forgetFiles(isAnother);
    if (reset) {
      this.drawn.clear();
      this.drawnTail = [];
      this.items.replaceChildren();
      this.pieces = pieces;
      this.following = true;
    }
    for (const item of items) {
      const made = this.draw(item);
      const old = this.drawn.get(item.id);
      if (old) old.made.replaceWith(made);
      else this.page().append(made);
      this.drawn.set(item.id, { item, made });
    }
    this.running = [...this.drawn.values()].findLast(
      ({ item }) => item.kind === "tool" && item.state === "running",
    )?.made;
    this.drawTail(tail);
    this.pieces = this.pieces.filter(({ after }) => live && after >= settled);
    this.drawStream();
    if (this.following) this.follow();
  }

  add(piece: Piece): void {
    this.pieces = withPiece(this.pieces, piece);
    this.frame ||= requestAnimationFrame(() => {
      this.frame = 0;
      this.drawStream();
    });
  }

  /** Dims what a fork from this step would leave behind. */
  dimFrom(step = Infinity): void {
    for (const { item, made } of this.drawn.values())
      made.classList.toggle("behind", (item.n ?? -1) >= step);
    this.tail.classList.toggle("behind", step < Infinity);
  }

  follow(): void {
    this.following = this.toEnd.hidden = true;
    this.scroller.scrollTop = this.scroller.scrollHeight;
  }

  /** The browser skips a whole page that is out of sight. */
  private page(): Element {
    const last = this.items.lastElementChild;
    if (last && last.childElementCount < PAGE) return last;
    return this.items.appendChild(element("div", "page"));
  }

  private draw(item: Item): HTMLElement {
    const made = drawItem(item, this.stage);
    made.tabIndex = -1;
    this.itemOf.set(made, item);
    return made;
  }

  /** A button that is being pressed must not be drawn anew under the pointer. */
  private drawTail(tail: Item[]): void {
    const before = new Map(this.drawnTail.map(({ item, made }) => [JSON.stringify(item), made]));
    this.drawnTail = tail.map((item) => ({
      item,
      made: before.get(JSON.stringify(item)) ?? this.draw(item),
    }));
    const wanted = this.drawnTail.map(({ made }) => made);
    for (const old of [...this.tail.children])
      if (!wanted.includes(old as HTMLElement)) old.remove();
    for (const [i, made] of wanted.entries())
      if (this.tail.children[i] !== made)
        this.tail.insertBefore(made, this.tail.children[i] ?? null);
  }

  private drawStream(): void {
    const texts = new Map<string, Piece>();
    for (const piece of this.pieces) {
      const key = `${piece.kind} ${piece.after}`;
      texts.set(key, { ...piece, text: (texts.get(key)?.text ?? "") + piece.text });
    }
    for (const [key, { made }] of this.blocks) {
      if (texts.has(key)) continue;
      made.remove();
      this.blocks.delete(key);
    }
    for (const [key, { kind, text }] of texts) {
      if (kind === "output") this.drawOutput(text);
      else extend((this.blocks.get(key) ?? this.addBlock(key, kind)).words, text);
    }
    // A call or a thought that is under way says so itself.
    const isPlain = this.running !== undefined || this.pieces.at(-1)?.kind === "thinking";
    this.tail.classList.toggle("quiet", isPlain);
  }

  private addBlock(key: string, kind: string) {
    const words = markdown("");
    const made =
      kind === "thinking"
        ? element(
            "article",
            "item slim kind-thinking streaming",
            element("p", "line", ...thinkingLine("Thinking")),
            element("div", "body", words),
          )
        : element("article", "item kind-text streaming", words);
    this.stream.append(made);
    this.blocks.set(key, { made, words });
    return { made, words };
  }

  private drawOutput(text: string): void {
    const live = this.running?.querySelector(".live");
    if (!live) return;
    const isAtEnd = live.scrollHeight - live.scrollTop - live.clientHeight < NEAR;
    live.textContent = withoutColours(text).trimEnd();
    if (isAtEnd) live.scrollTop = live.scrollHeight;
  }

  private offerTools(within: Element): void {
    const made = within.closest(".item");
    const item = made && this.itemOf.get(made);
    if (!made || !item || this.tools.parentElement === made) return;
    const { run } = this.stage;
    const { n, step, text, tokens } = item;
    const isMessage = ["prompt", "note", "text"].includes(item.kind);
    const offered = present([
      tokens &&
        Object.assign(element("span", "facts", tokens.split(", ").at(-1)), { title: tokens }),
      isMessage && copyButton("Copy", () => text),
      item.editable &&
        n !== null &&
        button("Edit in a fork", "edit", () => this.detour(editing(run, n, text))),
      step !== null &&
        button("Fork from here", "repo-forked", () => this.detour(forking(run, step))),
      step !== null && button("Revert to here", "history", () => execute("revert", { run, step })),
    ]);
    this.tools.replaceChildren(...offered);
    if (offered.length) made.append(this.tools);
    else this.tools.remove();
  }

  /** The arrow keys go from message to message, and Tab on to that one's buttons. */
  private press(event: KeyboardEvent): void {
    const direction = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (!direction || event.altKey || event.ctrlKey || event.metaKey || event.shiftKey) return;
    const all = [...this.sheet.querySelectorAll<HTMLElement>(".item[tabindex]")];
    const at = all.findIndex((each) => each.contains(document.activeElement));
    all[at < 0 ? all.length - 1 : at + direction]?.focus();
    event.preventDefault();
  }
}
