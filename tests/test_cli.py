import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest

from helpers import write_pdf
from ragkit.cli import main


@pytest.fixture
def ragkit(capsys, monkeypatch, tmp_path, docs):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("RAGKIT_STORE", raising=False)

    def run(*arguments):
        status = main(list(map(str, arguments)))
        return (status, *capsys.readouterr())

    return run


def test_one_command_indexes_and_searches_only_its_paths(ragkit, docs):
    write_pdf(docs / "guide.pdf", ["Welcome aboard.", "Keep the receipts for your expenses."])
    status, out, _ = ragkit("search", "getting money back", "docs", "--where", "page <= 2", "-k", 1)
    assert status == 0
    assert out.startswith("1. docs/guide.pdf, page 2")
    assert "Keep the receipts for your expenses." in out
    (hit,) = json.loads(ragkit("search", "expenses", "docs/team", "--json")[1])
    assert (list(hit), hit["source"]) == (
        ["id", "text", "score", "source", "metadata"],
        str(docs / "team/Deploy.TXT"),
    )


def test_index_info_and_remove(ragkit, monkeypatch, tmp_path):
    monkeypatch.setenv("RAGKIT_STORE", "kb")
    meta = ["year=2026", "code=007", "version=1.10", "tag=a", "tag=b=c", "live=true"]
    assert ragkit("index", "docs", *(f"--meta={pair}" for pair in meta))[:2] == (0, "2 added\n")
    hit = json.loads(ragkit("search", "leave", "docs", "--json", "--where", '{"year": 2026}')[1])[0]
    assert hit["metadata"].items() >= {"code": "007", "version": "1.10", "live": True}.items()
    assert hit["metadata"]["tag"] == ["a", "b=c"]
    assert ragkit("index", "docs")[1] == "2 unchanged\n"
    shown = " ".join(ragkit("info")[1].split())
    assert all(
        part in shown for part in ("all-MiniLM-L6-v2", "year number", "modified date", "2 docs/leave.md")
    )
    assert ragkit("remove", "docs/team")[:2] == (0, "1 removed\n")
    assert ragkit("remove", "docs/team")[::2] == (1, "error: not in the index: docs/team\n")
    assert list(json.loads(ragkit("info", "--json")[1])["sources"].values()) == [2]
    assert not (tmp_path / ".ragkit").exists()


def test_a_bad_file_is_reported_and_the_rest_go_on(ragkit, docs):
    (docs / "bad.pdf").write_text("no")
    status, out, err = ragkit("index", "docs")
    assert (status, out) == (1, "2 added, 1 failed\n")
    assert err.startswith("failed docs/bad.pdf: bad.pdf is damaged")
    assert ragkit("search", "leave", "docs")[0] == 0


def test_an_empty_result_is_explained(ragkit):
    assert ragkit(
        "search", "leave", "docs", "--json", "--where", "type == 'md'", "--where", "tpye == 'md'"
    ) == ((0, "[]\n", "no hits; no chunk has a field 'tpye'; did you mean 'type'?\n"))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["search", "x"], "no store at"),
        (["info"], "no store at"),
        (["remove", "x"], "no store at"),
        (["search", "x", "nowhere"], "nowhere does not exist"),
        (["search", "x", "docs", "--where", "page <\n"], "column 8"),
        (["search", "x", "docs", "--where", ""], "empty"),
        (["search", "x", "docs", "--where", "{oops"], "not JSON"),
        (["search", "x", "-k", "0"], "-k"),
        (["index", "docs", "--meta", "novalue"], "key=value"),
        (["index", "docs", "--store", "docs/leave.md"], "folder"),
        (["index"], "Missing argument"),
        (["frobnicate"], "No such command"),
    ],
)
def test_an_error_is_one_line_and_creates_nothing(ragkit, tmp_path, arguments, cause):
    status, out, err = ragkit(*arguments)
    assert (status != 0, out, err.count("\n")) == (True, "", 1)
    assert cause in err
    assert [path.name for path in tmp_path.iterdir()] == ["docs"]


def test_a_terminal_gets_a_progress_bar_and_no_codes_from_documents(tmp_path, docs):
    (docs / "[red]\x1b[2J.md").write_text("# \x1b]0;title\x07\n\nZebra [bold]text[/oops] \x1b[2J \x9b2J")
    reader, terminal = pty.openpty()
    command = [sys.executable, "-m", "ragkit", "search", "zebra", "docs"]
    with subprocess.Popen(
        command, cwd=tmp_path, stdout=terminal, stderr=terminal, env={**os.environ, "TERM": "xterm"}
    ):
        os.close(terminal)
        shown = b""
        with suppress(OSError):  # how Linux reports that the other end has closed
            while data := os.read(reader, 4096):
                shown += data
    os.close(reader)
    assert all(part in shown.decode() for part in ("Indexing", "3/3", "[red]", "[bold]text[/oops]"))
    assert not any(code in shown.decode() for code in ("\x1b[2J", "\x1b]0", "\x07", "\x9b"))


def test_the_version(capsys):
    assert (main(["--version"]), capsys.readouterr().out.split()[0]) == (0, "ragkit")


def test_skipped_files_of_many_types_take_few_lines(ragkit, tmp_path):
    (tmp_path / "logs").mkdir()
    for n in range(100):
        (tmp_path / "logs" / f"app.log.{n}").write_text("x")
    _, out, err = ragkit("index", "logs")
    assert (out, len(err.splitlines())) == ("100 skipped\n", 21)
    assert "80 more, for other causes" in err
