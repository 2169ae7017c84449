"""Take a picture: `python -m tests.editors.neovim.screenshot trace|chat OUT.png [light]`.

It is of a real screen, and needs tmux and Chromium. The agent is scripted.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from rich.console import Console
from rich.terminal_theme import TerminalTheme
from rich.text import Text

import shepherd_ls as sp
from tests.editors.neovim.driver import PLUGIN
from tests.kit.folders import write
from tests.kit.scripts import bash, script, tools, until

CART = """\
from dataclasses import dataclass, field


@dataclass
class Cart:
    items: list = field(default_factory=list)
    discount: float = 0.0

    def add(self, price, quantity=1):
        self.items.append((price, quantity))

    def count(self):
        return sum(n for _, n in self.items)

    def total(self):
        subtotal = sum(price for price, _ in self.items)
        return subtotal * (1 - self.discount)
"""
TEST = "from cart import Cart\nc = Cart()\nc.add(2.5, 4)\nassert c.total() == 10\n"
GUARD = r'\        if quantity < 1:\n            raise ValueError("quantity is below 1")'
NORMAL = {"dark": [(20, 22, 27), (224, 226, 234)], "light": [(224, 226, 234), (20, 22, 27)]}
PAGE = """<meta charset=utf-8><style>{stylesheet}</style>
<body style="margin:0;background:{background}">
<pre style="margin:8px;font:14px/16px 'DejaVu Sans Mono'">{code}</pre>"""


def work(project):
    write(project, {"cart.py": CART, "test_cart.py": TEST})
    turns = script(
        {"text": "I'll run the test first.", **bash("python3 test_cart.py")},
        "sed -i 's/price for price, _/price * n for price, n/' cart.py",
        f"sed -i '/def add/a{GUARD}' cart.py",
        "rm test_cart.py",
    )
    with sp.open(project) as ws:
        run = ws.run(prompt="Fix the cart total", provider=turns)
        steps = tools(run)
        run.revert(steps[2].n, "Keep the test.")
        other = script("echo '# In cents.' >> cart.py", {"text": "Prices are in cents."})
        run.fork(steps[1].n, "Count in cents", provider=other).proposal.discard()


def talk(project):
    write(project, {"cart.py": CART, "test_cart.py": TEST})
    question = {"question": "Should a quantity of 0 be refused?", "options": ["Yes", "No"]}
    turns = script(
        {"thinking": "The total ignores quantities.", **bash("python3 test_cart.py")},
        "sed -i 's/price for price, _/price * n for price, n/' cart.py",
        {"tool": "ask_user", "input": question},
        f"sed -i '/def add/a{GUARD}' cart.py",
        {"text": "`total` ignored the **quantity** (cart.py:16). The test passes now."},
    )
    with sp.open(project) as ws:
        run = ws.start(prompt="Fix the total in @cart.py", provider=turns, attended=True)
        until(lambda: run.status == "waiting")
        run.answer("Yes").wait()


SCENES = {"trace": (work, "to step", 26), "chat": (talk, "Discard all", 38)}


def capture(project, view, words, height, background):
    def tmux(*words):
        command = ["tmux", "-u", "-S", project.parent / "tmux", "-f", os.devnull, *words]
        return subprocess.check_output(command, cwd=project, text=True)

    setup = f"set rtp+={PLUGIN} termguicolors number background={background}"
    tmux("new", "-d", "-x", "150", "-y", str(height), "nvim", "--clean", "--cmd", setup, "cart.py")
    try:
        until(lambda: "class Cart" in tmux("capture-pane", "-p"))
        tmux("send-keys", f":Shepherd {view}", "Enter")
        until(lambda: all(each in tmux("capture-pane", "-p") for each in (words, "ValueError")))
        return tmux("capture-pane", "-p", "-e", "-N")
    finally:
        tmux("kill-server")


def draw(screen, page, picture, height, background):
    console = Console(record=True, width=150, color_system="truecolor")
    console.print(Text.from_ansi(screen), no_wrap=True)
    console.save_html(
        page, theme=TerminalTheme(*NORMAL[background], [(0, 0, 0)] * 8), code_format=PAGE
    )
    options = ["--headless", "--no-sandbox", "--force-device-scale-factor=1.5", "--hide-scrollbars"]
    size = f"--window-size=1282,{height * 16 + 16}"
    subprocess.run(["chromium", *options, size, f"--screenshot={picture}", page], check=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ |= {"HOME": scratch, "SHEPHERD_LS_HOME": f"{scratch}/stores"}
        view, picture, background = [*sys.argv[1:], "dark"][:3]
        prepare, words, height = SCENES[view]
        prepare(project := Path(scratch, "shop"))
        screen = capture(project, view, words, height, background)
        draw(screen, f"{scratch}/page.html", Path(picture).resolve(), height, background)
