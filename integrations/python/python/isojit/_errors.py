"""The exceptions. All of them can be pickled."""

from pathlib import Path
from types import TracebackType

from ._native import NativeError

# Of a dead compiler's output, the message has no more than this.
_SHOWN_LINES = 12


class Error(RuntimeError):
    """Any error of isojit's. `kind` names it in one word, such as "queue_full"."""

    kind = "other"


class Unavailable(Error):
    """No isolate could be started, or the pool is away."""

    kind = "unavailable"


class CompileFailed(Error):
    """A task gave no code."""

    name: str | None = None
    """The task's."""
    phase: str | None = None
    """The last that the compiler began."""
    trace: str | None = None
    """A traceback, or what the isolate printed before it died."""
    bundle: Path | None = None
    """The folder that the failure left, if the client has `diagnostics`."""

    @property
    def reason(self) -> str:
        return super().__str__()

    def __str__(self) -> str:
        lines = [self.reason if self.name is None else f"{self.name}: {self.reason}"]
        if self.trace:
            every = self.trace.strip().splitlines()
            half = _SHOWN_LINES // 2
            short = len(every) <= _SHOWN_LINES
            lines += every if short else [*every[:half], "...", *every[-half:]]
        if self.bundle:
            lines.append(f"The bundle is {self.bundle}")
        return "\n  ".join(lines)


class Bailout(CompileFailed):
    """Raise it in a compiler or a query function to decline. A permanent one would happen again."""

    kind = "bailout"

    def __init__(self, reason: str, permanent: bool = False) -> None:
        super().__init__(reason)
        self.permanent = permanent


class Cancelled(CompileFailed):
    """In a compiler, its task was cancelled. In a host, the client was closed before the end."""

    kind = "cancelled"


class CompilerError(CompileFailed):
    """The compiler raised an exception."""

    kind = "error"


class Crashed(CompileFailed):
    """The isolate died, or was killed for sending nonsense."""

    kind = "crashed"


class TimedOut(CompileFailed):
    """The isolate was killed at `deadline` or `cpu_limit`."""

    kind = "timed_out"


class OutOfMemory(CompileFailed):
    """The isolate was killed at `memory_limit`."""

    kind = "out_of_memory"


_TYPES: dict[str, type[Error]] = {
    "protocol": Crashed,
    **{
        each.kind: each
        for each in (Unavailable, Cancelled, CompilerError, Crashed, TimedOut, OutOfMemory)
    },
}


def typed(native: NativeError) -> Error:
    kind, reason, permanent = native.args
    error = Bailout(reason, permanent) if kind == "bailout" else _TYPES.get(kind, Error)(reason)
    error.kind = kind
    return error


def printable(text: str) -> str:
    """Python's text may have lone surrogates, which Rust's may not."""
    return text.encode(errors="backslashreplace").decode()


class _TypedErrors:
    def __enter__(self) -> None:
        pass

    def __exit__(
        self, kind: type[BaseException] | None, error: object, trace: TracebackType | None
    ) -> None:
        if isinstance(error, NativeError):
            raise typed(error) from None


typed_errors = _TypedErrors()
"""Within it, the native module's errors become those above."""
