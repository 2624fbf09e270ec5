"""Compare the default embedder's int8 and fp32 weights by nDCG@10, one vector a document.

    python benchmarks/weights.py scifact/ nfcorpus/ cranfield/

Each folder is in the layout of BEIR (https://github.com/beir-cellar/beir), which publishes such sets.
"""

import sys
from pathlib import Path

import numpy as np

from ragkit.bench.retrieval import Labelled, ndcg
from ragkit.embedders import MiniLM


def main() -> None:
    for folder in map(Path, sys.argv[1:]):
        labelled = Labelled.load(folder)
        documents, queries, labels = labelled.documents, labelled.questions, labelled.gains
        ids = list(documents)
        for weights in ("int8", "fp32"):
            embedder = MiniLM(weights)
            asked = embedder.embed([queries[id] for id in labels], "query")
            best = np.argsort(-asked @ embedder.embed(list(documents.values())).T)[:, :10]
            scores = [
                ndcg([ids[row] for row in rows], gains, 10)
                for rows, gains in zip(best, labels.values(), strict=True)
            ]
            print(f"{folder.name:12} {weights}  nDCG@10 {np.mean(scores):.4f}", flush=True)


if __name__ == "__main__":
    main()
