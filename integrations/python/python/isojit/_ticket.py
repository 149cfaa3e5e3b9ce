"""A submitted task."""

import concurrent.futures
import math
import threading
import time
from collections.abc import Generator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import _dispatch, _native
from ._errors import CompileFailed, typed, typed_errors
from ._threads import RLock
from ._waiters import Waiters

# A signal that goes to another thread does not end this one's wait.
_SIGNAL_CHECK = 0.1


@dataclass(frozen=True, kw_only=True)
class Summary:
    """What a task cost, in seconds and bytes, and what it left behind."""

    queue_time: float
    wall_time: float
    cached: bool
    cpu_time: float | None
    peak_memory: int | None
    phases: Mapping[str, float]
    warnings: Sequence[str]
    failed_phase: str | None
    trace: str | None
    bundle: Path | None


class Ticket(concurrent.futures.Future[bytes]):
    """The future code of a task. It can be awaited, and cancelled even while it is compiled."""

    def __init__(self, native: _native.Ticket, name: str, client: object, token: int) -> None:
        super().__init__()
        # The package's threads take it too, so it cannot be a lock for greenlets.
        self._condition = threading.Condition(RLock())
        self._waiters = Waiters()
        self._code: bytes | None = None
        self.id = native.id
        self.name = name
        self._native = native
        self._token = token
        self._is_cancelled = False
        self._dispatcher = _dispatch.current()
        # A client that is collected would cancel the task.
        self._client = client

    def _settle(self) -> None:
        """Copies the outcome into the future, if there is one. Two threads may do so at once."""
        if self.done():
            return
        with suppress(concurrent.futures.InvalidStateError):
            try:
                # Both threads get the same copy, as the code may be large.
                with self._condition:
                    if self._code is None:
                        self._code = self._native.code()
                    code = self._code
            except _native.NativeError as native:
                self._dispatcher.forget(self._token)
                error = typed(native)
                if isinstance(error, CompileFailed) and (summary := self.summary()):
                    error.name, error.phase = self.name, summary.failed_phase
                    error.trace, error.bundle = summary.trace, summary.bundle
                # Under the lock, `cancel` has either not begun or has said so.
                with self._condition:
                    is_cancelled = self._is_cancelled
                if not is_cancelled:
                    self.set_exception(error)
            else:
                if code is not None:
                    self._dispatcher.forget(self._token)
                    self.set_result(code)

    def _wait(self, timeout: float | None) -> None:
        """It needs no other thread of Python's, so it also works in a future's callback."""
        end = math.inf if timeout is None else time.monotonic() + timeout
        dispatcher = _dispatch.current()
        if dispatcher is not self._dispatcher:
            # After a fork this raises, and does not touch the future's lock, which may be held for good.
            with typed_errors:
                self._native.code()
        self._settle()
        while not self.done() and (left := end - time.monotonic()) > 0:
            dispatcher.refuse_in_callback("wait")
            with dispatcher.gate.while_waiting():
                self._native.wait(min(left, _SIGNAL_CHECK))
            self._settle()

    def result(self, timeout: float | None = None) -> bytes:
        self._wait(timeout)
        return super().result(0)

    def exception(self, timeout: float | None = None) -> BaseException | None:
        self._wait(timeout)
        return super().exception(0)

    def cancel(self, *, kill: bool = False) -> bool:
        """A running compiler is asked to stop, and killed if it does not. `kill` does not ask."""
        with self._condition:
            is_first = self._native.cancel(kill) and not self._is_cancelled and not self.done()
            self._is_cancelled |= is_first
        if is_first:
            super().cancel()
            self.set_running_or_notify_cancel()
        return self._is_cancelled

    def set_priority(self, priority: int) -> bool:
        """False if the task no longer waits."""
        return self._native.set_priority(priority)

    def summary(self) -> Summary | None:
        """None until the task has ended."""
        fields = self._native.summary()
        return Summary(phases=dict(fields.pop("phases")), **fields) if fields else None

    def __await__(self) -> Generator[Any, None, bytes]:
        # Here, because it would double the time that an isolate takes to start.
        import asyncio

        return asyncio.wrap_future(self).__await__()
