/**
 * Who does the work and how: agent, model, task and supervision, as the server offers them.
 *
 * A new conversation takes all four. One that has begun can change its model and its task, and
 * sends only what the user changed.
 */

import type { Offer, Setup } from "../../src/conversation/messages";
import { BUILT_IN } from "../../src/protocol";
import type { Choice, Json } from "../../src/protocol";
import { button, element, refill } from "../dom";
import { Form, fillIn } from "./form";
import { call } from "./host";
import type { Entry, Menu } from "./menu";

/** What a conversation that has begun runs under. */
export interface Standing {
  task: string;
  model: string | null;
  agent: string | null;
  canChange: boolean;
}

type Kind = "task" | "model" | "supervision";

const blank = (): Setup => ({ effects: [], values: {} });

function merged(all: Json[]): Json {
  const options: Json = {};
  for (const [name, value] of all.flatMap((each) => Object.entries(each))) {
    const held = options[name];
    options[name] = Array.isArray(held) ? held.concat(value) : value;
  }
  return options;
}

const narrowed = (entries: Entry[], typed: string) =>
  entries.filter(({ title }) => title.toLowerCase().includes(typed.toLowerCase()));

export class Pickers {
  readonly root = element("div", "pickers");
  readonly form: Form;
  offer: Offer | undefined;
  private forNew = blank();
  private forShown = blank();
  private standing: Standing | undefined;
  private checks = 0;
  private drawn = "";

  constructor(
    private readonly menu: Menu,
    submit: () => void,
    private readonly offered: () => void,
    private readonly picked: () => void,
  ) {
    this.form = new Form((field, value) => void this.typed(field, value), submit);
  }

  private get setup(): Setup {
    return this.standing ? this.forShown : this.forNew;
  }

  /** The chosen agent, else the one that the server offers. */
  get agent() {
    const { agents = [], default: usual } = this.offer?.agents ?? {};
    const name = this.standing ? this.standing.agent : (this.forNew.agent ?? usual);
    return agents.find((each) => each.name === name);
  }

  restore(setup: Setup): void {
    this.forNew = setup;
  }

  /** Tasks and settings may have changed since the last look. */
  async refresh(): Promise<void> {
    this.offer = await call("offer", null).catch(() => this.offer);
    this.draw();
    this.offered();
  }

  stand(standing: Standing | undefined, isAnother: boolean): void {
    if (isAnother) this.forShown = blank();
    this.standing = standing;
    this.draw();
  }

  async chooseTask(name: string): Promise<void> {
    await this.refresh();
    const choice = this.offer?.choices.tasks.find(({ options }) => options.task === name);
    this.set({ task: choice?.title });
  }

  set(change: Partial<Setup>): void {
    Object.assign(this.setup, change);
    this.keep();
    this.draw();
    if (!("agent" in change)) this.form.focus();
    this.picked();
    this.offered();
  }

  pickAgent(): void {
    this.menu.pick("Agent", (typed) => narrowed(this.agents(), typed));
  }

  /** Then the box holds the job of the first of two workers. */
  get isPair(): boolean {
    return this.chosen("supervision")?.options.pair !== undefined;
  }

  /** Whether something is chosen that can run with no prompt. */
  get hasTask(): boolean {
    return this.chosen("task")?.default === false;
  }

  get hasArguments(): boolean {
    return Boolean(this.chosen("task")?.asks.length);
  }

  options(): Json {
    const { model, values } = this.setup;
    const agent = this.standing ? undefined : this.agent?.name;
    const named = model && !this.chosen("model") ? { model } : {};
    const all = [{ ...(agent && { agent }), ...named }, ...this.all().map((each) => each.options)];
    return fillIn(merged(all), this.asks(), values);
  }

  /** The agent and the model are for every conversation; the rest was for that one. */
  sent(wasNew: boolean): void {
    const { agent, model, values } = this.forNew;
    const lasting = Object.entries(values).filter(([field]) => !field.startsWith("args."));
    if (wasNew) this.forNew = { ...blank(), agent, model, values: Object.fromEntries(lasting) };
    this.forShown = blank();
    this.keep();
    this.draw();
    // A model that was typed in is on the list from here on.
    void this.refresh();
  }

  private choices(kind: Kind): Choice[] {
    const { tasks = [], models = [], supervision = [] } = this.offer?.choices ?? {};
    return { task: tasks, model: this.isExternal ? [] : models, supervision }[kind];
  }

  private chosen(kind: Kind): Choice | undefined {
    return this.choices(kind).find(({ title }) => title === this.setup[kind]);
  }

  private all(): Choice[] {
    const effects = this.offer?.choices.effects ?? [];
    return [
      ...(["task", "model", "supervision"] as const).flatMap((kind) => this.chosen(kind) ?? []),
      ...effects.filter(({ title }) => this.setup.effects.includes(title)),
    ];
  }

  private asks() {
    return this.all().flatMap((choice) => choice.asks);
  }

  private keep(): void {
    void call("keep", { setup: this.forNew });
  }

  private async typed(field: string, value: string): Promise<void> {
    this.setup.values[field] = value;
    this.keep();
    const turn = ++this.checks;
    const problem = await call("check", this.options()).catch((error: unknown) => ({
      problem: (error as Error).message,
      field,
    }));
    if (turn === this.checks) this.form.complain(problem, field);
  }

  private titleOf(kind: Kind): string {
    const { setup, standing, offer } = this;
    const usual = this.choices(kind).find((choice) => choice.default)?.title;
    if (kind === "supervision") return this.chosen(kind)?.title ?? usual ?? "";
    if (kind === "task") {
      const held = this.choices(kind).find(({ options }) => options.task === standing?.task);
      return this.chosen(kind)?.title ?? (standing ? (held?.title ?? standing.task) : usual) ?? "";
    }
    if (standing) return setup.model ?? standing.model ?? "";
    return setup.model ?? (this.isExternal ? "" : offer?.model || usual) ?? "";
  }

  get isExternal(): boolean {
    return this.agent !== undefined && this.agent.name !== BUILT_IN;
  }

  private entries(kind: Kind): Entry[] {
    return this.choices(kind).map(({ title, detail }) => ({
      title,
      detail,
      chosen: title === this.titleOf(kind),
      choose: () => this.set({ [kind]: title }),
    }));
  }

  private agents(): Entry[] {
    return (this.offer?.agents.agents ?? []).map(({ name, title, state }) => ({
      title,
      detail: state,
      chosen: name === this.agent?.name,
      choose: () => this.set({ agent: name, model: undefined }),
    }));
  }

  private models(typed: string): Entry[] {
    const own = { title: "The agent's own", chosen: !this.setup.model };
    const known = this.isExternal
      ? [{ ...own, choose: () => this.set({ model: undefined }) }]
      : this.entries("model");
    const isNew = typed && !known.some(({ title }) => title === typed);
    const named = {
      title: typed,
      detail: "Use this name",
      choose: () => this.set({ model: typed }),
    };
    return [...narrowed(known, typed), ...(isNew ? [named] : [])];
  }

  private supervisions(): Entry[] {
    const { effects } = this.setup;
    const toggles = (this.offer?.choices.effects ?? []).map(({ title, detail }) => {
      const chosen = effects.includes(title);
      const next = chosen ? effects.filter((each) => each !== title) : [...effects, title];
      return { title, detail, chosen, group: "Effects", choose: () => this.set({ effects: next }) };
    });
    return [...this.entries("supervision"), ...toggles];
  }

  private draw(): void {
    const { standing, setup } = this;
    this.form.show(this.asks(), setup.values);
    const supervision = this.chosen("supervision");
    const watched = [
      ...(supervision?.default === false ? [supervision.title] : []),
      ...setup.effects,
    ];
    const [task, model] = [this.titleOf("task"), this.titleOf("model")];
    const agent = this.isExternal ? (this.agent?.title ?? "") : "";
    const says = JSON.stringify([task, model, agent, watched, standing, this.offer?.agents]);
    if (says === this.drawn) return;
    this.drawn = says;

    const picker = (
      name: string,
      glyph: string,
      value: string,
      list: (typed: string) => Entry[],
    ) => {
      const made = button(value, glyph, () => this.menu.pick(name, list), `picker ${glyph}`);
      made.ariaLabel = made.title = value ? `${name}: ${value}` : name;
      made.ariaHasPopup = "listbox";
      made.disabled = standing !== undefined && (!standing.canChange || name === "Agent");
      return made;
    };
    refill(this.root, [
      task && picker("Task", "tasklist", task, (typed) => narrowed(this.entries("task"), typed)),
      (standing ? agent : this.agents().length > 0) &&
        picker("Agent", "hubot", agent, (typed) => narrowed(this.agents(), typed)),
      this.offer && picker("Model", "sparkle", model, (typed) => this.models(typed)),
      this.offer &&
        !standing &&
        picker("Supervision", "shield", watched.join(", "), (typed) =>
          narrowed(this.supervisions(), typed),
        ),
    ]);
  }
}
