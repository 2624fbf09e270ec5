import multiprocessing
import os
import runpy
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import huggingface_hub.constants
import numpy as np
import onnx
import pytest

from ragkit import CrossEncoder, Document, EmbedderError, Index, Memory, MiniLM
from ragkit.embedders import minilm

TEXTS = [
    "How do I reset my password?",
    "Steps to recover a lost login",
    "Bananas grow in the tropics. " * 30,
    "",
    "日本語",
]


@pytest.mark.parametrize("weights", ["int8", "fp32"])
def test_a_vector_does_not_depend_on_its_batch(weights):
    model = MiniLM(weights)
    together = model.embed(TEXTS)
    assert together == pytest.approx(np.concatenate([model.embed([text]) for text in TEXTS]), abs=1e-6)
    assert np.linalg.norm(together, axis=1) == pytest.approx(1)
    assert together[0] @ together[1] > 0.5 > 0.2 > together[0] @ together[2]
    assert model.embed([]).shape == (0, 384)


@pytest.mark.parametrize(("weights", "least"), [("int8", 0.99), ("fp32", 0.99999)])
def test_our_graph_is_what_its_script_writes_and_agrees_with_the_published_one(weights, least):
    script = runpy.run_path(str(Path(__file__).parent.parent / "tools/minilm_graphs.py"))
    assert script["Bert"](weights).model() == onnx.load(minilm.graph_path(weights), load_external_data=False)
    model = MiniLM(weights)
    vectors = model.embed(TEXTS)
    import onnxruntime  # after ragkit has turned its telemetry off

    published = onnxruntime.InferenceSession(model._file(minilm.WEIGHTS[weights].file))
    for text, vector in zip(TEXTS, vectors, strict=True):
        ids = np.array(model._windows(text))
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        theirs = published.run(None, inputs)[0].sum(axis=(0, 1))
        assert vector @ theirs / np.linalg.norm(theirs) > least


def test_a_folder_is_read_only_if_it_holds_the_very_weights(tmp_path):
    (tmp_path / "onnx").mkdir()
    for name in ("tokenizer.json", file := minilm.WEIGHTS["int8"].file):
        shutil.copyfile(MiniLM()._file(name), tmp_path / name)
    assert (MiniLM(folder=tmp_path).embed(TEXTS) == MiniLM().embed(TEXTS)).all()
    (tmp_path / file).write_bytes(b"\0" + (tmp_path / file).read_bytes())
    with pytest.raises(EmbedderError, match="damaged, or is not the file"):
        MiniLM(folder=tmp_path).embed(TEXTS)


def test_int8_is_close_to_fp32():
    assert (MiniLM("int8").embed(TEXTS) * MiniLM("fp32").embed(TEXTS)).sum(axis=1).min() > 0.97


def test_tokens_are_counted_without_padding_or_truncation():
    assert [MiniLM().count_tokens(text) for text in ("", "hello world", "word " * 1000)] == [2, 4, 1002]


def test_the_end_of_a_long_text_counts():
    filler = "The meeting was on a Monday. " * 40
    volcano, tax, query = MiniLM().embed(
        [filler + "Lava poured from the volcano. " * 30, filler + "Income tax is due. " * 30, "eruption"]
    )
    assert volcano @ query > 1.5 * (tax @ query) > 0


def test_it_starts_with_no_network_call_no_telemetry_and_no_pytorch(tmp_path):
    MiniLM().embed(["download it"])
    program = """if True:
        import os, sys
        sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and os._exit(9))
        import ragkit
        assert not {"faiss", "onnxruntime", "ragkit_stores", "ragkit_readers"} & sys.modules.keys()
        ragkit.MiniLM().embed(["hello"])
        assert "torch" not in sys.modules
    """
    cache = {"HF_HUB_CACHE": huggingface_hub.constants.HF_HUB_CACHE}
    subprocess.run([sys.executable, "-c", program], check=True, env={**cache, "HOME": str(tmp_path)})
    assert list(tmp_path.iterdir()) == []  # where ONNX Runtime's telemetry would keep its device id


def test_a_model_that_cannot_be_had_stops_indexing_with_one_error(tmp_path, docs):
    with pytest.raises(EmbedderError, match=r"tokenizer\.json is missing"):
        Index(":memory:", embedder=MiniLM(folder=tmp_path)).add(docs)
    offline = {**os.environ, "HF_HUB_CACHE": str(tmp_path / "empty"), "HF_HUB_OFFLINE": "1"}
    command = [sys.executable, "-m", "ragkit", "index", docs, "--store", tmp_path / "kb"]
    run = subprocess.run(command, env=offline, capture_output=True, text=True)
    assert (run.returncode, run.stderr.count("\n")) == (1, 1)
    assert "cannot download" in run.stderr


def test_a_store_reopens_with_its_own_weights(tmp_path):
    with Index(tmp_path, embedder=MiniLM("fp32")) as index:
        index.add(Document("a", TEXTS[1]))
    with Index(tmp_path) as index:
        assert index.embedder.weights == "fp32"
        assert index.search(TEXTS[1], mode="vector")[0].score == pytest.approx(1)
    with pytest.raises(EmbedderError, match=r"fp32.*int8"):
        Index(tmp_path, embedder=MiniLM())


def test_a_model_of_sentence_transformers_gets_its_prefixes_and_is_loaded_again(tmp_path):
    library = pytest.importorskip("sentence_transformers")
    with Index(tmp_path, embedder="intfloat/e5-small-v2") as index:
        index.add(Document("a", "Parents get sixteen weeks off. " * 200))
    with Index(tmp_path) as index:
        hit = index.search("parental leave", mode="vector")[0]
        assert index.embedder.count_tokens(hit.text) <= 512
    passage, query = library.SentenceTransformer("intfloat/e5-small-v2").encode(
        [f"passage: {hit.text}", "query: parental leave"]
    )
    assert hit.score == pytest.approx(passage @ query, abs=1e-4)
    first, second = CrossEncoder().score("parental leave", ["Parents get sixteen weeks off.", "It rains."])
    assert first > second


def test_a_forked_child_embeds_with_its_parents_model():
    model, context = MiniLM(threads=2), multiprocessing.get_context("fork")
    before = model.embed(["one text"])
    child = context.Process(target=lambda: os._exit(int((model.embed(["one text"]) != before).any())))
    child.start()
    child.join(30)
    child.kill()
    assert child.exitcode == 0


def test_the_default_model_is_loaded_once_for_all_stores_and_threads(monkeypatch):
    with Memory(":memory:") as empty, Index(":memory:") as other:
        assert empty.embedder is empty.embedder is other.embedder
    loads, load, model = [], MiniLM._load, MiniLM()
    monkeypatch.setattr(MiniLM, "_load", lambda *given: loads.append(1) or load(*given))
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(model.embed, [["a text"]] * 16))
    assert len(loads) == 1
