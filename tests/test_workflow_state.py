from contextlib import suppress
from copy import deepcopy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ragkit import InputError
from ragkit.plain_json import dumps
from ragkit.workflow import Event, Run, Start, Stop, Workflow
from ragkit.workflow.progress import Progress, Task
from ragkit.workflow.state import Draft


class Part(Event):
    n: int


class Done(Event):
    pass


VALUES = st.sampled_from([1, 12, True, "[", "a,", [], [1], [12], [1, 2], [[1]], {"a": 1}, {"a": 1, "b": 2}])
ACTIONS = st.tuples(st.sampled_from(["append", "grow", "set", "get", "pop"]), st.sampled_from("ab"), VALUES)


def act(state, append, action, key, value):
    with suppress(InputError, AttributeError):  # it is no list
        match action:
            case "append":
                append(key, value)
            case "grow":
                state.setdefault(key, []).append(value)
            case "set":
                state[key] = value
            case "get":
                return dumps(state.get(key))
            case "pop":
                state.pop(key, None)
    return sorted(state)


@given(st.lists(st.lists(ACTIONS, max_size=4), max_size=6))
def test_the_state_acts_as_a_dict_and_its_log_gives_it_back(steps):
    model, log, progress = {}, [], Progress({}, {0: Task(0, "Start", "{}")})
    first = progress.snapshot()
    for number, actions in enumerate(steps):
        draft = Draft(progress.values)
        for action in actions:
            expected = act(model, lambda key, item: model.setdefault(key, []).append(item), *deepcopy(action))
            assert act(draft, draft.append, *deepcopy(action)) == expected
        log.append(dumps(entry := ["step", [number], draft.changes(), [("Start", "{}")], None]))
        progress.apply(entry)
    for each in (progress, Progress.load(first, log), Progress.load(progress.snapshot(), [])):
        assert dumps(sorted(each.state("a", "done").items())) == dumps(sorted(model.items()))


def test_of_a_list_that_grows_only_what_is_new_is_stored():
    for add in (Draft.append, lambda draft, key, item: draft[key].append(item)):
        add(draft := Draft({"log": dumps(["old"] * 100)}), "log", "new")
        assert draft.changes() == {"log": ['"new"']}


def test_branches_append_to_one_list_and_a_paused_step_appends_once(durable):
    def spread(event: Start, run: Run) -> list[Part]:
        return [Part(n=n) for n in range(50)]

    def collect(event: Part, run: Run) -> Done:
        run.append("seen", event.n)
        if event.n == 7:
            run.interrupt("?")
        return Done()

    def end(events: list[Done], run: Run) -> Stop:
        return Stop(result=sorted(run.state["seen"]))

    flow = Workflow([spread, collect, end], storage=durable)
    assert len((paused := flow.run())["seen"]) == 49
    assert flow.resume(paused.workflow_id, {}).result == list(range(50))


@pytest.mark.parametrize(
    ("key", "item", "cause"),
    [("text", 1, "not a list"), ("log", (1,), "is a tuple"), (1, 1, "must be strings")],
)
def test_a_bad_append_names_its_cause(key, item, cause):
    def node(event: Start, run: Run) -> None:
        run.append(key, item)

    with pytest.raises(InputError, match=cause):
        Workflow([node]).run({"text": "[1]"})


def test_an_append_to_a_list_that_another_branch_replaced_fails():
    (draft := Draft(stored := {"log": "[]"})).append("log", 1)
    stored["log"] = "{}"
    with pytest.raises(InputError, match="not a list"):
        draft.changes()
