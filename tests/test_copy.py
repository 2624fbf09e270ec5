import numpy as np
import pytest

from helpers import WordEmbedder, put
from ragkit import Document, Index, Memory, Message, StoreError, copy, copying, open_store
from ragkit.cli import main


def everything(store):
    return sorted(store.scan(vectors=True), key=lambda record: record.id)


def test_a_memory_goes_to_any_store_and_back_unchanged(location, embedder):
    with (
        Memory(":memory:", embedder=embedder) as memory,
        open_store(location) as there,
        open_store(":memory:") as back,
    ):
        memory.add(
            [Message.user("I moved to Lisbon"), Message.user("long " * 100)], user="ana", session="mon"
        )
        for seat in ("window", "aisle"):
            memory.remember(seat, user="ana", key="seat")
        embedder.embedded.clear()
        assert copy(memory.store, there).written == copy(there, back).written == memory.store.count()
        assert copy(memory.store, there).written == 0
        assert (back.settings, everything(back), embedder.embedded) == (
            memory.store.settings,
            everything(memory.store),
            [],
        )
        for before, after in zip(everything(memory.store), everything(back), strict=True):
            assert np.allclose(before.vector, after.vector)
        assert Memory(there, embedder=embedder).export(user="ana") == memory.export(user="ana")


class Narrow(WordEmbedder):
    name, dimension, max_tokens = "narrow", 32, 6


def test_embedding_again_reads_all_the_text_and_resumes(index, tmp_path, monkeypatch):
    monkeypatch.setattr(copying, "_STEP", 2)
    index.add([Document(f"doc{n}", f"one two three four five six last{n}") for n in range(7)])
    embedder = Narrow()
    embedder.poison = list(index.store.scan())[4].text[-5:]
    with pytest.raises(Exception, match="choked"):
        copy(index.store, tmp_path / "new", embedder=embedder)
    embedder.poison = None
    assert copy(index.store, tmp_path / "new", embedder=embedder) == copying.Copied(3, 4)
    assert len(embedder.embedded) == 14
    with Index(tmp_path / "new", embedder=embedder) as new:
        assert new.search("last3", mode="vector")[0].source == "doc3"


def test_vectors_of_two_models_never_meet(index, store):
    index.add(Document("a", "text"))
    with open_store(":memory:") as raw:
        put(raw, {"x": {}})
        with pytest.raises(StoreError, match="unknown"):
            copy(index.store, raw)
        with pytest.raises(StoreError, match="kind index"):
            copy(raw, index.store)
    copy(index.store, store, embedder=Narrow())
    with pytest.raises(StoreError, match=r"narrow.*words"):
        copy(index.store, store)


def test_the_command(index, tmp_path, capsys):
    index.add(Document("leave", "Parents get sixteen weeks off."))
    assert main(["copy", str(tmp_path / "none"), str(tmp_path / "new")]) == 1
    assert not (tmp_path / "new").exists()
    for _ in range(2):
        assert main(["copy", str(tmp_path / "kb"), str(tmp_path / "new"), "--embedder", "minilm"]) == 0
    assert capsys.readouterr().out.splitlines() == ["1 copied, 0 there already", "0 copied, 1 there already"]
    with Index(tmp_path / "new") as new:
        assert new.search("parental leave", mode="vector")[0].score > 0.3


def test_what_only_the_target_has_is_counted(index, docs, tmp_path):
    index.add(docs)
    assert copy(index.store, tmp_path / "backup").only_in_target == 0
    index.remove(docs / "leave.md")
    assert copy(index.store, tmp_path / "backup").only_in_target == 2
