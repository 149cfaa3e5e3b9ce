"""The keyword arguments. Times are seconds, sizes are bytes, and a limit of None is no limit."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Literal, TypedDict

from ._cache import Cache
from ._events import EventKind, Listener
from ._ticket import Ticket

StrPath = str | os.PathLike[str]
Fault = Literal["bailout", "permanent-bailout", "panic", "segv", "abort", "exit", "hang", "oom"]


class _Isolates(TypedDict, total=False):
    command: Sequence[StrPath]
    env: Mapping[str, str]
    isolates: int
    setup: bytes
    memory_limit: int | None
    recycle_after_tasks: int
    recycle_above_memory: int
    cancel_grace: float
    start_timeout: float
    idle_timeout: float
    sandbox: Literal["off", "best-effort", "required"]
    sandbox_read: Sequence[StrPath]
    sandbox_env: Sequence[str]


class PoolOptions(_Isolates, total=False):
    warm: int
    waiting_hosts: int
    time_slice: float
    stall_limit: float


class ClientOptions(_Isolates, total=False):
    pool: StrPath
    cache: StrPath | Cache | bool | None
    listeners: Sequence[Listener]
    events: Collection[EventKind]
    output: Callable[[bytes], object]
    identity: str
    queue_capacity: int
    message_limit: int
    deadline: float | None
    cpu_limit: float | None
    spare: bool
    lazy_start: bool
    detailed_summaries: bool
    diagnostics: StrPath
    problem_limit: int
    bundle_limit: int
    dump: StrPath
    dump_filter: str
    trace: bool
    event_log: StrPath
    crash_at: tuple[str, Fault]


class TaskOptions(TypedDict, total=False):
    name: str
    inputs: Sequence[bytes | Ticket]
    query: Callable[[int, bytes], bytes]
    listeners: Sequence[Listener]
    tier: int
    priority: int
    cache: Literal["with-name", "without-name", "off"]
    cache_salt: bytes
    deadline: float | None
    cpu_limit: float | None
    memory_limit: int | None
