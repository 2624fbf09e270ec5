"""Filters as Qdrant's."""

from typing import Any

from qdrant_client import models

from ragkit_stores.server.shadows import Translator

TOKENS = "tokens"
_RANGE_NAMES = {"<": "lt", "<=": "lte", ">": "gt", ">=": "gte"}


class QdrantFilter(Translator[models.Filter]):
    def __init__(self) -> None:
        self.bounds: set[str] = set()
        """Those that the filter compares, each of which needs a payload index."""

    def all_of(self, parts: list[Any]) -> models.Filter:
        return models.Filter.model_construct(must=parts)

    def any_of(self, parts: list[Any]) -> models.Filter:
        return models.Filter.model_construct(should=parts)

    def holds(self, tokens: list[int], wanted: bool) -> models.Filter:
        held = [models.FieldCondition(key=TOKENS, match=models.MatchAny(any=tokens))]
        return self.all_of(held) if wanted else models.Filter.model_construct(must_not=held)

    def compare(self, bound: str, comparison: str, value: int) -> models.Filter:
        self.bounds.add(bound)
        return self.all_of(
            [models.FieldCondition(key=bound, range=models.Range(**{_RANGE_NAMES[comparison]: value}))]
        )
