"""What every store must do, as tests to inherit."""

from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime
from typing import Any

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ragkit.documents import Document
from ragkit.errors import FilterError, InputError, StoreError
from ragkit.filters import F, Filter, Or, matches
from ragkit.index import Index
from ragkit.memory import Memory
from ragkit.messages import Message
from ragkit.records import Hit, Record, Vectors
from ragkit.store import Settings, Store
from ragkit.testing import strategies
from ragkit.testing.embedder import WordEmbedder

_EVERYTHING = ~F("no such field").exists()


def _vectors(count: int, seed: int = 0) -> Vectors:
    return np.random.default_rng(seed).standard_normal((count, 8), np.float32)


def _put(store: Store, metadata_by_id: Mapping[str, dict[str, Any]]) -> None:
    records = [Record(id, f"common {id}", metadata) for id, metadata in metadata_by_id.items()]
    store.upsert(records, _vectors(len(records)))


def _ids(found: Iterable[Record | Hit]) -> list[str]:
    return [item.id for item in found]


def _assert_matches(store: Store, where: Filter, expected: Iterable[str]) -> None:
    wanted = sorted(expected)
    assert sorted(_ids(store.scan(where))) == wanted
    assert store.count(where) == len(wanted)
    assert sorted(_ids(store.search(_vectors(1)[0], len(wanted) + 5, where))) == wanted
    assert sorted(_ids(store.search_text("common", len(wanted) + 5, where))) == wanted


class StoreConformance:
    """Subclass it with a name that starts with Test, and a pytest fixture `store` that is new and empty."""

    examples = 12
    """Rounds of random metadata, each under a dozen random filters."""

    def test_random_filters_agree_with_the_evaluator(self, store: Store) -> None:
        @settings(
            max_examples=self.examples,
            derandomize=True,
            deadline=None,
            suppress_health_check=list(HealthCheck),
        )
        @given(
            st.lists(strategies.metadatas, min_size=30, max_size=30),
            st.lists(strategies.filters, min_size=12, max_size=12),
        )
        def check(metadatas: list[dict[str, Any]], wheres: list[Filter]) -> None:
            # Over the last round's records, of which nothing may be left.
            by_id = {str(number): metadata for number, metadata in enumerate(metadatas)}
            _put(store, by_id)
            assert [repr(record.metadata) for record in store.get(by_id)] == list(map(repr, metadatas))
            for where in wheres:
                _assert_matches(store, where, (id for id in by_id if matches(where, by_id[id])))

        check()

    def test_ranges_are_exact_to_the_last_bit_and_the_microsecond(self, store: Store) -> None:
        numbers = [-(2**53), -0.1, 0, 5e-324, 0.1, 0.1 + 2**-56, 1, 1.5, 2**53 - 1, 2**53, 1e300]
        times = [datetime(year, 12, 31, 23, 59, 59, micro) for year in (1, 9999) for micro in (0, 1, 2, 1000)]
        values: list[Any] = [*numbers, *times]
        _put(store, {str(number): {"x": value} for number, value in enumerate(values)})
        for bound in values:
            for where in (
                F("x") < bound,
                ~(F("x") <= bound),
                F("x") > bound,
                F("x") >= bound,
                F("x") == bound,
            ):
                expected = [
                    str(number) for number, value in enumerate(values) if matches(where, {"x": value})
                ]
                assert sorted(_ids(store.scan(where))) == sorted(expected), where

    def test_long_lists_and_wide_filters(self, store: Store) -> None:
        _put(
            store,
            {
                "a": {"one": "v7", "many": ["v7", "x"]},
                "b": {"one": "x", "many": ["x", "y"]},
                "c": {"one": "v8"},
            },
        )
        _put(store, {"c": {}})
        for field, size in (("one", 5000), ("many", 1200)):
            where = F(field).any_of(f"v{number}" for number in range(size))
            _assert_matches(store, where, "a")
            _assert_matches(store, ~where, "bc")
        _assert_matches(store, Or(tuple(F("one") == f"v{number}" for number in range(300))), "a")

    def test_ids_keys_and_values_are_plain_data(self, store: Store) -> None:
        odd = [
            "'; DROP TABLE x --",
            '"',
            "%",
            "_",
            "\\",
            "$ne",
            "#document",
            "chroma:x",
            "a[0]",
            " ",
            "é",
            "長" * 300,
        ]
        _put(store, {text: {text: text} for text in odd})
        for text in odd:
            assert store.get([text]) == [Record(text, f"common {text}", {text: text})]
            _assert_matches(store, F(text) == text, [text])

    def test_scores_are_cosines_in_order(self, store: Store) -> None:
        vectors, query = _vectors(300) * 7, _vectors(1, seed=1)[0]
        store.upsert([Record(str(n), "", {"n": n}) for n in range(300)], vectors)
        cosines = vectors @ query / np.linalg.norm(vectors, axis=1) / np.linalg.norm(query)
        hits = store.search(query, k=10**6)
        assert [hit.metadata["n"] for hit in hits] == np.argsort(-cosines).tolist()
        assert [hit.score for hit in hits] == pytest.approx(sorted(cosines, reverse=True), abs=1e-5)
        assert all(store.search(vector, 1)[0].score <= 1 for vector in vectors[:20])
        assert store.search(query, k=0) == []

    def test_matches_are_found_however_far_from_the_query(self, store: Store) -> None:
        vectors = _vectors(1500) + 5
        vectors[::100] *= -1
        store.upsert([Record(str(n), "", {"far": n % 100 == 0}) for n in range(1500)], vectors)
        store.optimize()
        for k, found in ((10, 10), (40, 15)):
            hits = store.search(np.ones(8), k, {"far": True})
            assert [hit.metadata for hit in hits] == [{"far": True}] * found

    def test_an_empty_store_answers(self, store: Store) -> None:
        store.upsert([], [])
        store.optimize()
        assert store.search([1, 0]) == store.search_text("x") == []
        assert list(store.scan()) == store.get(["a"]) == []
        assert store.count() == store.count(F("a") > 1) == 0
        assert store.delete(F("a") == 1) == store.delete(ids=["a"]) == 0

    def test_upsert_replaces_a_record_whole_and_the_last_duplicate_wins(self, store: Store) -> None:
        store.upsert([Record("a", "old", {"gone": 1, "list": [1, 2]})], [[1, 0]])
        kept = Record("a", "", {"list": [], "day": date(2024, 1, 15), "none": None})
        store.upsert([Record("a", "first"), kept], [[1, 1], [0, 2]])
        (record,) = store.get(["a", "unknown"], vectors=True)
        assert record == kept
        assert np.allclose(np.asarray(record.vector), [0, 2])
        assert (store.count(), store.search_text("old first")) == (1, [])
        assert store.count((F("gone") >= 0) | F("gone").exists() | (F("list") == 1)) == 0

    @pytest.mark.parametrize(
        ("metadata", "vectors", "cause"),
        [
            ({}, [[1, 1], [0, 0]], "'c'.*zero"),
            ({}, [[1, 1], [1, float("nan")]], "'c'.*NaN"),
            ({}, [[1, 1, 1], [1, 1, 1]], "dimension 3.*dimension 2"),
            ({"x": "\0"}, [[1, 1], [1, 1]], "'c'.*'x'.*NUL"),
        ],
    )
    def test_a_bad_batch_changes_nothing(
        self, store: Store, metadata: dict[str, Any], vectors: Any, cause: str
    ) -> None:
        store.upsert([Record("a", "before")], [[1, 0]])
        with pytest.raises(InputError, match=cause):
            store.upsert([Record("a", "after"), Record("c", "", metadata)], vectors)
        with pytest.raises(InputError, match=cause):
            store.replace(_EVERYTHING, [Record("b"), Record("c", "", metadata)], vectors)
        with pytest.raises(InputError, match="dimension 3"):
            store.search([1, 2, 3])
        assert list(store.scan()) == [Record("a", "before")]

    def test_delete_and_replace_take_what_they_name(self, store: Store) -> None:
        _put(store, {"a": {"n": 1}, "b": {"n": 2}, "ab": {"n": 3}, "c": {"n": 4}, "d": {"n": 4}})
        with pytest.raises(FilterError):
            store.delete(where={})
        assert store.delete(ids=[]) == store.delete(F("n").any_of([])) == 0
        assert store.delete(ids=["a", "a", "unknown"]) == store.delete("n == 2") == 1
        store.replace("n == 4", [Record("d", "new", {"n": 4}), Record("e", "new")], _vectors(2))
        assert sorted((record.id, record.text) for record in store.scan()) == [
            ("ab", "common ab"),
            ("d", "new"),
            ("e", "new"),
        ]
        assert store.delete(~F("n").any_of([])) == 3

    @pytest.mark.parametrize("where", [None, F("n") >= 0], ids=["all", "filtered"])
    def test_scan_is_stable_resumable_and_allows_deletes(self, store: Store, where: Filter | None) -> None:
        _put(store, {str(n): {"n": n} for n in range(1200)})
        order = _ids(store.scan(where))
        assert sorted(map(int, order)) == list(range(1200))
        store.delete(ids=[order[100]])
        seen = []
        for record in store.scan(where, vectors=True, after=order[100]):
            assert record.vector == pytest.approx(_vectors(1200)[int(record.id)], abs=1e-5)
            seen.append(record.id)
            if len(seen) == 300:
                store.delete(ids=order[:400])
        assert seen == order[101:]

    def test_keywords_rank_by_rarity_and_count(self, store: Store) -> None:
        texts = [
            "the zebra grazes here",
            "cats and more cats",
            "cats and more dogs",
            "cats purr all day",
            "東京の天気 os.path.join",
        ]
        store.upsert([Record(str(n), text) for n, text in enumerate(texts)], _vectors(5))
        assert _ids(store.search_text("Cat, zebras", 2)) == ["0", "1"]
        assert _ids(store.search_text("東京")) == _ids(store.search_text("path.join")) == ["4"]
        for query in (
            '"',
            "NOT a OR",
            "x* NEAR(",
            "'; DROP TABLE records --",
            "\0",
            "",
            "%",
            "zeb",
            "x " * 2000,
        ):
            assert store.search_text(query) == []

    def test_the_first_writer_sets_the_settings(self, store: Store) -> None:
        assert store.settings == Settings(store.format)
        first = Settings(store.format, "index", {"model": "m", "dimension": 8}, "unicode-1")
        assert store.claim(first) == store.claim(Settings(store.format, "memory")) == store.settings == first

    def test_threads_write_the_same_ids_and_search_at_once(self, store: Store) -> None:
        def work(thread: int) -> None:
            for _ in range(3):
                _put(store, {str(n): {"by": thread} for n in range(20)[:: 1 - thread % 2 * 2]})
                assert len(store.search(_vectors(1)[0], 5, F("by") >= 0)) == 5

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(4)))
        assert store.count() == 20

    def test_an_index_works_on_it(self, store: Store) -> None:
        index, other = (Index(store, namespace=name, embedder=WordEmbedder()) for name in (None, "other"))
        other.add(Document("a", "leave for another tenant"))
        index.add(
            [Document("a", "Parental leave. " * 60, {"year": 2020}), Document("b", "Deploys", {"year": 2026})]
        )
        report = index.add(
            [Document("a", "Parental leave", {"year": 2020}), Document("b", "Deploys", {"year": 2026})]
        )
        assert (report.updated, report.unchanged) == (["a"], ["b"])
        assert [hit.text for hit in index.search("leave")] == ["Parental leave", "Deploys"]
        assert [hit.source for hit in index.search("leave", where="year > 2020")] == ["b"]
        assert (index.remove("a"), store.count()) == (1, 2)

    def test_a_memory_works_on_it(self, store: Store) -> None:
        memory = Memory(store, embedder=WordEmbedder())
        for user in ("ana", "anabel"):
            for text in ("I moved to Lisbon", "It rains"):
                memory.add(Message.user(text, name=user, id=text), user=user, session="mon")
            for seat in ("window", "aisle"):
                memory.remember(seat, user=user, key="seat")
        found = memory.recall("ana moved to where?", user="ana")
        assert [item.text for item in found] == ["I moved to Lisbon", "It rains", "aisle"]
        assert (memory.forget(user="ana"), len(memory.export(user="anabel"))) == (4, 4)

    def test_a_closed_store_says_so(self, store: Store) -> None:
        store.close()
        store.close()
        with pytest.raises(StoreError, match="closed"):
            store.count()
