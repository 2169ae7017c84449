/**
 * Walking through a proposal: the current hunk, and what each key does to it.
 *
 * The current hunk is kept by id and the cursor follows it, because documents and cursors reach us
 * late and keys do not wait for them. Keys take their turn in one queue, each starting from where
 * the one before left off. Only a move of the user's own makes the cursor lead: it takes its turn
 * in the same queue, and keys from before it no longer move anything on the screen.
 */

import { EventEmitter, Uri, window, workspace } from "vscode";
import type { TextDocument, TextDocumentShowOptions } from "vscode";
import { isDecided } from "../protocol";
import type { Hunk, Target } from "../protocol";
import type { Runs } from "../runs";
import type { Cursor } from "./cursor";
import type { Choice, Decisions, Verb } from "./decisions";
import { addressOf, isProposed } from "./documents";
import { activeTab, activeView, reviewedIn } from "./editors";
import type { Editors, View } from "./editors";
import { documentAt } from "./edits";
import type { Keys } from "./keys";
import { after, entries, targetOf } from "./order";
import { covers, lineOf } from "./placement";
import type { Placed, Placement } from "./placement";

/** How things stood when a key was pressed. */
interface Press {
  moves: number;
  document?: TextDocument;
  line: number;
}

/** Lines to show below a hunk, for its buttons or the frame of its card. */
const MARGIN = 4;

const placeOf = ({ run, file, hunk }: Placed): Target => ({ run, path: file.path, hunk: hunk.id });

export class Review {
  readonly changed = new EventEmitter<void>();
  /** Without a hunk when the cursor is between hunks, or nothing is left. */
  current: Target | undefined;
  /** The run of the latest decision. */
  latest: string | undefined;

  private view: View = activeView();
  /** How often the user has moved, and the count at which the cursor was last ours to place. */
  private moves = 0;
  private placedAt = -1;
  private turns: Promise<unknown> = Promise.resolve();
  private waiting = 0;

  constructor(
    private readonly runs: Runs,
    private readonly placement: Placement,
    private readonly decisions: Decisions,
    private readonly editors: Editors,
    private readonly cursor: Cursor,
    readonly keys: Keys,
  ) {
    cursor.moved.event((how) => this.userMoved(how));
    placement.changed.event(() => this.keepUp());
    decisions.changed.event(() => this.keepUp());
  }

  /** The open hunks of a document, less those whose decision is on its way. */
  openAmong(hunks: Placed[]): Placed[] {
    return hunks.filter(({ run, hunk }) => this.decisions.isOpen(run, hunk));
  }

  /** What the editor in front shows: the current hunk, or else each proposal for its file. */
  here(): Promise<Target[]> {
    return this.inTurn(async (press) => {
      if (this.current) return [this.current];
      const hunks = await this.hunksAt(press);
      const under = hunks.filter((each) => this.isUnder(press, each)).map(placeOf);
      const files = new Map(hunks.map(({ run, file }) => [run, { run, path: file.path }]));
      return under.length ? under : [...files.values()];
    });
  }

  /** Turns to a hunk, or to the first open one of a file or a run. */
  open(target: Target, options: TextDocumentShowOptions & { view?: View } = {}): Promise<void> {
    const { view = "tab", ...how } = options;
    // A key that comes before the tab has opened is meant for it.
    this.keys.hold(true);
    return this.inTurn(async (press) => {
      const run = this.runs.get(target.run);
      const open = entries(run).filter(({ hunk }) => this.decisions.isOpen(run.id, hunk));
      const named = open.filter(({ file }) => !target.path || file.path === target.path);
      const first =
        named.find(({ hunk }) => hunk.id === target.hunk) ??
        named.find(({ file }) => String(Uri.parse(file.uri)) === String(press.document?.uri)) ??
        named[0];
      if (!first) this.keys.hold(false);
      if (!first && target.path) return this.editors.openFile(target);
      if (!first) throw new Error(`“${run.title}” has nothing left to review.`);
      this.view = view;
      this.keys.edit(false);
      await this.turnTo(targetOf(run, first), { ...press, moves: this.moves }, how);
    });
  }

  /** To the next or the previous open hunk, in the view that the walk began in, if there is one. */
  move(direction: 1 | -1): Promise<boolean> {
    this.keys.take();
    this.keys.edit(false);
    return this.inTurn(async (press) => {
      await this.saveAmendments(press);
      await this.step(press, direction);
      if (!this.current) this.keys.hold(false);
      return this.current !== undefined;
    });
  }

  /** Decides the current hunk. A key never decides one that is not marked: it goes to one first. */
  decideCurrent(verb: Verb): Promise<void> {
    this.keys.edit(false);
    return this.inTurn(async (press) => {
      await this.saveAmendments(press);
      if (!this.current) await this.locate(press);
      if (this.current?.hunk) await this.carryOut(verb, this.current, press);
      else await this.step(press, 1);
    });
  }

  /** Decides what was clicked. */
  decide(verb: Verb, choice: Choice): Promise<void> {
    return this.inTurn(async (press) => {
      await this.saveAmendments(press);
      await this.carryOut(verb, choice, press);
    });
  }

  /** Takes back a run's last decision. Someone who is reviewing that run returns to its hunk. */
  undo(run: string): Promise<void> {
    return this.inTurn(async (press) => {
      const back = await this.takeBack(run);
      if (back && this.current?.run === run)
        await this.turnTo(back, press, { preserveFocus: true });
    });
  }

  /** The same for the run in front, and never for another. */
  undoHere(recent: boolean): Promise<void> {
    const shown = reviewedIn(activeTab())?.run ?? this.keys.undoable;
    if (activeView() === "file") this.keys.hold(true);
    return this.inTurn(async (press) => {
      const run = this.current?.run ?? shown;
      const back = run && (await this.takeBack(run, recent));
      if (back) await this.turnTo(back, press);
    });
  }

  /** Escape: ends editing, closes a review that is done, or gives a file its keys back. */
  async leave(): Promise<void> {
    const [tab, document] = [activeTab(), window.activeTextEditor?.document];
    if (activeView() === "file") {
      if (document) this.keys.forgetDecision(document);
      this.userMoved("cursor");
    } else if (this.keys.isEditing) this.keys.edit(false);
    else if (tab && this.isDone) await window.tabGroups.close(tab);
    this.changed.fire();
  }

  get isDone(): boolean {
    const run = this.runs.find(this.current?.run);
    return run !== undefined && !entries(run).some(({ hunk }) => this.isOpenIn(run.id)(hunk));
  }

  private inTurn<T>(work: (press: Press) => Promise<T>): Promise<T> {
    const editor = window.activeTextEditor;
    const line = editor?.selection.active.line ?? 0;
    const press = { moves: this.moves, document: editor?.document, line };
    this.waiting += 1;
    const result = this.turns.then(() => work(press)).finally(() => (this.waiting -= 1));
    this.turns = result.catch(() => undefined);
    return result;
  }

  private userMoved(how: "cursor" | "typing" | "editor"): void {
    const [view, document] = [activeView(), window.activeTextEditor?.document];
    this.moves += 1;
    this.keys.hold(false);
    if (how !== "cursor") this.keys.edit(how === "typing" && view !== "file");
    const undoable = this.runs.find(this.keys.undoable);
    if (document && undoable && !isDecided(undoable) && how === "cursor")
      this.keys.forgetDecision(document);
    void this.inTurn(async (press) => {
      this.view = view;
      if (view === "file") this.setCurrent(undefined);
      else await this.locate(press);
    });
  }

  /** Follows the current hunk as the text shifts, and finds another if it went without us. */
  private keepUp(): void {
    void this.placeCursor(false);
    if (this.waiting || activeView() === "file") return;
    const run = this.runs.find(this.current?.run);
    const entry = run && entries(run).find(({ hunk }) => hunk.id === this.current?.hunk);
    if (!run || !entry || !this.decisions.isOpen(run.id, entry.hunk))
      void this.inTurn((press) => this.locate(press));
  }

  private async locate(press: Press): Promise<void> {
    const under = (await this.hunksAt(press)).find((each) => this.isUnder(press, each));
    const { document } = press;
    const shown = document && isProposed(document) ? addressOf(document.uri) : undefined;
    this.setCurrent(under ? placeOf(under) : (shown ?? reviewedIn(activeTab())));
  }

  private async step(press: Press, direction: 1 | -1): Promise<void> {
    let from = this.isDone ? undefined : this.current;
    if (!from?.hunk) {
      const all = (await this.hunksAt(press)).filter(({ run }) => run === (from?.run ?? run));
      const hunks = direction > 0 ? all : all.toReversed();
      const next = hunks.find(
        (each) => this.isUnder(press, each) || (each.start - press.line) * direction > 0,
      );
      if (next) return this.turnTo(placeOf(next), press);
      from = hunks[0] ? { run: hunks[0].run, path: hunks[0].file.path } : from;
    }
    const next = from && after(this.runs.get(from.run), from, direction, this.isOpenIn(from.run));
    if (next) await this.turnTo(next, press);
  }

  private async carryOut(verb: Verb, choice: Choice, press: Press): Promise<void> {
    const taken = await this.decisions.decide(verb, choice);
    const last = taken.at(-1);
    if (!last) return;
    const run = this.runs.get(choice.run);
    this.latest = run.id;
    for (const uri of new Set(taken.map(({ file }) => file.uri))) {
      const document = documentAt(uri);
      if (document) this.keys.noteDecision(document, run.id);
    }
    void this.decisions.settled().then(() => this.editors.closeDecided(this.runs.get(run.id)));

    const { current } = this;
    const isTaken = taken.some(({ hunk }) => hunk.id === current?.hunk);
    if (current?.run !== run.id || !(isTaken || last.file.path === current.path)) return;
    const next = after(run, targetOf(run, last), 1, this.isOpenIn(run.id));
    if (next) await this.turnTo(next, press, { preserveFocus: !choice.hunk });
    else this.setCurrent({ run: run.id, path: current.path });
  }

  /** Gives a hunk that came back, in the file in front if there is one. */
  private async takeBack(id: string, recent = false): Promise<Target | undefined> {
    const hunks = new Set(await this.decisions.undo(id, recent));
    const run = this.runs.get(id);
    const back = entries(run)
      .filter(({ hunk }) => hunks.has(hunk.id))
      .map((entry) => targetOf(run, entry));
    return back.find((each) => this.isInFront(each)) ?? back[0];
  }

  private async turnTo(target: Target, press: Press, how?: TextDocumentShowOptions): Promise<void> {
    this.setCurrent(target);
    if (this.view === "all" || !this.isInFront(target)) {
      // A file must be saved while it is in front, and must not be opened while it is written.
      if (this.view === "file") await this.decisions.settled();
      if (press.moves !== this.moves) return;
      await this.cursor.whileOpening((sendingTo) =>
        this.editors.show(this.view, target, how, sendingTo),
      );
    }
    this.placedAt = press.moves;
    void this.placeCursor(true);
  }

  private async placeCursor(reveal: boolean): Promise<void> {
    const editor = window.activeTextEditor;
    if (!editor || this.placedAt !== this.moves) return;
    const hunks = await this.placement.settledIn(editor.document);
    const placed = hunks.find((each) => this.isCurrent(each));
    if (!placed || this.placedAt !== this.moves || editor !== window.activeTextEditor) return;
    const height = placed.hunk.old.length + placed.hunk.new.length + MARGIN;
    this.cursor.put(editor, lineOf(editor.document, placed), height, reveal);
  }

  isCurrent({ run, hunk }: Placed): boolean {
    return run === this.current?.run && hunk.id === this.current.hunk;
  }

  /** What the user sees is what a decision takes, so their edits to the proposal go first. */
  private async saveAmendments(press: Press): Promise<void> {
    const unsaved = workspace.textDocuments.filter((each) => each.isDirty && isProposed(each));
    if (!press.document || !unsaved.includes(press.document)) return;
    await this.decisions.settled();
    await press.document.save();
    if (press.document.isDirty) throw new Error("Your change to the proposal could not be saved.");
    await this.locate(press);
  }

  private isInFront({ run, path }: Target): boolean {
    const shown = reviewedIn(activeTab());
    if (shown) return shown.run === run && shown.path === path;
    const file = this.runs.get(run).files.find((each) => each.path === path);
    const document = file && documentAt(file.uri);
    return this.view === "file" && !!document && document === window.activeTextEditor?.document;
  }

  private async hunksAt({ document }: Press): Promise<Placed[]> {
    return document ? this.openAmong(await this.placement.settledIn(document)) : [];
  }

  private isUnder({ document, line }: Press, placed: Placed): boolean {
    return document !== undefined && covers(document, placed, line);
  }

  private isOpenIn(run: string): (hunk: Hunk) => boolean {
    return (hunk) => this.decisions.isOpen(run, hunk);
  }

  private setCurrent(target: Target | undefined): void {
    if (!target && !this.current) return;
    this.current = target;
    this.changed.fire();
  }
}
