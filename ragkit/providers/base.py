"""The Provider protocol, as a base class that supplies what can be derived."""

import re
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic.json_schema import GenerateJsonSchema

from ragkit.bridge import iterate, wait_for
from ragkit.errors import InputError, ModelError
from ragkit.messages import Message
from ragkit.providers.types import Config, Request, Response, ToolSpec, problems

M = TypeVar("M", bound=BaseModel)
Prompt = str | Message | Iterable[Message]

_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL)


class Provider(ABC):
    """A new provider sets `model` and writes `respond`, and `respond_streaming` if it can stream.

    The keywords of the public methods override fields of its Config for one call.
    """

    model: str

    @abstractmethod
    async def respond(self, request: Request) -> Response: ...

    async def respond_streaming(self, request: Request) -> AsyncGenerator[str | Response, None]:
        """Pieces of the text, and then the whole Response."""
        response = await self.respond(request)
        if response.text:
            yield response.text
        yield response

    async def achat(self, prompt: Prompt, *, tools: Sequence[ToolSpec] = (), **config: Any) -> Response:
        return await self.respond(_request(prompt, tools, config))

    def astream(
        self, prompt: Prompt, *, tools: Sequence[ToolSpec] = (), **config: Any
    ) -> AsyncGenerator[str | Response, None]:
        return self.respond_streaming(_request(prompt, tools, config))

    async def astructured(self, output: type[M], prompt: Prompt, *, retries: int = 2, **config: Any) -> M:
        request = replace(_request(prompt, (), config), schema=schema_of(output))
        return parse(output, (await until_valid(self.respond, request, output, retries)).text)

    def chat(self, prompt: Prompt, *, tools: Sequence[ToolSpec] = (), **config: Any) -> Response:
        return wait_for(self.achat(prompt, tools=tools, **config))

    def stream(
        self, prompt: Prompt, *, tools: Sequence[ToolSpec] = (), **config: Any
    ) -> Generator[str | Response, None, None]:
        return iterate(self.astream(prompt, tools=tools, **config))

    def structured(self, output: type[M], prompt: Prompt, *, retries: int = 2, **config: Any) -> M:
        return wait_for(self.astructured(output, prompt, retries=retries, **config))


class _WithItems(GenerateJsonSchema):
    """OpenAI refuses an array that has only `prefixItems`, as that of a tuple or a named tuple has."""

    def generate_inner(self, schema: Any) -> dict[str, Any]:
        made = super().generate_inner(schema)
        array = self.definitions.get(self.json_to_defs_refs.get(made.get("$ref")), made)  # type: ignore[arg-type]
        if array.get("type") == "array" and "items" not in array:
            array["items"] = {"anyOf": list(array["prefixItems"])} if array.get("prefixItems") else {}
        return made


def schema_of(output: Any) -> dict[str, Any]:
    if not (isinstance(output, type) and issubclass(output, BaseModel)):
        raise InputError(
            f"structured takes a pydantic model's class and then the message, not {output!r} first"
        )
    return output.model_json_schema(schema_generator=_WithItems)


def parse(output: type[M], text: str) -> M:
    fenced = None if text.lstrip().startswith(("{", "[")) else _FENCED.search(text)
    return output.model_validate_json(fenced[1] if fenced else text)


async def until_valid(
    respond: Callable[[Request], Awaitable[Response]], request: Request, output: type[BaseModel], retries: int
) -> Response:
    """The first response that calls tools, or whose text is a valid `output`.

    Each retry is told the error.
    """
    while True:
        response = await respond(request)
        try:
            if not response.calls:
                parse(output, response.text)
            return response
        except ValidationError as error:
            problem = "it ran into max_tokens" if response.truncated else problems(error)
        if (retries := retries - 1) < 0:
            raise ModelError(f"the model gave no valid {output.__name__}: {problem}")
        complaint = Message.user(f"That is not valid: {problem}. Answer again, with only the JSON.")
        request = replace(request, messages=[*request.messages, response.message, complaint])


def _request(prompt: Prompt, tools: Sequence[ToolSpec], config: dict[str, Any]) -> Request:
    given = Message.user(prompt) if isinstance(prompt, str) else prompt
    listed = [given] if isinstance(given, Message) else given
    messages = [each if isinstance(each, Message) else Message.from_dict(each) for each in listed]
    return Request(messages, tools, config=Config().updated(config))
