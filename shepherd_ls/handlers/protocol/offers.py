"""Commands as code actions and lenses carry them.

These are plain JSON: a keystroke can ask for hundreds, and typed objects cost ten times as much.
"""

from __future__ import annotations

from shepherd_ls.handlers.protocol.wire import Json

ASK = "shepherd.ask"


def command(title: str, name: str, /, **argument: object) -> Json:
    return {"title": title, "command": f"shepherd.{name}", "arguments": [argument]}


def asking(offer: Json, field: str, question: str) -> Json:
    """The same command, once the client has asked the user for one more field."""
    (argument,) = offer["arguments"]
    ask = {"command": offer["command"], "argument": argument, "field": field, "title": question}
    return {"title": offer["title"], "command": ASK, "arguments": [ask]}


def action(offer: Json, kind: str = "quickfix") -> Json:
    return {"title": offer["title"], "kind": kind, "command": offer}
