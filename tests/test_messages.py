from datetime import UTC, date, datetime, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ragkit import InputError, Message
from ragkit.testing.strategies import metadatas

json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(), inner, max_size=2),
    max_leaves=4,
)
objects = st.dictionaries(st.text(), json_values, max_size=2)
zones = st.sampled_from([None, UTC, timezone(timedelta(hours=5, minutes=30))])


@given(st.text() | st.just("\0 \ud800"), st.datetimes(timezones=zones), metadatas, objects, objects)
def test_json_loses_nothing(content, when, metadata, extras, arguments):
    details = {"created_at": when, "metadata": metadata, "extras": extras, "name": "Ana"}
    call = Message.tool_call("refund", arguments, **details)
    factories = (Message.user, Message.assistant, Message.system, Message.developer)
    result = Message.tool_result(call, content, is_error=True, **details)
    for message in (*(factory(content, **details) for factory in factories), call, result):
        again = Message.from_json(message.to_json())
        assert again == message == Message.from_dict(message.to_dict())
        assert again.to_json() == message.to_json()


def test_each_message_has_its_own_id_and_the_time_of_its_making():
    before = datetime.now(UTC)
    first, second = Message.user("yes"), Message.user("yes")
    assert first.id != second.id
    assert before <= first.created_at <= datetime.now(UTC)


def test_a_result_names_its_call():
    call = Message.tool_call("refund", {"amount": 3})
    result = Message.tool_result(call, "done")
    assert (result.role, result.tool, result.call_id) == ("tool_result", "refund", call.call_id)
    assert Message.tool_result("call_1", "done").call_id == "call_1"


def test_dicts_as_chat_apis_spell_them():
    parts = [
        {"type": "text", "text": "a"},
        {"type": "image_url", "image_url": {}},
        {"type": "text", "text": "b"},
    ]
    message = Message.from_dict(
        {"role": "Human", "content": parts, "id": 7, "timestamp": "2026-05-08", "x": 1}
    )
    assert (message.role, message.content, message.id, message.extras) == ("user", "a\nb", "7", {"x": 1})
    assert (
        message.created_at == datetime(2026, 5, 8) == Message.user("", created_at=date(2026, 5, 8)).created_at
    )
    assert Message.from_dict({"role": "assistant", "content": None, "tool_calls": []}).content == ""
    assert Message.from_dict({"role": "tool", "content": "3", "tool_call_id": "c"}).call_id == "c"


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Message.user(3), "content"),
        (lambda: Message.user("a", id=""), "id"),
        (lambda: Message.user("a", created_at="8/5/2026"), "created_at"),
        (lambda: Message.user("a", metadata={"x": float("nan")}), "NaN"),
        (lambda: Message.user("a", extras={"x": b"1"}), "extras"),
        (lambda: Message.tool_call("t", {1: 2}), "arguments"),
        (lambda: Message.tool_result(Message.user("a"), "b"), "tool call"),
        (lambda: Message.from_dict({"role": "robot", "content": "a"}), "role"),
        (lambda: Message.from_dict({"role": "user", "text": "a"}), "content"),
        (lambda: Message.from_dict({"role": "user", "content": "a", "extras": 1, "x": 1}), "extras"),
        (lambda: Message.from_json("{"), "JSON"),
        (lambda: Message.from_json("[]"), "dict"),
    ],
)
def test_what_cannot_be_kept_is_refused_by_name(make, cause):
    with pytest.raises(InputError, match=cause):
        make()
