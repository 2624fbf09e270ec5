"""Checking the JSON that clients post."""

from collections.abc import Iterable
from typing import Annotated, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from ragkit.errors import InputError
from ragkit.providers.types import problems

Id = Annotated[str, Field(min_length=1, max_length=500)]


class ClientModel(BaseModel):
    """Strict, so that "false" approves nothing. Keys that are not fields are ignored."""

    model_config = ConfigDict(strict=True, alias_generator=to_camel)


def text_only(part_types: Iterable[object]) -> None:
    if others := [str(kind) for kind in part_types if kind != "text" and not str(kind).startswith("data-")]:
        raise InputError(f"a message can hold only text, not a part of type {others[0]!r:.50}")


M = TypeVar("M", bound=BaseModel)


def parsed(model: type[M], body: bytes | str) -> M:
    try:
        return model.model_validate_json(body)
    except ValidationError as error:
        raise InputError(f"the request is not valid: {problems(error):.500}") from None
