"""POST /search."""

import re
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field

from ragkit.analysis import query_terms, word_terms
from ragkit.bridge import in_thread
from ragkit.filters import Where, every, parse
from ragkit.index import Index, Mode
from ragkit.server.http import Asked, Body, Handler
from ragkit.streaming.bodies import parsed

MAX_K = 100

# Without the punctuation around it. Scripts that put no spaces between words go a character at a time.
_WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u9fff]|\w[^\W\u3040-\u9fff]*")


class Search(Body):
    query: str
    k: Annotated[int, Field(ge=1, le=MAX_K)] = 10
    where: str | dict[str, Any] | None = None
    mode: Mode = "hybrid"
    highlight: bool = False


@dataclass(frozen=True)
class SearchRoutes:
    index: Index
    where: Where

    def handlers(self) -> dict[str, Handler]:
        return {"POST /search": self.search}

    async def search(self, asked: Asked) -> dict[str, Any]:
        return await in_thread(self._search, parsed(Search, asked.body), asked.caller.where)

    def _search(self, search: Search, callers: Where) -> dict[str, Any]:
        allowed = every([parse(self.where), parse(callers)])
        hits = self.index.search(
            search.query, search.k, every([allowed, parse(search.where)]), mode=search.mode
        )
        wanted = set(query_terms(search.query)) if search.highlight else None
        shown = [
            hit.to_dict() | ({} if wanted is None else {"pieces": _pieces(hit.text, wanted)}) for hit in hits
        ]
        return {"hits": shown, "notes": [] if hits else self.index.diagnose(search.where, within=allowed)}


def _pieces(text: str, wanted: set[str]) -> list[str]:
    """The text, cut so that every second piece is a word of the query."""
    pieces, start = [], 0
    for word in _WORD.finditer(text):
        if wanted.intersection(word_terms(word[0])):
            pieces += [text[start : word.start()], word[0]]
            start = word.end()
    return [*pieces, text[start:]]
