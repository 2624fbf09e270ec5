"""Send ragkit's events to OpenTelemetry, as spans. Nothing is sent anywhere until `instrument` is called."""

import contextvars
import time
from collections.abc import Callable
from dataclasses import fields
from typing import Any

from ragkit import events
from ragkit.errors import RagkitError

# The names of the semantic conventions for generative AI.
_CONVENTIONS = {
    "model": "gen_ai.request.model",
    "input_tokens": "gen_ai.usage.input_tokens",
    "output_tokens": "gen_ai.usage.output_tokens",
    "tool": "gen_ai.tool.name",
}
_REVEALING = ("source", "cause")


def instrument(tracer_provider: Any = None, *, include_text: bool = False) -> Callable[[], None]:
    """Returns the function that stops it.

    `include_text` adds files' names, and the causes of their failures.
    """
    try:
        from opentelemetry import context, trace
    except ImportError as error:
        raise RagkitError("tracing needs: pip install opentelemetry-api") from error
    tracer = trace.get_tracer("ragkit", tracer_provider=tracer_provider)
    opened: contextvars.ContextVar[tuple[Any, ...]] = contextvars.ContextVar("spans", default=())

    def listen(event: events.Event) -> None:
        if isinstance(event, (events.RunStarted, events.NodeStarted)):
            span = tracer.start_span(_name(event))
            opened.set((*opened.get(), (span, context.attach(trace.set_span_in_context(span)))))
            return
        if isinstance(event, (events.RunFinished, events.NodeFinished)) and opened.get():
            *outer, (span, token) = opened.get()
            opened.set(tuple(outer))
            context.detach(token)
        else:
            began = time.time_ns() - int(getattr(event, "seconds", 0) * 1e9)
            span = tracer.start_span(_name(event), start_time=began)
        for name in (each.name for each in fields(event)):
            if (value := getattr(event, name)) is not None and (include_text or name not in _REVEALING):
                span.set_attribute(_CONVENTIONS.get(name, f"ragkit.{name}"), value)
        if getattr(event, "outcome", None) == "failed":
            span.set_status(trace.StatusCode.ERROR)
        span.end()

    return events.subscribe(events.Event, listen)


def _name(event: events.Event) -> str:
    for kind in ("tool", "model", "node", "workflow"):
        if hasattr(event, kind):
            return f"{kind} {getattr(event, kind)}"
    return type(event).__name__
