"""What scaling.py times. Each group is given its meter and its paragraphs, in an empty folder."""

import csv
import itertools
import json
import os
import subprocess
import threading
from http.server import ThreadingHTTPServer
from pathlib import Path

QUESTION = "how are interrupts handled while the system is suspended"


def write_folder(texts):
    """Ten paragraphs a file."""
    Path("docs").mkdir()
    for start in range(0, len(texts), 10):
        sections = (f"## Part {at}\n\n{text}" for at, text in enumerate(texts[start : start + 10]))
        Path(f"docs/{start}.md").write_text("\n\n".join(sections))


def write_form(texts):
    """Twenty fields a page."""
    objects, pages, fields = ["", ""], [], []
    for start in range(0, len(texts), 20):
        for n, text in enumerate(texts[start : start + 20], start):
            objects.append(f"/Subtype/Widget/FT/Tx/T(f{n})/V<{text.encode().hex()}>/Rect[0 0 9 9]")
            fields.append(f"{len(objects)} 0 R")
        objects.append(f"/Type/Page/Parent 2 0 R/MediaBox[0 0 99 99]/Annots[{' '.join(fields[start:])}]")
        pages.append(f"{len(objects)} 0 R")
    objects[0] = f"/Type/Catalog/Pages 2 0 R/AcroForm<</Fields[{' '.join(fields)}]>>"
    objects[1] = f"/Type/Pages/Kids[{' '.join(pages)}]/Count {len(pages)}"
    body = "".join(f"{n} 0 obj<<{each}>>endobj\n" for n, each in enumerate(objects, 1))
    Path("form.pdf").write_text(f"%PDF-1.4\n{body}trailer<</Root 1 0 R>>\n%%EOF")


def readers(timed, texts):
    import openpyxl
    from fpdf import FPDF

    from ragkit import MiniLM, TextChunker
    from ragkit.chunking import fitted
    from ragkit.reader import by_extension

    rows = [["id", "day", "price", "text"], *([n, "2026-03-14", n / 4, text] for n, text in enumerate(texts))]
    records = [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]
    prose = "\n\n".join(f"# Part {n}\n\n{text}" if n % 10 == 0 else text for n, text in enumerate(texts))
    for kind in ("md", "txt"):
        Path(f"a.{kind}").write_text(prose)
    for kind in ("html", "rst", "docx", "epub", "pptx"):
        subprocess.run(["pandoc", "-s", "--quiet", "a.md", "-o", f"a.{kind}"], check=True)
    Path("a.py").write_text(
        "".join(f"def f{n}():\n    return {text!r}\n\n\n" for n, text in enumerate(texts))
    )
    Path("a.json").write_text(json.dumps(records))
    Path("a.jsonl").write_text("\n".join(map(json.dumps, records)))
    with Path("a.csv").open("w") as file:
        csv.writer(file).writerows(rows)
    book, pdf = openpyxl.Workbook(), FPDF()
    pdf.set_font("helvetica", size=5)
    for n, row in enumerate(rows):
        book.active.append(row)
        if n % 20 == 0:
            pdf.add_page()
        pdf.text(5, 10 + n % 20 * 10, row[-1][:220])
    book.save("a.xlsx")
    pdf.output("a.pdf")
    write_form(texts)
    installed = timed("load", by_extension)
    timed("pdf, a field a paragraph", lambda: list(installed["pdf"].read(Path("form.pdf"))))
    for path in sorted(Path().glob("a.*")):
        timed(path.suffix[1:], lambda path=path: list(installed[path.suffix[1:]].read(path)))
    (document,), split = installed["md"].read(Path("a.md")), fitted(TextChunker(), MiniLM())
    timed("chunk one document", lambda: list(split(document)))


def index(timed, texts):
    from ragkit import MMR, Document, F, Index, Neighbours, PerSource, Threshold, copy

    write_folder(texts)
    with timed("open a new one", lambda: Index("kb")) as opened:
        timed("add", lambda: opened.add("docs"))
        timed("first search", lambda: opened.search(QUESTION))
        timed("add again", lambda: opened.add("docs"))
        timed("add with new metadata", lambda: opened.add("docs", metadata={"team": "kernel"}))
        timed("optimize", opened.store.optimize)
        timed("add one Document", lambda: opened.add(Document(os.urandom(4).hex(), os.urandom(9).hex())), 20)
        for mode in ("hybrid", "vector", "keyword"):
            timed(f"search, {mode}", lambda mode=mode: opened.search(QUESTION, mode=mode), 20)
        timed("search, filtered", lambda: opened.search(QUESTION, where=F("heading") == "Part 3"), 20)
        timed("search in paths", lambda: opened.search(QUESTION, paths=["docs/0.md"]), 20)
        for step in (MMR(), Neighbours(), PerSource(), Threshold(0.2)):
            timed(f"search, {type(step).__name__}", lambda s=step: opened.search(QUESTION, steps=[s]), 20)
        timed("summary", opened.summary)
        timed("diagnose", lambda: opened.diagnose('tpye == "md" or heading == 3'))
        timed("copy", lambda: copy(opened.store, "other"))
        timed("remove a file", lambda: opened.remove("docs/0.md"))
        timed("remove the folder", lambda: opened.remove("docs"))


def commands(timed, texts):
    from instant_model import InstantModel

    write_folder(texts)
    Path("chat.json").write_text(json.dumps([{"role": "user", "content": text} for text in texts[::10]]))
    server = ThreadingHTTPServer(("127.0.0.1", 0), InstantModel)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    os.environ.update(
        OPENAI_BASE_URL=f"http://127.0.0.1:{server.server_port}/v1", RAGKIT_MODEL="openai:instant"
    )
    ana = ["--user", "ana"]
    timed.command("--help", "--help")
    timed.command("index", "index", "docs")
    timed.command("index again", "index", "docs")
    timed.command("search", "search", QUESTION)
    timed.command("search a folder", "search", QUESTION, "docs")
    timed.command("search, keyword", "search", QUESTION, "--mode", "keyword")
    timed.command("info", "info")
    timed.command("copy", "copy", ".ragkit", "other")
    timed.command("memory add, a tenth", "memory", "add", "--file", "chat.json", *ana)
    timed.command("memory recall", "memory", "recall", QUESTION, *ana)
    timed.command("memory list", "memory", "list", *ana)
    timed.command("memory export", "memory", "export", *ana)
    timed.command("ask", "ask", QUESTION)
    timed.command("chat", "chat", *ana, given=QUESTION)
    timed.command("mcp", "mcp", *ana)
    timed.command("memory forget", "memory", "forget", *ana)
    timed.command("remove", "remove", "docs/0.md")


def store(timed, texts):
    """Ten records a paragraph."""
    from ragkit import F, Record, open_store
    from ragkit.bench import Corpus

    vectors = Corpus.generated(10 * len(texts)).vectors
    records = [Record(str(n), text, {"n": n, "tenant": f"t{n % 50}"}) for n, text in enumerate(texts * 10)]
    with open_store("kb") as opened:
        timed("upsert", lambda: opened.upsert(records, vectors))
        timed("optimize", opened.optimize)
    with timed("open", lambda: open_store("kb")) as opened:
        timed("first search", lambda: opened.search(vectors[0]))
        timed("search", lambda: opened.search(vectors[1], where=F("n") > 20), 50)
        timed("search, k = 1,000", lambda: opened.search(vectors[1], 1000), 5)
        timed("search, any of 1,000", lambda: opened.search(vectors[1], where=F("n").any_of(range(1000))), 5)
        timed("search_text", lambda: opened.search_text(QUESTION), 50)
        timed("count", lambda: opened.count(F("tenant") != "t1"), 50)
        timed("get 100", lambda: opened.get(map(str, range(100)), vectors=True), 5)
        timed("scan, the first", lambda: next(opened.scan()), 5)
        timed("scan", lambda: sum(1 for _ in opened.scan()))
        timed("replace one", lambda: opened.replace(F("n") == 0, records[:1], vectors[:1]), 20)
        timed("delete a fiftieth", lambda: opened.delete(F("tenant") == "t1"))
        timed("purge", opened.purge)


def memory(timed, texts):
    """One user has a turn a paragraph."""
    from ragkit import Memory, Message

    with Memory("memories") as opened:

        def add():
            for start in range(0, len(texts), 20):
                turns = list(map(Message.user, texts[start : start + 20]))
                opened.add(turns, user="ana", session=str(start))

        timed("add, by sessions of 20", add)
        timed("add one", lambda: opened.add(Message.user("I moved to Lisbon"), user="ana", session="0"), 20)
        timed("remember", lambda: opened.remember(os.urandom(4).hex(), user="ana", key="code"), 20)
        found = timed("recall", lambda: opened.recall(QUESTION, user="ana"), 20)
        timed("render", lambda: opened.render(found, always=True), 20)
        timed("history", lambda: opened.history("code", user="ana"), 5)
        timed("list", lambda: opened.list(user="ana"))
        timed("list the last 20", lambda: opened.list(user="ana", last=20), 5)
        timed("export", lambda: opened.export(user="ana"))
        timed("forget one", lambda: opened.forget(user="ana", id=found[0].id))
        timed("forget the user", lambda: opened.forget(user="ana"))


def workflow(timed, texts):
    from ragkit.workflow import Event, Run, Start, Stop, Workflow

    class Part(Event):
        text: str

    class Length(Event):
        letters: int

    def loop(event: Start | Part, run: Run) -> Part | Stop:
        run.state["left"] -= 1
        return Part(text="") if run.state["left"] else Stop()

    def note(event: Start | Part, run: Run) -> Part | Stop:
        run.append("notes", texts[run.state["left"] - 1])
        return loop(event, run)

    def split(event: Start, run: Run) -> list[Part]:
        return [Part(text=text) for text in texts[: run.state["count"]]]

    def measure(event: Part, run: Run) -> Length:
        return Length(letters=len(event.text))

    def total(lengths: list[Length], run: Run) -> Stop:
        return Stop(result=run.interrupt({"letters": sum(each.letters for each in lengths)}))

    for storage in (None, "runs.db"):
        place = "SQLite" if storage else "memory"
        steps = Workflow([loop], storage=storage)
        branches = Workflow([split, measure, total], storage=storage, max_steps=10**6)
        timed(f"a step a paragraph, {place}", lambda flow=steps: flow.run({"left": len(texts)}))
        notes = Workflow([note], storage=storage)
        timed(f"a step that appends, {place}", lambda flow=notes: flow.run({"left": len(texts)}))
        state = timed(f"a branch a paragraph, {place}", lambda flow=branches: flow.run({"count": len(texts)}))
        timed(f"resume, {place}", lambda flow=branches, id=state.workflow_id: flow.resume(id, {}))
    timed("a run for ten paragraphs", lambda: [steps.run({"left": 1}) for _ in texts[::10]])
    timed("runs", steps.runs)
    timed("prune", steps.prune)


def agent(timed, texts):
    """One session has a message a paragraph, and there is a session for every ten."""
    from starlette.testclient import TestClient

    from ragkit import Agent, Message
    from ragkit.agent import Calculator, Session, SqlMessageStore
    from ragkit.server import Caller, create_app
    from ragkit.testing import ScriptedProvider

    model = ScriptedProvider([lambda request: request.messages[-1].content] * (len(texts) + 200))
    made = timed("build", lambda: Agent(model, tools=[Calculator()], storage="agent.db"))
    sessions = map(str, itertools.count())
    timed(
        "a turn in a new session",
        lambda: made.chat(texts[0], user="ana", session=next(sessions)),
        len(texts) // 10,
    )
    old = [(Message.user, Message.assistant)[n % 2](text) for n, text in enumerate(texts)]
    SqlMessageStore("agent.db").save(Session(made.name, "ana", "default").id, old)
    timed("the turn that archives", lambda: made.chat(QUESTION, user="ana"))
    timed("a turn after that", lambda: made.chat(QUESTION, user="ana"), 20)
    timed("stream a word a paragraph", lambda: list(made.stream("word " * len(texts), user="bo")))
    calls = [Message.tool_call(Calculator.name, {"expression": f"{n}+1"}) for n in range(len(texts) // 10)]
    busy = Agent(ScriptedProvider([calls, "done"]), tools=[Calculator()], storage="tools.db")
    timed("a tool call for every ten paragraphs, in one reply", lambda: busy.chat(QUESTION, user="ana"))
    timed("messages", lambda: made.messages(user="ana"))
    timed("list sessions", lambda: made.sessions.list(user="ana", limit=20), 5)
    timed("list everyone's last 20", lambda: made.sessions.list(limit=20), 5)
    timed("usage of one session", lambda: made.sessions.usage(user="ana", session="0"), 5)
    timed("usage", lambda: made.sessions.usage(by="day"), 5)
    with TestClient(create_app(lambda request: Caller("ana"), agent=made)) as client:
        timed("GET /sessions", lambda: client.get("/sessions").raise_for_status(), 5)
        timed("GET /history", lambda: client.get("/history?session=default").raise_for_status())
    timed("remove one session", lambda: made.sessions.remove(user="ana", session="0"))
    timed("erase a user with one turn", lambda: made.sessions.erase(user="bo"))
    timed("erase", lambda: made.sessions.erase(user="ana"))


def streaming(timed, texts):
    from ragkit.streaming import AgUi, CallbackChannel, Custom, Receiver, Vercel

    messages, fragments = [], []
    for protocol in (AgUi, Vercel):
        timed(f"{protocol.__name__}.sse", lambda protocol=protocol: list(protocol().sse(texts)))
    timed("publish", lambda: CallbackChannel(messages.append).publish(texts))
    timed(
        "publish one event",
        lambda: CallbackChannel(fragments.append, max_bytes=10_000).publish([Custom("all", texts)]),
    )
    timed("receive", lambda: list(Receiver().read(messages)))
    timed("receive backwards", lambda: list(Receiver().read(reversed(messages))))
    timed("receive every second", lambda: list(Receiver().read(messages[::2])))
    timed("receive fragments", lambda: list(Receiver().read(fragments)))
