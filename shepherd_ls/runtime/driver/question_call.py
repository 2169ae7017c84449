"""The agent's `ask_user` tool: it waits for an answer, or is told to assume if nobody is there."""

from __future__ import annotations

from shepherd_ls.runtime.driver.driver import Driver
from shepherd_ls.runtime.driver.waiting import wait_for_user
from shepherd_ls.runtime.store import new_id
from shepherd_ls.runtime.tools.bash import KILLED
from shepherd_ls.runtime.tools.tool import Result
from shepherd_ls.runtime.trace import mail
from shepherd_ls.runtime.trace import payloads as p
from shepherd_ls.runtime.trace.details import ASK_USER, Question

SPEC: p.Json = {
    "name": ASK_USER,
    "description": "Ask the user one question, and wait for the answer. Use it only where the "
    "choice is theirs and a wrong guess would waste the work, never for what the project can "
    "tell you. If nobody is there, you are told to assume.",
    "input_schema": {
        "type": "object",
        "properties": {
            "question": {"type": "string", "description": "With all that they need to answer."},
            "options": {
                "type": "array",
                "items": {"type": "string"},
                "description": "A few short answers to pick from. They may also write their own.",
            },
        },
        "required": ["question"],
    },
}
_ASSUME = "Make the reasonable choice, and say at the end what you assumed."


def ask(driver: Driver, call: str, given: p.Json) -> Result:
    question, options = given.get("question"), given.get("options") or []
    if not isinstance(question, str) or not question.strip():
        return Result(f"`question` is missing. `{ASK_USER}` takes: question, options.", 1)
    if not isinstance(options, list) or not all(isinstance(e, str) and e.strip() for e in options):
        return Result("`options` should be a list of short answers, each a string.", 1)
    # Attempts run side by side, and each would put the same question.
    if not driver.spec.attended or driver.log.record().details.attempt_of:
        return Result(f"Nobody is there to answer. {_ASSUME}")
    shown = {"question": question} | ({"options": options} if options else {})
    asked = Question(effect=ASK_USER, input=shown, key=new_id())
    match wait_for_user(driver, asked, "Waiting for your answer", driver.mailbox.interrupt.is_set):
        case mail.Answer(text=text):
            driver.append(p.Answer(call, text))
            return Result(text)
        case mail.Deny(reason=reason):
            return Result(f"The user leaves this to you. {_ASSUME} {reason}".strip())
    return Result("No answer came.", KILLED)
