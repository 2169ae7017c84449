"""A loopback model for the editor's tests. Prints its URL, then reads one order from each line.

An order is a plan, which is a list of turns. A request that continues no plan waits for the next
one, so a test decides when the agent gets to work. A turn with `held` streams its words and then
waits for the order "go on". The order "forget" drops the plans, and the requests that wait for one.

The makers' agents take their turns from an order `{"agent": turns}`.
"""

import json
import queue
import sys
import threading
from types import SimpleNamespace

from tests.kit.agents import AgentsModel
from tests.kit.messages import MessagesServer

plans = queue.Queue()
rest = {}
go_on = threading.Semaphore(0)
for_agents = AgentsModel()


class Model(MessagesServer):
    def _handle(self, http, body):
        is_built_in = any(tool["name"] == "bash" for tool in body.get("tools", ()))
        (super() if is_built_in else for_agents)._handle(http, body)


def calls(content):
    return json.dumps([block["input"] for block in content if block["type"] == "tool_use"])


def answer(body):
    server.turns.append(answer)
    print(json.dumps([body["model"], body["messages"]]), flush=True)
    last = [each["content"] for each in body["messages"] if each["role"] == "assistant"][-1:]
    turn, *later = (last and rest.pop(calls(last[0]), None)) or plans.get()
    if later:
        rest[calls(turn["content"])] = later
    if turn.pop("held", False):
        turn["hold"] = SimpleNamespace(wait=lambda seconds: go_on.acquire(timeout=seconds))
    return turn


server = Model()
server.turns += [answer] * 8
print(server.url, flush=True)
for order in map(json.loads, sys.stdin):
    if order == "go on":
        go_on.release()
    elif order == "forget":
        plans, rest, go_on = queue.Queue(), {}, threading.Semaphore(0)
    elif isinstance(order, dict):
        for_agents.turns += order["agent"]
    else:
        plans.put(order)
