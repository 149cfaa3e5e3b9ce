"""What listeners hear."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from . import _native
from ._errors import typed_errors

EventKind = Literal[
    "queued", "started", "dequeued", "phase", "tier_finished", "success", "failure", "retry"
]


@dataclass(frozen=True, kw_only=True)
class Event:
    """One step of a compilation. Its methods fetch from the isolate, until the listener returns."""

    kind: EventKind
    id: int
    name: str
    tier: int
    attempt: int
    time: float
    """When it happened, as `time.time` gives it."""
    elapsed: float
    """Seconds since the attempt began."""
    pid: int | None
    cached: bool
    """Its outcome comes from the cache, so there is nothing to fetch."""
    phase: str | None
    stage: Literal["frontend", "backend"] | None
    node_count: int | None
    figures: Mapping[str, int]
    """Of a success, such as "target_code_size"."""
    failure: str | None
    """The failure's kind."""
    reason: str | None
    """Why it failed, or was dequeued."""
    will_retry: bool
    _call: _native.Call = field(repr=False, compare=False)

    def _fetch(self, what: str) -> list[str]:
        with typed_errors:
            return self._call.fetch(what)

    def node_types(self, *, qualified: bool = False) -> list[str]:
        """One string for each node of the event's graph."""
        return self._fetch("qualified" if qualified else "simple")

    def infopoints(self) -> list[str]:
        """One reason for each infopoint of a success."""
        return self._fetch("infopoints")

    def trace(self) -> str:
        """A failure's traceback, or a dead isolate's last output."""
        return "".join(self._fetch("trace"))


Listener = Callable[[Event], object]
