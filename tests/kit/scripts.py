"""Turns for the scripted provider."""

import time

import shepherd_ls as sp


def bash(command, **more):
    return {"tool": "bash", "input": {"command": command, **more}}


def outputs(run):
    """What each active tool step of a run printed."""
    return [step.output for step in run.trace if step.kind == "tool" and step.active]


def play(ws, *turns, **options):
    """Run a script to its end. A string is a `bash` command."""
    return ws.run(prompt="Do it.", provider=script(*turns), **options)


def script(*turns):
    return sp.Scripted([bash(turn) if isinstance(turn, str) else turn for turn in turns])


def tools(run):
    return [step for step in run.trace if step.kind == "tool"]


def proposed(run):
    return {file.path: file.change for file in run.proposal.files}


def until(condition, patience=60):
    """Wait for a condition, never for a fixed time."""
    deadline = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < deadline, "The condition never came true."
        time.sleep(0.01)
    return value
