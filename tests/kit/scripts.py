"""Turns for the scripted provider."""


def bash(command, **more):
    return {"tool": "bash", "input": {"command": command, **more}}


def outputs(run):
    """What each active tool step of a run printed."""
    return [step.output for step in run.trace if step.kind == "tool" and step.active]
