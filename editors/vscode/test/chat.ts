/** What a user can see and do in the conversation view. */

import type { FrameLocator, Locator } from "playwright-core";
import type { Workbench } from "./workbench";

export class Chat {
  readonly frame: FrameLocator;
  readonly box: Locator;

  constructor(private readonly ui: Workbench) {
    this.frame = ui.page
      .frameLocator('iframe.webview[src*="purpose=webviewView"]')
      .frameLocator("#active-frame");
    this.box = this.frame.getByRole("textbox", { name: "Message" });
  }

  item(kind: string, text: string | RegExp = ""): Locator {
    return this.frame.locator(`.kind-${kind}:visible`, { hasText: text });
  }

  button(name: string | RegExp): Locator {
    return this.frame.getByRole("button", { name, exact: true });
  }

  field(name: string | RegExp): Locator {
    return this.frame.locator(".form").getByLabel(name);
  }

  /** A new conversation, with the cursor in its box. */
  async begin(): Promise<void> {
    await this.ui.command("Shepherd: Run agent task");
    await this.isReady();
  }

  async isReady(): Promise<void> {
    await this.button(/^Supervision/).waitFor();
    await this.frame.locator("textarea:focus").waitFor();
  }

  async pick(picker: string, choice: string): Promise<void> {
    await this.button(new RegExp(`^${picker}`)).click();
    await this.frame.getByRole("option").getByText(choice, { exact: true }).click();
  }

  async say(text: string): Promise<void> {
    await this.box.fill(text);
    await this.box.press("Enter");
  }

  async run(prompt: string): Promise<void> {
    await this.begin();
    await this.say(prompt);
  }

  /** A command has led to the box, which shows these words of its own. */
  async answer(placeholder: string, text: string): Promise<void> {
    await this.frame.locator(`textarea[placeholder*="${placeholder}"]:focus`).waitFor();
    await this.say(text);
  }

  /** The turn that ends with these words is over. */
  async hears(words: string | RegExp): Promise<void> {
    await this.item("text", words).and(this.frame.locator(":not(.streaming)")).waitFor();
    await this.item("end").waitFor();
  }

  /** The prompts and the agent's words, in order. */
  async messages(): Promise<string[]> {
    const all = this.frame.locator(":is(.kind-prompt, .kind-text) > .markdown");
    return (await all.allInnerTexts()).map((text) => text.split("\n")[0] ?? "");
  }
}
