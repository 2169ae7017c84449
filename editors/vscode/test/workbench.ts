/** What a user can see and do in VS Code. Everything waits for a condition, never for a time. */

import { deepStrictEqual, ok } from "node:assert";
import { setTimeout } from "node:timers/promises";
import type { FrameLocator, Locator, Page } from "playwright-core";

export const PATIENCE = Number(process.env.PATIENCE_MS ?? 60_000);

/** Repeats a check until it stops throwing. */
async function eventually(check: () => Promise<void>): Promise<void> {
  const deadline = Date.now() + PATIENCE;
  for (;;) {
    try {
      await check();
      return;
    } catch (error) {
      if (Date.now() > deadline) throw error;
      await setTimeout(50);
    }
  }
}

export const until = (what: string, holds: () => unknown): Promise<void> =>
  eventually(async () => {
    if (!(await holds())) throw new Error(`Gave up waiting for ${what}.`);
  });

export const becomes = <T>(read: () => T | Promise<T>, expected: T): Promise<void> =>
  eventually(async () => deepStrictEqual(await read(), expected));

/** For one try of several. A click that outlasts it may still land, and would then be repeated. */
const BRIEFLY = { timeout: PATIENCE / 4 };
const CLOSED_PALETTE = '.quick-input-widget[style*="display: none"]';
const plain = (text: string) => text.replaceAll("\u00a0", " ").trimEnd();

export class Workbench {
  private savesByItself = false;

  constructor(readonly page: Page) {}

  get box(): Locator {
    return this.page.locator(".quick-input-box input");
  }

  get tab(): Locator {
    return this.page.locator(".editor-group-container.active .tab.active");
  }

  get trace(): FrameLocator {
    return this.page
      .frameLocator('iframe.webview:not([src*="purpose=webviewView"])')
      .frameLocator("#active-frame");
  }

  status(text: string | RegExp): Locator {
    return this.page.locator('[id="shepherd-ls.shepherd-ls.shepherd.status"]', { hasText: text });
  }

  position(text: string): Locator {
    const item = this.page.locator('[id="shepherd-ls.shepherd-ls.shepherd.hunk"]');
    return item.filter({ hasText: new RegExp(`^\\s*${text}`) });
  }

  card(text: string | RegExp): Locator {
    return this.page.locator(".review-widget:visible", { hasText: text });
  }

  option(text: string | RegExp): Locator {
    return this.page
      .locator(".quick-input-list .monaco-list-row:visible", { hasText: text })
      .first();
  }

  toast(text: string | RegExp): Locator {
    return this.page.locator(".notification-toast", { hasText: text }).first();
  }

  /** Not the picture of its last lenses, with no link, that the editor draws as a file reopens. */
  lens(text: string | RegExp): Locator {
    return this.page.locator(".codelens-decoration:has(> a) > :visible", { hasText: text });
  }

  item(text: string | RegExp): Locator {
    return this.page
      .locator(".part.sidebar")
      .getByRole("treeitem")
      .filter({ hasText: text })
      .first();
  }

  row(text: string | RegExp): Locator {
    return this.trace.getByRole("option").filter({ hasText: text });
  }

  /** The palette closes when anything takes the focus, so it is opened again until it holds. */
  private async quickly(text: string, label: string): Promise<void> {
    await eventually(async () => {
      if (!(await this.box.isVisible())) await this.page.keyboard.press("F1");
      await this.box.fill(text, BRIEFLY);
      const exact = this.page
        .locator(".quick-input-list .label-name")
        .getByText(label, { exact: true });
      await exact
        .first()
        .or(this.page.locator(CLOSED_PALETTE))
        .first()
        .waitFor({ state: "attached", ...BRIEFLY });
      ok(await this.box.isVisible(), "The palette has closed.");
      await exact.first().click(BRIEFLY);
    });
  }

  command(title: string): Promise<void> {
    return this.quickly(`>${title}`, title);
  }

  async open(path: string): Promise<void> {
    await this.quickly(path, path);
    await this.page.mouse.move(0, 0); // Else the hover of the tab under it covers the file.
    await until(`${path} to open`, async () => (await this.tab.innerText()).trim() === path);
    await this.page
      .locator(`.editor-instance > .monaco-editor[data-uri$="/${path}"].focused`)
      .waitFor();
  }

  async answer(title: string, text: string): Promise<void> {
    await this.page.locator(".quick-input-title:visible", { hasText: title }).waitFor();
    await this.box.fill(text);
    await this.box.press("Enter");
  }

  async showOnly(view: string): Promise<void> {
    const headers = this.page.locator(".part.sidebar .pane-header");
    for (const name of [view, view === "Runs" ? "Conversation" : "Runs"]) {
      const header = headers.filter({ hasText: name });
      if ((await header.getAttribute("aria-expanded")) !== String(name === view))
        await header.locator(".twisty-container").click();
    }
    if (view === "Runs")
      await this.page.locator('iframe[src*="purpose=webviewView"]').waitFor({ state: "hidden" });
  }

  /** Spinners, drawn in software, would take more time than all that is tested. */
  async calm(): Promise<void> {
    await this.page.addStyleTag({ content: "* { animation: none !important }" });
  }

  async reload(): Promise<void> {
    await this.page.reload();
    await this.calm();
    await this.status("").waitFor({ timeout: 3 * PATIENCE });
    // The browser may not have stored the window's layout yet.
    if (!(await this.page.locator(".part.sidebar .pane-header", { hasText: "Runs" }).isVisible()))
      await this.command("View: Show Shepherd");
  }

  async pending(): Promise<number> {
    return Number(/(\d+) pending/.exec(await this.status("").innerText())?.[1] ?? 0);
  }

  async keys(keys: string[], pause = 0): Promise<void> {
    for (const key of keys) {
      await this.page.keyboard.press(key);
      if (pause) await setTimeout(pause);
    }
  }

  /** The middle of the nth such lens from the top. All are measured at once, between two redraws. */
  async lensAt(text: string, nth: number, of: number): Promise<{ x: number; y: number }> {
    type Box = Record<"x" | "y" | "width" | "height", number>;
    let boxes: Box[] = [];
    await until(`${of} lenses named ${text}`, async () => {
      boxes = await this.lens(text).evaluateAll((all: { getBoundingClientRect(): Box }[]) =>
        all.map((each) => {
          const { x, y, width, height } = each.getBoundingClientRect();
          return { x, y, width, height };
        }),
      );
      return boxes.filter(({ width }) => width > 0).length === of;
    });
    const box = boxes.sort((a, b) => a.y - b.y)[nth];
    if (!box) throw new Error(`There are not that many lenses named ${text}.`);
    return { x: box.x + box.width / 2, y: box.y + box.height / 2 };
  }

  async autoSave(on: boolean): Promise<void> {
    if (on !== this.savesByItself) await this.command("File: Toggle Auto Save");
    this.savesByItself = on;
  }

  async tabs(): Promise<string[]> {
    return (await this.page.locator(".tab .label-name").allInnerTexts()).map(plain);
  }

  async text(): Promise<string> {
    return (await this.lines()).join("\n");
  }

  /** Clicks a button that shows while the pointer is over its row. */
  async press(row: Locator, name: string): Promise<void> {
    await eventually(async () => {
      await row.hover(BRIEFLY);
      await row.getByRole("button", { name }).click(BRIEFLY);
    });
  }

  /** The lines that the active editor shows, as the user reads them. */
  async lines(): Promise<string[]> {
    // A card holds an editor of its own.
    const lines = this.page.locator(
      ".editor-instance > .monaco-editor .view-lines > .view-line:not(.review-widget *)",
    );
    const placed = await lines.evaluateAll(
      (all: { style: { top: string }; textContent: string }[]) =>
        all.map((line) => ({ top: parseInt(line.style.top), text: line.textContent })),
    );
    return placed.sort((a, b) => a.top - b.top).map(({ text }) => plain(text));
  }

  /** The red lines of an inline diff, and how many green ones it has. */
  async diff(): Promise<{ red: string[]; green: number }> {
    const side = this.page.locator(".editor.modified:visible");
    const red = await side.locator(".line-delete .view-line").allTextContents();
    return { red: red.map(plain).sort(), green: await side.locator(".line-insert").count() };
  }

  /** Saves and closes every tab, and clears the messages. */
  async tidy(): Promise<void> {
    if (await this.isDirty()) await this.command("File: Save All Files");
    await becomes(() => this.isDirty(), false);
    await until("the tabs to close", async () => {
      if (!(await this.tab.count())) return true;
      await this.command("View: Close All Editors");
      return this.tab.waitFor({ state: "hidden", ...BRIEFLY }).then(() => true);
    });
    if (await this.toast("").isVisible())
      await this.command("Notifications: Clear All Notifications");
  }

  async isDirty(): Promise<boolean> {
    return (await this.page.locator(".tab.dirty").count()) > 0;
  }
}
