"""OpenAI's Chat Completions, which Ollama, Gemini, vLLM and others speak too."""

import json
from collections.abc import Sequence
from typing import Any

from ragkit.endpoints import is_openai, openai_arguments
from ragkit.messages import Message
from ragkit.metadata import storable
from ragkit.providers.sdk import SdkProvider, sendable_id, sendable_name
from ragkit.providers.types import Config, Request, Response, Usage, tool_call

_SIGNATURE = "extra_content"  # Gemini's, which it must get back with the call
_CALL_ID = r".{1,40}"


class OpenAI(SdkProvider):
    """Its key and address default to OPENAI_API_KEY and OPENAI_BASE_URL."""

    _library = "openai"

    def _endpoint(self, library: Any) -> Any:
        given = self._arguments
        connection = openai_arguments(given.get("base_url"), given.get("api_key"))
        return library.AsyncOpenAI(**given | connection).chat.completions

    def _body(self, request: Request, config: Config, streams: bool) -> dict[str, Any]:
        own = is_openai(self._arguments.get("base_url"))
        return {
            "messages": _messages(request.messages, "developer" if own else "system"),
            "tools": [{"type": "function", "function": vars(tool)} for tool in request.tools] or None,
            "tool_choice": "none" if request.tools and not request.may_call_tools else None,
            "response_format": request.schema and _format(request.schema),
            "stream_options": {"include_usage": True} if streams else None,
            # OpenAI's reasoning models refuse the old name, and other servers ignore the new one.
            "max_completion_tokens" if own else "max_tokens": config.max_tokens,
            "temperature": config.temperature,
            "top_p": config.top_p,
            "stop": config.stop,
        }

    def _response(self, body: dict[str, Any]) -> Response:
        choice, usage = body["choices"][0], body.get("usage") or {}
        said = choice["message"]
        calls = [
            tool_call(
                call["function"].get("name"),
                call["function"].get("arguments"),
                call.get("id"),
                {_SIGNATURE: call[_SIGNATURE]} if call.get(_SIGNATURE) else {},
            )
            for call in said.get("tool_calls") or ()
        ]
        return Response(
            Message.assistant(storable(said.get("content") or said.get("refusal") or "")),
            calls,
            Usage(usage.get("prompt_tokens") or 0, usage.get("completion_tokens") or 0),
            choice.get("finish_reason") == "length",
        )

    def _text_of(self, event: dict[str, Any]) -> str | None:
        delta = (event.get("choices") or [{}])[0].get("delta") or {}
        text: str | None = delta.get("content") or delta.get("refusal")
        return text

    def _assembled(self, events: list[dict[str, Any]]) -> dict[str, Any] | None:
        choices = [event["choices"][0] for event in events if event.get("choices")]
        if not (reasons := [choice["finish_reason"] for choice in choices if choice.get("finish_reason")]):
            return None
        calls: list[dict[str, Any]] = []
        by_index: dict[Any, dict[str, Any]] = {}
        for piece in (
            piece for choice in choices for piece in (choice.get("delta") or {}).get("tool_calls") or ()
        ):
            call, function = by_index.get(piece.get("index")), piece.get("function") or {}
            # Some servers give every call the same index, or none.
            if call is None or piece.get("id") not in (None, "", call.get("id")):
                calls.append(call := piece | {"function": {"name": "", "arguments": []}})
                by_index[piece.get("index")] = call
            call["function"]["name"] = call["function"]["name"] or function.get("name")
            call["function"]["arguments"].append(function.get("arguments") or "")
        for call in calls:
            call["function"]["arguments"] = "".join(call["function"]["arguments"])
        message = {"content": "".join(filter(None, map(self._text_of, events))), "tool_calls": calls}
        usage = next((event["usage"] for event in reversed(events) if event.get("usage")), None)
        return {"choices": [{"message": message, "finish_reason": reasons[-1]}], "usage": usage}


def _messages(messages: Sequence[Message], developer: str) -> list[dict[str, Any]]:
    """Tool calls belong to the assistant's message before them."""
    sent: list[dict[str, Any]] = []
    for message in messages:
        if message.role == "tool_call":
            if not sent or sent[-1]["role"] != "assistant":
                sent.append({"role": "assistant", "content": None})
            function = {"name": sendable_name(message.tool), "arguments": json.dumps(message.arguments)}
            signature = {_SIGNATURE: message.extras[_SIGNATURE]} if _SIGNATURE in message.extras else {}
            id = sendable_id(message.call_id, _CALL_ID)
            call = {"id": id, "type": "function", "function": function, **signature}
            sent[-1].setdefault("tool_calls", []).append(call)
        elif message.role == "tool_result":
            id = sendable_id(message.call_id, _CALL_ID)
            sent.append({"role": "tool", "tool_call_id": id, "content": message.content})
        elif message.content:
            sent.append(
                {
                    "role": developer if message.role == "developer" else message.role,
                    "content": message.content,
                }
            )
    return sent


def _format(schema: dict[str, Any]) -> dict[str, Any]:
    name = sendable_name(schema.get("title") or "answer")
    return {"type": "json_schema", "json_schema": {"name": name, "schema": schema}}
