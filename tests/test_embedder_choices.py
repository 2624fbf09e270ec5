import sys

import numpy as np
import pytest

from ragkit import Document, EmbedderError, Index, InputError, MiniLM, OpenAIEmbedder, copy
from ragkit.cli import main
from ragkit.testing import WordEmbedder
from ragkit.tokens import estimate_tokens

DOCUMENTS = [Document("a", "parental leave is long"), Document("b", "deploys are on tuesday")]


def words(texts):
    return WordEmbedder().embed(texts).tolist()


def test_an_endpoint_is_called_in_batches_and_its_vectors_are_put_in_order(model_server):
    texts = [f"word{n}" for n in range(5)] + [""]
    assert OpenAIEmbedder("m", batch_size=4).embed(texts) == pytest.approx(WordEmbedder().embed(texts))
    assert [len(request["input"]) for request in model_server.requests] == [4, 2]
    assert model_server.headers[0]["Authorization"] == "Bearer openai-key"


def test_rate_limits_and_server_errors_are_retried_but_a_bad_key_is_not(model_server):
    model_server.failures = [429, 500, 503]
    assert OpenAIEmbedder("m").embed(["x"]).shape == (1, 64)
    model_server.failures, model_server.requests = [401, 401], []
    with pytest.raises(EmbedderError, match=r"401.*says no"):
        OpenAIEmbedder("m").embed(["x"])
    assert len(model_server.requests) == 1


def test_a_store_reopens_its_endpoints_model_but_never_at_openai_itself(model_server, tmp_path, monkeypatch):
    with Index(tmp_path, embedder=OpenAIEmbedder("nomic-embed-text", dimensions=48)) as index:
        index.add(DOCUMENTS)
    with Index(tmp_path) as index:
        assert index.search("deploys are on tuesday", mode="vector")[0].source == "b"
    assert model_server.requests[-1]["input"] == ["search_query: deploys are on tuesday"]
    assert model_server.requests[-1]["dimensions"] == 48
    monkeypatch.delenv("OPENAI_BASE_URL")
    with Index(tmp_path) as index, pytest.raises(EmbedderError, match="set OPENAI_BASE_URL"):
        index.search("tuesday")


@pytest.mark.parametrize("name", ["openai:m", "ollama:m:latest", f"python:{__name__}:words"])
def test_one_string_chooses_the_embedder_of_a_command(model_server, tmp_path, docs, name, capsys):
    store = ["--store", str(tmp_path / "kb")]
    assert main(["index", str(docs), "--embedder", name, *store]) == 0
    again = ["--embedder", name] * name.startswith("python")
    assert main(["search", "deployments happen", "--mode", "vector", "-k", "1", *again, *store]) == 0
    assert "Deploy.TXT" in capsys.readouterr().out
    if name.startswith("ollama"):
        assert "openai-key" not in model_server.headers[-1]["Authorization"]


def test_a_function_is_found_in_the_current_folder(tmp_path, monkeypatch):
    (tmp_path / "beside_us.py").write_text("def embed(texts): return [[1, len(text)] for text in texts]")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", [folder for folder in sys.path if folder])
    with Index(":memory:", embedder="python:beside_us:embed") as index:
        assert index.add(DOCUMENTS).added


def test_a_function_is_known_again_by_its_vectors(tmp_path):
    with Index(tmp_path / "a", embedder=lambda texts: words(texts)) as index:
        index.add(DOCUMENTS)
    with Index(tmp_path / "a", embedder=lambda texts, kind: np.array(words(texts)) + 1e-4) as index:
        assert index.search("leave", mode="vector")[0].source == "a"
    with pytest.raises(EmbedderError, match="was built with"):
        Index(tmp_path / "a", embedder=lambda texts: np.array(words(texts))[:, ::-1])
    with pytest.raises(EmbedderError, match="pass it as embedder="):
        Index(tmp_path / "a").search("leave")
    assert copy(tmp_path / "a", tmp_path / "b", embedder=words).written == 2


@pytest.mark.parametrize(
    ("embedder", "error", "cause"),
    [
        (lambda texts: [1, 2], EmbedderError, "a row for each"),
        (lambda texts: 1 / 0, EmbedderError, "ZeroDivisionError"),
        ("python:no_such_module:f", EmbedderError, "no_such_module"),
        ("openai:", EmbedderError, "empty"),
        ("ollama", EmbedderError, "write ollama:MODEL"),
        (MiniLM, InputError, "an embedder needs"),
    ],
)
def test_a_bad_embedder_names_its_fault(embedder, error, cause):
    with pytest.raises(error, match=cause):
        Index(":memory:", embedder=embedder).add(DOCUMENTS)


@pytest.mark.parametrize(
    "text",
    [
        "Parents get sixteen weeks of paid leave, which they may split.",
        "def f(x): return {'a_b': x[0] ** 2}  # ERR_4012",
        "| id: 0481-77 | price: 19.90",
        "東京は日本の首都です。",
        "Übungsaufgaben zur Mannigfaltigkeit. Привет, мир",
    ],
)
def test_the_estimate_of_tokens_is_not_too_low(text):
    assert MiniLM().count_tokens(text) <= estimate_tokens(text) <= 2.2 * MiniLM().count_tokens(text)
