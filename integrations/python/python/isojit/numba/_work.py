"""The libraries that are compiled while the host goes on.

They are loaded in the order of their finalising, as Numba loads them. So each symbol gets the same
definition as it does there, and results are the same to the last bit.
"""

from __future__ import annotations

import atexit
import os
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from numba.core.compiler_lock import global_compiler_lock

from .. import _dispatch
from .._errors import Bailout, Error
from .._threads import RLock
from .._ticket import Ticket
from ._messages import OTHER_OPTIONS

# The front end may be this many libraries ahead. Their text is kept until they are loaded.
_MOST_PENDING = 256

Submit = Callable[[Sequence[bytes | Ticket]], Ticket]
Load = Callable[[bytes, bool], None]
"""It gets the reply, and whether that came from the cache."""


class Work:
    """One library's task. If that fails, the next use raises, and the one after compiles again."""

    def __init__(self, submit: Submit, load: Load, callees: list[Work]) -> None:
        self.reply = b""
        """It has one once it is loaded."""
        self.steps: tuple[Submit, Load] | None = submit, load
        self.callees = callees
        self.saves: list[Callable[[], None]] = []
        """They put it into Numba's cache."""
        self.error: Exception | None = None

    def raise_error(self) -> None:
        error, self.error = self.error, None
        if error:
            raise error


class Backlog:
    """Its lock is not Numba's, so that a first call does not wait for another thread's front end."""

    def __init__(self) -> None:
        self.flush_cache: Callable[[], None] = lambda: None
        self._lock = RLock()
        self._pending: dict[Work, Ticket] = {}
        self._unsaved: deque[Work] = deque()
        self._failed_saves: list[Work] = []
        self._is_saving = False
        self._is_exiting = False

    def is_empty(self) -> bool:
        return not self._pending

    @contextmanager
    def locked(self) -> Iterator[None]:
        # Whoever has the lock may be waiting for that listener.
        _dispatch.current().refuse_in_callback("wait")
        with self._lock:
            yield

    def add(self, work: Work) -> None:
        """It also loads what is ready."""
        with self.locked():
            self._start(work)
            most = 0 if self._is_exiting or sys.is_finalizing() else _MOST_PENDING
            while len(self._pending) > most or self._is_oldest_done():
                self._finish_oldest()

    def save_later(self, work: Work, save: Callable[[], None]) -> None:
        """It runs at the first wait for any code once `work` is loaded."""
        with self.locked():
            work.saves.append(save)
            if work.reply:
                self._unsaved.append(work)

    def await_code(self, work: Work) -> None:
        """Returns once it is loaded. For code that is, it uses no global name and waits for no lock."""
        if not work.reply:
            with self.locked():
                self.load_all()
                while not work.reply:
                    work.raise_error()
                    self._start(work)
                    self.load_all()
                self.flush_cache()
        if self._unsaved:
            self._save()
        work.raise_error()

    def load_all(self) -> None:
        """A library's failure is left for those who need that library."""
        if self._pending:
            with self.locked():
                while self._pending:
                    self._finish_oldest()

    def finish_all(self) -> None:
        self.load_all()
        self.flush_cache()
        self._save()

    def _start(self, work: Work) -> None:
        assert work.steps
        for callee in work.callees:
            if not callee.reply and callee not in self._pending:
                self._start(callee)
        work.error = None
        inputs = [it.reply or self._pending[it] for it in work.callees]
        self._pending[work] = work.steps[0](inputs)

    def _is_oldest_done(self) -> bool:
        return bool(self._pending) and next(iter(self._pending.values())).done()

    def _finish_oldest(self) -> None:
        work, ticket = next(iter(self._pending.items()))
        try:
            ticket.exception()
        except BaseException:
            # After Ctrl-C, a compiler that hangs must not hold up later code. Each starts again once
            # it is needed.
            while self._pending:
                self._pending.popitem()[1].cancel()
            raise
        # A finaliser or a signal's handler may have called compiled code meanwhile.
        if self._pending.get(work) is ticket:
            del self._pending[work]
            try:
                self._load(work, ticket)
            except Exception as error:  # noqa: BLE001
                work.error = error

    def _load(self, work: Work, ticket: Ticket) -> None:
        assert work.steps
        missing = next((it for it in work.callees if not it.reply), None)
        failure = ticket.exception()
        # Each such bailout ends an isolate that has served another host, so all hosts get on.
        is_turned_away = isinstance(failure, Bailout) and failure.reason == OTHER_OPTIONS
        if is_turned_away or missing in self._pending:
            self._start(work)
        elif missing:
            work.error = missing.error
        else:
            reply, summary = ticket.result(), ticket.summary()
            work.steps[1](reply, bool(summary and summary.cached))
            work.reply, work.steps, work.callees = reply, None, []
            if work.saves:
                self._unsaved.append(work)

    def _save(self) -> None:
        """Numba's cache needs Numba's lock. While another thread has that, this is left for later."""
        if self._is_saving or not global_compiler_lock._lock.acquire(blocking=False):
            return
        try:
            self._is_saving = True
            while self._unsaved:
                work = self._unsaved.popleft()
                try:
                    while work.saves:
                        work.saves.pop()()
                except Exception as error:  # noqa: BLE001
                    work.error = error
                    self._failed_saves.append(work)
        finally:
            self._is_saving = False
            global_compiler_lock._lock.release()

    def before_exit(self) -> None:
        """A finaliser may yet call the code, and Numba's cache is to get it."""
        self._is_exiting = True
        with suppress(KeyboardInterrupt):
            self.finish_all()
        # A function that was never called has had no chance to raise it.
        for work in self._failed_saves:
            if work.error:
                sys.excepthook(type(work.error), work.error, work.error.__traceback__)

    def before_fork(self) -> None:
        """So children share their parent's code, as they do in Numba. A listener cannot wait."""
        with suppress(Error):
            self.finish_all()

    def forget_parents(self) -> None:
        """Tickets do not cross a fork."""
        self._lock = RLock()
        self._pending.clear()
        self._unsaved.clear()
        self._failed_saves.clear()


backlog = Backlog()
atexit.register(backlog.before_exit)
os.register_at_fork(before=backlog.before_fork, after_in_child=backlog.forget_parents)
