"""What a memory keeps, for whom, and what it forgets."""

import json
import multiprocessing
import random
import sqlite3
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import pytest

from helpers import WordEmbedder, bytes_under
from ragkit import F, Index, InputError, Memory, Message, RagkitError, StoreError

MONDAY = datetime(2026, 5, 4, 9, tzinfo=UTC)


def texts(items):
    return [item.text for item in items]


def say(memory, *lines, user="ana", **scope):
    return memory.add([Message.user(text) for text in lines], user=user, **scope)


def test_a_turn_comes_back_as_it_was_said(memory):
    metadata = {"topic": "home", "kind": "mine", "due": date(2026, 6, 1)}
    said = Message.user(
        "  I moved to\nLisbon \0 \ud800 ", name="Ana", id="m1", created_at=MONDAY, metadata=metadata
    )
    assert memory.add([said, {"role": "assistant", "content": "Noted."}], user="ana", session="mon") == 2
    found = memory.recall("moved to Lisbon", user="ana")[0]
    assert (found.text, found.message_id, found.session, found.created_at) == (
        said.content,
        "m1",
        "mon",
        MONDAY,
    )
    assert (found.speaker, found.role, found.kind, found.metadata) == ("Ana", "user", "turn", metadata)


def test_an_id_is_one_turn_within_a_session(memory, embedder):
    turn = {"role": "user", "content": "hello", "id": "m1"}
    assert [memory.add([turn, turn], user="ana", session=session) for session in ("a", "a", "b")] == [1, 0, 1]
    assert embedder.embedded == ["hello", "hello"]
    memory.add({**turn, "content": "word " * 200}, user="ana", session="a")
    memory.add({**turn, "content": "edited"}, user="ana", session="a")
    assert texts(memory.list(user="ana", session="a")) == ["edited"]
    assert memory.store.count("kind == 'turn'") == 2


def add_all(folder, seed):
    with Memory(folder, embedder=WordEmbedder()) as memory:
        for n in range(40):
            memory.add(Message.user(f"turn {n}", id=str(n), created_at=MONDAY), user="ana", session="s")
            memory.remember(f"mood {seed} {n}", user="ana", key="mood")


def test_two_processes_at_once(tmp_path, embedder):
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        list(pool.map(add_all, [tmp_path] * 2, range(2)))
    with Memory(tmp_path, embedder=embedder) as memory:
        assert sorted(texts(memory.list(user="ana", session="s"))) == sorted(f"turn {n}" for n in range(40))
        history = memory.history("mood", user="ana")
        assert (len(history), sum(not fact.superseded for fact in history)) == (80, 1)


def test_a_long_turn_is_one_result_and_searchable_to_its_end(memory, embedder):
    long = "Filler words go here.\n\n" * 100 + "The locker code is swordfish. "
    say(memory, long, "something else")
    found = memory.recall("locker code", user="ana")
    assert texts(found) == [long, "something else"]
    assert max(map(embedder.count_tokens, embedder.embedded)) <= embedder.max_tokens
    assert "swordfish" in memory.render(found, 60)
    assert memory.forget(user="ana", id=found[0].id) == 1
    assert memory.store.count() == 1


def test_the_parts_of_a_long_turn_crowd_nothing_out(memory):
    for session, text in enumerate(["The locker code. " * 900, *"abcdef"]):
        say(memory, text, session=str(session))
    assert len(memory.recall("locker code", user="ana", k=5)) == 5


def test_instructions_tools_and_recalled_text_are_not_kept(memory):
    say(memory, "I keep bees")
    found = memory.recall("I keep bees", user="ana")
    block, call = memory.render(found), Message.tool_call("recall")
    assert "bees" in block
    others = [
        Message.system("Be brief"),
        Message.developer("Be kind"),
        call,
        Message.tool_result(call, "bees"),
    ]
    assert memory.add([*others, *found, Message.assistant(block), Message.user(" ")], user="ana") == 0
    memory.add(Message.user(f"{block}\n\nHow many hives?"), user="ana")
    assert texts(memory.list(user="ana")) == ["I keep bees", "How many hives?"]


def test_a_block_that_was_cut_quoted_or_escaped_goes_and_the_rest_stays(memory):
    say(memory, "I keep bees")
    block = memory.render(memory.recall("I keep bees", user="ana"))
    say(
        memory,
        *(
            f"{form}\nAnd now?"
            for form in (block[:-25], block.replace("\n", "\n> "), json.dumps(block)[1:-1])
        ),
    )
    assert texts(memory.list(user="ana")) == ["I keep bees", *["And now?"] * 3]


def test_an_edit_keeps_its_time_and_an_emptied_turn_goes(memory):
    memory.add([Message.user("pin 1234", id=id, created_at=MONDAY) for id in "ab"], user="ana")
    assert memory.add([Message.user("corrected", id="a"), Message.user("", id="b")], user="ana") == 2
    assert [(item.text, item.created_at) for item in memory.list(user="ana")] == [("corrected", MONDAY)]


def test_a_chat_log_as_apis_write_it(memory):
    log = [
        {"role": "user", "content": "hi", "timestamp": MONDAY.timestamp() * 1000, "seen": MONDAY},
        {"type": "function_call", "name": "f"},
        {"role": "function", "name": "f", "content": "3"},
    ]
    assert memory.add(log, user="ana") == 1
    assert memory.list(user="ana")[0].created_at == MONDAY


def test_one_bad_message_stores_none(memory):
    good = {"role": "user", "content": "fine"}
    with pytest.raises(InputError, match=r"message 601: .*reserved"):
        memory.add([good] * 600 + [{**good, "metadata": {"_ragkit.user": "bob"}}], user="ana")
    assert memory.store.count() == 0


NAMES = ["john_doe", "john-doe", "John_Doe", "john_doe ", "foo", "foobar", "%", "*", "1", "2024-01-15", "a.b"]


def test_users_are_exact(memory):
    for name in NAMES:
        memory.add(Message.user(f"secret of {name}", id="same"), user=name, session="same")
        memory.remember(f"fact of {name}", user=name, key="same")
    for name in NAMES:
        mine = {f"secret of {name}", f"fact of {name}"}
        assert set(texts(memory.recall("secret fact", user=name, where=~F("nothing").exists()))) == mine
        assert set(texts(memory.list(user=name))) == mine
        assert memory.forget(user=name) == 2
    assert memory.store.count() == 0


@pytest.mark.parametrize("user", [None, "", " ", 7, ["ana"]])
def test_a_user_is_required(memory, user):
    for call in (
        lambda: memory.add([], user=user),
        lambda: memory.remember("a", user=user),
        lambda: memory.recall("a", user=user),
        lambda: memory.list(user=user),
        lambda: memory.export(user=user),
        lambda: memory.forget(user=user),
    ):
        with pytest.raises(InputError, match="user"):
            call()


def test_agents_and_groups(memory):
    say(memory, "private")
    say(memory, "with coach", agent="coach")
    say(memory, "for infra", group="infra")
    say(memory, "for bob the group", group="bob")
    say(memory, "bob's own", user="bob")

    def seen(**scope):
        return set(texts(memory.recall("anything", **scope)))

    assert seen(user="ana") == {"private"}
    assert seen(user="ana", agent="coach") == {"private", "with coach"}
    assert (
        seen(user="bob") == seen(user="bob", agent="coach") == seen(user="bob", group="ana") == {"bob's own"}
    )
    assert seen(user="bob", group="infra") == {"bob's own", "for infra"}
    assert memory.forget(user="bob", group="infra") == 0
    assert memory.forget(user="ana", agent="coach") == 1
    assert memory.forget(user="ana") == 3
    assert seen(user="bob", group="infra") == {"bob's own"}


def test_a_group_shares_a_key_and_a_fact(memory):
    for user, day in (("ana", "Monday"), ("bob", "Friday")):
        memory.remember(f"Deploy on {day}", user=user, group="infra", key="deploy")
        memory.remember("Use staging", user=user, group="infra")
    assert sorted(texts(memory.recall("deploy", user="cy", group="infra"))) == [
        "Deploy on Friday",
        "Use staging",
    ]
    assert memory.forget(user="ana") == 2
    assert len(memory.recall("deploy", user="cy", group="infra")) == 2


@pytest.mark.parametrize("members", [5, 31, 70])
def test_facts_that_many_members_stated_do_not_crowd_out_others(memory, members):
    for n in range(members):
        for said in ("We deploy on Friday", "We deploy on Friday at noon"):
            memory.remember(said, user=f"member {n}", group="infra")
    for n in range(20):
        memory.remember(f"To deploy service {n}, ask its team", user="ana", group="infra")
    found = texts(memory.recall("do we deploy on Friday", user="cy", group="infra", k=10))
    assert (len(set(found)), sorted(found[:2])) == (
        10,
        ["We deploy on Friday", "We deploy on Friday at noon"],
    )


def test_a_groups_answer_can_leave_out_what_is_private(memory):
    memory.add(Message.user("private", metadata={"group": "infra"}), user="ana")
    say(memory, "shared", group="infra")
    assert texts(memory.recall("private", user="ana", group="infra", shared_only=True)) == ["shared"]
    with pytest.raises(InputError, match="group"):
        memory.recall("private", user="ana", shared_only=True)


def test_a_fact_that_two_members_stated_outlives_one(memory):
    for user in ("ana", "bob"):
        memory.remember("We use Postgres", user=user, group="infra", key="db")
    assert memory.forget(user="bob") == 1
    assert [fact.user for fact in memory.recall("db", user="cy", group="infra")] == ["ana"]


def test_a_fact_stated_again_or_late(memory):
    paris = memory.remember("Lives in Paris", user="ana", key="city", session="mon", created_at="2020-01-01")
    memory.remember("Lives in Rome", user="ana", key="city", created_at="2024-01-01")
    memory.restore(paris.id, user="ana")
    memory.remember("Lives in Oslo", user="ana", key="city", created_at="2021-01-01")
    assert texts(memory.list(user="ana")) == ["Lives in Paris"]
    memory.remember("Lives in Rome", user="ana")
    memory.remember("Lives in Rome", user="ana", created_at="2019-01-01", expires=timedelta(1))
    assert [(fact.text, fact.key) for fact in memory.list(user="ana")] == [("Lives in Rome", "city")]
    assert memory.remember("Lives in Paris", user="ana").session == "mon"


def test_a_fact_whose_source_is_forgotten_meanwhile_is_not_kept(memory, embedder):
    memory.add(Message.user("my pin is 1234", id="m1"), user="ana")
    embed = embedder.embed
    embedder.embed = lambda texts, kind: (memory.forget(user="ana"), embed(texts, kind))[1]
    with pytest.raises(InputError, match="forgotten"):
        memory.remember("Has pin 1234", user="ana", key="pin", sources=["m1"], agent="coach")
    assert memory.store.count() == 0


def test_the_same_fact_is_one(memory):
    first = memory.remember("Prefers window seats", user="ana", metadata={"sure": True})
    assert memory.remember(" prefers  window seats.", user="ana").id == first.id
    keyed = memory.remember("Prefers window seats", user="ana", key="seat")
    assert memory.remember("Prefers window seats", user="ana").id == keyed.id
    assert [(fact.key, fact.metadata) for fact in memory.list(user="ana", history=True)] == [
        ("seat", {"sure": True})
    ]
    for key in ("car", "shirt"):
        memory.remember("Blue", user="ana", key=key)
    assert len(memory.recall("blue", user="ana")) == 3


def test_a_newer_fact_supersedes_and_an_older_can_be_restored(memory):
    window = memory.remember("window seats", user="ana", key="seat", created_at=MONDAY)
    memory.remember("aisle seats", user="ana", key="seat")
    assert memory.remember("middle seats", user="ana", key="seat", created_at="2020-01-01").superseded
    assert (
        texts(memory.recall("window seats", user="ana")) == texts(memory.list(user="ana")) == ["aisle seats"]
    )
    history = [(fact.text, fact.superseded) for fact in memory.history("seat", user="ana")]
    assert history == [("middle seats", True), ("window seats", True), ("aisle seats", False)]
    with pytest.raises(InputError, match="no fact"):
        memory.restore(window.id, user="bob")
    assert memory.restore(window.id, user="ana") == window
    assert texts(memory.recall("seats", user="ana")) == ["window seats"]
    assert memory.forget(user="ana", id=window.id) == 1
    assert memory.recall("seats", user="ana") == []
    assert len(memory.history("seat", user="ana")) == 2


def test_facts_expire(memory):
    memory.remember("in Rome", user="ana", created_at=MONDAY, expires=timedelta(7))
    memory.remember("on leave", user="ana", expires="2999-01-01")
    assert texts(memory.recall("in Rome", user="ana")) == texts(memory.list(user="ana")) == ["on leave"]
    assert memory.recall("in Rome", user="ana", now=MONDAY + timedelta(6))[0].text == "in Rome"
    assert [row["expires_at"] for row in json.loads(json.dumps(memory.export(user="ana")))] == [
        "2026-05-11T09:00:00+00:00",
        "2999-01-01T00:00:00",
    ]


def test_where_and_a_time_range_hold_for_neighbours_too(memory):
    turns = [
        Message.user(f"walk {n}", created_at=MONDAY + timedelta(n), metadata={"odd": n % 2})
        for n in range(70)
    ]
    memory.add(turns, user="ana", session="diary")
    found = memory.recall(
        "walk 3", user="ana", where="odd == 1", since=MONDAY + timedelta(3), until="2026-05-11"
    )
    assert texts(found) == ["walk 3", "walk 5"]
    assert len(memory.recall("walk", user="ana", k=60, where={"session": "diary", "kind": "turn"})) == 60
    assert memory.recall("walk", user="ana", where=F("role") == "assistant") == []


def test_forgetting_takes_derived_facts_and_nothing_else(memory):
    for user in ("ana", "bob"):
        for session in ("mon", "tue"):
            memory.add(
                [Message.user(f"{session} {id}", id=id) for id in ("m1", session)], user=user, session=session
            )
        memory.remember("from m1", user=user, key="k", session="mon", sources=["m1"])
        memory.remember("later", user=user, key="k")
        tuesday = memory.list(user=user, session="tue")[0]
        memory.remember("from tue", user=user, sources=[tuesday.id])
    with pytest.raises(InputError, match="2 turns have the message id 'm1'"):
        memory.forget(user="ana", id="m1")
    assert memory.forget(user="ana", id=tuesday.id) == 0
    assert memory.forget(user="ana", id="m1", session="mon") == 2
    assert memory.forget(user="ana", session="tue") == 3
    assert texts(memory.list(user="ana", history=True)) == ["mon mon", "later"]
    assert len(memory.export(user="bob")) == 7
    with pytest.raises(InputError, match="source"):
        memory.remember("stolen", user="ana", sources=[tuesday.id])


@pytest.mark.parametrize("selector", ["id", "session", "agent", "group"])
@pytest.mark.parametrize("value", [None, "", []])
def test_an_empty_selector_is_never_everything(memory, selector, value):
    say(memory, "keep me")
    with pytest.raises(InputError, match=selector):
        memory.forget(user="ana", **{selector: value})
    assert texts(memory.list(user="ana")) == ["keep me"]


def test_a_turn_after_a_forgotten_one_comes_last(memory):
    memory.add([Message.user(id, id=id, created_at=MONDAY) for id in "dcb"], user="ana")
    memory.forget(user="ana", id="d")
    memory.add(Message.user("a", created_at=MONDAY), user="ana")
    assert [(item.text, item.position) for item in memory.list(user="ana")] == [("c", 1), ("b", 2), ("a", 3)]


def test_forgotten_text_is_in_no_file_even_while_others_have_the_store_open(tmp_path, embedder):
    rng = random.Random(5)
    with Memory(tmp_path, embedder=embedder) as memory, Memory(tmp_path, embedder=embedder) as other:
        kept, gone = [], []
        for step in range(10):
            sessions = [f"s{step}-{n}" for n in range(4)]
            for session in sessions * 6:
                say(
                    memory,
                    *[f"said-in-{session}. " + "y" * rng.randrange(900) for _ in range(5)],
                    session=session,
                )
            kept += sessions
            assert other.recall("said", user="ana")
            for _ in range(2):
                gone.append(kept.pop(rng.randrange(len(kept))))
                assert memory.forget(user="ana", session=gone[-1]) == 30
            held = bytes_under(tmp_path)
            assert [session for session in kept + gone if f"said-in-{session}.".encode() in held] == kept
            assert {item.session for item in other.recall("said", user="ana", k=5000)} == set(kept)


def test_a_memory_is_no_index(tmp_path, embedder):
    with Memory(tmp_path, embedder=embedder) as memory:
        say(memory, "hello")
    with pytest.raises(StoreError, match="memory"):
        Index(tmp_path, embedder=embedder)


def test_an_embedder_that_fails_is_named_and_a_retry_completes(memory, embedder):
    embedder.poison = "b"
    with pytest.raises(RagkitError, match="choked"):
        say(memory, "a", "b")
    embedder.poison = None
    assert say(memory, "a", "b") == len(memory.list(user="ana")) == 2


def test_a_memory_in_format_1_opens_whole(tmp_path, embedder):
    with closing(sqlite3.connect(tmp_path / "ragkit.db")) as connection:
        connection.executescript((Path(__file__).parent / "formats" / "memory-1.sql").read_text())
    with Memory(tmp_path, embedder=embedder) as memory:
        assert texts(memory.list(user="ana", history=True)) == [
            "window",
            "aisle",
            "I moved to Lisbon",
            "word " * 50,
        ]
        again = Message.user("I moved to Lisbon", name="Ana", id="m1", metadata={"kind": "news"})
        assert memory.add(again, user="ana", session="mon") == 0
        memory.remember("middle", user="bob", group="g", key="seat")
        found = texts(memory.recall("Where has Ana moved?", user="ana", group="g"))
        assert (found[0], sorted(found[1:])) == (again.content, ["middle", "word " * 50])
        assert memory.forget(user="ana", id="m1") == 3


def test_the_last_few_are_the_end_of_the_whole_list(memory, monkeypatch):
    rng = random.Random(0)

    def some_time():  # many share one
        return MONDAY + timedelta(seconds=rng.choice([0, rng.randrange(10**7)]))

    turns = [Message.user(f"turn {n} " * rng.choice([1, 1, 50]), created_at=some_time()) for n in range(700)]
    memory.add(turns, user="ana")
    say(memory, "newer, and another's", user="bo")
    for n in range(60):
        expires = rng.choice([None, timedelta(1)])
        memory.remember(f"fact {n}", user="ana", key=str(n % 40), created_at=some_time(), expires=expires)
    for history in (True, False):
        everything = memory.list(user="ana", history=history)
        for last in (0, 1, 30, 400, 9999):
            assert memory.list(user="ana", history=history, last=last) == everything[::-1][:last][::-1]
    assert 700 < memory.count(user="ana") == len(everything) < 740
    read, scan = [], memory.store.scan
    monkeypatch.setattr(memory.store, "scan", lambda where: read.extend(scan(where)) or read)
    assert (len(memory.list(user="ana", last=5)), len(read) < 400) == (5, True)
    with pytest.raises(InputError, match="last must be a whole number"):
        memory.list(user="ana", last=-1)


def test_the_last_few_are_found_among_times_that_lie_ahead(memory, monkeypatch):
    ahead = datetime.now(UTC) + timedelta(hours=9)
    memory.add(
        [Message.user(str(n), created_at=ahead + timedelta(seconds=n)) for n in range(600)], user="ana"
    )
    read, scan = [], memory.store.scan
    monkeypatch.setattr(memory.store, "scan", lambda where: read.extend(scan(where)) or read)
    assert (texts(memory.list(user="ana", last=2)), len(read) < 300) == (["598", "599"], True)


def test_no_two_sessions_counters_share_a_vector(memory):
    for session in "abc":
        say(memory, "same", session=session)
    assert len({record.vector.tobytes() for record in memory.store.scan(vectors=True)}) == 1 + 3


def test_a_turn_takes_the_place_of_a_forgotten_last_one_without_reading_the_others(memory, monkeypatch):
    memory.add([Message.user(str(n), id=str(n)) for n in range(50)], user="ana")
    for id in ("7", "49"):
        memory.forget(user="ana", id=id)
    read, scan = [], memory.store.scan
    with monkeypatch.context() as patch:
        patch.setattr(memory.store, "scan", lambda where: read.extend(scan(where)) or read)
        say(memory, "again")
    assert (memory.list(user="ana")[-1].position, len(read)) == (49, 2)


def test_a_groups_forgotten_fact_passes_to_whoever_stated_it_last(memory):
    for hours, user in enumerate(["bo", "cy", "di", "ed", "ana"]):
        memory.remember(
            "In Rome", user=user, group="team", key="office", created_at=MONDAY + timedelta(hours=hours)
        )
    for gone, heir in (("ana", "ed"), ("ed", "di"), ("di", "cy")):
        memory.forget(user=gone)
        assert [item.user for item in memory.recall("Rome", user="bo", group="team")] == [heir]
