"""A turn with one tool call and stored history, against an instant model on loopback, beside two peers.

python benchmarks/agents.py
"""

import http.client
import json
import multiprocessing
import os
import sqlite3
import tempfile
import time
from http.server import ThreadingHTTPServer
from pathlib import Path
from statistics import median

import langchain.agents
import openai
import pydantic_ai
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver
from pydantic_ai.messages import ModelMessagesTypeAdapter

from instant_model import InstantModel
from ragkit import Agent, Message
from ragkit.agent import Session, SqlMessageStore

SESSIONS, TURNS, QUESTION = 60, 10, "What is 1 + 2?"


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def bare(port: int):
    connection = http.client.HTTPConnection("127.0.0.1", port)

    def turn(session):
        for role in ("user", "tool"):
            connection.request("POST", "/", json.dumps({"messages": [{"role": role}]}).encode())
            connection.getresponse().read()
        return "It is 3."

    return turn


def sdk_alone():
    """All three use this SDK. What a turn takes beyond its two least requests is the framework's own time."""
    create = openai.OpenAI().chat.completions.create

    def turn(session):
        answers = [create(model="instant", messages=[{"role": role}]) for role in ("user", "tool")]
        return answers[-1].choices[0].message.content

    return turn


def ours(file: Path, archived: int = 0):
    agent, history = Agent("openai:instant", tools=[add], storage=file), SqlMessageStore(file)
    for session in range(SESSIONS):
        id, old = (
            Session(agent.name, "ana", str(session)).id,
            [Message.user(QUESTION) for _ in range(archived)],
        )
        history.save(id, old)
        history.archive(id, [message.id for message in old])
    return lambda session: agent.chat(QUESTION, user="ana", session=session).text


def langgraph(file: Path, durability: str):
    saver = SqliteSaver(sqlite3.connect(file, check_same_thread=False))
    agent = langchain.agents.create_agent(ChatOpenAI(model="instant"), [add], checkpointer=saver)

    def turn(session):
        config = {"configurable": {"thread_id": session}}
        state = agent.invoke({"messages": [("user", QUESTION)]}, config, durability=durability)
        return state["messages"][-1].content

    return turn


def pydantic(file: Path):
    """It has no store, so each turn's messages are kept in one row of SQLite."""
    agent, database = pydantic_ai.Agent("openai-chat:instant", tools=[add]), sqlite3.connect(file)
    database.executescript("PRAGMA journal_mode = WAL; CREATE TABLE turns (session, messages)")

    def turn(session):
        rows = database.execute("SELECT messages FROM turns WHERE session = ?", (session,))
        history = [message for (row,) in rows for message in ModelMessagesTypeAdapter.validate_json(row)]
        result = agent.run_sync(QUESTION, message_history=history)
        with database:
            database.execute("INSERT INTO turns VALUES (?, ?)", (session, result.new_messages_json()))
        return result.output

    return turn


def main() -> None:
    server = ThreadingHTTPServer(("127.0.0.1", 0), InstantModel)
    multiprocessing.get_context("fork").Process(target=server.serve_forever, daemon=True).start()
    os.environ.update(OPENAI_BASE_URL=f"http://127.0.0.1:{server.server_port}/v1", OPENAI_API_KEY="none")
    with tempfile.TemporaryDirectory() as folder:
        contenders = {
            "two bare requests": bare(server.server_port),
            "two requests by the SDK": sdk_alone(),
            "ragkit": ours(Path(folder, "a")),
            "ragkit, 5,000 archived a session": ours(Path(folder, "b"), 5_000),
            "LangGraph": langgraph(Path(folder, "c"), "async"),
            "LangGraph, storing only at the end": langgraph(Path(folder, "d"), "exit"),
            "pydantic-ai": pydantic(Path(folder, "e")),
        }
        times = {(name, turn): [] for name in contenders for turn in range(TURNS)}
        for session in range(SESSIONS):
            for name, take_turn in contenders.items():
                for turn in range(TURNS):
                    started = time.perf_counter()
                    assert take_turn(str(session)) == "It is 3."
                    times[name, turn].append((time.perf_counter() - started) * 1000)
    medians = {name: [median(times[name, turn]) for turn in range(TURNS)] for name in contenders}
    floor = median(medians["two requests by the SDK"])
    print(f"Milliseconds: the first turn, turn {TURNS}, the median turn, and that less the SDK's time")
    for name, own in medians.items():
        print(f"{name:36}{own[0]:7.1f}{own[-1]:7.1f}{median(own):7.1f}{median(own) - floor:7.1f}")


if __name__ == "__main__":
    main()
