"""Which words of a question name someone who has spoken."""

import numpy as np
import regex

from ragkit.analysis import STOP_WORDS
from ragkit.filters import Filter
from ragkit.memory.fields import NAMES
from ragkit.memory.layout import own
from ragkit.space import Space

WORD = regex.compile(r"(\w+)(?:['’]s\b)?")
_MAX_WORDS, _MAX_LOOKUPS, _MAX_KNOWN = 200, 4, 10_000


def name_words(name: str) -> list[str]:
    return list(WORD.findall(name))


class Speakers:
    def __init__(self, space: Space) -> None:
        self._space = space
        # The same few people are asked about again and again. One who is gone only leaves a word unsearched.
        self._known: dict[tuple[Filter, str], str] = {}

    def named_in(self, text: str, visible: Filter) -> set[str]:
        words = name_words(text)[:_MAX_WORDS]
        # Past the first word, capitals mark the names, even Will. Without any, every word may be one.
        marked = {word for word in words[1:] if not word.islower() and word != "I"}
        unmarked = {word for word in (words[:1] if marked else words) if word.casefold() not in STOP_WORDS}
        speakers = self._look_up({word.casefold() for word in marked | unmarked}, visible)
        return {
            word
            for word in marked | unmarked
            # Someone who uses capitals means no Bill by "bill".
            if (speaker := speakers.get(word.casefold()))
            and (not word.islower() or text.islower() or word in speaker)
        }

    def clear(self) -> None:
        self._known.clear()

    def _look_up(self, words: set[str], visible: Filter) -> dict[str, str]:
        found = {word: speaker for word in words if (speaker := self._known.get((visible, word)))}
        for _ in range(_MAX_LOOKUPS):
            if not (unknown := words - found.keys()):
                break
            anywhere = np.ones(self._space.embedder.dimension, np.float32)  # a search stops at one match
            if not (hits := self._space.store.search(anywhere, 1, visible & NAMES.any_of(unknown))):
                break
            if len(self._known) > _MAX_KNOWN:
                self.clear()
            for word in unknown.intersection(own(hits[0])["names"]):
                found[word] = self._known[visible, word] = own(hits[0])["speaker"]
        return found
