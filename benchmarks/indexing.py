"""Indexing, embedding and a one-shot search, beside sentence-transformers with FAISS, in one run.

apt-get install python3.11-doc
python benchmarks/indexing.py /usr/share/doc/python3.11/html/_sources
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import faiss
import numpy as np
from sentence_transformers import SentenceTransformer

from ragkit import MiniLM, open_store

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
QUESTION = "How do I read a gzip file line by line?"
# With local_files_only, its quickest start: it makes no network call either.
PEER_SEARCH = f"""
import json, sys, faiss
from sentence_transformers import SentenceTransformer
vector = SentenceTransformer("{MODEL}", local_files_only=True).encode([sys.argv[2]])
_, rows = faiss.read_index(sys.argv[1] + "/peer.faiss").search(vector, 5)
texts = json.load(open(sys.argv[1] + "/peer.json"))
print([texts[row] for row in rows[0]])
"""


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def compare(
    name: str,
    ours: Callable[[], object],
    theirs: Callable[[], object],
    rounds: int,
    its_name: str = "sentence-transformers",
) -> None:
    """In turns, so that a busy moment on the machine costs both alike."""
    times = [(seconds(ours), seconds(theirs)) for _ in range(rounds)]
    mine, peer = map(median, zip(*times, strict=True))
    each = ", ".join(f"{other:.1f} / {own:.1f}" for own, other in times)
    print(f"{name}: {mine:.2f} s, {its_name} {peer:.2f} s, {peer / mine:.2f}x (rounds: {each})", flush=True)


def python(*arguments: object) -> str:
    return subprocess.run(
        [sys.executable, *map(str, arguments)], check=True, capture_output=True, text=True
    ).stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("documents", type=Path)
    parser.add_argument("--store", type=Path, help="a new folder in which to keep the index")
    parser.add_argument("--chunks", type=int, default=512, help="how many to time the embedders on")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        location = arguments.store or Path(folder, "store")
        peer, embedder = SentenceTransformer(MODEL), MiniLM()
        for model in (peer.encode, embedder.embed):
            model([QUESTION])

        def index() -> None:
            print(python("-m", "ragkit", "index", arguments.documents, "--store", location), end="")

        first, second = seconds(index), seconds(index)
        with open_store(location) as store:
            records = list(store.scan(vectors=True))
        print(f"{len(records):,} chunks in {first:.1f} s; again in {second:.2f} s, {second / first:.2%}")

        texts = [record.text for record in records]
        sample = random.Random(0).sample(texts, min(arguments.chunks, len(texts)))
        compare(
            f"Embedding {len(sample)} chunks", lambda: embedder.embed(sample), lambda: peer.encode(sample), 3
        )

        flat = faiss.IndexFlatIP(embedder.dimension)
        flat.add(np.array([record.vector for record in records]))
        faiss.write_index(flat, f"{folder}/peer.faiss")
        Path(folder, "peer.json").write_text(json.dumps(texts))
        compare(
            "One-shot search",
            lambda: python("-m", "ragkit", "search", QUESTION, "--store", location),
            lambda: python("-c", PEER_SEARCH, folder, QUESTION),
            5,
        )


if __name__ == "__main__":
    main()
