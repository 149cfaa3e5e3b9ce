"""Lets a greenlet give tickets to `concurrent.futures.wait` and `as_completed`.

Those wait for a `threading.Event`. Once that is patched, the package's threads cannot wake it.
"""

import math
import threading
import time
from typing import Any

from ._threads import allocate_lock, get_ident

_POLL_INTERVAL = 0.005


class _PolledEvent:
    """Any thread can set it. Waiting lets other greenlets run, which may own other futures."""

    def __init__(self) -> None:
        self._is_set = False
        self._never_set = threading.Event()

    def set(self) -> None:
        self._is_set = True

    def clear(self) -> None:
        self._is_set = False

    def wait(self, timeout: float | None = None) -> bool:
        end = math.inf if timeout is None else time.monotonic() + timeout
        while not self._is_set and (left := end - time.monotonic()) > 0:
            self._never_set.wait(min(left, _POLL_INTERVAL))
        return self._is_set


class Waiters(list[Any]):
    """A future's `_waiters`. One is added while all its futures are locked, so it is not in use."""

    def append(self, waiter: Any) -> None:
        is_greenlet = threading.get_ident() != get_ident()
        if is_greenlet and not isinstance(waiter.event, _PolledEvent):
            waiter.event = _PolledEvent()
            waiter.lock = allocate_lock()
        super().append(waiter)
