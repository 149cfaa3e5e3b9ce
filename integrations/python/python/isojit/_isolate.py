"""What an isolate runs."""

import pkgutil
import sys
import traceback
from collections.abc import Callable

from . import _native
from ._errors import Bailout, Cancelled, printable
from ._job import Graph, Job, Result


def _for_library(error: BaseException) -> _native.NativeError:
    if isinstance(error, (Bailout, Cancelled)):
        permanent = isinstance(error, Bailout) and bool(error.permanent)
        return _native.NativeError("bailout", printable(error.reason), permanent, "")
    reason = traceback.format_exception_only(error)[-1].strip()
    # The first frame is this module's.
    frames = error.__traceback__ and error.__traceback__.tb_next
    trace = "".join(traceback.format_exception(type(error), error, frames))
    return _native.NativeError("error", printable(reason), False, printable(trace))


class Compiler:
    """The user's function, or an instance of their class, which is made from the setup."""

    def __init__(self, name: str, setup: bytes) -> None:
        try:
            found = pkgutil.resolve_name(name)
            self._compile: Callable[[Job], object] = (
                found(setup) if isinstance(found, type) else found
            )
            if not callable(self._compile):
                raise TypeError(f"{name} cannot be called")
            self.identity = str(getattr(self._compile, "identity", name))
        except BaseException as error:  # noqa: BLE001
            traceback.print_exc()
            raise _for_library(error) from None
        self._setup = setup

    def __call__(self, native: _native.Job) -> tuple[bytes, Graph | None, Result | None]:
        try:
            made = self._compile(Job(native, self._setup))
            if isinstance(made, Result):
                return made.code, made.graph, made
            if not isinstance(made, (bytes, bytearray, memoryview)):
                raise TypeError(f"a compiler returns bytes or a Result, not {type(made).__name__}")
            return bytes(made), None, None
        except BaseException as error:  # noqa: BLE001
            raise _for_library(error) from None


def main(compiler: str) -> None:
    del sys.argv[1:]
    _native.serve(lambda setup: Compiler(compiler, setup))
    sys.exit("this is an isolate: a client or a pool starts it")
