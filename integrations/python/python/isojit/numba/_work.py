"""The libraries that are compiled while the host goes on.

They are loaded in the order of their finalising, as Numba loads them. So each symbol gets the same
definition as it does there, and results are the same to the last bit.
"""

from __future__ import annotations

import atexit
import os
import sys
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress

from numba.core.compiler_lock import global_compiler_lock

from .._errors import Bailout
from .._ticket import Ticket
from ._messages import OTHER_OPTIONS

# The front end may be this many libraries ahead. Their text is kept until they are loaded.
_MOST_PENDING = 256
# A fork and an exit wait this many seconds for another thread to stop compiling.
_LOCK_PATIENCE = 10

Submit = Callable[[Sequence[bytes | Ticket]], Ticket]
Load = Callable[[bytes, bool], None]
"""It gets the reply, and whether that came from the cache."""

# Numba's lock guards all of these.
_pending: deque[Work] = deque()
_afterwards: deque[tuple[Work, Callable[[], None]]] = deque()
_is_exiting = False


def flush_cache() -> None:
    """`use` puts its client's in this one's place."""


class Work:
    """One library's task. If that fails, the next use raises, and the one after compiles again."""

    def __init__(self, submit: Submit, load: Load, callees: list[Work]) -> None:
        self.reply = b""
        """It has one once it is loaded."""
        self._steps: tuple[Submit, Load] | None = submit, load
        self._callees = callees
        self._ticket: Ticket | None = None
        self._error: Exception | None = None

    def start(self) -> None:
        assert self._steps
        for callee in self._callees:
            if not callee.reply and not callee._ticket:
                callee.start()
        self._ticket = self._steps[0]([it._ticket or it.reply for it in self._callees])
        self._error = None
        _pending.append(self)

    def await_code(self) -> None:
        """Returns once it is loaded."""
        if self.reply and not _afterwards:
            return
        with global_compiler_lock:
            finish_all()
            while not self.reply:
                error, self._error = self._error, None
                if error:
                    raise error
                self.start()
                finish_all()

    def afterwards(self, action: Callable[[], None]) -> None:
        """Has `action` run at the next wait for any code, if this has then been loaded."""
        _afterwards.append((self, action))

    def _load(self, ticket: Ticket) -> None:
        assert self._steps
        missing = next((it for it in self._callees if not it.reply), None)
        failure = ticket.exception()
        # Each such bailout ends an isolate that has served another host, so all hosts get on.
        is_turned_away = isinstance(failure, Bailout) and failure.reason == OTHER_OPTIONS
        if is_turned_away or (missing and missing._ticket):
            self.start()
        elif missing:
            self._error = missing._error
        else:
            reply, summary = ticket.result(), ticket.summary()
            self._steps[1](reply, bool(summary and summary.cached))
            self.reply, self._steps, self._callees = reply, None, []


def _drop_pending(*, cancels: bool) -> None:
    """Each starts again once it is needed."""
    while _pending:
        work = _pending.pop()
        ticket, work._ticket = work._ticket, None
        if ticket and cancels:
            ticket.cancel()


def _finish_oldest() -> None:
    work = _pending[0]
    ticket = work._ticket
    assert ticket
    try:
        ticket.exception()
    except BaseException:
        # After Ctrl-C, a compiler that hangs must not hold up all later code.
        _drop_pending(cancels=True)
        raise
    # A finaliser or a signal's handler may have called compiled code meanwhile.
    if work._ticket is ticket:
        _pending.popleft()
        work._ticket = None
        try:
            work._load(ticket)
        except Exception as error:  # noqa: BLE001
            work._error = error


def keep_up() -> None:
    """Loads what is ready. The caller has Numba's lock."""
    if _is_exiting or sys.is_finalizing():
        return finish_all()
    while _pending and (
        len(_pending) > _MOST_PENDING or (_pending[0]._ticket and _pending[0]._ticket.done())
    ):
        _finish_oldest()


def load_all() -> None:
    """A library's failure is left for those who need that library."""
    with global_compiler_lock:
        while _pending:
            _finish_oldest()


def finish_all() -> None:
    """The same, and then it does what was to be done afterwards."""
    with global_compiler_lock:
        load_all()
        flush_cache()
        # An action may wait too, and must not then run the others.
        actions = deque(_afterwards)
        _afterwards.clear()
        try:
            while actions:
                work, action = actions.popleft()
                if work.reply:
                    action()
        finally:
            _afterwards.extendleft(reversed(actions))


def has_unfinished() -> bool:
    return bool(_pending or _afterwards)


def _finish_unless_held_up() -> None:
    lock = global_compiler_lock._lock
    if has_unfinished() and lock.acquire(timeout=_LOCK_PATIENCE):
        try:
            finish_all()
        finally:
            lock.release()
    flush_cache()


def _finish_at_exit() -> None:
    """A finaliser may yet call the code, and Numba's cache is to get it."""
    global _is_exiting
    _is_exiting = True
    with suppress(KeyboardInterrupt):
        _finish_unless_held_up()


atexit.register(_finish_at_exit)
# So children share their parent's code, as they do in Numba. Tickets do not cross a fork.
os.register_at_fork(
    before=_finish_unless_held_up, after_in_child=lambda: _drop_pending(cancels=False)
)
