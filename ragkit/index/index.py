"""`Index`: documents in, passages out."""

import os
import time
from collections.abc import Iterable, Mapping, Sequence, Sized
from contextlib import closing
from itertools import chain, islice
from typing import Any, Literal, get_args

from ragkit.chunking import Chunker, TextChunker, fitted
from ragkit.counts import check_count
from ragkit.documents import Document
from ragkit.embedders import EmbedderLike
from ragkit.errors import InputError
from ragkit.events import IndexingStarted, Searched, emit
from ragkit.filters import Filter, Where, every, parse
from ragkit.fusion import hybrid_search
from ragkit.index import layout
from ragkit.index.fingerprints import configuration
from ragkit.index.folders import Selection
from ragkit.index.layout import SOURCE, Passage
from ragkit.index.readers import Shelf
from ragkit.index.report import Report
from ragkit.index.sources import PathLike, by_source, existing, resolve
from ragkit.index.steps import Search, Step, refine
from ragkit.index.summary import MAX_NOTES, Summary, mismatches
from ragkit.index.update import Update
from ragkit.index.vectors import VectorSupply
from ragkit.metadata import text_problem
from ragkit.reader import Readers
from ragkit.space import InSpace, Space
from ragkit.store import Location, Store, check_query

Mode = Literal["hybrid", "vector", "keyword"]


class Index(InSpace):
    """A searchable set of documents in a folder (made if missing), at a store URL, or in a Store.

    `namespace` confines sources, search and removal to one tenant. With no `embedder`, the store's recorded
    one is used, or MiniLM for a new store. `steps` refine each search that names none of its own.
    """

    def __init__(
        self,
        location: Location | Store,
        *,
        namespace: str | None = None,
        readers: Readers | None = None,
        chunker: Chunker | None = None,
        embedder: EmbedderLike | None = None,
        steps: Sequence[Step] = (),
        create: bool = True,
    ) -> None:
        if namespace is not None and (
            not isinstance(namespace, str) or not namespace or text_problem(namespace)
        ):
            raise InputError(f"a namespace must be a string of text that is not empty, not {namespace!r}")
        self.namespace = namespace
        self._scope = layout.in_namespace(namespace)
        self._chunks = self._scope & layout.IS_CHUNK
        self._chunker = chunker or TextChunker()
        self._chunker_fingerprint = configuration(self._chunker)
        self._shelf = None if readers is None else Shelf(readers)
        self.steps = _checked(steps)
        self._space = Space(location, "index", embedder, create=create)

    def add(
        self,
        what: PathLike | Document | Iterable[PathLike | Document],
        *,
        metadata: Mapping[str, Any] | None = None,
        reader_options: Mapping[str, Any] | None = None,
    ) -> Report:
        """Index files, folders or Documents, doing only the work that is needed.

        `metadata` replaces what each source was given before; None keeps it. So do `reader_options`, such as
        `text_fields`. Files that have left an added folder leave the index. A source that fails keeps its old
        version, and is in the report's `failed`.
        """
        given = None if metadata is None else layout.check_metadata(metadata)
        paths, documents = _sort_out(what)
        report = Report()
        selection = Selection([existing(path) for path in paths], self.store, self._scope, report)
        in_memory = by_source(documents, dict(metadata or {}))
        files = []
        if paths:
            self._shelf = self._shelf or Shelf(None)
            if reader_options is not None:
                self._shelf.check(reader_options)
            files = selection.files(self._shelf, reader_options)
        emit(IndexingStarted(len(files) + len(in_memory) if isinstance(in_memory, Sized) else None))
        self._space.claim()
        split = fitted(self._chunker, self.embedder)
        chunking = f"{self._chunker_fingerprint} {self.embedder.max_tokens}"
        with closing(VectorSupply(self.store, self._scope, self.embedder)) as supply:
            update = Update(self.store, self.namespace, split, chunking, supply, given, report)
            update.run(chain(files, in_memory))
        # Last, so that a renamed file finds its vectors under its old name.
        selection.remove_deleted()
        return report

    def search(
        self,
        query: str,
        k: int = 10,
        where: Where = None,
        *,
        mode: Mode = "hybrid",
        paths: Iterable[PathLike] | None = None,
        steps: Sequence[Step] | None = None,
    ) -> list[Passage]:
        """The best `k` passages that match `where` and, if given, lie in the files or folders of `paths`."""
        started = time.perf_counter()
        if mode not in get_args(Mode):
            raise InputError(f"mode must be one of {', '.join(get_args(Mode))}, not {mode!r}")
        query, k = check_question(query), check_count("k", k)
        listed: Any = paths if isinstance(paths, Iterable | None) and not isinstance(paths, str) else [paths]
        within = None if listed is None else layout.under(map(resolve, listed))
        tree = every([self._chunks, parse(where), within])
        assert tree is not None
        search, steps = Search(self._space, query, k, tree), self.steps if steps is None else _checked(steps)

        def find(depth: int, tree: Filter) -> list[Passage]:
            if mode == "keyword":
                hits = self.store.search_text(query, depth, tree)
            elif mode == "vector":
                hits = self.store.search(search.vector, depth, tree)
            else:
                hits = hybrid_search(self.store, query, search.vector, depth, tree)
            return [Passage.of(hit) for hit in hits]

        passages = refine(find, steps, search) if steps and k else find(k, tree)
        emit(Searched(mode, len(passages), time.perf_counter() - started))
        return passages

    def remove(self, source: PathLike) -> int:
        """Remove a Document's source, a file, or everything under a folder. Returns how many sources went."""
        selectors = [layout.under([resolve(source)])]
        if isinstance(source, str):  # a Document named "faq" comes before the folder ./faq
            selectors.insert(0, SOURCE.any_of([source]))
        for selector in selectors:
            where = self._scope & selector
            if names := {layout.source_of(record) for record in self.store.scan(where)}:
                self.store.delete(where)
                return len(names)
        return 0

    def summary(self) -> Summary:
        """The sources and the metadata fields. It reads every chunk."""
        return Summary.of(self.store.scan(self._chunks))

    def diagnose(self, where: Where, *, within: Where = None) -> list[str]:
        """What in a filter can match nothing, for a field's name or type, among the chunks `within`."""
        tree, scope = parse(where), every([self._chunks, parse(within)])
        assert scope is not None
        notes = () if tree is None else mismatches(self.store, scope, tree)
        return list(dict.fromkeys(islice(notes, MAX_NOTES)))


def check_question(query: str) -> str:
    if not (query := check_query(query)).strip():
        raise InputError("the query is empty")
    return query


def _checked(steps: Sequence[Step]) -> Sequence[Step]:
    if not isinstance(steps, Sequence) or not all(
        callable(step) and not isinstance(step, type) for step in steps
    ):
        raise InputError(f"steps must be a list such as [MMR(), PerSource(2)], not {steps!r}")
    return steps


def _sort_out(what: Any) -> tuple[list[PathLike], Iterable[Document]]:
    """Paths are gathered. Documents from an iterator stay lazy."""
    if isinstance(what, (str, os.PathLike, Document)):
        what = [what]
    if not isinstance(what, Iterable) or isinstance(what, (bytes, Mapping)):
        raise InputError(f"add takes paths or Documents, not {type(what).__name__}")
    if not isinstance(what, Sequence):
        rest = iter(what)
        first = list(islice(rest, 1))
        if first and isinstance(first[0], Document):
            return [], chain(first, rest)
        what = [*first, *rest]
    documents = [item for item in what if isinstance(item, Document)]
    return [item for item in what if not isinstance(item, Document)], documents
