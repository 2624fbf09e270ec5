import json
import math

import numpy as np
import pytest

from helpers import put, random_vectors
from ragkit import InputError, open_store
from ragkit.bench import Corpus, StoreContender, Workload, measure
from ragkit.bench.retrieval import Labelled, measure_retrieval
from ragkit.cli import main


def test_it_compares_stores_and_touches_no_data(tmp_path, capsys):
    with open_store(tmp_path / "kb") as store:
        put(store, {"mine": {}})
    before = {path: path.read_bytes() for path in (tmp_path / "kb").iterdir()}
    locations = [str(tmp_path / "kb"), str(tmp_path / "new" / "kb"), ":memory:"]
    assert main(["bench", "stores", *locations, "--size", "600", "--dimension", "16", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["data"], report["size"]) == ("synthetic", 540)
    assert [(result["store"], result["disk_mb"] is None) for result in report["results"]] == [
        (location, location == ":memory:") for location in locations
    ]
    for result in report["results"]:
        assert len(result["shapes"]) == 10
        assert all(
            shape["recall"] == 1 and 0 < shape["p50_ms"] <= shape["p99_ms"]
            for shape in result["shapes"].values()
        )
    assert {path: path.read_bytes() for path in (tmp_path / "kb").iterdir()} == before
    assert [path.name for path in tmp_path.iterdir()] == ["kb"]


def test_a_store_that_lives_in_one_process_is_filled_where_it_is_searched(capsys):
    assert main(["bench", "stores", "qdrant://:memory:", "--size", "100", "--dimension", "8", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["results"][0]["shapes"]["no filter"]["recall"] == 1


def test_a_table_and_a_plot_for_the_users_documents(tmp_path, docs, capsys):
    (docs / "many.md").write_text("".join(f"# Part {n}\n\nAbout the number {n}.\n\n" for n in range(120)))
    assert (
        main(["bench", "stores", ":memory:", "--data", str(docs), "--plot", str(tmp_path / "plot.svg")]) == 0
    )
    assert "list membership" in capsys.readouterr().out
    assert "111 vectors of dimension 384 (docs)" in (tmp_path / "plot.svg").read_text()


class Careless(StoreContender):
    """Forgets the filter at its cheaper setting."""

    efforts = (("unfiltered",),)

    def search(self, query, k, effort):
        where = None if effort == "unfiltered" else query.conditions.filter()
        return [int(hit.id) for hit in self.store.search(query.vector, k, where)]


def test_wrong_answers_show_as_lost_recall_and_a_setting_is_found_for_each_shape(tmp_path):
    workload, contender = (
        Workload.prepare(Corpus.generated(500, 8), tmp_path),
        Careless("careless", ":memory:"),
    )
    shapes = measure(contender, workload).shapes
    assert shapes["no filter"].recall == 1 and shapes["range 10%"].recall < 0.3
    contender.efforts = (("unfiltered", "filtered"),)
    shapes = measure(contender, workload).shapes
    assert (shapes["no filter"].effort, shapes["range 10%"].effort) == ("unfiltered", "filtered")


def test_the_users_vectors_are_read_or_refused_clearly(tmp_path):
    np.save(tmp_path / "vectors.npy", random_vectors(2).astype(np.float64))
    (tmp_path / "records.jsonl").write_bytes(b'\xef\xbb\xbf{"text": "a"}\r\n\r\n{"text": "b"}')
    assert Corpus.load(tmp_path).texts == ["a", "b"]
    with pytest.raises(InputError, match="needs 100 vectors"):
        Workload.prepare(Corpus.load(tmp_path / "vectors.npy"), tmp_path)
    (tmp_path / "records.jsonl").write_text('{"text": "a"}\n{"body": "b"}')
    with pytest.raises(InputError, match="line 2"):
        Corpus.load(tmp_path)
    for bad in (np.zeros((2, 3)), np.ones(5), np.array([{}], object)):
        np.save(tmp_path / "bad.npy", bad)
        with pytest.raises(InputError):
            Corpus.load(tmp_path / "bad.npy")


@pytest.mark.parametrize(
    "labels", ["query-id\tcorpus-id\tscore\nq\ta\t1\nq\tb\t2\nq\tc\t0\n", "\ufeffq;a;1.0\r\n;;\r\nq;b;2"]
)
def test_retrieval_is_scored_by_document(tmp_path, capsys, labels):
    (tmp_path / "qrels").mkdir()
    (tmp_path / "qrels/test.tsv").write_text(labels)
    rows = [{"_id": "a", "text": "Zebras graze. " * 200}, {"_id": "b", "title": "Tax", "text": "law"}]
    (tmp_path / "corpus.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (tmp_path / "queries.jsonl").write_text('{"_id": "q", "text": "zebra"}')
    assert main(["bench", "retrieval", str(tmp_path), "--store", "qdrant://:memory:", "--json"]) == 0
    ideal = 2 + 1 / math.log2(3)
    both, one = (pytest.approx((1 + 2 / math.log2(3)) / ideal), 1), (pytest.approx(1 / ideal), 0.5)
    assert [(row["ndcg"], row["recall"]) for row in json.loads(capsys.readouterr().out)] == [
        both,
        both,
        one,
    ] * 2
    (tmp_path / "qrels/test.tsv").write_text("q\ta\t1\nq\tb\thigh")
    assert main(["bench", "retrieval", str(tmp_path)]) == 1
    assert "line 2" in capsys.readouterr().err
    (tmp_path / "qrels/test.tsv").write_text("q\ta\t0.5")
    assert Labelled.load(tmp_path).gains == {"q": {"a": 0.5}}
    (tmp_path / "qrels/test.tsv").write_text("q\tdoc-a\t1")
    with pytest.raises(InputError, match="no relevant document"):
        Labelled.load(tmp_path)


def test_a_long_document_does_not_crowd_out_the_others(index):
    documents = {"long": "solar panel. " * 3000, "short": "A panel on the roof"}
    labelled = Labelled(documents, {"q": "solar panel"}, {"q": {"short": 1}})
    labelled.add_to(index)
    assert [result.recall for result in measure_retrieval(index, labelled, k=2)] == [1, 1, 1]
