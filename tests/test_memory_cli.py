import json

import pytest

from ragkit.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("RAGKIT_MEMORY", raising=False)

    def run(*arguments, status=0):
        assert main(list(map(str, arguments))) == status
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    return run


def test_from_adding_to_forgetting(run):
    ana = ("--user", "ana")
    assert (
        run("memory", "add", "I moved to \x1b[31mLisbon", *ana, "--id", "m1", "--at", "2026-05-04")
        == "1 added\n"
    )
    for seat in ("window", "aisle"):
        run("memory", "add", f"Prefers {seat} seats", *ana, "--key", "seat", "--meta", "sure=true")
    (found,) = json.loads(run("memory", "recall", "where do I live?", *ana, "-k", "1", "--json"))
    assert (found["message_id"], found["created_at"]) == ("m1", "2026-05-04T00:00:00")
    for printed in (run("memory", "recall", "Lisbon", *ana, "--prompt"), run("memory", "list", *ana)):
        assert "Lisbon" in printed and "\x1b" not in printed and "window" not in printed
    assert "superseded" in run("memory", "list", *ana, "--history", "--where", "sure == true")
    assert len(json.loads(run("memory", "export", *ana))) == 3
    assert "session" in run("memory", "forget", *ana, "--session", "", status=1)
    assert run("memory", "forget", *ana, "--id", "m1") == "1 forgotten\n"
    assert run("memory", "forget", *ana) == "2 forgotten\n"


MESSAGES = [{"role": "system", "content": "Be brief"}, {"role": "user", "content": "Olá", "id": "1"}]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (json.dumps(MESSAGES, indent=2, ensure_ascii=False), "utf-8-sig"),
        ("\r\n\r\n".join(map(json.dumps, MESSAGES)), "utf-16"),
        (json.dumps({"model": "any", "messages": MESSAGES}), "utf-8"),
    ],
)
def test_files_of_messages(run, tmp_path, text, encoding):
    (tmp_path / "chat.json").write_text(text, encoding)
    assert run("memory", "add", "--file", "chat.json", "--user", "ana").startswith("1 added")
    assert [row["text"] for row in json.loads(run("memory", "export", "--user", "ana"))] == ["Olá"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["recall", "x"], "no store"),
        (["add"], "either"),
        (["add", "x", "--key", "k", "--name", "Ana"], "--name"),
        (["add", "x", "--at", "4/5/2026"], "created_at"),
        (["add", "--file", "missing.json"], "missing.json"),
    ],
)
def test_errors_name_their_cause(run, arguments, cause):
    assert cause in run("memory", *arguments, "--user", "ana", status=1)


def test_the_benchmark_scores_evidence(run, tmp_path):
    said = ["I adopted a beagle.", "Nice weather today.", "I play the violin."]
    turns = [{"speaker": "Ana", "dia_id": f"D1:{n}", "text": text} for n, text in enumerate(said)]
    qa = [
        {"question": "Which dog has Ana?", "evidence": ["D1:0"], "category": 4},
        {"question": "Which instrument does Ana play?", "evidence": ["D1:2", "D1:1"], "category": 1},
        {"question": "No such turn", "evidence": ["D9:9"], "category": 1},
        {"question": "No answer", "evidence": ["D1:0"], "category": 5},
    ]
    sample = {"conversation": {"session_1": turns, "session_1_date_time": "1:56 pm on 8 May, 2023"}, "qa": qa}
    (file := tmp_path / "talk.json").write_text(json.dumps([sample]))
    result = json.loads(run("bench", "memory", file, "-k", "1", "--json"))
    assert (result["recall"], result["by_category"], result["skipped"]) == (0.75, {"1": 0.5, "4": 1}, 2)
    assert result["silent_on_general"] > 0.5
    assert "evidence recall@10" in run("bench", "memory", file, "--one-at-a-time", "--store", ":memory:")
    file.write_text(json.dumps([{"conversation": {}}]))
    assert "it has no 'qa'" in run("bench", "memory", file, status=1)
