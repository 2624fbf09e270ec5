"""The Agent-User Interaction protocol."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal

from ragkit.messages import Message
from ragkit.plain_json import dumps
from ragkit.streaming import chunks
from ragkit.streaming.adapter import Adapter, ChatRequest, Describe, Event, for_strangers
from ragkit.streaming.bodies import ClientModel, Id, parsed, text_only
from ragkit.streaming.sources import Ending, plain


class _Answer(ClientModel):
    approved: bool
    reason: str | None = None
    edited_args: dict[str, Any] | None = None


class _Resume(ClientModel):
    interrupt_id: Id
    status: Literal["resolved", "cancelled"]
    payload: dict[str, Any] | None = None

    def decision(self) -> Any:
        """None if it does not answer a tool call."""
        if self.status == "cancelled":
            return "reject"
        if "approved" not in (self.payload or {}):
            return None
        answer = parsed(_Answer, dumps(self.payload))
        if not answer.approved:
            return {"reject": answer.reason}
        return "approve" if answer.edited_args is None else {"edit": answer.edited_args}


class _Said(ClientModel):
    id: Id | None = None
    role: str
    content: Any = None


class _Input(ClientModel):
    thread_id: Id
    run_id: Id | None = None
    messages: list[_Said] = []  # noqa: RUF012
    resume: list[_Resume] | None = None


_ANSWER_SCHEMA = _Answer.model_json_schema()


class AgUi(Adapter):
    def __init__(
        self, *, thread_id: str | None = None, run_id: str | None = None, describe: Describe = for_strangers
    ) -> None:
        super().__init__(run_id=run_id, describe=describe)
        self._ids = {"threadId": thread_id or self.run_id, "runId": self.run_id}
        self._reply: str | None = None  # the message that the next tool calls belong to

    @staticmethod
    def read(body: bytes | str) -> ChatRequest:
        given = parsed(_Input, body)
        resume, settings = given.resume or [], {"thread_id": given.thread_id, "run_id": given.run_id}
        message, last = None, given.messages[-1] if given.messages else None
        if last and last.role == "user":
            if isinstance(last.content, list):
                text_only(part.get("type") for part in last.content if isinstance(part, dict))
            message = Message.from_dict(last.model_dump())
        decisions = {each.interrupt_id: decision for each in resume if (decision := each.decision())}
        answers = {each.interrupt_id: each.payload for each in resume if each.interrupt_id not in decisions}
        return ChatRequest(given.thread_id, message, decisions, settings, answers)

    @staticmethod
    def history(messages: Sequence[Message]) -> list[dict[str, Any]]:
        shown: list[dict[str, Any]] = []
        for message in messages:
            if message.role == "tool_call":
                if not shown or shown[-1]["role"] != "assistant":
                    shown.append({"id": message.id, "role": "assistant"})
                function = {"name": message.tool, "arguments": dumps(message.arguments)}
                call = {"id": message.call_id, "type": "function", "function": function}
                shown[-1].setdefault("toolCalls", []).append(call)
            elif message.role == "tool_result":
                result = {"id": message.id, "role": "tool", "toolCallId": message.call_id}
                error = {"error": message.content} if message.is_error else {}
                shown.append({**result, "content": message.content, **error})
            else:
                shown.append({"id": message.id, "role": message.role, "content": message.content})
        return shown

    def _start(self) -> Iterable[Event]:
        return [{"type": "RUN_STARTED", **self._ids}]

    def _text_start(self, id: str) -> Iterable[Event]:
        self._reply = id
        return [{"type": "TEXT_MESSAGE_START", "messageId": id, "role": "assistant"}]

    def _text_end(self, id: str) -> Iterable[Event]:
        return [{"type": "TEXT_MESSAGE_END", "messageId": id}]

    def _convert(self, chunk: chunks.Chunk) -> Iterator[Event]:
        match chunk:
            case chunks.TextDelta(text, id):
                yield {"type": "TEXT_MESSAGE_CONTENT", "messageId": id, "delta": text}
            case chunks.ToolCalled(call):
                self._reply = self._reply or f"call:{call.id}"
                details = {"toolCallName": call.tool, "parentMessageId": self._reply}
                yield {"type": "TOOL_CALL_START", "toolCallId": call.id, **details}
                yield {"type": "TOOL_CALL_ARGS", "toolCallId": call.id, "delta": dumps(call.arguments)}
                yield {"type": "TOOL_CALL_END", "toolCallId": call.id}
            case chunks.ToolReturned(result):
                self._reply = None
                ids = {"messageId": result.id, "toolCallId": result.call_id}
                yield {"type": "TOOL_CALL_RESULT", **ids, "role": "tool", "content": result.content}
            case chunks.Retrieved(sources):
                yield self._activity("sources", {"sources": plain(sources)})
            case chunks.Activity(name, content):
                yield self._activity(name, content)
            case chunks.Custom(name, value):
                yield {"type": "CUSTOM", "name": name, "value": value}
            # The protocol forbids two open steps of one name.
            case chunks.StepStarted(name) if self._open_steps[name] == 1:
                yield {"type": "STEP_STARTED", "stepName": name}
            case chunks.StepFinished(name) if name not in self._open_steps:
                yield {"type": "STEP_FINISHED", "stepName": name}

    def _activity(self, name: str, content: dict[str, Any]) -> Event:
        id = f"{self.run_id}:{name}"
        return {"type": "ACTIVITY_SNAPSHOT", "messageId": id, "activityType": name, "content": content}

    def _end(self, ending: Ending | None, problem: str | None) -> Iterator[Event]:
        for name in self._open_steps:
            yield {"type": "STEP_FINISHED", "stepName": name}
        if problem is not None:
            yield {"type": "RUN_ERROR", "message": problem}
        else:
            result = {} if ending is None or ending.result is None else {"result": ending.result}
            yield {"type": "RUN_FINISHED", **self._ids, "outcome": _outcome(ending), **result}


def _outcome(ending: Ending | None) -> dict[str, Any]:
    if ending is None:
        return {"type": "cancelled"}
    approvals: list[dict[str, Any]] = [
        {"id": call.id, "reason": "tool_call", "toolCallId": call.id, "responseSchema": _ANSWER_SCHEMA}
        for call in ending.pending
    ]
    questions = [
        {
            "id": id,
            "reason": "input_required",
            "metadata": {"workflowId": ending.workflow_id, "request": asked},
        }
        for id, asked in ending.requests.items()
    ]
    interrupts = approvals + questions
    return {"type": "interrupt", "interrupts": interrupts} if interrupts else {"type": "success"}
