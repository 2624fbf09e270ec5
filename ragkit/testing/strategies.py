"""Hypothesis strategies for metadata and filters, full of the values on which engines disagree."""

from datetime import UTC, date, datetime, timedelta, timezone

from hypothesis import strategies as st

from ragkit.filters import And, F, Filter, Or

# Few distinct values, so that random filters often match random metadata.
numbers = st.sampled_from(
    [0, -0.0, 1, 1.0, 1.5, -1, -2.5, 2, 2**53, 2**53 - 1, -(2**53), 1e300, 5e-324, 0.1, 0.1 + 2**-56]
)
dates = st.sampled_from(
    [
        date(2024, 1, 15),
        date(1, 1, 1),
        datetime(2024, 1, 15),
        datetime(2024, 1, 15, tzinfo=UTC),
        datetime(2024, 1, 15, 2, tzinfo=timezone(timedelta(hours=2))),
        datetime(1900, 1, 1, tzinfo=timezone(timedelta(minutes=19, seconds=32))),
        datetime(9999, 12, 31, 23, 59, 59, 999999),
        datetime(9999, 12, 31, 23, 59, 59, 999998),
        "2024-01-15",
        "2024-01-15 00:00",
        "2024-01-15T00:00:00+00:00",
        "2024-01-14T23:59:59.999999Z",
    ]
)
strings = st.sampled_from(
    ["", "1", "a", "A", "a%", "_", "it's", '"', "\\", "\\u0000", "é", "2024-01-15-1234", "2024-02-30"]
)
scalars = numbers | dates | strings | st.booleans()
keys = st.sampled_from(["a", "b", "a.b"])
values = st.recursive(
    scalars | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=2),
    max_leaves=4,
)
metadatas = st.dictionaries(keys, values, max_size=3)
fields = st.sampled_from(["a", "a", "b", "a.b", "a.a.b", "missing"]).map(F)
conditions = st.one_of(
    st.builds(F.__eq__, fields, scalars),
    st.builds(F.__ne__, fields, scalars),
    *(st.builds(compare, fields, numbers | dates) for compare in (F.__lt__, F.__le__, F.__gt__, F.__ge__)),
    st.builds(F.any_of, fields, st.lists(scalars, max_size=4)),
    st.builds(F.all_of, fields, st.lists(scalars, min_size=1, max_size=2)),
    st.builds(F.exists, fields),
)


def _joined(inner: st.SearchStrategy[Filter]) -> st.SearchStrategy[Filter]:
    several = st.lists(inner, min_size=2, max_size=3).map(tuple)
    return several.map(And) | several.map(Or) | inner.map(lambda where: ~where)


filters = st.recursive(conditions, _joined, max_leaves=5)
