"""The host's side."""

from __future__ import annotations

import copy
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, get_args

from . import _dispatch, _native
from ._build import for_compiler
from ._cache import as_cache
from ._errors import Error, printable, typed_errors
from ._events import EventKind, Listener
from ._source import take_source
from ._ticket import Ticket

if TYPE_CHECKING:
    from typing import Self

    from typing_extensions import Buffer, Unpack

    from ._options import ClientOptions, StrPath, TaskOptions

_USUAL_EVENTS = [kind for kind in get_args(EventKind) if kind != "phase"]


def _take_listeners(options: dict[str, Any]) -> tuple[list[Listener], list[str]]:
    listeners: Iterable[Listener] = options.pop("listeners", ())
    return list(listeners), list(options.pop("events", _USUAL_EVENTS))


class Client:
    """Runs `compiler`, which is named as "package.module:function", in isolates.

    Give `command` instead for a compiler in another language, or `pool` to borrow isolates. With a
    pool, a compiler or a command is the fall-back. Threads can share a client. In a forked child, or
    once it is unpickled, it starts isolates of its own at its first task.
    """

    def __init__(self, compiler: str | None = None, **options: Unpack[ClientOptions]) -> None:
        self._options: dict[str, Any] = dict(options)
        self._source = take_source(compiler, self._options)
        if cache := as_cache(self._options.pop("cache", None)):
            if compiler:
                cache = for_compiler(cache, compiler, is_fall_back=bool(self._source.pool))
            self._options["cache"] = cache
        self._listeners, self._events = _take_listeners(self._options)
        output = self._options.pop("output", None)
        # The dispatcher has it weakly, and so it must be an object that only this client keeps.
        self._output = output and partial(output)
        self._is_closed = False
        self._started: tuple[_dispatch.Dispatcher, _native.Client] | None = None
        self._start()

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_started": None}

    def _without_callbacks(self) -> Self:
        """A copy that can be pickled."""
        bare = copy.copy(self)
        bare._listeners, bare._output = [], None
        return bare

    def _in_this_process(self) -> _native.Client | None:
        started = self._started
        return started[1] if started and started[0] is _dispatch.current() else None

    def _start(self) -> _native.Client:
        dispatcher = _dispatch.current()
        if client := self._in_this_process():
            return client
        with dispatcher.lock, typed_errors:
            if client := self._in_this_process():
                return client
            if self._is_closed:
                raise _native.NativeError("shutdown", "the client has shut down", False)
            dispatcher.start()
            token = None
            if self._output:
                token = _dispatch.new_token()
                dispatcher.outputs[token] = self._output
            client = _native.Client(dispatcher.inbox, self._source, self._options, token)
            self._started = dispatcher, client
            return client

    def submit(self, request: Buffer, **options: Unpack[TaskOptions]) -> Ticket:
        """Queues a task. The request is opaque to isojit."""
        client, dispatcher = self._start(), _dispatch.current()
        rest: dict[str, Any] = dict(options)
        name = printable(rest.pop("name", "task"))
        if "inputs" in rest:
            rest["inputs"] = [it._native if isinstance(it, Ticket) else it for it in rest["inputs"]]
        listeners: Sequence[Listener] = [*self._listeners, *rest.pop("listeners", ())]
        events = self._events if listeners else []
        callbacks = _dispatch.Callbacks(listeners, events, rest.pop("query", None))
        if sys.is_finalizing() and (events or callbacks.answers):
            raise Error("Python is exiting, and runs no more listeners or query functions")
        data = request if isinstance(request, bytes) else bytes(memoryview(request))
        dispatcher.register(callbacks)
        try:
            with typed_errors:
                native = client.submit(name, data, rest, callbacks)
        except BaseException:
            dispatcher.callbacks.pop(callbacks.token, None)
            raise
        ticket = Ticket(native, name, self, callbacks.token)
        dispatcher.on_resolved[callbacks.token] = ticket._settle
        native.notify_when_resolved(callbacks.token)
        return ticket

    def compile(self, request: Buffer, **options: Unpack[TaskOptions]) -> bytes:
        """Submits a task, and waits for its code. Ctrl-C cancels it."""
        _dispatch.current().refuse_in_callback("wait")
        ticket = self.submit(request, **options)
        try:
            code = ticket.result()
            self._flush_cache()
            return code
        except BaseException:
            ticket.cancel()
            raise
        finally:
            # The exception refers to this frame, and the ticket to the exception.
            del ticket

    def _flush_cache(self) -> None:
        """Python does not shut its clients down as it exits."""
        client = self._in_this_process()
        if client and "cache" in self._options and not sys.is_finalizing():
            with _dispatch.current().gate.while_waiting():
                client.flush_cache()

    def stats(self) -> dict[str, int]:
        """Counts of this process's tasks and isolates."""
        return self._start().stats()

    def close(self, drain: float = 0) -> None:
        """Gives unfinished tasks `drain` seconds, cancels the rest, and ends the isolates."""
        dispatcher = _dispatch.current()
        dispatcher.refuse_in_callback("close a client")
        self._is_closed = True
        client = self._in_this_process()
        # By then no callback would return. The isolates end with the process.
        if client and not sys.is_finalizing():
            with dispatcher.gate.while_waiting(), typed_errors:
                client.shutdown(drain)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


@dataclass(frozen=True, kw_only=True)
class Replayed:
    """How a replay ended."""

    outcome: str
    """It is "same_failure", "success", "other_failure" or "unrecorded_query"."""
    text: str


def replay(
    bundle: StrPath, compiler: str | None = None, **options: Unpack[ClientOptions]
) -> Replayed:
    """Runs a bundle's task again, with the answers and the limits that it recorded."""
    rest: dict[str, Any] = dict(options)
    source = take_source(compiler, rest)
    listeners, events = _take_listeners(rest)
    callbacks = _dispatch.Callbacks(listeners, events if listeners else [])
    dispatcher = _dispatch.current()
    dispatcher.start()
    dispatcher.register(callbacks)
    try:
        with dispatcher.gate.while_waiting(), typed_errors:
            outcome, text = _native.replay(dispatcher.inbox, bundle, source, rest, callbacks)
        return Replayed(outcome=outcome, text=text)
    finally:
        dispatcher.callbacks.pop(callbacks.token, None)
