"""Run a JIT compiler in an isolate: another process, whose crash costs one compilation.

A compiler is a function from a `Job` to bytes, and a `Client` runs it. `isojit.numba.enable()` does
all of that for Numba.
"""

from . import _native
from . import numba as numba
from ._cache import Cache, CacheUsage
from ._client import Client, Replayed, replay
from ._errors import (
    Bailout,
    Cancelled,
    CompileFailed,
    CompilerError,
    Crashed,
    Error,
    OutOfMemory,
    TimedOut,
    Unavailable,
)
from ._events import Event
from ._job import Graph, Job, Node, Result
from ._pool import Pool
from ._ticket import Summary, Ticket

__version__ = _native.VERSION

# Not `numba`, which would hide the real one after `from isojit import *`.
__all__ = [
    "Bailout",
    "Cache",
    "CacheUsage",
    "Cancelled",
    "Client",
    "CompileFailed",
    "CompilerError",
    "Crashed",
    "Error",
    "Event",
    "Graph",
    "Job",
    "Node",
    "OutOfMemory",
    "Pool",
    "Replayed",
    "Result",
    "Summary",
    "Ticket",
    "TimedOut",
    "Unavailable",
    "replay",
]
