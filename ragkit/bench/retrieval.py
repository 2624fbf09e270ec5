"""Score each mode of search on questions whose relevant documents are known, in BEIR's layout."""

import csv
import math
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, median
from typing import get_args

from ragkit.documents import Document
from ragkit.errors import InputError
from ragkit.index import Index, Mode
from ragkit.index.steps import PerSource
from ragkit.jsonfile import read_json


@dataclass(frozen=True)
class Labelled:
    documents: dict[str, str]
    questions: dict[str, str]
    gains: dict[str, dict[str, float]]
    """For each question that has any, how relevant each of its documents is."""

    @classmethod
    def load(cls, folder: Path, split: str = "test") -> "Labelled":
        documents, questions = _texts(folder / "corpus.jsonl"), _texts(folder / "queries.jsonl")
        gains: dict[str, dict[str, float]] = defaultdict(dict)
        for question, document, gain in _labels(labels := folder / "qrels" / f"{split}.tsv"):
            if not questions.get(question):
                raise InputError(f"{labels} has labels for the query {question!r}, which has no text")
            if gain > 0:
                gains[question][document] = gain
        if not gains:
            raise InputError(f"{labels} names no relevant document")
        if not any(document in documents for relevant in gains.values() for document in relevant):
            raise InputError(f"no relevant document in {labels} is an _id in corpus.jsonl")
        return cls(documents, questions, dict(gains))

    def add_to(self, index: Index) -> None:
        index.add(Document(id, text, headings=False) for id, text in self.documents.items())


@dataclass(frozen=True)
class RetrievalResult:
    mode: str
    ndcg: float
    recall: float
    p50_ms: float


def measure_retrieval(index: Index, labelled: Labelled, k: int = 10) -> Iterator[RetrievalResult]:
    """A document ranks as its best chunk."""
    for mode in get_args(Mode):
        ndcgs, recalls, seconds = [], [], []
        for question, gains in labelled.gains.items():
            started = time.perf_counter()
            hits = index.search(
                labelled.questions[question], k, mode=mode, steps=[*index.steps, PerSource(1)]
            )
            seconds.append(time.perf_counter() - started)
            ranking = [hit.source for hit in hits]
            ndcgs.append(ndcg(ranking, gains, k))
            recalls.append(len(gains.keys() & ranking) / len(gains))
        yield RetrievalResult(mode, fmean(ndcgs), fmean(recalls), median(seconds) * 1000)


def ndcg(ranking: list[str], gains: dict[str, float], k: int) -> float:
    def discounted(values: list[float]) -> float:
        return sum(gain / math.log2(rank + 2) for rank, gain in enumerate(values[:k]))

    return discounted([gains.get(id, 0) for id in ranking]) / discounted(sorted(gains.values(), reverse=True))


def _texts(path: Path) -> dict[str, str]:
    try:
        return {
            str(row["_id"]): f"{row.get('title') or ''} {row['text'] or ''}".strip()
            for row in read_json(path)
        }
    except (KeyError, TypeError):
        raise InputError(f'each line of {path} must be JSON such as {{"_id": "1", "text": "..."}}') from None


def _labels(path: Path) -> Iterator[tuple[str, str, float]]:
    """A row that does not end in a number is a header, if no label has come yet."""
    lines, any_yet = path.read_text("utf-8-sig", "replace").splitlines(), False
    separator = max("\t,; ", key=lambda each: sum(line.strip().count(each) == 2 for line in lines))
    for number, row in enumerate(csv.reader(lines, delimiter=separator), 1):
        try:
            question, document, gain = filter(None, map(str.strip, row))
            if not math.isfinite(float(gain)):
                raise ValueError(gain)
            yield question, document, float(gain)
            any_yet = True
        except ValueError:
            if any_yet and "".join(row).strip():
                raise InputError(
                    f"{path}, line {number}: expected a query's id, a document's id and a score"
                ) from None
