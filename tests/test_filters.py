import json
import pickle
from dataclasses import FrozenInstanceError
from datetime import UTC, date, datetime
from functools import reduce

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import ids, put, random_vectors
from ragkit import F, FilterError, FilterSyntaxError
from ragkit.filters import And, AnyOf, Exists, Not, Or, Range, matches, parse
from ragkit.testing.strategies import filters, metadatas

a = F("a")

CONTRACT = [
    # Logic is two-valued, and None, [] and a missing key are all absent.
    (a != 1, {}, True),
    (~(a < 5), {"a": "text"}, True),
    (a.exists(), {"a": None}, False),
    (a.exists(), {"a": []}, False),
    (a.exists(), {"a": [None, []]}, False),
    (a.exists(), {"a": ""}, True),
    (a.exists(), {"a": False}, True),
    (a.exists(), {"a": {"b": 1}}, True),
    # A list matches if any element does, each comparison on its own.
    (a == 2, {"a": [1, 2]}, True),
    (a != 2, {"a": [1, 2]}, False),
    ((a > 3) & (a < 5), {"a": [1, 9]}, True),
    (a.all_of([1, 2]), {"a": [2, 3, 1]}, True),
    (a.all_of([1, 2]), {"a": [2, 3]}, False),
    (a.any_of([]), {"a": 1}, False),
    # Types.
    (a == 1, {"a": 1.0}, True),
    (a == 0, {"a": -0.0}, True),
    (a == 1, {"a": True}, False),
    (a.any_of([True]), {"a": 1}, False),
    (a == 1, {"a": "1"}, False),
    (a >= 1, {"a": True}, False),
    (a >= 1.5, {"a": 1}, False),
    (a < -1, {"a": -1.5}, True),
    (a == "x", {"a": "X"}, False),
    (a == "x%", {"a": "xy"}, False),
    (a == "'\"\\_", {"a": "'\"\\_"}, True),
    # Dates.
    (a == date(2024, 1, 15), {"a": "2024-01-15T02:00:00+02:00"}, True),
    (a == "2024-01-15", {"a": "2024-01-15T00:00:00"}, False),
    (a == "2024-01-15", {"a": date(2024, 1, 15)}, True),
    (a >= "2024-01-15", {"a": datetime(2024, 1, 15)}, True),
    (a > datetime(2024, 1, 15, tzinfo=UTC), {"a": "2024-01-15 00:00:00.000001"}, True),
    (a >= "2020-01-01", {"a": "2024-01-15-1234"}, False),
    (a >= "2020-01-01", {"a": "2024-01-15\n"}, False),
    (a >= "2020-01-01", {"a": "2024-02-30"}, False),
    (a >= "2020-01-01", {"a": "20240115"}, False),
    (a >= "1960-01-01", {"a": 5}, False),
    (a >= 0, {"a": "2024-01-15"}, False),
    # Nested fields.
    (F("a.b") == 1, {"a": {"b": 1}}, True),
    (F("a.b") == 1, {"a": [{"b": 2}, {"b": 1}]}, True),
    (F("a.b") == 1, {"a.b": 1}, True),
    (F("a.b.c") == 1, {"a": {"b.c": [1]}}, True),
    (F("b") == 1, {"a": {"b": 1}}, False),
]


@pytest.mark.parametrize(("where", "metadata", "expected"), CONTRACT)
def test_the_evaluator_and_the_store_keep_the_contract(store, where, metadata, expected):
    assert matches(where, metadata) is expected
    assert matches(~where, metadata) is not expected
    put(store, {"r": metadata})
    assert store.count(where) == expected
    assert ids(store.search(random_vectors(1)[0], where=~where)) == ["r"] * (not expected)


@pytest.mark.parametrize(
    ("tree", "spec", "text"),
    [
        (F("year") >= 2020, {"year": {"$gte": 2020}}, "year >= 2020"),
        ((a == "x") & (F("b") < -1.5), {"a": "x", "b": {"$lt": -1.5}}, "a = 'x' AND b<-1.5"),
        (~a.any_of([1, "b"]), {"a": {"$nin": [1, "b"]}}, 'a not in [1, "b",]'),
        (a.all_of([1, True]), {"a": {"$all": [1, True]}}, "a.all_of([1, true])"),
        (~F("a.b").exists(), {"a.b": {"$exists": False}}, "not a.b.exists()"),
        (a != 1, {"$not": {"a": {"$eq": 1}}}, "a != 1"),
        (
            (a == 1) | (a == 2) & (a == 3),
            {"$or": [{"a": 1}, {"$and": [{"a": 2}, {"a": 3}]}]},
            "a==1 or a==2 and a==3",
        ),
        (a > datetime(2024, 1, 15), {"a": {"$gt": datetime(2024, 1, 15)}}, "a > 2024-01-15"),
        (F("due date") == "C:\\it's", {"due date": "C:\\it's"}, "`due date` == 'C:\\it''s'"),
        (F("größe") <= 2, {"größe": {"$lte": 2}}, "größe <= 2"),
    ],
)
def test_three_spellings_give_one_tree(tree, spec, text):
    assert parse(spec) == tree
    assert parse(text) == tree


@pytest.mark.parametrize(
    "build",
    [
        lambda: a == None,  # noqa: E711
        lambda: a == [1],
        lambda: a == float("nan"),
        lambda: a == 2**53 + 1,
        lambda: a == "\0",
        lambda: a < "abc",
        lambda: a < True,
        lambda: a.all_of([]),
        lambda: a.any_of("abc"),
        lambda: a.any_of([None]),
        lambda: (a == 1) and (a == 2),
        lambda: 1 < a < 5,
        lambda: a == 1 & F("b") == 2,
        lambda: (a == 1) & {"b": 2},
        lambda: parse(a),
        lambda: parse(False),
        lambda: parse([]),
        lambda: parse({"$and": []}),
        lambda: parse({"$or": []}),
        lambda: parse({"$or": [{}]}),
        lambda: parse({"$not": {}}),
        lambda: parse({"a": {}}),
        lambda: parse({"a": None}),
        lambda: parse({"a": {"$like": "x"}}),
        lambda: parse({"$nor": [{"a": 1}]}),
        lambda: parse({"a": {"$exists": "no"}}),
        lambda: parse({1: 1}),
    ],
)
def test_nothing_fails_open(build):
    with pytest.raises(FilterError):
        build()


@pytest.mark.parametrize(
    ("text", "place", "problem"),
    [
        ("page <= ", "", "expected a value"),
        ("type == pdf", "pdf", "in quotes"),
        ("1 < page < 5", "1 < page < 5", "field name"),
        ("a == 1 b == 2", "b == 2", "expected 'and'"),
        ("(a == 1", "", r"expected '\)'"),
        ('a == "open', '"open', "never closed"),
        ('a == "C:\\dir"', '"C:\\dir"', "single quotes"),
        ("a in [1 2]", "2]", "expected ','"),
        ("a == null", "null", "exists"),
        ("a > 2024-02-30", "2024-02-30", "no such date"),
        ("__import__('os').getcwd()", "('os').getcwd()", "expected =="),
    ],
)
def test_a_syntax_error_points_at_its_place(text, place, problem):
    with pytest.raises(FilterSyntaxError, match=problem) as caught:
        parse(text)
    assert text[caught.value.position :] == place
    assert str(caught.value).endswith(f">>>{place}")
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.parametrize(
    ("build", "limit"),
    [
        (lambda: parse("(" * 100_000 + "a == 1"), "64"),
        (lambda: parse("not " * 100_000 + "a == 1"), "64"),
        (lambda: parse(reduce(lambda inner, _: {"$not": inner}, range(5_000), {"a": 1})), "64"),
        (lambda: reduce(lambda inner, n: ~(inner & (a == n)), range(100), a == 0), "64"),
        (lambda: a.any_of(range(100_001)), "100,000"),
        (lambda: parse({"$or": [{"a": n} for n in range(10_001)]}), "10,000"),
    ],
)
def test_limits_are_stated(build, limit):
    with pytest.raises(FilterError, match=limit):
        build()


def test_a_long_chain_is_not_nesting():
    assert matches(reduce(lambda left, n: left | (a == n), range(500), a == -1), {"a": 499})


def test_filters_are_immutable_values():
    where = a == 1
    with pytest.raises(FrozenInstanceError):
        where.field = "b"
    assert len({where, a == 1.0, a.any_of([True])}) == 2


def as_text(where):
    def literal(value):
        return (
            (value.astimezone(UTC) if getattr(value, "tzinfo", None) else value).isoformat()
            if isinstance(value, date)
            else json.dumps(value)
        )

    match where:
        case And(children) | Or(children):
            return f" {type(where).__name__} ".join(f"({as_text(child)})" for child in children)
        case Not(child):
            return f"not ({as_text(child)})"
        case AnyOf(field, values):
            return f"{field} in [{', '.join(map(literal, values))}]"
        case Range(field, comparison, bound):
            return f"`{field}` {comparison} {literal(bound)}"
        case Exists(field):
            return f"{field}.exists()"


@given(filters, st.lists(metadatas, min_size=5, max_size=5))
def test_text_means_what_the_tree_does(where, records):
    parsed = parse(as_text(where))
    assert [matches(parsed, record) for record in records] == [matches(where, record) for record in records]


@settings(max_examples=500)
@given(
    st.lists(
        st.sampled_from(
            [*"()[],'\"`\\<=!.-1a \0é", " and ", " not ", " in ", ".exists()", "2024-01-15", "1e999"]
        )
    )
)
def test_any_text_parses_or_is_refused_clearly(parts):
    text = "".join(parts)
    try:
        where = parse(text)
    except FilterError as error:
        assert str(error)
    else:
        assert (where is None) == (not text.strip())
