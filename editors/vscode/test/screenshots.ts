/**
 * Takes the manual's pictures into the folder given. The model is scripted.
 * With --all, it also takes the conversation in other states, themes and widths, to be looked over.
 */

import { join } from "node:path";
import { Chat } from "./chat";
import { Rig, bash, obstacle, say, use } from "./rig";
import { becomes } from "./workbench";

const CART = `from dataclasses import dataclass, field


@dataclass
class Cart:
    items: list = field(default_factory=list)
    discount: float = 0.0

    def add(self, price, quantity=1):
        self.items.append((price, quantity))

    def count(self):
        return sum(quantity for _, quantity in self.items)

    def total(self):
        subtotal = sum(price for price, _ in self.items)
        return subtotal * (1 - self.discount)
`;

const TEST = `import unittest

from cart import Cart


class CartTest(unittest.TestCase):
    def test_total(self):
        cart = Cart()
        cart.add(2.50, quantity=4)
        self.assertEqual(cart.total(), 10)
`;

const ANSWER = `\`total()\` ignored the quantity. At \`cart.py:18\` it is now:

\`\`\`python
sum(price * n for price, n in self.items)
\`\`\`

\`add()\` also refuses a quantity below 1. **The tests pass.**`;

const SETTINGS = {
  "workbench.colorTheme": "Dark Modern",
  "breadcrumbs.enabled": false,
  "window.commandCenter": false,
  "workbench.layoutControl.enabled": false,
  "window.title": "${rootName}",
  "editor.minimap.enabled": false,
  "editor.stickyScroll.enabled": false,
};

async function main(folder: string, all: boolean): Promise<void> {
  const rig = new Rig();
  rig.settings(SETTINGS);
  rig.write("../home/.config/shepherd-ls/config.toml", 'model = "claude-sonnet-4-5"\n');
  rig.write("cart.py", CART);
  rig.write("test_cart.py", TEST);
  try {
    const ui = await rig.start(1.5);
    const [{ page }, chat] = [ui, new Chat(ui)];
    const side = page.locator(".part.sidebar");
    const shoot = async (name: string, part: typeof side | typeof page = page) => {
      // Colours and highlighting settle without any event to wait for.
      await page.waitForTimeout(part === page ? 2500 : 500);
      await part.screenshot({ path: join(folder, `vscode-${name}.png`) });
    };
    const away = () => page.mouse.move(20, 600);
    const widen = async (to: number) => {
      const { x = 0, width = 0 } = (await side.boundingBox()) ?? {};
      await page.mouse.move(x + width, 300);
      await page.mouse.down();
      await page.mouse.move(x + to, 300, { steps: 3 });
      await page.mouse.up();
      await away();
    };
    const study = (name: string) => shoot(name, side);
    const wear = async (theme: string, mark: string) => {
      await ui.command("Preferences: Color Theme");
      await ui.option("Dark Modern").waitFor();
      await ui.box.fill(theme);
      await page.locator(`.monaco-workbench.${mark}`).waitFor();
      await ui.box.press("Enter");
      await ui.box.waitFor({ state: "hidden" });
    };

    await ui.command("View: Show Shepherd");
    await ui.open("cart.py");
    await chat.begin();
    await widen(420);
    const guard =
      '        if quantity < 1:\n            raise ValueError("quantity must be at least 1")\n';
    const append = "        self.items.append";
    rig.plan(
      bash("python3 -m unittest", "I'll run the tests first."),
      use("view", { path: "cart.py" }),
      use(
        "replace",
        { path: "cart.py", old: "price for price, _", new: "price * n for price, n" },
        "The total ignores the quantity.",
      ),
      use(
        "replace",
        { path: "cart.py", old: append, new: guard + append },
        "A quantity below 1 would lower it.",
      ),
      bash("python3 -m unittest -q"),
      say(ANSWER),
    );
    await chat.say("Four pens at 2.50 come to 2.50. Fix the total, and check the quantity.");
    await chat.hears("The tests pass");
    await becomes(() => ui.lens("Accept").count(), 2);
    await away();
    await shoot("conversation");
    await widen(300);
    await ui.showOnly("Runs");
    await ui.item(/^if quantity/).click();
    await away();
    await shoot("review");

    await ui.open("cart.py");
    await ui.lens("Show").first().waitFor();
    await ui.keys(["Alt+]"]);
    await ui.card("Proposed").waitFor();
    await shoot("in-place");

    await ui.command("Shepherd: Show trace");
    await ui.press(ui.row("cart.py").filter({ hasText: "replace" }).first(), "Fork from here");
    rig.plan(
      bash(
        "sed -i 's/return subtotal \\(.*\\)/return round(subtotal \\1, 2)/' cart.py",
        "I'll round once, at the end.",
      ),
      bash("python3 -m unittest -v"),
      say("The total is rounded to cents."),
    );
    await chat.answer("Guide the fork", "Round to cents instead");
    await chat.hears("rounded to cents");
    await ui.row("unittest -v").click();
    await away();
    await shoot("trace");
    if (!all) return;

    await wear("Light Modern", "vs");
    await ui.showOnly("Conversation");
    const question = { question: "Should **halves** round up?", options: ["Up", "To even"] };
    rig.plan(use("ask_user", question), bash("seq 30; sleep 600", "I'll count first."));
    await chat.say("And halves?");
    await chat.item("question").waitFor();
    await chat.item("text", "rounded to cents").hover();
    await study("question");
    await chat.button("Up").click();
    await chat.say("Be quick");
    await chat.frame.locator(".live", { hasText: "30" }).waitFor();
    await study("live");
    await chat.button("Stop").click();
    await chat.item("end").waitFor();
    rig.plan({ status: 404, error: { type: "not_found_error", message: "No such model." } });
    await chat.button("Resume").click();
    await chat.item("trouble").waitFor();
    await wear("Dark High Contrast", "hc-black");
    await study("trouble");
    await widen(200);
    await study("narrow");
    await chat.begin();
    await chat.pick("Supervision", "Best of N");
    await chat.button(/^Task/).click();
    await study("menu");
  } catch (error) {
    await rig.keepEvidence("screenshots");
    throw error;
  } finally {
    await rig.stop();
  }
}

const reason = obstacle();
if (reason) throw new Error(reason);
void main(process.argv[2] ?? ".", process.argv.includes("--all"));
