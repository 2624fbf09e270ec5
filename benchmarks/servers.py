"""The server stores, each in a scratch collection.

pip install ".[postgres,qdrant,chroma]" -r benchmarks/requirements.txt
python benchmarks/servers.py postgresql://localhost/db --data corpus/    # beside langchain-postgres
python benchmarks/servers.py chroma://localhost:8000 --data corpus/      # beside the time in the bare client
python benchmarks/servers.py qdrant://localhost:6333 --data corpus/      # likewise
"""

import argparse
import secrets
import tempfile
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path
from statistics import median

from rich.console import Console

from ragkit import open_store
from ragkit.bench import Contender, Corpus, Query, Workload, compare_stores, display, measure
from ragkit.store import store_class


class LangChainPostgres(Contender):
    """Its PGVector class, which inserts a batch in one statement. By default it has no vector index."""

    name = "langchain-postgres"

    def __init__(self, url: str, dimension: int) -> None:
        self.url, self.dimension = f"postgresql+psycopg://{url.partition('://')[2]}", dimension
        self.collection = f"scratch-{secrets.token_hex(8)}"

    def open(self) -> None:
        from langchain_core.embeddings import FakeEmbeddings
        from langchain_postgres import PGVector

        unused = FakeEmbeddings(size=self.dimension)
        self.store = PGVector(
            unused, connection=self.url, collection_name=self.collection, embedding_length=self.dimension
        )

    def build(self, batches, dimension: int) -> None:
        self.open()
        for records, vectors in batches:
            self.store.add_embeddings(
                [record.text for record in records],
                vectors.tolist(),
                [record.metadata for record in records],
                [f"{self.collection}/{record.id}" for record in records],
            )

    def search(self, query: Query, k: int, effort: None) -> list[int]:
        conditions, parts = query.conditions, []
        if conditions.equal:
            parts.append({conditions.equal[0]: {"$eq": conditions.equal[1]}})
        if conditions.unequal:
            parts.append({conditions.unequal[0]: {"$ne": conditions.unequal[1]}})
        if conditions.price:
            parts.append({"price": {"$between": [conditions.price[0], conditions.price[1] - 1]}})
        if conditions.tags:
            parts.append({"$or": [{"tags": {"$like": f'%"{tag}"%'}} for tag in conditions.tags]})
        found = self.store.similarity_search_by_vector(
            query.vector.tolist(), k, {"$and": parts} if parts else None
        )
        return [int(document.id.partition("/")[2]) for document in found]

    def close(self) -> None:
        del self.store


def beside_langchain(url: str, workload: Workload) -> None:
    (ours,) = compare_stores([url], workload, threads=2)
    peer = LangChainPostgres(url, workload.dimension)
    try:
        theirs = measure(peer, workload, threads=2)
    finally:
        peer.open()
        peer.store.delete_collection()
    Console(width=120).print(*display.tables([replace(ours, store="ragkit"), theirs]))
    print(f"Loading is {theirs.build_seconds / ours.build_seconds:.2f}x as fast")


def beside_the_client(url: str, workload: Workload) -> None:
    """The bare client's time is that of the upserts and queries that the store hands it. All else is ours."""
    requests: Counter[str] = Counter()
    in_client = [0.0]

    def timed(call, *arguments) -> tuple[float, float, object]:
        in_client[0], started = 0.0, time.perf_counter()
        result = call(*arguments)
        return time.perf_counter() - started, in_client[0], result

    with store_class(url).scratch(url) as location, open_store(location) as store:
        ask = store._ask

        def ask_and_time(method, *arguments, **options):
            requests[method] += 1
            started = time.perf_counter()
            answer = ask(method, *arguments, **options)
            in_client[0] += (time.perf_counter() - started) * (method in ("upsert", "query", "query_points"))
            return answer

        def search(query: Query) -> float:
            hits = store.search(query.vector, workload.k, query.conditions.filter())
            return len(query.best.intersection(int(hit.id) for hit in hits)) / query.expected

        store._ask = ask_and_time
        total, bare = map(
            sum, zip(*[timed(store.upsert, *batch)[:2] for batch in workload.batches()], strict=True)
        )
        print(f"load {total:.1f} s, in the client {bare:.1f} s, +{total / bare - 1:.1%}", dict(requests))
        for shape, queries in workload.shapes.items():
            search(queries[0])
            requests.clear()
            totals, bares, recalls = zip(*(timed(search, query) for query in queries), strict=True)
            own = median(map(float.__sub__, totals, bares))
            print(
                f"{shape:16} {median(totals) * 1000:7.1f} ms, ours {own * 1000:.2f} ms, "
                f"+{own / median(bares):.1%}, "
                f"recall {sum(recalls) / len(recalls):.3f}, {requests.total() / len(queries):.1f} requests",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url")
    parser.add_argument("--data", help="as for `ragkit bench stores`; without it the vectors are synthetic")
    parser.add_argument("--size", type=int, default=100_000)
    parser.add_argument("--queries", type=int, default=30)
    arguments = parser.parse_args()
    size = arguments.size + arguments.queries
    corpus = Corpus.load(arguments.data) if arguments.data else Corpus.generated(size)
    corpus = replace(corpus, texts=corpus.texts[-size:], vectors=corpus.vectors[-size:])
    with tempfile.TemporaryDirectory() as folder:
        workload = Workload.prepare(corpus, Path(folder), queries=arguments.queries)
        print(f"{workload.size:,} vectors ({workload.description})")
        (beside_langchain if arguments.url.startswith("postgres") else beside_the_client)(
            arguments.url, workload
        )


if __name__ == "__main__":
    main()
