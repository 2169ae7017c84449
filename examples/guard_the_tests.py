"""A guard reverts the step that broke the tests and tells the agent why. The agent is scripted."""

import tempfile
from pathlib import Path

import shepherd_ls as sp


def rewrite(body: str) -> dict:
    code = f"def mean(values):\n    return {body}\n"
    return {"tool": "create", "input": {"path": "stats.py", "content": code}}


with tempfile.TemporaryDirectory() as project, sp.open(project) as ws:
    Path(project, "stats.py").write_text(
        "def mean(values):\n    return sum(values) / len(values)\n"
    )
    Path(project, "test_stats.py").write_text("import stats\nassert stats.mean([1, 2]) == 1.5\n")
    run = ws.run(
        prompt="Make mean([]) give 0.",
        provider=sp.Scripted(
            [
                rewrite("sum(values) // max(len(values), 1)"),
                rewrite("sum(values) / max(len(values), 1)"),
            ]
        ),
        supervisor=sp.Guard(protect=["test_*.py"], check="python3 -B test_stats.py"),
    )
    for step in run.trace:
        if step.kind == "revert":
            print(f"Step {step.n} reverted:", step.payload.reason.splitlines()[0])
    print(run.diff().decode())
