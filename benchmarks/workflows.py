"""Steps of a counting loop, beside LangGraph, in memory and with SQLite.

python benchmarks/workflows.py
"""

import sqlite3
import tempfile
import time
import uuid
from pathlib import Path
from statistics import median
from typing import TypedDict

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, StateGraph

from ragkit.workflow import Event, Run, Start, Stop, Workflow

ROUNDS = 5


class Again(Event):
    pass


def count(event: Start | Again, run: Run) -> Again | Stop:
    run.state["left"] -= 1
    return Again() if run.state["left"] else Stop()


async def count_async(event: Start | Again, run: Run) -> Again | Stop:
    return count(event, run)


class Counting(TypedDict):
    left: int


def ours(node, storage):
    flow = Workflow([node], storage=storage)
    return lambda steps: flow.run({"left": steps})


def theirs(checkpointer):
    builder = StateGraph(Counting)
    builder.add_node("count", lambda state: {"left": state["left"] - 1})
    builder.add_edge(START, "count")
    builder.add_conditional_edges("count", lambda state: "count" if state["left"] else END)
    graph = builder.compile(checkpointer)
    # As in ragkit, a step is on disk before the next one starts.
    durability = {"durability": "sync"} if isinstance(checkpointer, SqliteSaver) else {}
    return lambda steps: graph.invoke(
        {"left": steps},
        {"recursion_limit": steps + 1, "configurable": {"thread_id": uuid.uuid4().hex}},
        **durability,
    )


def microseconds(run, steps: int) -> float:
    started = time.perf_counter()
    run(steps)
    return (time.perf_counter() - started) / steps * 1e6


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        connection = sqlite3.connect(Path(folder, "theirs.db"), check_same_thread=False)
        connection.execute("PRAGMA synchronous = FULL")
        contenders = {
            "ragkit, memory": ours(count, None),
            "ragkit, memory, async node": ours(count_async, None),
            "LangGraph, no checkpointer": theirs(None),
            "LangGraph, memory": theirs(InMemorySaver()),
            "ragkit, SQLite": ours(count, Path(folder, "ours.db")),
            "ragkit, SQLite, async node": ours(count_async, Path(folder, "ours.db")),
            "LangGraph, SQLite": theirs(SqliteSaver(connection)),
        }
        for steps, rounds in ((10, 10 * ROUNDS), (1_000, ROUNDS), (10_000, 1)):
            times = [[microseconds(run, steps) for run in contenders.values()] for _ in range(rounds)]
            for name, own in zip(contenders, zip(*times, strict=True), strict=True):
                print(f"{steps:6,} steps  {name:28}{median(own):8.0f} microseconds a step", flush=True)


if __name__ == "__main__":
    main()
