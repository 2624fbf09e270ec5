"""Other services' SDKs: their addresses, and their errors as ragkit's."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from ragkit.errors import RagkitError

_NO_KEY = "none"  # the SDK insists on a key, which a local server does not need


def ollama() -> dict[str, Any]:
    """Where Ollama's OpenAI-compatible API is. The user's key for OpenAI is not sent there."""
    host = os.environ.get("OLLAMA_HOST", "").strip().rstrip("/") or "127.0.0.1"
    if "://" not in host:
        host = f"http://{host}" if ":" in host.rpartition("]")[2] else f"http://{host}:11434"
    return {"base_url": f"{host}/v1", "api_key": _NO_KEY}


def is_openai(base_url: object) -> bool:
    """Rather than another server with the same API."""
    return urlsplit(str(base_url or os.environ.get("OPENAI_BASE_URL") or "")).hostname in (
        None,
        "api.openai.com",
    )


def openai_arguments(base_url: str | None, api_key: str | None) -> dict[str, Any]:
    elsewhere = base_url or os.environ.get("OPENAI_BASE_URL")
    key = api_key or os.environ.get("OPENAI_API_KEY") or (_NO_KEY if elsewhere else None)
    return {"base_url": base_url, "api_key": key}


@contextmanager
def failing_as(error: type[RagkitError], name: str, kind: str = "model") -> Iterator[None]:
    try:
        yield
    except RagkitError:
        raise
    except Exception as cause:
        detail = f" ({cause.__cause__})" if cause.__cause__ and str(cause.__cause__) else ""
        raise error(f"the {kind} {name} failed: {type(cause).__name__}: {cause}{detail}"[:2000]) from cause
