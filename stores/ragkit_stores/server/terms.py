"""Keyword terms as integers. This is a stored format."""

from collections import Counter
from functools import lru_cache
from itertools import chain

from ragkit.analysis import query_terms, word_terms, words
from ragkit_stores.keys import hashed


def term_counts(text: str) -> Counter[int]:
    return Counter(chain.from_iterable(map(_of_word, words(text))))


def query_counts(query: str) -> Counter[int]:
    return Counter(map(hashed, query_terms(query)))


@lru_cache(200_000)
def _of_word(word: bytes) -> tuple[int, ...]:
    return tuple(map(hashed, word_terms(word.decode())))
