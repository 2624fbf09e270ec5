"""Count the tokens of every call of a model."""

import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing

from ragkit.events import ModelCalled, emit
from ragkit.providers import Provider, Request, Response, Usage
from ragkit.tokens import estimate_tokens


class Metered(Provider):
    def __init__(self, provider: Provider, spend: Callable[[str, Usage], None]) -> None:
        self.model, self._provider, self._spend = provider.model, provider, spend

    async def respond(self, request: Request) -> Response:
        started, usage = time.perf_counter(), None
        try:
            response = await self._provider.respond(request)
            usage = response.usage
            return response
        finally:
            self._record(started, usage, "failed" if usage is None else "done")

    async def respond_streaming(self, request: Request) -> AsyncGenerator[str | Response, None]:
        started, usage, outcome, pieces = time.perf_counter(), None, "stopped", []
        try:
            async with aclosing(self._provider.respond_streaming(request)) as stream:
                async for item in stream:
                    if isinstance(item, Response):
                        usage, outcome = item.usage, "done"
                    else:
                        pieces.append(item)
                    yield item
        except Exception:
            outcome = "failed"
            raise
        finally:
            if usage is None and pieces:  # the vendor counts only at the end, but charges all the same
                asked = sum(estimate_tokens(message.content) for message in request.messages)
                usage = Usage(asked, estimate_tokens("".join(pieces)))
            self._record(started, usage, outcome)

    def _record(self, started: float, usage: Usage | None, outcome: str) -> None:
        counts = usage or Usage()
        emit(
            ModelCalled(
                self.model, counts.input_tokens, counts.output_tokens, outcome, time.perf_counter() - started
            )
        )
        if usage is not None:
            self._spend(self.model, usage)
