"""The UI message stream of Vercel's AI SDK."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import PurePath
from typing import Any, ClassVar

from ragkit.messages import Message
from ragkit.streaming import chunks
from ragkit.streaming.adapter import Adapter, ChatRequest, Describe, Event, for_strangers
from ragkit.streaming.bodies import ClientModel, Id, parsed, text_only
from ragkit.streaming.sources import Ending, plain


class _Approval(ClientModel):
    id: Id
    approved: bool | None = None
    reason: str | None = None


class _Part(ClientModel):
    type: str
    text: str = ""
    state: str | None = None
    approval: _Approval | None = None


class _Said(ClientModel):
    id: Id | None = None
    role: str
    parts: list[_Part]


class _Input(ClientModel):
    id: Id
    messages: list[_Said]


class Vercel(Adapter):
    """`decided` are the ids of the calls that the client has just approved or rejected."""

    headers: ClassVar[Mapping[str, str]] = {**Adapter.headers, "x-vercel-ai-ui-message-stream": "v1"}
    trailer = "data: [DONE]\n\n"

    def __init__(
        self, *, decided: Collection[str] = (), run_id: str | None = None, describe: Describe = for_strangers
    ) -> None:
        super().__init__(run_id=run_id, describe=describe)
        self._open_calls = dict.fromkeys(decided)
        self._sources_sent = 0
        self._is_in_step = self._has_results = False

    @staticmethod
    def read(body: bytes | str) -> ChatRequest:
        given = parsed(_Input, body)
        message, earlier = None, given.messages
        if earlier and earlier[-1].role == "user":
            *earlier, last = earlier
            text_only(part.type for part in last.parts)
            message = Message.user(
                "\n".join(part.text for part in last.parts if part.type == "text"), id=last.id
            )
        parts = earlier[-1].parts if earlier else []
        answers = (part.approval for part in parts if part.state == "approval-responded")
        decisions = {
            each.id: "approve" if each.approved else {"reject": each.reason} for each in answers if each
        }
        return ChatRequest(given.id, message, decisions, {} if message else {"decided": list(decisions)})

    @staticmethod
    def history(messages: Sequence[Message]) -> list[dict[str, Any]]:
        """A whole answer is one message, with a step for each call of the model."""
        results = {each.call_id: each for each in messages if each.role == "tool_result"}
        shown: list[dict[str, Any]] = []
        previous = "user"
        for message in messages:
            if message.role == "user":
                shown.append({"id": message.id, "role": "user", "parts": [_part(message, None)]})
            elif message.role in ("assistant", "tool_call"):
                if previous == "user":
                    shown.append({"id": message.id, "role": "assistant", "parts": []})
                if previous in ("user", "tool_result"):
                    shown[-1]["parts"].append({"type": "step-start"})
                shown[-1]["parts"].append(_part(message, results.get(message.call_id)))
            previous = message.role
        return shown

    def _start(self) -> Iterable[Event]:
        return [{"type": "start"}]

    def _text_start(self, id: str) -> Iterable[Event]:
        return [*self._step(), {"type": "text-start", "id": id}]

    def _text_end(self, id: str) -> Iterable[Event]:
        return [{"type": "text-end", "id": id}]

    def _step(self) -> Iterator[Event]:
        """Here a step is one reply of the model, with the results of its calls."""
        if self._is_in_step and self._has_results:
            yield {"type": "finish-step"}
        if not self._is_in_step or self._has_results:
            yield {"type": "start-step"}
        self._is_in_step, self._has_results = True, False

    def _convert(self, chunk: chunks.Chunk) -> Iterator[Event]:
        match chunk:
            case chunks.TextDelta(text, id):
                yield {"type": "text-delta", "id": id, "delta": text}
            case chunks.ToolCalled(call):
                self._open_calls[call.id] = None
                yield from self._step()
                details = {"toolName": call.tool, "input": call.arguments}
                yield {"type": "tool-input-available", "toolCallId": call.id, **details}
            case chunks.ToolReturned(result):
                self._open_calls.pop(str(result.call_id), None)
                self._has_results = True
                yield _output(result)
            case chunks.Retrieved(sources):
                for source in sources[self._sources_sent :]:
                    details = {"title": PurePath(source.source).name, "mediaType": "text/plain"}
                    yield {"type": "source-document", "sourceId": str(source.number), **details}
                self._sources_sent = len(sources)
                yield _data("sources", {"sources": plain(sources)})
            case chunks.Activity(name, value) | chunks.Custom(name, value):
                yield _data(name, value)
            case chunks.StepStarted(name) | chunks.StepFinished(name):
                yield _data("step", {"name": name, "finished": isinstance(chunk, chunks.StepFinished)})

    def _end(self, ending: Ending | None, problem: str | None) -> Iterator[Event]:
        if ending is None:
            for id in self._open_calls:
                yield {"type": "tool-output-error", "toolCallId": id, "errorText": problem or "Stopped."}
        else:
            for call in ending.pending:
                yield {"type": "tool-approval-request", "approvalId": call.id, "toolCallId": call.id}
            for id, asked in ending.requests.items():
                yield _data("interrupt", {"id": id, "workflowId": ending.workflow_id, "request": asked})
            if ending.result is not None:
                yield _data("result", ending.result)
        if self._is_in_step:
            yield {"type": "finish-step"}
        if problem is not None:
            yield {"type": "error", "errorText": problem}
        elif ending is None:
            yield {"type": "abort"}
        else:
            yield {"type": "finish", "finishReason": "tool-calls" if ending.pending else "stop"}


def _data(name: str, value: Any) -> Event:
    return {"type": f"data-{name}", "data": value, "transient": True}


def _output(result: Message) -> Event:
    if result.status == "rejected":
        return {"type": "tool-output-denied", "toolCallId": result.call_id}
    if result.is_error:
        return {"type": "tool-output-error", "toolCallId": result.call_id, "errorText": result.content}
    return {"type": "tool-output-available", "toolCallId": result.call_id, "output": result.content}


def _part(message: Message, result: Message | None) -> dict[str, Any]:
    if message.role != "tool_call":
        return {"type": "text", "text": message.content}
    part = {"type": f"tool-{message.tool}", "toolCallId": message.call_id, "input": message.arguments}
    if message.status == "pending":
        return part | {"state": "approval-requested", "approval": {"id": message.call_id}}
    if message.status == "rejected":
        approval = {"id": message.call_id, "approved": False, "reason": message.metadata.get("reason", "")}
        return part | {"state": "output-denied", "approval": approval}
    if result is None:
        return part | {"state": "input-available"}
    if result.is_error:
        return part | {"state": "output-error", "errorText": result.content}
    return part | {"state": "output-available", "output": result.content}
