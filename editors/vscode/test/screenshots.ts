/** Takes the manual's pictures into the folder given; with --all, in light too. The model is scripted. */

import { join } from "node:path";
import { KEY, Rig, bash, obstacle, say } from "./rig";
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

async function main(folder: string, all: boolean): Promise<void> {
  const rig = new Rig();
  rig.settings({
    "workbench.colorTheme": "Dark Modern",
    "breadcrumbs.enabled": false,
    "window.commandCenter": false,
    "workbench.layoutControl.enabled": false,
    "window.title": "${rootName}",
    "editor.minimap.enabled": false,
    "editor.stickyScroll.enabled": false,
  });
  rig.write("cart.py", CART);
  rig.write("test_cart.py", TEST);
  try {
    const ui = await rig.start({ ANTHROPIC_API_KEY: KEY }, 1.5);
    const { page } = ui;
    const take = async (name: string) => {
      await page.mouse.move(200, 600);
      // Colours and highlighting settle without any event to wait for.
      await page.waitForTimeout(2500);
      await page.screenshot({ path: join(folder, `vscode-${name}.png`) });
    };
    const turn = async (theme: string) => {
      await ui.command("Preferences: Toggle between Light/Dark Themes");
      await page.locator(`.monaco-workbench.${theme}`).waitFor();
    };
    const shoot = async (name: string) => {
      await take(name);
      if (!all) return;
      await turn("vs");
      await take(`${name}-light`);
      await turn("vs-dark");
    };

    await ui.command("View: Show Shepherd");
    await ui.open("cart.py");
    rig.plan(
      bash("python3 -m unittest", "I'll run the tests first."),
      bash(
        "sed -i 's/sum(price for price, _ in/sum(price * n for price, n in/' cart.py",
        "total() ignores the quantity.",
      ),
      bash(
        `sed -i '/def add/a\\        if quantity < 1:\\n            raise ValueError("quantity must be at least 1")' cart.py`,
        "A quantity below 1 would lower the total.",
      ),
      bash("echo '- Totals count quantities.' > CHANGES.md"),
      bash("python3 -m unittest -q"),
      say("Totals now count quantities, and add() refuses a quantity below 1."),
    );
    await ui.run("Fix the cart total");
    await becomes(() => ui.lens("Accept").count(), 2);
    await shoot("review");

    await ui.command("View: Close Editor");
    await ui.lens("Show").first().waitFor();
    await ui.keys(["Alt+]"]);
    await ui.card("Proposed").waitFor();
    await shoot("in-place");

    await ui.command("Shepherd: Show trace");
    await ui.press(ui.row("sum(price for"), "Fork from here");
    rig.plan(
      bash(
        "sed -i 's/return subtotal \\(.*\\)/return round(subtotal \\1, 2)/' cart.py",
        "I'll round once, at the end.",
      ),
      bash("python3 -m unittest -v"),
      say("The total is rounded to cents."),
    );
    await ui.answer("Fork from step", "Round to cents instead");
    await ui.toast("proposes").waitFor();
    await ui.command("Notifications: Clear All Notifications");
    await ui.command("View: Toggle Primary Side Bar Visibility");
    await ui.row("unittest -v").click();
    await shoot("trace");
  } finally {
    await rig.stop();
  }
}

const reason = obstacle();
if (reason) throw new Error(reason);
void main(process.argv[2] ?? ".", process.argv.includes("--all"));
