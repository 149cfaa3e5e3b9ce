"""Moves Numba's optimising and code generation into an isolate: `isojit.numba.enable()`."""

from __future__ import annotations

import functools
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._client import Client
from .._errors import CompileFailed, Error
from ._imports import after_import
from ._llvm_options import start_recording
from ._misses import Misses

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .._options import ClientOptions, StrPath

__all__ = ["COMPILER", "UnknownSymbol", "UntestedVersion", "disable", "enable"]

COMPILER = "isojit.numba._compiler:Compiler"
"""For a `Pool`, and for `replay`."""

# The seam is private to Numba, and has changed between its minor versions.
_OLDEST, _NEWEST = (0, 63), (0, 68)
# As in Numba, a compilation may take any time. LLVM leaks, and cannot be asked to stop.
_DEFAULTS: ClientOptions = {
    "deadline": None,
    "recycle_above_memory": 512 << 20,
    "cancel_grace": 0,
    "lazy_start": True,
}

_client: Client | None = None
_misses: Misses | None = None
_is_chosen = False
"""The program has called `enable` or `disable`."""

# A program may set LLVM's options before it calls `enable`.
start_recording()


class UnknownSymbol(CompileFailed):
    """The code refers to a symbol that this process lacks, at which LLVM would end the process."""

    kind = "unknown_symbol"


class UntestedVersion(Error):
    """isojit has not been tested with the Numba that is installed."""

    kind = "untested_version"


class _NumbasClient(Client):
    def close(self, drain: float = 0) -> None:
        """What the program has defined by now must still work afterwards."""
        work = sys.modules.get(f"{__name__}._work")
        if work and self is _client and not work.backlog.is_empty():
            work.backlog.finish_all()
        super().close(drain)


def _check_version(untested: bool) -> None:
    from importlib.metadata import version

    # A frozen program has no metadata.
    if getattr(sys, "frozen", False):
        import numba  # noqa: F401

    found = getattr(sys.modules.get("numba"), "__version__", None) or version("numba")
    release = tuple(map(int, re.findall(r"\d+", found)[:2]))
    tested = "isojit is tested with Numba {}.{} to {}.{}".format(*_OLDEST, *_NEWEST)
    if release < _OLDEST:
        raise UntestedVersion(f"{tested}, and this is {found}. It cannot work with an older one.")
    if release > _NEWEST and not untested:
        raise UntestedVersion(
            f"{tested}, and this is {found}. "
            "To use it anyway, give enable() untested=True, or the command --untested."
        )


def _install() -> None:
    from ._library import use

    use(_client, _misses)


class _Inheritance:
    """Unpickling it enables isojit, which is how a spawned process comes to do so."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _use, (_client and _client._without_callbacks(), _misses)


class _EarlyImport:
    """Unpickling it imports isojit, from the parent's path."""

    def __reduce__(self) -> tuple[Any, ...]:
        return exec, ("import sys; sys.path[:] = path; import isojit", {"path": sys.path})


@functools.cache
def _import_early_in_children() -> None:
    """A spawned process imports the program, which may set LLVM's options, before it inherits."""
    from multiprocessing import spawn

    get_data = spawn.get_preparation_data
    spawn.get_preparation_data = lambda name: get_data(name) | {"isojit": _EarlyImport()}


def _use(client: Client | None, misses: Misses | None) -> _Inheritance:
    global _client, _misses, _is_chosen
    _client, _misses, _is_chosen = client, misses, True
    _import_early_in_children()
    # The program may have yet to set the variables that Numba reads as it is imported.
    after_import("numba", _install)
    return _Inheritance()


def enable(
    *,
    untested: bool = False,
    explain_misses: StrPath | None = None,
    **options: Unpack[ClientOptions],
) -> Client:
    """From now on Numba's LLVM runs in isolates, also in `multiprocessing`'s children.

    The options are those of `Client`, which it returns. With `pool`, this process starts an isolate
    only while the pool is away. With `explain_misses`, it prints why each function missed the cache,
    and keeps in that folder what the next run is compared with.
    """
    import multiprocessing

    _check_version(untested)
    misses = None
    if explain_misses is not None:
        if not options.get("cache"):
            raise ValueError("there are no misses to explain without a cache")
        folder = Path(explain_misses).expanduser().absolute()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        misses = Misses(folder)
    client = _NumbasClient(COMPILER, **(_DEFAULTS | options))
    if "pool" not in options:
        # So the isolate starts while Numba is imported, or types its first function.
        client.submit(b"", name="start")
    # Each start method copies this dictionary to the child.
    multiprocessing.current_process()._config["isojit"] = _use(client, misses)  # type: ignore[attr-defined]
    return client


def disable() -> None:
    """From now on Numba's LLVM runs in this process again. What is compiled stays valid."""
    _use(None, None)
