"""Indexing again, and walking folders."""

import os
import shutil
import subprocess
import sys
import threading
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import WordEmbedder
from ragkit import Chunk, Document, F, Index, MiniLM, ReadError, Report, TextChunker
from ragkit.events import Event, listening
from ragkit.index.update import SOURCES_PER_LOOKUP
from ragkit.index.walk import walk
from ragkit_readers.markdown import MarkdownReader


def names(sources):
    return sorted(os.path.basename(source) for source in sources)  # noqa: PTH119


def texts(index):
    return sorted(record.text for record in index.store.scan())


@pytest.fixture
def indexed(index, docs, embedder):
    index.add(docs, metadata={"team": "infra"})
    embedder.embedded.clear()
    return index


def test_a_second_run_does_nothing_however_the_path_is_spelled(indexed, docs, tmp_path, monkeypatch):
    (tmp_path / "link").symlink_to(docs)
    monkeypatch.chdir(docs / "team")
    with Index(tmp_path / "kb", embedder=WordEmbedder()) as fresh:
        report = fresh.add(["..", tmp_path / "link", "./Deploy.TXT", tmp_path / "link/team/../leave.md"])
        assert (str(report), fresh.embedder.embedded) == ("2 unchanged", [])


def test_only_changed_chunks_are_embedded_and_no_old_ones_stay(indexed, docs, embedder):
    (docs / "leave.md").write_text("## Sick\n\nCall your manager.\n\n## New\n\nFresh text.")
    assert names(indexed.add(docs).updated) == ["leave.md"]
    assert embedder.embedded == ["## New\n\nFresh text."]
    (docs / "leave.md").write_text("Short.")
    indexed.add(docs)
    assert indexed.summary().sources[str(docs / "leave.md")] == 1


def test_a_file_that_is_empty_for_a_while_has_no_chunks_but_keeps_its_metadata(indexed, docs):
    (docs / "leave.md").write_text("")
    assert (names(indexed.add(docs).updated), str(indexed.add(docs))) == (["leave.md"], "2 unchanged")
    assert (
        names(hit.source for hit in indexed.search("leave"))
        == names(indexed.summary().sources)
        == ["Deploy.TXT"]
    )
    (docs / "leave.md").write_text("Back again.")
    indexed.add(docs)
    assert [hit.metadata["team"] for hit in indexed.search("back")] == ["infra", "infra"]


def test_keeping_metadata_does_not_undo_a_change_made_meanwhile(indexed, docs):
    class Slow(WordEmbedder):
        def embed(self, texts, kind="passage"):
            indexed.add(docs, metadata={"team": "hr"})
            return super().embed(texts, kind)

    (docs / "leave.md").write_text("Edited.")
    Index(indexed.store, embedder=Slow()).add(docs)
    assert indexed.store.count(F("team") == "hr") == indexed.store.count() == 2


def test_a_file_that_became_ignored_stays_and_is_reported(indexed, docs):
    (docs / ".gitignore").write_text("*.md")
    assert "indexed version stays" in indexed.add(docs).skipped[str(docs / "leave.md")]
    assert indexed.store.count() == 3


def test_a_drive_that_was_mounted_inside_the_folder_is_not_taken_for_deleted(
    index, tmp_path, docs, small_disk
):
    (small_disk / "remote.txt").write_text("text")
    index.add(tmp_path)
    subprocess.run(["umount", small_disk], check=True)
    report = index.add(tmp_path)
    assert (report.removed, names(report.failed)) == ([], ["remote.txt"])


def test_a_chunker_that_differs_only_in_a_function_indexes_again(indexed, docs, embedder):
    class Cutting:
        def __init__(self, cut):
            self.cut = cut

        def split(self, document):
            yield Chunk(text := self.cut(document.text), 0, len(text))

    def first(count, text):
        return text[:count]

    for cut in (partial(first, 3), partial(first, 7), lambda text: text[:4], lambda text: text[:5]):
        assert [
            str(Index(indexed.store, chunker=Cutting(cut), embedder=embedder).add(docs)) for _ in "12"
        ] == ["2 updated", "2 unchanged"]


PATTERNS = [
    "*",
    "*/",
    "a",
    "a/",
    "/a",
    "a/**",
    "a/**/",
    "**/b",
    "a/b",
    "a/*/k.md",
    "*.md",
    "k.md ",
    "[[:digit:]].md",
    "[z-a]",
    "?",
    "#a",
    "a/**/k.md",
    "*.m?",
    "*[a.k].md",
    "k[.]md",
    "k.m\\d",
    "*/k.md",
    "*/*.md",
    "a/*.txt",
    "a/b/",
]


@settings(max_examples=150)
@given(
    *[st.lists(st.tuples(st.sampled_from(["", "!"]), st.sampled_from(PATTERNS)).map("".join), max_size=4)] * 2
)
def test_the_walk_ignores_what_git_does(tmp_path, outer, inner):
    (tmp_path / "a" / "b").mkdir(parents=True, exist_ok=True)
    for name in ("k.md", "1.md", "a/k.md", "a/x.txt", "a/b/k.md", "a/b/a"):
        (tmp_path / name).touch()
    (tmp_path / ".gitignore").write_text("\n".join(outer))
    (tmp_path / "a" / ".gitignore").write_text("\n".join(inner))
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    listed = subprocess.check_output(
        ["git", "ls-files", "-o", "--exclude-per-directory=.gitignore"], cwd=tmp_path, text=True
    )
    expected = {tmp_path / name for name in listed.split() if not name.endswith(".gitignore")}
    assert set(walk(tmp_path, [], Report())) == expected


def test_an_edit_that_keeps_size_and_time_is_seen(indexed, docs):
    path, before = docs / "leave.md", (docs / "leave.md").stat()
    path.write_text(path.read_text().replace("sixteen", "fifteen"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert names(indexed.add(docs).updated) == ["leave.md"]


def test_a_touched_file_is_unchanged_but_its_time_is_kept_true(indexed, docs, embedder):
    os.utime(docs / "leave.md", (0, 86400))
    assert (str(indexed.add(docs)), embedder.embedded) == ("2 unchanged", [])
    assert indexed.store.count("modified == 1970-01-02") == 2


def test_a_rename_embeds_nothing(indexed, docs, embedder):
    (docs / "leave.md").rename(docs / "team" / "time-off.md")
    report = indexed.add(docs)
    assert (names(report.added), names(report.removed), embedder.embedded) == (
        ["time-off.md"],
        ["leave.md"],
        [],
    )


def test_text_that_moves_between_files_far_apart_is_not_embedded_again(index, tmp_path, embedder):
    (folder := tmp_path / "logs").mkdir()
    for shift in (0, 300):
        for n in range(600):
            (folder / f"{n:03}.txt").write_text(f"entry {(n + shift) % 600}")
        index.add(folder)
    assert len(embedder.embedded) == 600


def test_metadata_is_kept_unless_given_and_then_replaced(indexed, docs, embedder):
    (docs / "leave.md").write_text("Edited.")
    indexed.add(docs)
    assert indexed.store.count(F("team") == "infra") == 2
    assert len(indexed.add(docs, metadata={"year": 2026}).updated) == 2
    assert (indexed.store.count(F("team").exists()), indexed.store.count(F("year") == 2026)) == (0, 2)
    indexed.add(docs, metadata={})
    assert (indexed.store.count(F("year").exists()), embedder.embedded) == (0, ["Edited."])


def test_a_documents_new_metadata_is_applied(index, embedder):
    index.add(Document("a", "text", {"v": 1}))
    assert index.add(Document("a", "text", {"v": 1})).unchanged == ["a"]
    assert index.add(Document("a", "text", {"v": True})).updated == ["a"]
    assert (index.search("text")[0].metadata["v"] is True, embedder.embedded) == (True, ["text"])


def test_a_changed_reader_or_chunker_indexes_again(indexed, docs, embedder):
    def add(**parts):
        return names(Index(indexed.store, embedder=embedder, **parts).add(docs).updated)

    assert add(chunker=TextChunker(), readers=[MarkdownReader()]) == []
    assert add(readers=[MarkdownReader(encoding="latin-1")]) == ["leave.md"]
    assert add(chunker=TextChunker(6)) == ["Deploy.TXT", "leave.md"]
    assert max(map(embedder.count_tokens, texts(indexed))) == 6


@pytest.mark.parametrize("position", [0, 1])
def test_a_source_with_a_missing_chunk_is_mended(indexed, docs, position):
    whole = texts(indexed)
    assert indexed.store.delete((F("type") == "md") & (F("_ragkit.position") == position)) == 1
    assert (names(indexed.add(docs).updated), texts(indexed)) == (["leave.md"], whole)
    assert indexed.store.count(F("team") == "infra") == 3


def test_a_failed_update_keeps_the_old_version_and_is_retried(indexed, docs, embedder):
    (docs / "leave.md").write_text("A poisoned rewrite.")
    (docs / "new.txt").write_text("Innocent.")
    embedder.poison = "poisoned"
    report = indexed.add(docs)
    assert (report.failed, names(report.added)) == (
        {str(docs / "leave.md"): "RuntimeError: the model choked"},
        ["new.txt"],
    )
    assert "sixteen" in indexed.search("parental")[0].text
    embedder.poison = None
    assert names(indexed.add(docs).updated) == ["leave.md"]


def test_a_file_that_fails_to_read_stays_indexed(indexed, docs):
    before = texts(indexed)
    (docs / "leave.md").write_bytes(bytes(range(256)))
    report = indexed.add(docs)
    assert "is not text" in report.failed[str(docs / "leave.md")]
    assert (report.removed, texts(indexed)) == ([], before)


def test_only_the_added_folders_deleted_files_leave(indexed, docs):
    (sibling := docs.with_name("docs2")).mkdir()
    (sibling / "other.txt").write_text("other")
    (docs / ".named.md").write_text("hidden, but asked for")
    indexed.add([sibling, docs / ".named.md", Document(str(docs / "virtual.md"), "never a file")])
    (sibling / "other.txt").unlink()
    shutil.rmtree(docs / "team")
    assert indexed.add(docs / "leave.md").removed == []
    assert names(indexed.add(docs).removed) == ["Deploy.TXT"]
    assert names(indexed.summary().sources) == [".named.md", "leave.md", "other.txt", "virtual.md"]


def test_a_missing_or_empty_folder_removes_nothing(indexed, docs):
    shutil.rmtree(docs)
    with pytest.raises(ReadError, match="does not exist"):
        indexed.add(docs)
    docs.mkdir()
    (docs / ".DS_Store").touch()
    assert "empty" in indexed.add(docs).failed[str(docs)]
    (docs.parent / "beside.txt").write_text("text")
    assert indexed.add([docs.parent, docs]).removed == []
    assert indexed.store.count() == 4


def test_the_walk_leaves_out_what_nobody_means_to_index(tmp_path, docs, embedder):
    (tmp_path / ".git").mkdir()
    (tmp_path / ".gitignore").write_text("*.secret.md\n/docs/drafts/\nprivate/\n!\n")
    (docs / "team" / ".gitignore").write_bytes(b"\xef\xbb\xbf*.md\r\n!keep.secret.md\r\n")
    files = [
        ".hidden.md",
        ".cache/a.md",
        "a.secret.md",
        "drafts/a.md",
        "kb/a.md",
        "team/a.md",
        "team/keep.secret.md",
    ]
    for path in [*(docs / name for name in files), tmp_path / "private/asked.md"]:
        path.parent.mkdir(exist_ok=True)
        path.write_text("text")
    (docs / "out.md").symlink_to(tmp_path / "private/asked.md")
    (docs / "outside").symlink_to(tmp_path / "private")
    (docs / "loop").symlink_to(docs)
    (docs / "photo.png").write_bytes(b"png")
    (docs / os.fsdecode(b"caf\xe9.txt")).write_text("text")
    os.mkfifo(docs / "pipe.txt")
    with Index(docs / "kb", embedder=embedder) as index:
        report = index.add(docs)
        assert names(report.added) == ["Deploy.TXT", "keep.secret.md", "leave.md"]
        assert names(report.skipped) == ["loop", "out.md", "outside", "photo.png", "pipe.txt"]
        assert list(report.failed.values()) == ["its name is not valid UTF-8"]
        assert "unsupported" in index.add(docs / "photo.png").failed[str(docs / "photo.png")]
        assert names(index.add(tmp_path / "private").added) == ["asked.md"]


def many_notes(count):
    return [Document(f"note{n}", f"Note number {n}") for n in range(count)]


def test_the_default_model_embeds_while_the_next_batch_is_read(monkeypatch):
    embedding, embedded, embed = threading.Event(), [], MiniLM.embed

    def noting(model, texts, kind):
        embedding.set()
        embedded.extend(texts)
        return embed(model, texts, kind)

    def notes():
        yield from many_notes(SOURCES_PER_LOOKUP + 1)
        assert embedding.wait(30)
        yield from (Document(f"again{n}", note.text) for n, note in enumerate(many_notes(300)))

    monkeypatch.setattr(MiniLM, "embed", noting)
    with Index(":memory:") as index:
        assert len(index.add(notes()).added) == SOURCES_PER_LOOKUP + 301
        assert sorted(embedded) == sorted(note.text for note in many_notes(300))
        for record in index.store.scan(vectors=True):
            assert (record.vector == embed(index.embedder, [record.text])[0]).all()


def test_a_users_own_embedder_and_listeners_stay_on_the_callers_thread():
    threads = set()

    class Noting(MiniLM):
        def embed(self, texts, kind):
            threads.add(threading.current_thread())
            return super().embed(texts, kind)

    for embedder in (Noting(), MiniLM()):
        with (
            Index(":memory:", embedder=embedder) as index,
            listening(Event, lambda _: threads.add(threading.current_thread())),
        ):
            assert len(index.add(many_notes(200)).added) == 200
    assert threads == {threading.current_thread()}


def test_an_interrupted_add_leaves_no_thread_at_work():
    def notes():
        yield from many_notes(SOURCES_PER_LOOKUP + 1)
        raise KeyboardInterrupt

    before = set(threading.enumerate())
    with Index(":memory:") as index, pytest.raises(KeyboardInterrupt):
        index.add(notes())
    assert set(threading.enumerate()) <= before


def test_documents_can_be_added_at_exit(tmp_path):
    program = """if True:
        import atexit, sys, ragkit
        index = ragkit.Index(sys.argv[1])
        def add(names):
            print(index.add([ragkit.Document(name, name) for name in names]).added == names)
        add([f"early {n}" for n in range(300)])
        atexit.register(add, [f"late {n}" for n in range(300)])
    """
    run = subprocess.run([sys.executable, "-c", program, tmp_path], capture_output=True, text=True)
    assert (run.stdout, run.stderr) == ("True\nTrue\n", "")


def test_one_copy_of_a_common_footer_gives_its_vector(embedder, monkeypatch):
    def letter(n):
        return Document(
            str(n), f"# Letter\n\nNumber {n}\n\n# Legal\n\nConfidential\n\n# Office\n\nRoom {n % 2}"
        )

    with Index(":memory:", embedder=embedder) as index:
        index.add(list(map(letter, range(200))))
        fetched, get = [], index.store._records
        monkeypatch.setattr(
            index.store, "_records", lambda ids, vectors: fetched.extend(ids) or get(ids, vectors)
        )
        embedder.embedded.clear()
        index.add(letter(200))
        assert (embedder.embedded, len(fetched)) == (["# Letter\n\nNumber 200"], 2)
        for record in index.store.scan(F("source") == "200", vectors=True):
            assert record.vector.tolist() == embedder.embed([record.text])[0].tolist()


def test_metadata_as_long_as_a_long_text_is_refused_by_name(embedder):
    text = "Some words to say. " * 20_000
    documents = [
        Document("long", text, {"year": 2026, "html": text}),
        Document("short", "Hi", {"html": text}),
    ]
    with Index(":memory:", embedder=embedder) as index:
        report = index.add(documents)
    assert report.added == ["short"]
    assert "leave out the field 'html'" in report.failed["long"]


def test_a_diagnosis_stays_short(embedder):
    with Index(":memory:", embedder=embedder) as index:
        index.add(Document("a", "text", {f"key{n}": n for n in range(5000)}))
        notes = index.diagnose(" or ".join(f"zzz{n} == 1" for n in range(500)))
    assert (len(notes), notes[0].count("key")) == (10, 50)
