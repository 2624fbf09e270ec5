"""Every example in the README and in docs/ runs, and prints what it says."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from ragkit.cli import main
from ragkit.testing import StoreConformance

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "SKILL.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"```(python|console)\n(.*?)```", re.DOTALL)
EXAMPLES = [
    pytest.param(language, code, id=f"{page.name}-{number}")
    for page in PAGES
    for number, (language, code) in enumerate(BLOCK.findall(page.read_text()))
]


@pytest.fixture(autouse=True)
def handbook(tmp_path, monkeypatch, model_server):
    model_server.reply = lambda request: ["Noted"]
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("RAGKIT_STORE", raising=False)
    Path("handbook").mkdir()
    Path("handbook/leave.md").write_text("# Parental leave\n\nEach parent gets sixteen paid weeks.\n")
    Path("handbook/deploys.md").write_text("# Deploys\n\nWe deploy on Tuesdays, after the tests pass.\n")


@pytest.mark.parametrize(("language", "code"), EXAMPLES)
def test_example(language, code, capsys, request, monkeypatch):
    if "DATABASE_URL" in code:
        monkeypatch.setenv("DATABASE_URL", request.getfixturevalue("postgres").url)
    if language == "python":
        exec(code, {"__name__": "example"})
        assert capsys.readouterr().out.splitlines() == re.findall(r"# ?> (.*)", code)
    else:
        statuses = [
            main(shlex.split(command)) for command in re.findall(r"^\$ ragkit (.*)", code, re.MULTILINE)
        ]
        assert set(statuses) == {0}


def test_the_readmes_first_search_finds_its_answer(capsys):
    shutil.copytree(ROOT / "docs", "docs")
    (command,) = re.findall(r"\.venv/bin/ragkit (.*)", PAGES[0].read_text())
    assert main(shlex.split(command)) == 0
    assert capsys.readouterr().out.startswith("1. docs/filters.md")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", BLOCK.sub("", page.read_text())):
        assert (page.parent / target).exists()
        if anchor:
            assert f"# {anchor.replace('-', ' ')}\n" in (page.parent / target).read_text().lower()


def test_the_readme_lists_every_page():
    assert set(re.findall(r"^\| \[.*?\]\(docs/(.*?)\)", PAGES[0].read_text(), re.MULTILINE)) == {
        page.name for page in PAGES[2:]
    }


class TestTheExampleOfAStore(StoreConformance):
    @pytest.fixture
    def store(self):
        (code,) = (
            code for _, code in BLOCK.findall((ROOT / "docs/extending.md").read_text()) if "DictStore" in code
        )
        exec(code.partition("index = ")[0], names := {})
        return names["DictStore"]()
