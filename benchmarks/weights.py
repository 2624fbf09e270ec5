"""Compare the default embedder's int8 and fp32 weights by nDCG@10, one vector a document.

    python benchmarks/weights.py scifact/ nfcorpus/ cranfield/

Each folder is in the layout of BEIR (https://github.com/beir-cellar/beir), which publishes such sets.
"""

import csv
import json
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

from ragkit.embedders import MiniLM


def read_texts(path: Path) -> dict[str, str]:
    with path.open() as lines:
        rows = map(json.loads, lines)
        return {row["_id"]: f"{row.get('title', '')} {row['text']}".strip() for row in rows}


def read_labels(folder: Path) -> dict[str, dict[str, int]]:
    labels: dict[str, dict[str, int]] = defaultdict(dict)
    with (folder / "qrels/test.tsv").open() as lines:
        for row in csv.DictReader(lines, delimiter="\t"):
            labels[row["query-id"]][row["corpus-id"]] = max(0, int(row["score"]))
    return labels


def ndcg(ranking: list[str], gains: dict[str, int]) -> float:
    def discounted(values: list[int]) -> float:
        return float(sum(gain / np.log2(rank + 2) for rank, gain in enumerate(values[:10])))

    return discounted([gains.get(id, 0) for id in ranking]) / discounted(sorted(gains.values(), reverse=True))


def main() -> None:
    for folder in map(Path, sys.argv[1:]):
        documents, queries = read_texts(folder / "corpus.jsonl"), read_texts(folder / "queries.jsonl")
        labels, ids = read_labels(folder), list(documents)
        for weights in ("int8", "fp32"):
            embedder = MiniLM(weights)
            asked = embedder.embed([queries[id] for id in labels], "query")
            best = np.argsort(-asked @ embedder.embed(list(documents.values())).T)[:, :10]
            scores = [
                ndcg([ids[row] for row in rows], gains)
                for rows, gains in zip(best, labels.values(), strict=True)
            ]
            print(f"{folder.name:12} {weights}  nDCG@10 {np.mean(scores):.4f}", flush=True)


if __name__ == "__main__":
    main()
