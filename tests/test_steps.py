import json

import pytest

from ragkit import (
    MMR,
    AdaptiveThreshold,
    Document,
    F,
    Index,
    InputError,
    Neighbours,
    PerSource,
    Rerank,
    Threshold,
)
from ragkit.cli import main


def sections(*names):
    return "\n\n".join(f"# {name}\n\nabout {name}" for name in names)


def sources(hits):
    return [hit.source for hit in hits]


class Longest:
    def score(self, query, texts):
        return [len(text) for text in texts]


def test_a_reranker_orders_more_hits_than_are_asked_for(index):
    index.add([Document(str(n), "cat " + "filler " * n) for n in range(20)])
    assert sources(index.search("cat", 2)) == ["0", "1"]
    hits = index.search("cat", 2, steps=[Rerank(Longest())])
    assert (sources(hits), hits[0].score) == (["19", "18"], len(hits[0].text))
    assert sources(index.search("cat", 2, steps=[Rerank(Longest(), candidates=5)])) == ["4", "3"]


def test_mmr_passes_over_near_copies(index):
    index.add(
        [
            *(Document(f"copy{n}", "red apple pie") for n in range(3)),
            Document("other", "red apple tree in bloom"),
        ]
    )
    assert "other" not in sources(index.search("red apple", 3, steps=[MMR(0)]))
    assert sources(index.search("red apple", 2, steps=[MMR(0.7)]))[1] == "other"


@pytest.mark.parametrize("mode", ["hybrid", "vector", "keyword"])
def test_thresholds_are_on_cosine_in_every_mode(index, mode):
    index.add(
        [Document("same", "cat"), Document("half", "cat sat on mats"), Document("far", "cat " + "dog " * 9)]
    )
    cosines = {hit.source: hit.score for hit in index.search("cat", mode="vector")}
    for minimum, kept in ((cosines["half"] - 0.01, ["same", "half"]), (cosines["half"] + 0.01, ["same"])):
        assert sources(index.search("cat", mode=mode, steps=[Threshold(minimum)])) == kept
    assert sources(index.search("cat", mode=mode, steps=[AdaptiveThreshold(1)])) == ["same"]
    assert sources(index.search("cat", mode=mode, steps=[AdaptiveThreshold(0.3)])) == ["same", "half"]
    assert (
        index.search("zebra", mode=mode, steps=[Threshold(0.5), MMR(), Neighbours(), AdaptiveThreshold()])
        == []
    )


def test_a_cap_per_source_searches_past_a_source_that_fills_the_ranking(index):
    index.add([Document("big", f"cat cat {n}") for n in range(300)])
    index.add([Document(name, f"a cat with the name {name} and more words") for name in "xy"])
    assert sorted(sources(index.search("cat", 4, steps=[PerSource(2)]))) == ["big", "big", "x", "y"]
    assert len(index.search("cat", 4, steps=[PerSource()])) == 3


def test_a_cap_per_source_searches_no_deeper_once_every_source_is_full(index, monkeypatch):
    index.add([Document(name, f"cat {n}") for n in range(300) for name in "ab"] + [Document("c", "cat")])
    depths, search = [], index.store.search
    monkeypatch.setattr(index.store, "search", lambda *given: depths.append(given[1]) or search(*given))
    assert sorted(sources(index.search("cat", mode="vector", steps=[PerSource(2)]))) == list("aabbc")
    assert max(depths) < 600


def test_neighbours_widen_a_hit_and_give_no_chunk_twice(location, embedder):
    text = sections("ant", "bee", "cat", "dog", "eel", "fox")
    with Index(location, embedder=embedder, namespace="n", steps=[Neighbours()]) as index:
        index.add(Document("a", text))
        hits = index.search("cat")
        assert hits[0].text == text[hits[0].start : hits[0].end] == sections("bee", "cat", "dog")
        assert "\n\n".join(hit.text for hit in sorted(hits, key=lambda hit: hit.start)) == text
        assert index.search("cat", steps=[])[0].text == sections("cat")


def test_neighbours_stay_within_the_filter_and_the_record(index):
    index.add([Document("a", sections("ant", "bee", "cat")), Document("a", "a secret", {"private": True})])
    index.add([Document("b", "yak"), Document("b", "zebra")])
    wide = [Neighbours(5)]
    assert index.search("cat", steps=wide)[0].text == sections("ant", "bee", "cat")
    assert index.search("cat", where=F("heading") != "bee", steps=wide)[0].text == sections("cat")
    assert index.search("yak", steps=wide)[0].text == "yak"


def test_a_function_is_a_step(index):
    index.add([Document("a", "cat"), Document("b", "cat and dog")])
    assert sources(index.search("cat", steps=[lambda hits, search: hits[::-1]])) == ["b", "a"]


@pytest.mark.parametrize(
    "make", [lambda: MMR(2), lambda: Threshold(float("nan")), lambda: PerSource(0), lambda: Rerank("name")]
)
def test_bad_steps_are_refused(make, index):
    with pytest.raises(InputError):
        make()
    with pytest.raises(InputError, match="steps must be a list"):
        index.search("cat", steps=[MMR])


def test_the_command_takes_steps(docs, tmp_path, capsys):
    def found(*options):
        assert (
            main(["search", "parental leave", str(docs), "--store", str(tmp_path / "kb"), "--json", *options])
            == 0
        )
        return [hit["text"] for hit in json.loads(capsys.readouterr().out)]

    assert len(found()) == 3
    assert len(found("--per-source", "1", "--diversity", "0.3")) == 2
    assert len(found("--min-cosine", "auto")) == len(found("--min-cosine", "0.5")) == 1
    assert "Call your manager" in found("--neighbours", "1")[0]


def test_hybrid_search_finds_what_resembles_its_best_hits(embedder):
    embedder.dimension = 4096
    index = Index(":memory:", embedder=embedder)
    index.add([Document(f"noise{n}", f"w{n}") for n in range(40)])
    index.add([Document("answer", "volcano lava magma ash"), Document("related", "lava magma ash")])
    assert sources(index.search("volcano", 2, mode="vector")) != ["answer", "related"]
    assert sources(index.search("volcano", 2)) == ["answer", "related"]


class Miscounting:
    def score(self, query, texts):
        return [1.0]


@pytest.mark.parametrize(
    ("step", "cause"),
    [(lambda hits, search: None, "returned None"), (Rerank(Miscounting()), "each of 2 texts")],
)
def test_a_step_that_misbehaves_is_named(index, step, cause):
    index.add([Document("a", "one"), Document("b", "two")])
    with pytest.raises(InputError, match=cause):
        index.search("one", steps=[step])
