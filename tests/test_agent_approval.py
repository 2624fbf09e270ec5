import math
import multiprocessing
import os
from datetime import date
from decimal import Decimal
from functools import wraps

import pytest
from pydantic import BaseModel

from ragkit import Agent, ApprovalRequired, DecisionError, InputError, Message, Tool, tool
from ragkit.agent import Approval
from ragkit.testing import ScriptedProvider

ANA = {"user": "ana", "session": "tue"}


def refunding(*amounts, id=None):
    return [Message.tool_call("refund", {"amount": amount}, call_id=id) for amount in amounts]


@pytest.fixture
def paid():
    return []


@pytest.fixture
def agent(storage, paid):
    @tool(requires_approval=lambda amount: amount > 100)
    def refund(amount: float, note: str = "") -> str:
        paid.append(amount)
        return f"refunded {amount}"

    return lambda *replies, **settings: Agent(
        ScriptedProvider(replies), tools=[refund], storage=storage, **settings
    )


def statuses(agent):
    return [message.status for message in agent.messages(**ANA) if message.role == "tool_call"]


def test_each_call_gets_its_own_decision_and_a_sibling_runs_once(agent, paid):
    state = agent(refunding(5, 200, 300, 400)).chat("Refund", **ANA)
    first, second, third = (call.id for call in state.pending)
    assert (state.interrupted, state.pending[0].arguments, paid) == (True, {"amount": 200}, [5])
    assert statuses(agent()) == ["done", "pending", "pending", "pending"]
    assert agent().resume({first: "approve"}, **ANA).pending == agent().pending(**ANA) == state.pending[1:]
    state = agent("Done").resume({second: {"reject": "too much"}, third: {"edit": {"amount": "150"}}}, **ANA)
    assert (state.text, state.interrupted, paid) == ("Done", False, [5, 200, 150])
    assert statuses(agent()) == ["done", "done", "rejected", "done"]
    assert "not run: too much" in str(state.messages)


def test_a_wrong_decision_does_nothing(agent, paid):
    (call,) = agent(refunding(200, id="call_1")).chat("Refund", **ANA).pending
    for decisions, who, error in [
        ({"other": "approve"}, ANA, DecisionError),
        ({call.id: "approve", "other": "approve"}, ANA, DecisionError),
        ({call.id: "approve"}, {**ANA, "user": "bo"}, DecisionError),
        ({call.id: "approve"}, {**ANA, "group": "g"}, DecisionError),
        ({call.id: {"edit": {"amount": "lots"}}}, ANA, InputError),
        ({call.id: {"edit": {"amount": 1}, "reject": "no"}}, ANA, InputError),
        ({call.id: False}, ANA, InputError),
    ]:
        with pytest.raises(error):
            agent().resume(decisions, **who)
    assert (paid, agent().resume(**ANA).pending) == ([], [call])
    assert agent(refunding(999, id="call_1")).resume({call.id: "approve"}, **ANA).interrupted
    with pytest.raises(DecisionError):
        agent().resume({call.id: "approve"}, **ANA)
    assert paid == [200]


def test_a_new_message_rejects_a_waiting_call(agent, paid):
    (call,) = agent(refunding(200)).chat("Refund", **ANA).pending
    assert agent("All right").chat("Never mind", **ANA).text == "All right"
    with pytest.raises(DecisionError):
        agent().resume({call.id: "approve"}, **ANA)
    assert (paid, statuses(agent())) == ([], ["rejected"])
    assert [each.role for each in agent().messages(**ANA)] == [
        "user",
        "tool_call",
        "tool_result",
        "user",
        "assistant",
    ]


def test_a_policy_overrides_the_tool_and_a_rejection_outlasts_the_policy(agent, paid):
    policy = Approval(lambda call: {5: True, 200: False}.get(call.arguments["amount"]))
    state = agent(refunding("5", 200, 300), middleware=[policy]).chat("Refund", **ANA)
    assert ([call.arguments["amount"] for call in state.pending], paid) == (["5", 300], [200])
    agent("Done", middleware=[Approval(lambda call: False)]).resume(
        {call.id: "reject" for call in state.pending}, **ANA
    )
    assert paid == [200]


def test_a_check_that_fails_asks():
    risky = tool(name="risky", requires_approval=lambda: 1 / 0)(lambda: "ran")
    assert Agent(ScriptedProvider([Message.tool_call("risky")]), tools=[risky]).chat("Go", **ANA).interrupted


def test_structured_waits_for_approval_too(agent):
    class Receipt(BaseModel):
        ok: bool

    with pytest.raises(ApprovalRequired) as raised:
        agent(refunding(200)).structured(Receipt, "Refund", **ANA)
    decisions = {raised.value.state.pending[0].id: "approve"}
    assert agent({"ok": True}).resume(decisions, output=Receipt, **ANA).output == Receipt(ok=True)


@pytest.mark.parametrize("then", ["resume", "chat"])
def test_after_a_crash_in_a_tool_its_outcome_is_unknown(durable, tmp_path, then):
    @tool(requires_approval=True)
    def refund(amount: float):
        with (tmp_path / "paid").open("a") as paid:
            paid.write("paid")
        os._exit(0)

    def agent(*replies):
        return Agent(ScriptedProvider(replies), tools=[refund], storage=durable)

    decisions = {agent(refunding(1)).chat("Refund", **ANA).pending[0].id: "approve"}
    worker = multiprocessing.get_context("fork").Process(target=lambda: agent().resume(decisions, **ANA))
    worker.start()
    worker.join()
    after = agent(lambda request: "\n".join(each.content for each in request.messages))
    state = after.resume(**ANA) if then == "resume" else after.chat("Well?", **ANA)
    assert "outcome is unknown" in state.text
    assert ((tmp_path / "paid").read_text(), statuses(after)) == ("paid", ["unknown"])


def refund(amount: float):
    raise AssertionError("it ran")


class Refund(Tool):
    name, run = "refund", staticmethod(refund)
    requires_approval = lambda amount: amount == 300  # noqa: E731


class RefundWithMethod(Refund):
    def requires_approval(self, amount):
        return amount == 300


class Shop:
    @tool(requires_approval=lambda amount: amount == 300)
    def refund(self, amount: float): ...


class Till(Tool):
    name, requires_approval = "refund", True

    def run(self, amount: float): ...


def logged(function):
    return wraps(function)(lambda **arguments: function(**arguments))


guarded = tool(requires_approval=lambda amount: amount == 300)(refund)


@pytest.mark.parametrize(
    "given",
    [
        Refund(),
        RefundWithMethod(),
        Shop().refund,
        Till().run,
        logged(guarded),
        logged(logged(guarded)),
        tool(description="Again")(guarded),
    ],
    ids=range(7),
)
def test_approval_holds_however_a_tool_is_written_or_wrapped(given):
    assert Agent(ScriptedProvider([refunding(300)]), tools=[given]).chat("Refund", **ANA).interrupted


def test_a_check_that_would_not_get_its_arguments_is_refused():
    class Misspelt(Refund):
        requires_approval = lambda amuont: amuont == 300  # noqa: E731

    starred = tool(requires_approval=lambda *amounts: 300 in amounts)(refund)
    for given, cause in [(Misspelt(), "'amuont'"), (starred, r"\*amounts would be empty")]:
        with pytest.raises(InputError, match=cause):
            Agent(ScriptedProvider(), tools=[given])


def test_a_number_that_is_not_finite_is_refused_at_any_depth():
    class Line(BaseModel):
        amount: float
        limit: float = math.inf

    @tool(requires_approval=lambda lines: lines["a"][0].amount > 100)
    def pay(lines: dict[str, list[Line]]): ...

    calls = [Message.tool_call("pay", {"lines": {"a": [{"amount": each}]}}) for each in ("NaN", "-inf", 1)]
    agent = Agent(ScriptedProvider([calls, "Done"]), tools=[pay])
    agent.chat("Pay", **ANA)
    assert statuses(agent) == ["failed", "failed", "done"]


def test_a_policy_gets_json_with_numbers_and_asks_if_it_fails():
    def pay(amounts: list[Decimal], day: date): ...

    seen, call = [], Message.tool_call("pay", {"amounts": ["0.1"], "day": "2026-01-02"})
    policy = Approval(lambda call: seen.append(call.arguments) or 1 / 0)
    assert Agent(ScriptedProvider([call]), tools=[pay], middleware=[policy]).chat("Pay", **ANA).interrupted
    assert seen == [{"amounts": [Decimal("0.1")], "day": "2026-01-02"}]
