"""BM25 over Chroma, whose server finds documents that hold a string but does not rank them.

A record's document is its terms, with a space on either side of each. This is a stored format.
"""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from ragkit.analysis import terms
from ragkit_stores.bm25 import rarity, saturated
from ragkit_stores.chroma.filters import joined


def document_of(text: str) -> str:
    return f" {' '.join(terms(text))} "


def holding_any(wanted: Counter[str]) -> dict[str, Any]:
    return joined("$or", [{"$contains": f" {term} "} for term in wanted])


def rank(
    wanted: Counter[str], documents: Mapping[str, str], size: int, usual_length: float
) -> dict[str, float]:
    """The score of each id whose document holds a term, best first."""
    found = {}
    for id, document in documents.items():
        listed = document.split()
        if counts := Counter(filter(wanted.__contains__, listed)):
            found[id] = counts, len(listed) / (usual_length or 1)
    holding = Counter(term for counts, _ in found.values() for term in counts)
    weights = {term: wanted[term] * rarity(count, max(size, count)) for term, count in holding.items()}
    scores = {
        id: sum(weights[term] * saturated(count, length) for term, count in counts.items())
        for id, (counts, length) in found.items()
    }
    return dict(sorted(scores.items(), key=lambda item: -item[1]))
