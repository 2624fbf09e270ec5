"""Adding, searching and removing."""

import logging
import os
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime

import pytest

import ragkit
from helpers import WordEmbedder, write_pdf
from ragkit import (
    Chunk,
    Document,
    EmbedderError,
    F,
    Index,
    InputError,
    RagkitError,
    Settings,
    StoreError,
    open_store,
)
from ragkit.events import ChunksEmbedded, Event, IndexingStarted, Searched, SourceDone, listening

MODES = ["hybrid", "vector", "keyword"]


def test_every_public_name_exists_and_every_error_is_a_ragkit_error():
    public = [getattr(ragkit, name) for name in ragkit.__all__]
    assert set(ragkit.__all__) <= set(dir(ragkit))
    assert all(issubclass(item, RagkitError) for item in public if item.__name__.endswith("Error"))


def test_a_chunk_says_where_it_came_from(index, docs):
    os.utime(docs / "leave.md", (0, 1_700_000_000))
    write_pdf(docs / "guide.pdf", ["Welcome aboard.", "Expenses need receipts."])
    index.add(docs, metadata={"team": "infra"})
    hit = index.search("call manager")[0]
    assert hit.metadata == {
        "source": str(docs / "leave.md"),
        "type": "md",
        "modified": "2023-11-14T22:13:20+00:00",
        "folders": [str(docs), *map(str, docs.parents)],
        "heading": "Sick",
        "team": "infra",
    }
    assert (docs / "leave.md").read_text()[hit.start : hit.end] == hit.text == "## Sick\n\nCall your manager."
    assert index.search("receipts")[0].metadata["page"] == 2
    in_team = index.search("x", where=F("folders") == str(docs / "team"))
    assert [hit.metadata["type"] for hit in in_team] == ["txt"]
    assert len(index.search("x", where=F("modified") == datetime.fromtimestamp(1_700_000_000, UTC))) == 2


@pytest.mark.parametrize("mode", MODES)
def test_every_mode_obeys_the_filter(index, mode):
    index.add([Document(f"d{n}", "leave " * (1 + n % 7) + f"note{n}", {"n": n}) for n in range(200)])
    assert sorted(hit.metadata["n"] for hit in index.search("leave", 5, "n >= 197", mode=mode)) == [
        197,
        198,
        199,
    ]
    hits = index.search("leave", 70, {"n": {"$lt": 100}}, mode=mode)
    assert len({hit.id for hit in hits}) == 70
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)
    assert index.search("leave", where=F("n").any_of([]), mode=mode) == []


def test_hybrid_search_finds_by_meaning_and_by_exact_word():
    with Index(":memory:") as index:
        index.add(
            [Document(f"e{n}", f"Error ERR_{n} means that the disk is full.") for n in range(4000, 4020)]
        )
        index.add(Document("leave", "New mothers and fathers get sixteen weeks off."))
        assert index.search("parental leave")[0].source == "leave"
        assert index.search("ERR_4012")[0].source == "e4012"


def test_the_users_keys_win_and_break_nothing(index, docs):
    mine = {
        "source": "wiki",
        "type": "policy",
        "folders": "hr",
        "modified": date(2020, 1, 1),
        "heading": "mine",
    }
    index.add(docs, metadata=mine)
    hit = index.search("parental", where=F("type") == "policy")[0]
    assert (hit.metadata, hit.source) == (mine, str(docs / "leave.md"))
    (docs / "leave.md").unlink()
    report = index.add(docs)
    assert (len(report.unchanged), report.removed) == (1, [hit.source])
    assert index.remove(docs) == 1


def test_the_calls_metadata_wins_over_a_documents_and_that_over_what_was_kept(index):
    index.add(Document("a", "one", {"lang": "de"}), metadata={"lang": "en", "team": "x"})
    assert index.store.count("lang == 'en'") == 1
    index.add(Document("a", "one", {"lang": "fr"}))
    assert index.store.count("lang == 'fr' and team == 'x'") == 1


def test_a_generator_may_reuse_its_dict(index):
    shared = {}
    index.add(shared.update(n=n) or Document(f"s{n}", "text", shared) for n in range(3))
    assert {hit.source: hit.metadata["n"] for hit in index.search("text")} == {"s0": 0, "s1": 1, "s2": 2}


def test_parts_of_the_wrong_shape_are_refused_clearly(index, embedder):
    embedder.poison = "boom"
    for mistake in (
        lambda: Index(":memory:", readers=object()),
        lambda: Index(":memory:", readers=[object()]),
        lambda: Index(":memory:", embedder=type("Half", (), {"embed": None})()),
        lambda: index.search("x", paths=5),
        lambda: index.search("boom"),
        lambda: index.add(5),
    ):
        with pytest.raises(RagkitError):
            mistake()


@pytest.mark.parametrize("key", ["_ragkit", "_ragkit.namespace"])
def test_the_bookkeeping_key_cannot_be_forged(index, key):
    with pytest.raises(InputError, match="reserved"):
        index.add(Document("a", "text", {key: "acme"}))
    with pytest.raises(InputError, match="reserved"):
        index.add(Document("a", "text"), metadata={key: "acme"})


def test_a_bad_document_stops_a_list_before_anything_is_stored(index):
    with pytest.raises(InputError, match=r"'b'.*'score'"):
        index.add([Document("a", "fine"), Document("b", "text", {"score": float("nan")})])
    assert index.store.count() == 0


def test_documents_may_share_a_source(index):
    parts = [Document("a", "one", {"page": 1}), Document("b", "other"), Document("a", "two", {"page": 2})]
    assert index.add(parts).added == ["a", "b"]
    assert index.summary().sources == {"a": 2, "b": 1}
    with pytest.raises(InputError, match="not together"):
        index.add(iter(parts))
    assert index.summary().sources == {"a": 2, "b": 1}


def test_an_iterator_is_indexed_as_it_is_read(index):
    def documents():
        yield from (Document(f"d{n}", f"text {n}") for n in range(1000))
        assert index.store.count() > 500

    assert len(index.add(documents()).added) == 1000


def test_namespaces_confine_everything(tmp_path, docs, embedder):
    with open_store(tmp_path / "kb") as store:
        acme, acme2, default = (
            Index(store, namespace=name, embedder=embedder) for name in ("acme", "acme2", None)
        )
        acme.add(docs, metadata={"plan": "gold"})
        before = acme.search("parental leave")
        assert len(acme2.add(docs).added) == 2
        acme2.add(Document("more", "leave leave leave"))
        assert acme.search("parental leave") == before
        for mode in MODES:
            assert default.search("leave", where="not nothing.exists()", mode=mode) == []
        assert acme2.diagnose("plan == 'gold'")[0].startswith("no chunk has a field 'plan'")
        assert (default.remove(docs), acme2.remove(docs)) == (0, 2)
        acme2.close()  # the store is the caller's, and stays open
        assert len(acme.summary().sources) == 2
    with pytest.raises(InputError):
        Index(":memory:", namespace="")


def test_remove_takes_a_name_a_file_or_a_folder(index, docs, monkeypatch):
    monkeypatch.chdir(docs)
    index.add([docs, Document("team", "not the folder")])
    assert [index.remove(name) for name in ("tea", "team", "team", "team")] == [0, 1, 1, 0]
    (docs / "leave.md").unlink()
    with pytest.raises(InputError):
        index.remove("")
    assert (index.remove("./leave.md"), index.store.count()) == (1, 0)


def test_search_can_be_confined_to_paths(index, docs):
    index.add(docs)
    assert {hit.metadata["type"] for hit in index.search("x", paths=[docs / "team"])} == {"txt"}
    assert {hit.metadata["type"] for hit in index.search("x", paths=docs / "leave.md")} == {"md"}
    assert index.search("x", paths=[]) == []


def test_a_store_keeps_to_its_embedder_and_kind(tmp_path, index, docs):
    other = WordEmbedder()
    other.name = "other"
    with Index(tmp_path / "kb", embedder=other) as opened_before_the_first_write:
        index.add(docs)
        with pytest.raises(EmbedderError, match=r"words.*other"):
            opened_before_the_first_write.search("leave")
    with pytest.raises(EmbedderError, match=r"words.*other"):
        Index(tmp_path / "kb", embedder=other)
    with Index(tmp_path / "kb") as without:
        assert without.search("parental", mode="keyword")
        with pytest.raises(EmbedderError, match="pass it as embedder="):
            without.search("parental")
    with open_store(":memory:") as store:
        store.claim(Settings(1, "memory"))
        with pytest.raises(StoreError, match="'memory'"):
            Index(store)


def test_searching_claims_nothing(index):
    assert index.search("anything") == []
    assert index.store.settings.kind is None


@pytest.mark.parametrize(
    "arguments", [{"query": " "}, {"query": None}, {"query": "x" * 100_001}, {"k": -1}, {"mode": "magic"}]
)
def test_bad_searches_are_refused(index, arguments):
    with pytest.raises(InputError):
        index.search(**{"query": "fine", **arguments})


def test_own_readers_and_chunkers_plug_in_and_no_text_is_cut(docs, embedder):
    class Shouting:
        extensions = (".LOG",)

        def read(self, path):
            yield Document(str(path), path.read_text().upper(), {"loud": True})

    class Whole:
        def split(self, document):
            yield Chunk(document.text, 0, len(document.text))

    (docs / "a.log").write_text("word " * 100)
    with Index(":memory:", readers=[Shouting()], chunker=Whole(), embedder=embedder) as index:
        assert len(index.add(docs).added) == 3
        assert sorted(hit.text.count("WORD") for hit in index.search("x", where="loud == true")) == [
            24,
            38,
            38,
        ]


def test_diagnose_names_a_wrong_field_or_type(index, docs):
    index.add(docs, metadata={"year": 2020})
    assert index.diagnose(
        "yeer == 1 or year == '2020' or type > 3 or year == 1999 or modified > 2000-01-01"
    ) == [
        "no chunk has a field 'yeer'; did you mean 'year'?",
        "'year' holds number values, but is compared with a string",
        "'type' holds string values, but is compared with a number",
    ]


def test_events_reach_listeners_and_the_log_and_a_failing_listener_breaks_nothing(index, docs, caplog):
    seen = []
    (docs / "bad.pdf").write_text("no")
    with (
        listening(Event, seen.append),
        listening(Searched, lambda event: 1 / 0),
        caplog.at_level(logging.WARNING),
    ):
        index.add(docs)
        assert index.search("parental")
    index.search("unheard")
    assert [type(event) for event in seen] == [
        IndexingStarted,
        SourceDone,
        ChunksEmbedded,
        SourceDone,
        SourceDone,
        Searched,
    ]
    assert "bad.pdf" in caplog.text
    assert "parental" not in repr(seen)


def test_threads_share_an_index(index):
    def work(n):
        index.add([Document(f"d{n}", f"word{n}"), Document("shared", f"version {n}")])
        return index.search(f"word{n}", 1, mode="keyword")[0].source

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(work, range(30))) == [f"d{n}" for n in range(30)]
    assert index.store.count() == 31


def test_a_diagnosis_knows_a_wrong_case_and_a_relative_path(index, docs, monkeypatch):
    monkeypatch.chdir(docs)
    index.add(docs)
    assert index.diagnose('type == "MD" or source == "leave.md" or type == "pdf"') == [
        "no chunk's 'type' is 'MD'; did you mean 'md'?",
        f"no chunk's 'source' is 'leave.md'; did you mean {str(docs / 'leave.md')!r}?",
    ]
