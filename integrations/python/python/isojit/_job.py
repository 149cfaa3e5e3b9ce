"""The compiler's side."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NoReturn

from . import _native
from ._errors import printable, typed_errors


def _not_given(*_: object) -> NoReturn:
    raise LookupError("this compiler does not give that value")


@dataclass(frozen=True)
class Graph:
    """A compiler's IR, as listeners can ask about it."""

    node_count: int
    node_types: Callable[[str], Iterable[str]] = _not_given
    """It runs only if a listener asks, and is told which names to give: "simple" or "qualified"."""


@dataclass(frozen=True)
class Result:
    """What a compiler returns in place of bytes, to tell listeners more."""

    code: bytes
    graph: Graph | None = None
    figures: Mapping[str, int] = field(default_factory=dict)
    """By the names of the event log, such as "target_code_size"."""
    infopoints: Callable[[], Iterable[str]] = _not_given
    """It runs only if a listener asks."""


@dataclass(frozen=True)
class Node:
    """A node of a dumped graph. Its inputs are other nodes' places in the list."""

    kind: str
    inputs: Sequence[int] = ()
    properties: dict[str, str] = field(default_factory=dict)


class Job:
    """One attempt at a task.

    Once the task is cancelled, the methods that report or ask raise `Cancelled`. Let that pass.
    """

    def __init__(self, native: _native.Job, setup: bytes) -> None:
        self._native = native
        self.request: bytes = native.request()
        self.inputs: Sequence[bytes] = native.inputs()
        self.setup = setup
        self.id = native.id
        self.name = native.name
        self.tier = native.tier
        self.attempt = native.attempt

    def query(self, kind: int, question: bytes = b"") -> bytes:
        """Asks the task's query function. A refusal is raised as a `Bailout`."""
        with typed_errors:
            return self._native.query(kind, question)

    def check_cancelled(self) -> None:
        with typed_errors:
            self._native.check_cancelled()

    def phase(self, name: str) -> None:
        """Says that a pass begins."""
        with typed_errors:
            self._native.phase(printable(name))

    def warn(self, text: str) -> None:
        """Adds a warning to the task's summary."""
        with typed_errors:
            self._native.warn(printable(text))

    def tier_finished(
        self, stage: Literal["frontend", "backend"], graph: Graph | None = None
    ) -> None:
        with typed_errors:
            self._native.tier_finished(stage, graph)

    def dump(self, title: str, nodes: Callable[[], Iterable[Node]]) -> None:
        """`nodes` runs only if graphs are being dumped."""
        if self._native.wants_dumps:
            self._native.dump(printable(title), list(nodes()))

    def log(self, line: str) -> None:
        """In the retry of a failure, adds a line to the bundle's log."""
        self._native.log(printable(line))

    def attach(self, name: str, content: Callable[[], bytes | str]) -> None:
        """In the retry of a failure, adds a file to the bundle. `content` runs only then."""
        if self._native.is_diagnostic:
            made = content()
            self._native.attach(name, printable(made).encode() if isinstance(made, str) else made)

    def replace_isolate(self) -> None:
        """Asks for a fresh isolate after this job."""
        self._native.replace_isolate()
