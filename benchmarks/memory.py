"""Memory beside mem0, and as its store grows. LoCoMo is at github.com/snap-research/locomo.

pip install -r benchmarks/requirements.txt
python benchmarks/memory.py peers locomo10.json
python benchmarks/memory.py growth locomo10.json
"""

import argparse
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from multiprocessing import get_context
from pathlib import Path
from statistics import fmean, median

import numpy as np

from ragkit import Memory, Message, MiniLM
from ragkit.bench import Conversation, read_conversations

K, CALLS_A_TURN = 10, 20
MEASURES = ("add", "recall", "recall after an add")
TURNS_OF_OTHERS, TURNS_A_SESSION = 20, 500


def timed(call, *arguments, **options):
    started = time.perf_counter()
    return call(*arguments, **options), (time.perf_counter() - started) * 1000


class Ours:
    def __init__(self, folder: str) -> None:
        self.memory = Memory(folder)

    def add(self, message: Message, user: str, session: str) -> None:
        self.memory.add(message, user=user, session=session)

    def recall(self, question: str, user: str) -> set[str]:
        return {item.message_id for item in self.memory.recall(question, user=user, k=K)}


class Mem0:
    def __init__(self, store: str, folder: str) -> None:
        os.environ.update(MEM0_TELEMETRY="False", MEM0_DIR=folder)
        import mem0

        location = {"path": f"{folder}/vectors", "embedding_model_dims": 384}
        own = {"on_disk": True} if store == "qdrant" else {"distance_strategy": "cosine"}
        self.memory = mem0.Memory.from_config(
            {
                "embedder": {
                    "provider": "huggingface",
                    "config": {"model": "sentence-transformers/all-MiniLM-L6-v2"},
                },
                "vector_store": {"provider": store, "config": location | own},
                "llm": {"provider": "openai", "config": {"api_key": "never used, since infer is False"}},
                "history_db_path": f"{folder}/history.db",
            }
        )

    def add(self, message: Message, user: str, session: str) -> None:
        turn = {"role": "user", "content": f"{message.name}: {message.content}"}
        self.memory.add([turn], user_id=user, metadata={"turn": message.id}, infer=False)

    def recall(self, question: str, user: str) -> set[str]:
        found = self.memory.search(question, top_k=K, filters={"user_id": user}, threshold=0)
        return {item["metadata"]["turn"] for item in found["results"]}


def run(contender, conversations: list[Conversation]):
    """It pauses every few calls, and last yields its results."""
    adding, recalling, chatting, shares = [], [], [], []
    with tempfile.TemporaryDirectory() as folder:
        memory = contender(folder)
        for user, conversation in enumerate(conversations):
            for session, messages in conversation.sessions.items():
                adding += [timed(memory.add, message, str(user), session)[1] for message in messages]
                yield
            for number, asked in enumerate(conversation.questions):
                found, milliseconds = timed(memory.recall, asked.question, str(user))
                recalling.append(milliseconds)
                shares.append(len(found & asked.evidence) / len(asked.evidence))
                if number % CALLS_A_TURN == 0:
                    yield
        for number, asked in enumerate(conversation.questions):  # as in a chat, a recall follows a write
            memory.add(Message.user(asked.question, name="Ana"), str(user), "last")
            chatting.append(timed(memory.recall, asked.question, str(user))[1])
            if number % CALLS_A_TURN == 0:
                yield
    yield median(adding), median(recalling), median(chatting), fmean(shares)


def begin(*arguments) -> None:
    global running
    running = run(*arguments)


def go_on():
    return next(running)


def peers(conversations: list[Conversation]) -> None:
    """Each in a process of its own, taking turns, which cancels the machine's drift."""
    contenders = {"ragkit": Ours, **{f"mem0, {store}": partial(Mem0, store) for store in ("qdrant", "faiss")}}
    pools = {
        name: ProcessPoolExecutor(1, get_context("spawn"), begin, (each, conversations))
        for name, each in contenders.items()
    }
    results = {}
    while not any(results.values()):
        results = {name: pool.submit(go_on).result() for name, pool in pools.items()}
    for name, (*times, share) in results.items():
        shown = ", ".join(f"{measure} {time:.1f} ms" for measure, time in zip(MEASURES, times, strict=True))
        print(f"{name:14} {shown}, evidence recall@{K} {share:.3f}")
    ours = results.pop("ragkit")
    for column, name in enumerate(MEASURES):
        print(f"{name}: {min(result[column] for result in results.values()) / ours[column]:.1f}x the faster")


class Recycling(MiniLM):
    """Fills a store quickly: a text that comes again gets its vector again, a little changed."""

    def __init__(self) -> None:
        super().__init__()
        self.known, self.rng = {}, np.random.default_rng(0)

    def embed(self, texts, kind="passage"):
        if kind == "query":
            return super().embed(texts, kind)
        new = list(set(texts) - self.known.keys())
        self.known.update(zip(new, super().embed(new), strict=True))
        return [self.known[text] for text in texts] + self.rng.normal(0, 0.02, (len(texts), self.dimension))


def growth(conversations: list[Conversation]) -> None:
    said = [turn for each in conversations for turns in each.sessions.values() for turn in turns]
    supply = (replace(turn, id=str(number)) for number, turn in enumerate(cycle(said)))
    own, embedder = conversations[0], Recycling()

    def report(memory: Memory, label: str) -> None:
        recall = partial(memory.recall, user="ana")
        times = [timed(recall, asked.question)[1] for asked in own.questions * 2][len(own.questions) :]
        adding = [timed(memory.add, Message.user(f"Note {n} of {label}"), user="ana")[1] for n in range(30)]
        first, *later = (timed(memory.forget, user="ana", id=note.id)[1] for note in recall("Note", k=6))
        print(
            f"{label:22} {memory.store.count():8,} records   recall {median(times):.1f} ms, "
            f"p99 {np.percentile(times, 99):.1f}   add {median(adding):.1f} ms   "
            f"forget {median(later):.0f} ms, the first {first:.0f}",
            flush=True,
        )

    with tempfile.TemporaryDirectory() as folder, Memory(folder, embedder=embedder) as memory:
        for session, messages in own.sessions.items():
            memory.add(messages, user="ana", session=session)
        for users in range(2, 10_001):
            memory.add(islice(supply, TURNS_OF_OTHERS), user=str(users))
            if users in (10, 10_000):
                report(memory, f"{users:,} users")
    with tempfile.TemporaryDirectory() as folder, Memory(folder, embedder=embedder) as memory:
        for turns in range(TURNS_A_SESSION, 100_001, TURNS_A_SESSION):
            memory.add(islice(supply, TURNS_A_SESSION), user="ana", session=str(turns))
            if turns in (10_000, 100_000):
                report(memory, "one user")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["peers", "growth"])
    parser.add_argument("file", type=Path)
    arguments = parser.parse_args()
    {"peers": peers, "growth": growth}[arguments.what](read_conversations(arguments.file))
