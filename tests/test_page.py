"""`ragkit serve` in headless Chromium. Set SCREENSHOTS to a folder to keep a picture of each page."""

import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright
from starlette.responses import HTMLResponse

from ragkit import Document, Memory
from ragkit.cli import main
from ragkit.server.local import local_app
from servers import needed, serving
from shop import paid, shop

MARKUP = '<img src=x onerror="document.title=1"><b>Refunds</b><script>document.title=2</script>'


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=needed("chromium"), args=["--disable-quic"])


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 1000, "height": 750}) as context:
        errors, opened = [], context.new_page()
        opened.on("pageerror", lambda error: errors.append(error))
        yield opened
        assert errors == []


@pytest.fixture
def url(embedder):
    agent = shop(embedder, memory=(memory := Memory(":memory:", embedder=embedder)))
    agent.knowledge.add(Document("<i>notes.md", MARKUP, {"heading": "<u>Odd"}))
    with serving(local_app("ana", None, agent.knowledge, agent, memory)) as address:
        yield address


def keep(page, name):
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"))


def say(page, text):
    expect(page.get_by_role("button", name="Send")).to_be_visible()
    page.get_by_label("Message").fill(text)
    page.keyboard.press("Enter")


@contextmanager
def command(folder, *arguments):
    line = [Path(sys.executable).with_name("ragkit"), "serve", "--port", "0", *arguments]
    with subprocess.Popen(
        line, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            yield re.search(r"http://\S+", process.stdout.readline() or process.stderr.read())[0]
        finally:
            process.send_signal(signal.SIGINT)
        assert (process.wait(), "Traceback" in process.stderr.read()) == (0, False)


def test_the_command_searches_without_a_model(page, docs):
    with command(docs.parent, "docs") as url:
        page.goto(url)
        page.get_by_role("searchbox").fill("how long does parental leave last")
        page.keyboard.press("Enter")
        first = page.locator("#hits li").first
        expect(first).to_contain_text("leave.md")
        expect(first.locator("mark")).to_contain_text(["Parental", "leave", "lasts"])
        keep(page, "search")
        for where, shown, text in [
            ('type == "txt"', "#hits", "Tuesdays"),
            ('tpye == "txt"', "#search-status", "tpye"),
            ("type ==", "#problem", "syntax error"),
        ]:
            page.get_by_label("Filter").fill(where)
            page.keyboard.press("Enter")
            expect(page.locator(shown)).to_contain_text(text)
            expect(page.locator("#hits")).not_to_contain_text("Parental")
        keep(page, "problem")
        page.get_by_role("link", name="Chat").click()
        expect(page.get_by_text("Chat needs a model")).to_be_visible()


def test_the_command_chats_with_a_tool_from_the_current_folder(docs, model_server):
    (docs.parent / "mine.py").write_text("def lights() -> str:\n    return 'the lights are on'\n")
    model_server.replies += [[("c1", "lights", {})], ["Done"]]
    with command(docs.parent, "--user", "ana", "--model", "openai:m", "--tool", "mine:lights") as url:
        body = {"threadId": "mon", "messages": [{"role": "user", "content": "Lights, please"}]}
        assert "the lights are on" in httpx.post(f"{url}api/chat/ag-ui", json=body, timeout=60).text


def test_the_command_says_what_it_lacks(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["serve", "--port", "0"]) == main(["serve", "--tool", "a:b"]) == 1
    assert re.search("nothing to serve.*\n.*needs --model and --user", capsys.readouterr().err)


def test_chat_cites_asks_and_stops(page, url):
    page.goto(f"{url}/#chat")
    say(page, "refunds at acme")
    expect(page.get_by_text("take five days")).to_be_hidden()
    expect(page.get_by_role("button", name="Send")).to_be_visible()
    page.get_by_role("button", name="[1]").click()
    expect(page.get_by_text("Refunds at acme take five days.")).to_be_visible()
    keep(page, "citation")

    say(page, "refund 200 300")
    expect(page.get_by_role("button", name="Approve")).to_have_count(2)
    page.reload()
    expect(page.get_by_role("button", name="Approve")).to_have_count(2)
    expect(page.get_by_role("button", name="[1]")).to_be_visible()
    keep(page, "approval")
    page.get_by_label("Reason").last.fill("too much")
    page.get_by_role("button", name="Approve").first.click()
    expect(page.get_by_role("button", name="Approve")).to_have_count(1)
    page.get_by_role("button", name="Reject").click()
    expect(page.locator(".call")).to_contain_text(["refunded 200", "too much"])
    expect(page.locator(".answer").last).to_have_text("All done.")
    assert paid == [("ana", 200)]

    say(page, "ramble")
    expect(page.locator(".answer").last).to_contain_text("and so on and so on")
    page.get_by_role("button", name="Stop").click()
    expect(page.locator(".answer").last).to_contain_text("stopped")
    say(page, "fail")
    expect(page.get_by_role("alert")).to_contain_text("hunter2")
    keep(page, "stopped")
    page.get_by_role("button", name="New chat").click()
    expect(page.get_by_role("log")).to_be_empty()


def test_text_stays_text_and_a_memory_can_be_forgotten(page, url):
    page.goto(url)
    page.get_by_role("searchbox").fill("script img")
    page.keyboard.press("Enter")
    expect(page.locator("#hits li").first).to_contain_text(MARKUP)
    page.get_by_role("link", name="Chat").click()
    say(page, MARKUP)
    page.get_by_role("button", name="[1]").click()
    expect(page.get_by_role("button", name="Send")).to_be_visible()
    page.get_by_role("link", name="Memories").click()
    expect(page.locator("#remembered li")).to_contain_text([MARKUP, MARKUP])
    assert (page.locator("main :is(img, b, i, u, script)").count(), page.title()) == (0, "ragkit")
    keep(page, "memories")
    page.get_by_role("button", name="Forget").first.click()
    expect(page.locator("#remembered li")).to_have_count(1)
    assert httpx.get(f"{url}/api/memories").json()["total"] == 1


def test_other_sites_get_nothing(page, memory):
    app, statuses = local_app("ana", None, None, None, memory), []

    async def recording(scope, receive, send):
        async def record(message):
            if "status" in message:
                statuses.append((scope["path"], message["status"]))
            await send(message)

        await app(scope, receive, record)

    with serving(recording) as url:
        for headers in ({"host": "rebound.test"}, {"origin": "http://127.0.0.1:1"}, {"origin": "null"}):
            assert httpx.get(f"{url}/about", headers=headers).status_code == 403
        statuses.clear()
        with serving(
            HTMLResponse(f'<script src="{url}/api/memories"></script><iframe src="{url}"></iframe>')
        ) as other:
            page.goto(other)
    assert sorted(statuses) == [
        ("/", 200),
        ("/api/memories", 403),
    ]  # the frame stays empty, and asks for no more


def test_the_receiver_loads_in_a_browser(page, url):
    page.goto(url)
    script = """async () => {
        const { Receiver } = await import("./api/receiver.js"), found = [];
        const receiver = new Receiver({ onEvent: (data) => found.push(data) });
        for (const seq of [2, 1, 2]) receiver.feed({ stream: "a", seq, data: seq });
        return found;
    }"""
    assert page.evaluate(script) == [1, 2]
