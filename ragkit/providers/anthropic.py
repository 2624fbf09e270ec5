"""Anthropic's Messages API."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

from ragkit.errors import ModelError
from ragkit.loading import library
from ragkit.messages import Message
from ragkit.metadata import storable
from ragkit.providers.sdk import SdkProvider, sendable_id, sendable_name
from ragkit.providers.types import Config, Request, Response, Usage, tool_call

DEFAULT_MAX_TOKENS = 4096  # the API requires one
_MAX_UNSTREAMED = 8192  # past this, for some models, the SDK refuses to wait for a whole answer
_CALL_ID = r"[A-Za-z0-9_-]{1,64}"
_THINKING = "thinking_blocks"  # signed, and must be sent back as they came
_INSTRUCTING = ("system", "developer")
_INPUT = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


class Anthropic(SdkProvider):
    """Its key and address default to ANTHROPIC_API_KEY and ANTHROPIC_BASE_URL."""

    _library = "anthropic"

    async def respond(self, request: Request) -> Response:
        if (request.config.max_tokens or self.config.max_tokens or 0) <= _MAX_UNSTREAMED:
            return await super().respond(request)
        (response,) = [item async for item in self.respond_streaming(request) if isinstance(item, Response)]
        return replace(response, raw=self._assembled(response.raw))

    def _endpoint(self, library: Any) -> Any:
        return library.AsyncAnthropic(**self._arguments).messages

    def _body(self, request: Request, config: Config, streams: bool) -> dict[str, Any]:
        system = [message.content for message in request.messages if message.role in _INSTRUCTING]
        schema = request.schema and _enforceable(request.schema)
        if request.schema:  # in words too, since not all of a schema can be enforced
            system.append(
                f"Your final answer is only JSON that follows this schema: {json.dumps(request.schema)}"
            )
        tools = [
            {"name": t.name, "description": t.description, "input_schema": t.parameters}
            for t in request.tools
        ]
        return {
            "system": "\n\n".join(filter(None, system)) or None,
            "messages": _messages(request.messages),
            "tools": tools or None,
            "tool_choice": {"type": "none"} if tools and not request.may_call_tools else None,
            "output_config": schema and {"format": {"type": "json_schema", "schema": schema}},
            "max_tokens": config.max_tokens or DEFAULT_MAX_TOKENS,
            "temperature": config.temperature,
            "top_p": config.top_p,
            "stop_sequences": config.stop,
        }

    def _response(self, body: dict[str, Any]) -> Response:
        blocks, usage = body["content"], body.get("usage") or {}
        text = "".join(block["text"] for block in blocks if block["type"] == "text")
        thinking = [block for block in blocks if block["type"].endswith("thinking")]
        return Response(
            Message.assistant(storable(text), extras={_THINKING: thinking} if thinking else {}),
            [
                tool_call(each["name"], each["input"], each["id"], {})
                for each in blocks
                if each["type"] == "tool_use"
            ],
            Usage(sum(usage.get(name) or 0 for name in _INPUT), usage.get("output_tokens") or 0),
            body.get("stop_reason") in ("max_tokens", "model_context_window_exceeded"),
        )

    def _text_of(self, event: dict[str, Any]) -> str | None:
        text: str | None = event.get("delta", {}).get("text")
        return text

    def _assembled(self, events: list[dict[str, Any]]) -> dict[str, Any] | None:
        blocks: dict[int, dict[str, Any]] = {}
        body: dict[str, Any] = {"usage": {}}
        deltas: dict[tuple[int, str], list[str]] = defaultdict(list)
        for event in events:
            counts = event.get("message", event).get("usage") or {}  # each is the total so far
            body["usage"] |= {name: count for name, count in counts.items() if count is not None}
            if event["type"] == "message_start":
                body = event["message"] | body
            elif event["type"] == "content_block_start":
                blocks[event["index"]] = dict(event["content_block"])
            elif event["type"] == "content_block_delta":
                for name in event["delta"].keys() & {"text", "thinking", "signature", "partial_json"}:
                    deltas[event["index"], name].append(event["delta"][name])
            elif event["type"] == "message_delta":
                body |= event["delta"]
        for (index, name), texts in deltas.items():
            blocks[index][name] = blocks[index].get(name, "") + "".join(texts)
        for block in blocks.values():
            if pieces := block.pop("partial_json", None):
                block["input"] = pieces
        return body | {"content": list(blocks.values())} if body.get("stop_reason") else None


def _enforceable(schema: dict[str, Any]) -> dict[str, Any] | None:
    """None if it has a field of any type or a dict, which the API's subset of JSON Schema cannot express."""
    if re.search(r'"additionalProperties": (?!false)', json.dumps(schema)):
        return None
    try:
        subset: dict[str, Any] = library("anthropic", ModelError).transform_schema(schema)
    except ValueError:
        return None
    return subset


def _messages(messages: Sequence[Message]) -> list[dict[str, Any]]:
    """The API has two roles, and a message is a list of blocks."""
    blocks = [
        ("assistant" if message.role in ("assistant", "tool_call") else "user", block)
        for message in messages
        if message.role not in _INSTRUCTING
        for block in _blocks(message)
    ]
    runs = groupby(blocks, key=lambda pair: pair[0])
    return [{"role": role, "content": [block for _, block in run]} for role, run in runs]


def _blocks(message: Message) -> Iterator[dict[str, Any]]:
    id = message.call_id and sendable_id(message.call_id, _CALL_ID)
    yield from message.extras.get(_THINKING, ())
    if message.role == "tool_call":
        yield {"type": "tool_use", "id": id, "name": sendable_name(message.tool), "input": message.arguments}
    elif message.role == "tool_result":
        yield {
            "type": "tool_result",
            "tool_use_id": id,
            "content": message.content,
            "is_error": message.is_error,
        }
    elif message.content.strip():
        yield {"type": "text", "text": message.content}
