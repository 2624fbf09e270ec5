"""Language models behind one small protocol."""

from ragkit.endpoints import ollama
from ragkit.errors import InputError
from ragkit.providers.anthropic import Anthropic
from ragkit.providers.base import Provider
from ragkit.providers.openai import OpenAI
from ragkit.providers.types import Config, Request, Response, ToolSpec, Usage

__all__ = [
    "Anthropic",
    "Config",
    "OpenAI",
    "Provider",
    "Request",
    "Response",
    "ToolSpec",
    "Usage",
    "as_provider",
]


def as_provider(model: Provider | str) -> Provider:
    """From `openai:MODEL`, `anthropic:MODEL` or `ollama:MODEL`."""
    if isinstance(model, Provider):
        return model
    match model.split(":", 1) if isinstance(model, str) else None:
        case ["openai", name] if name:
            return OpenAI(name)
        case ["anthropic", name] if name:
            return Anthropic(name)
        case ["ollama", name] if name:
            return OpenAI(name, **ollama())
    raise InputError(f"a model is a Provider, openai:MODEL, anthropic:MODEL or ollama:MODEL, not {model!r}")
