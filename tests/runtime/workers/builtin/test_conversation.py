import random

import pytest

from shepherd_ls.runtime.trace import payloads as p
from shepherd_ls.runtime.trace.step import State, Step
from shepherd_ls.runtime.workers.builtin.conversation import Conversation, Fold


def any_payload(dice, n):
    call = f"call-{dice.randrange(2)}"
    use = {"type": "tool_use", "id": call, "name": "bash", "input": {}}
    text = {"type": "text", "text": f"words {n}"}
    return dice.choice(
        [
            p.Model("", [text, use], "tool_use", "m", {"input": n}, 0),
            p.Model("", [text], dice.choice(["end_turn", "refusal"]), "m", {"input": n}, 0),
            p.Tool(call, "bash", {}, f"output {n}", 0),
            p.Note(f"note {n}"),
            p.Compact(f"summary {n}", {}),
        ]
    )


@pytest.mark.parametrize("seed", range(10))
def test_a_fold_that_goes_on_equals_one_from_the_start_through_any_reverts(seed):
    dice, fold, state = random.Random(seed), Fold("m"), State("", "", "")
    chain = [Step(0, "0", "run", None, 0, p.Start("task", "Go.", {}, "", []), state)]
    for n in range(1, 200):
        if dice.random() < 0.1:
            del chain[dice.randint(1, len(chain)) :]
        chain.append(Step(n, str(n), "run", chain[-1].n, 0, any_payload(dice, n), state))
        if dice.random() < 0.6:
            ours, whole = fold.of(chain), Conversation(chain, "m")
            for name in ("messages", "breakpoints", "answer", "tokens"):
                assert getattr(ours, name) == getattr(whole, name)
