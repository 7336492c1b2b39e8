"""A Python function or async function as a model."""

import asyncio
import dis
import inspect
import math
from collections.abc import AsyncIterator, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from hashlib import blake2b
from typing import Any

from recaudit.errors import InputError
from recaudit.llm.config import ModelConfig
from recaudit.llm.cost import stated_tariff
from recaudit.llm.endpoint import redact
from recaudit.llm.failures import Failure, Kind, classify
from recaudit.llm.messages import Answer, Request
from recaudit.llm.providers.base import Caller


class Function(Caller):
    def __init__(self, model: ModelConfig) -> None:
        if model.function is None:
            raise InputError(
                f'model {model.name}: provider "python" has no function: use ModelConfig.from_callable'
            )
        tariff = stated_tariff(model.price) if model.price else None
        super().__init__(model, f"the function {model.model}", tariff, own=True)
        self._function = model.function
        self._version = (
            model.revision or blake2b(repr(_describe(model.function)).encode(), digest_size=6).hexdigest()
        )

    @property
    def timeout(self) -> float:
        # A thread cannot be stopped, so giving up on it would only lose its answer.
        return self.model.timeout or math.inf

    def identity(self, request: Request) -> dict[str, Any]:
        return {"version": self._version}

    def check(self, requests: Sequence[Request]) -> None:
        """A function needs no key, and has no known limit."""

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        self._threads = ThreadPoolExecutor(self.model.concurrency)
        try:
            yield
        finally:
            self._threads.shutdown(wait=False, cancel_futures=True)

    async def call(self, request: Request, shared: int) -> Answer:
        run = partial(self._function, [message.copy() for message in request.messages])
        try:
            if inspect.iscoroutinefunction(self._function):
                result = run()
            else:
                result = await asyncio.get_running_loop().run_in_executor(self._threads, run)
            if inspect.isawaitable(result):
                result = await result
        except Exception as error:
            raise _failure(error) from error
        if isinstance(result, str):
            return Answer(result, "stop", 0, 0, 0.0, self._version, cost=None, estimated=True)
        if isinstance(result, Answer):
            # An `Answer` costs 0 unless it says otherwise, which must not hide a stated price.
            return replace(result, cost=result.cost or None)
        reason = f"the function returned {type(result).__name__}, not text"
        raise Failure(Kind.REJECTED, reason, billed=True, attempts=1)


def _failure(error: Exception) -> Failure:
    """An error from an HTTP client or an SDK is read as a provider's would be."""
    response: Any = getattr(error, "response", None)
    if isinstance(status := getattr(response, "status_code", None), int):
        failure = classify(status, response.headers, getattr(error, "body", None) or str(error))
        return replace(failure, reason=redact(failure.reason))
    reason = redact(f"the function raised {type(error).__name__}: {error}")
    return Failure(Kind.PASSING, reason, billed=True, attempts=3)


def _describe(function: Any) -> list[object]:
    """What tells a function from its edited self, so that old answers are not taken for the new code's.

    That is its source, and the text and numbers bound to it. What it calls or reads is not seen.
    """
    if isinstance(function, partial):
        return [_describe(function.func), _constants([*function.args, *function.keywords.values()])]
    code = getattr(function, "__code__", None)
    try:
        source: object = inspect.getsource(function if inspect.isroutine(function) else type(function))
    except (OSError, TypeError):
        source = None
    # One line of source can hold several lambdas, and an interactive session has no source.
    if code and (source is None or code.co_name == "<lambda>"):
        source = [source, code.co_code, code.co_names, _constants(code.co_consts)]
    bound = list(getattr(function, "__defaults__", None) or ())
    if inspect.isfunction(function):
        # What the function assigns to, such as a counter, is its state and not its definition.
        assigned = {step.argval for step in dis.get_instructions(function) if step.opname == "STORE_DEREF"}
        closure = inspect.getclosurevars(function).nonlocals
        bound += [value for name, value in closure.items() if name not in assigned]
    return [source, _constants(bound)]


def _constants(values: Iterable[object]) -> list[object]:
    return [value for value in values if isinstance(value, str | int | float)]
