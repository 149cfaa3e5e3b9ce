"""Moves Numba's optimising and code generation into an isolate: `isojit.numba.enable()`."""

from __future__ import annotations

import functools
import sys
from typing import TYPE_CHECKING, Any

from .._client import Client
from .._errors import CompileFailed, Error
from ._imports import after_import
from ._llvm_options import start_recording

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .._options import ClientOptions

__all__ = ["COMPILER", "UnknownSymbol", "UntestedVersion", "disable", "enable"]

COMPILER = "isojit.numba._compiler:Compiler"
"""For a `Pool`, and for `replay`."""

# The seam is private to Numba, and has changed between its minor versions.
_TESTED = ("0.68",)
_CODEGEN = "numba.core.codegen"
# As in Numba, a compilation may take any time. LLVM leaks, and cannot be asked to stop.
_DEFAULTS: ClientOptions = {
    "deadline": None,
    "recycle_above_memory": 512 << 20,
    "cancel_grace": 0,
    "lazy_start": True,
}

_client: Client | None = None

# A program may set LLVM's options before it calls `enable`.
start_recording()


class UnknownSymbol(CompileFailed):
    """The code refers to a symbol that this process lacks, at which LLVM would end the process."""

    kind = "unknown_symbol"


class UntestedVersion(Error):
    """isojit has not been tested with the Numba that is installed."""

    kind = "untested_version"


def _check_version() -> None:
    from importlib.metadata import version

    # A frozen program has no metadata.
    if getattr(sys, "frozen", False):
        import numba  # noqa: F401

    found = getattr(sys.modules.get("numba"), "__version__", None) or version("numba")
    if ".".join(found.split(".")[:2]) not in _TESTED:
        raise UntestedVersion(
            f"isojit is tested with Numba {' and '.join(_TESTED)}, and this is {found}. "
            "To use it anyway, give enable() untested=True, or the command --untested."
        )


def _install() -> None:
    from ._library import use

    use(_client)


class _Inheritance:
    """Unpickling it enables isojit, which is how a spawned process comes to do so."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _use, (_client and _client._without_callbacks(),)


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


def _use(client: Client | None) -> _Inheritance:
    global _client
    _client = client
    _import_early_in_children()
    # The program may have yet to set the variables that Numba reads as it is imported.
    after_import(_CODEGEN, _install)
    return _Inheritance()


def enable(*, untested: bool = False, **options: Unpack[ClientOptions]) -> Client:
    """From now on Numba's LLVM runs in isolates, also in `multiprocessing`'s children.

    The options are those of `Client`, which it returns. With `pool`, this process starts an isolate
    only while the pool is away.
    """
    import multiprocessing

    if not untested:
        _check_version()
    client = Client(COMPILER, **(_DEFAULTS | options))
    if "pool" not in options:
        # So the isolate starts while Numba is imported, or types its first function.
        client.submit(b"", name="start")
    # Each start method copies this dictionary to the child.
    multiprocessing.current_process()._config["isojit"] = _use(client)  # type: ignore[attr-defined]
    return client


def disable() -> None:
    """From now on Numba's LLVM runs in this process again. What is compiled stays valid."""
    _use(None)
