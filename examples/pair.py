"""Two workers change the same line. Alone they conflict; as a pair they end in one proposal.

The workers are scripted: this shows the supervisor's moves, not what a model would do.
"""

import tempfile
from pathlib import Path

import shepherd_ls as sp

FILES = {
    "price.py": "def price(cents):\n    return cents\n",
    "test_tax.py": "from price import price\nassert price(100, tax=20) == 120\n",
    "test_rebate.py": "from price import price\nassert price(100, rebate=30) == 70\n",
}
PROMPTS = ["Give price() a tax.", "Give price() a rebate."]
CHECK = "python3 -B test_tax.py && python3 -B test_rebate.py"


def feature(name: str, sign: str) -> list[dict]:
    command = f"sed -i.old -e '1s/):/, {name}=0):/' -e '2s/$/ {sign} {name}/' price.py; rm *.old"
    return [{"tool": "bash", "input": {"command": command}}, {"text": f"Added {name}."}]


with tempfile.TemporaryDirectory() as project, sp.open(project) as ws:
    for name, text in FILES.items():
        Path(project, name).write_text(text)
    tax, rebate = feature("tax", "+"), feature("rebate", "-")

    first = ws.run(prompt=PROMPTS[0], provider=sp.Scripted(tax))
    second = ws.run(prompt=PROMPTS[1], provider=sp.Scripted(rebate))
    try:
        first.merge(second)
    except sp.ConflictError:
        print("Without a supervisor: the changes conflict.")

    # The second script has its turns twice: it does its part again after the hand-off.
    run = ws.run(meta=sp.Pair(PROMPTS, CHECK, [sp.Scripted(tax), sp.Scripted(rebate * 2)]))
    passed = run.try_(["sh", "-c", CHECK]).exit_code == 0
    print(f"As a pair: {run.status}, and both tests {'pass' if passed else 'do not pass'}.")
    print(run.diff().decode())
