"""The threads that run the host's callbacks. The library's own threads never run Python."""

import atexit
import itertools
import logging
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakValueDictionary

from . import _native
from ._errors import Bailout, Error, printable
from ._events import Event, Listener
from ._gate import Gate
from ._threads import RLock, allocate_lock, get_ident, start_new_thread

log = logging.getLogger("isojit")
log.addHandler(logging.NullHandler())
_LEVELS = {"error": logging.ERROR, "warning": logging.WARNING}
new_token = itertools.count().__next__


@dataclass
class Callbacks:
    """Those of one task."""

    listeners: Sequence[Listener]
    kinds: Sequence[str]
    query: Callable[[int, bytes], bytes] | None = None
    token: int = field(default_factory=new_token)

    @property
    def answers(self) -> bool:
        return self.query is not None


class Dispatcher:
    """A process has one."""

    def __init__(self) -> None:
        self.inbox = _native.Inbox()
        self.gate = Gate()
        self.lock = RLock()
        # These three are by token.
        self.callbacks: dict[int, Callbacks] = {}
        self.on_resolved: dict[int, Callable[[], object]] = {}
        self.outputs: WeakValueDictionary[int, Callable[[bytes], object]] = WeakValueDictionary()
        self._threads_lock = allocate_lock()
        self._takes_notices = False
        self._idle_answerers = 0
        self._answerers: set[int] = set()

    def start(self) -> None:
        with self._threads_lock:
            if not self._takes_notices:
                start_new_thread(self._take_notices, ())
                self._takes_notices = True

    def register(self, callbacks: Callbacks) -> None:
        if callbacks.kinds or callbacks.answers:
            self._keep_one_idle()
            self.callbacks[callbacks.token] = callbacks

    def forget(self, token: int) -> None:
        """Whoever first sees that a task has ended calls it. A notice may come too late for the exit,
        and a callback that was left would keep its module's globals from being finalised."""
        self.callbacks.pop(token, None)
        self.on_resolved.pop(token, None)

    def refuse_in_callback(self, action: str) -> None:
        if get_ident() in self._answerers:
            error = Error(f"a listener or a query function cannot {action}: its task waits for it")
            error.kind = "in_callback"
            raise error

    def _take_notices(self) -> None:
        while True:
            notice = self.inbox.next_notice()
            with self.gate:
                _shielded("a callback", self._heed, notice)

    def _heed(self, notice: int | tuple[str, str] | tuple[int, bytes]) -> None:
        match notice:
            case int(token):
                if settle := self.on_resolved.get(token):
                    settle()
                self.forget(token)
            case (str(level), str(message)):
                log.log(_LEVELS.get(level, logging.INFO), "%s", message)
            case (int(token), bytes(printed)) if output := self.outputs.get(token):
                output(printed)

    def _keep_one_idle(self) -> None:
        """A lazy value's supplier may query while its listener waits, and isolates call at once."""
        with self._threads_lock:
            if not self._idle_answerers:
                start_new_thread(self._take_calls, ())
                self._idle_answerers += 1

    def _take_calls(self) -> None:
        self._answerers.add(get_ident())
        while True:
            call = self.inbox.next_call()
            with self._threads_lock:
                self._idle_answerers -= 1
            # Some versions of Python start no thread once the main one has ended.
            with suppress(RuntimeError):
                self._keep_one_idle()
            with self.gate:
                reply = self._run(call)
            # Before the reply, or the next call would often find nobody idle.
            with self._threads_lock:
                self._idle_answerers += 1
            reply()

    def _run(self, call: _native.Call) -> Callable[[], None]:
        callbacks, subject = self.callbacks.get(call.token), call.subject
        if isinstance(subject, dict):
            event = Event(**subject, _call=call)
            for listener in callbacks.listeners if callbacks else ():
                _shielded("a listener", listener, event)
            return lambda: call.answer(b"")
        try:
            if not callbacks or not callbacks.query:
                raise Bailout("nobody waits for the task any more")
            answer = bytes(memoryview(callbacks.query(*subject)))
        except Bailout as bailout:
            refusal = bailout.reason, bailout.permanent
        except BaseException as error:
            log.exception("a query function has raised an exception")
            refusal = f"the query function raised {error!r}", True
        else:
            return lambda: call.answer(answer)
        return lambda: call.refuse(printable(refusal[0]), bool(refusal[1]))


def _shielded(who: str, callback: Callable[[Any], object], argument: object) -> None:
    try:
        callback(argument)
    except BaseException:
        log.exception("%s has raised an exception", who)


_current = Dispatcher()


def current() -> Dispatcher:
    return _current


def _start_afresh() -> None:
    global _current
    _current = Dispatcher()


os.register_at_fork(after_in_child=_start_afresh)
atexit.register(lambda: _current.gate.close())
