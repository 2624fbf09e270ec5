"""The server under 100 streams at once, and what HTTP adds to a search.

python benchmarks/serving.py documents/
"""

import argparse
import asyncio
import http.client
import json
import multiprocessing
import socket
import tempfile
import time
from pathlib import Path
from statistics import median, quantiles

import aiohttp
import psutil
import uvicorn
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Mount, Route

from ragkit import Agent, Index, Memory, Message
from ragkit.events import Searched, listening
from ragkit.providers import Provider, Response
from ragkit.server import Caller, create_app

WORDS, PAUSE, SEARCHES = 100, 0.02, 1000


def answer_to(said: str) -> list[str]:
    return [f"{said.split()[-1]}/{number} " for number in range(WORDS)]


class SteadyModel(Provider):
    """Each of its words names the question that it answers."""

    model = "steady"

    async def respond(self, request):
        return Response(Message.assistant("".join(answer_to(request.messages[-1].content))))

    async def respond_streaming(self, request):
        for word in answer_to(request.messages[-1].content):
            await asyncio.sleep(PAUSE)
            yield word
        yield await self.respond(request)


def serve(folder: Path, port: int, with_memory: bool) -> None:
    index, searches = Index(folder / "kb"), []
    parts = {"knowledge": index, "memory": Memory(folder / "memory")} if with_memory else {}
    agent = Agent(SteadyModel(), storage=folder / f"{port}.db", **parts)

    async def bare(request):
        return JSONResponse(await request.json())

    async def own_times(request):
        return JSONResponse(searches[-SEARCHES:])

    app = create_app(lambda request: Caller(request.headers["user"]), index=index, agent=agent)
    routes = [Route("/bare", bare, methods=["POST"]), Route("/times", own_times), Mount("/", app)]
    with listening(Searched, lambda event: searches.append(event.seconds)):
        uvicorn.run(Starlette(routes=routes), port=port, log_level="warning")


def time_search(port: int, queries: list[str]) -> None:
    connection = http.client.HTTPConnection("127.0.0.1", port)

    def seconds(path: str, query: str) -> float:
        started = time.perf_counter()
        connection.request(
            "POST", path, json.dumps({"query": query}), {"content-type": "application/json", "user": "a"}
        )
        assert (response := connection.getresponse()).read() and response.status == 200
        return time.perf_counter() - started

    bare, whole = zip(
        *((seconds("/bare", query), seconds("/search", query)) for query in queries), strict=True
    )
    connection.request("GET", "/times")
    calls = json.load(connection.getresponse())
    added = [total - call for total, call in zip(whole, calls, strict=True)]
    for name, times in {
        "Index.search": calls,
        "over HTTP": whole,
        "added": added,
        "a bare route": bare,
    }.items():
        print(
            f"{name:14}median {median(times) * 1000:.2f} ms, p99 {quantiles(times, n=100)[-1] * 1000:.2f} ms"
        )


async def soak(port: int, server: psutil.Process, streams: int, seconds: float) -> None:
    deadline, durations, megabytes = time.monotonic() + seconds, [], []

    async def converse(user: str) -> None:
        said = []
        while time.monotonic() < deadline:
            said.append(f"Tell me of {user}.{len(said)}")
            body = {"threadId": "shared-name", "messages": [{"role": "user", "content": said[-1]}]}
            started = time.monotonic()
            async with client.post("/chat/ag-ui", json=body, headers={"user": user}) as response:
                events = [
                    json.loads(line[6:]) async for line in response.content if line.startswith(b"data: ")
                ]
            durations.append(time.monotonic() - started)
            assert [event["delta"] for event in events if "delta" in event] == answer_to(said[-1])
            assert events[-1]["outcome"] == {"type": "success"}
        async with client.get("/history?session=shared-name", headers={"user": user}) as response:
            stored = [message["content"] for message in (await response.json())["messages"]]
        assert stored == [text for each in said for text in (each, "".join(answer_to(each)))]

    async def watch() -> None:
        for _ in range(6):
            await asyncio.sleep(seconds / 6)
            megabytes.append(round(server.memory_info().rss / 1e6))

    async with aiohttp.ClientSession(
        f"http://127.0.0.1:{port}", connector=aiohttp.TCPConnector(limit=0)
    ) as client:
        await asyncio.gather(watch(), *(converse(f"user{number}") for number in range(streams)))
    print(f"{len(durations):,} turns, none lost or crossed; a median of {median(durations):.2f} s", end=" ")
    print(f"against the model's {WORDS * PAUSE:.2f} s; MB at each sixth of the run: {megabytes}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("documents", type=Path)
    parser.add_argument("--streams", type=int, default=100)
    parser.add_argument("--seconds", type=float, default=60)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        with Index(Path(folder, "kb")) as index:
            index.add(arguments.documents)
            texts = [record.text for record in index.store.scan()]
        queries = [" ".join(texts[at % len(texts)].split()[:8]) for at in range(SEARCHES)]
        print(f"{len(texts):,} chunks")
        for with_memory in (False, True):
            with socket.create_server(("127.0.0.1", 0)) as free:
                port = free.getsockname()[1]
            given = (Path(folder), port, with_memory)
            server = multiprocessing.get_context("spawn").Process(target=serve, args=given, daemon=True)
            server.start()
            while server.is_alive() and not psutil.Process(server.pid).net_connections("tcp"):
                time.sleep(0.1)
            if not with_memory:
                time_search(port, queries)
            print("With knowledge and memory:" if with_memory else "With history alone:", end=" ")
            asyncio.run(soak(port, psutil.Process(server.pid), arguments.streams, arguments.seconds))
            server.terminate()
            server.join()


if __name__ == "__main__":
    main()
