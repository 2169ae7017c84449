"""A compensable effect: the agent writes to a real SQLite database, and revert takes it back.

The agent is scripted, so this needs no key.
"""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import shepherd_ls as sp

scratch = tempfile.TemporaryDirectory()
project = Path(scratch.name, "project")
project.mkdir()


def sql(statement: str, *values: object) -> list[tuple]:
    with closing(sqlite3.connect(Path(scratch.name, "staging.db"))) as db, db:
        return db.execute(statement, values).fetchall()


def remove_customer(name: str) -> None:
    sql("DELETE FROM customers WHERE name = ?", name)


@sp.compensable(undo=remove_customer)
def add_customer(name: str) -> str:
    """Add a customer to the staging database."""
    sql("INSERT INTO customers VALUES (?)", name)
    return "Added."


sql("CREATE TABLE customers (name TEXT PRIMARY KEY)")
agent = sp.Scripted([{"tool": "add_customer", "input": {"name": n}} for n in ("north", "south")])

with sp.open(project) as ws:
    run = ws.run(prompt="Seed the staging database.", provider=agent, effects=[add_customer])
    print("After the run:", sql("SELECT name FROM customers"))
    run.revert(next(step.n for step in run.trace if step.kind == "tool"))
    print("After a revert to its first call:", sql("SELECT name FROM customers"))
    run.proposal.discard()
    print("After a discard:", sql("SELECT name FROM customers"))
