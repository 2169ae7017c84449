"""A loopback model for the editor's tests. Prints its URL, then reads one plan from each line.

A plan is a list of turns. A request that continues no plan waits for the next one, so a test
decides when the agent gets to work.
"""

import json
import queue
import sys

from tests.kit.messages import MessagesServer

plans = queue.Queue()
rest = {}


def calls(content):
    return json.dumps([block["input"] for block in content if block["type"] == "tool_use"])


def answer(body):
    server.turns.append(answer)
    print(json.dumps(body["messages"]), flush=True)
    last = [each["content"] for each in body["messages"] if each["role"] == "assistant"][-1:]
    turn, *later = (last and rest.pop(calls(last[0]), None)) or plans.get()
    if later:
        rest[calls(turn["content"])] = later
    return turn


server = MessagesServer()
server.turns += [answer] * 8
print(server.url, flush=True)
for line in sys.stdin:
    plans.put(json.loads(line))
