"""What every new run is told before its files are frozen, and the title that it gets."""

from __future__ import annotations

from collections.abc import Sequence

from shepherd_ls.runtime.driver import question_call
from shepherd_ls.runtime.driver.rewind_call import REWIND
from shepherd_ls.runtime.effects.python import Effect
from shepherd_ls.runtime.errors import UsageError
from shepherd_ls.runtime.lifecycle.launch import Launch
from shepherd_ls.runtime.tools.toolbox import TOOLS
from shepherd_ls.runtime.trace.payloads import Start
from shepherd_ls.runtime.workers.builtin.prompt import system_prompt
from shepherd_ls.runtime.workers.builtin.situation import outline


def first_step(launch: Launch, task: str, prompt: str, effects: Sequence[Effect] = ()) -> Start:
    specs = [tool.spec for tool in TOOLS.values()] + [effect.spec for effect in effects]
    names = [spec["name"] for spec in specs]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise UsageError(f"Two tools are named {twice!r}. Rename the effect.")
    specs += [spec for spec in (REWIND.spec, question_call.SPEC) if spec["name"] not in names]
    root, grants = launch.project.root, launch.grants
    situation = outline(root, grants, launch.settings)
    system = system_prompt(root, grants)
    return Start(
        task, prompt, grants.to_json(), system, specs, situation=situation, shows_thinking=True
    )


def title_of(text: str) -> str:
    return " ".join(text.split())[:200]
