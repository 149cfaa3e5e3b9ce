"""Where compilers run."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ._errors import Unavailable

# Its arguments are the compiler and the host's path.
_START = (
    "import sys; sys.path[:] = sys.argv[2:]; import isojit._isolate as it; it.main(sys.argv[1])"
)
# An interpreter may need these to start, and the sandbox would leave them out.
_VARIABLES = ("PYTHONHOME", "LD_LIBRARY_PATH")


@dataclass(frozen=True)
class Source:
    command: list[str]
    env: Mapping[str, str]
    pool: str | None


def _why_no_interpreter() -> str | None:
    """Starting `sys.executable` would then fail, or run the program a second time."""
    if getattr(sys, "frozen", False):
        return "this program is frozen"
    program = sys.executable or ""
    names = os.path.basename(program) + os.path.basename(os.path.realpath(program))
    if not os.path.isfile(program) or "python" not in names.lower():
        return f"sys.executable is {program!r}"
    return None


def take_source(compiler: str | None, options: dict[str, Any]) -> Source:
    """Removes the options that it uses."""
    words, env, pool = (options.pop(name, None) for name in ("command", "env", "pool"))
    if isinstance(words, (str, os.PathLike)):
        raise TypeError("command is a list: the program, and then its arguments")
    command, env = [os.fspath(word) for word in words or []], dict(env or {})
    if compiler is not None:
        if command:
            raise TypeError("name a compiler or a command, and not both")
        if not isinstance(compiler, str) or not all(compiler.partition(":")):
            raise ValueError(f'a compiler is named as "package.module:function", not {compiler!r}')
        if compiler.startswith("__main__:"):
            raise ValueError("an isolate cannot import __main__: move the compiler to a module")
        if reason := _why_no_interpreter():
            if pool is not None:
                # The compiler was only the fall-back.
                return Source([], env, os.path.abspath(pool))
            raise Unavailable(
                f"{reason}, so there is no Python interpreter to run {compiler!r} in. Start an "
                "isojit.Pool in an ordinary Python program, and give its socket here as pool=."
            )
        path = [os.path.abspath(entry) for entry in sys.path]
        flags = ["-u", "-Xfaulthandler"] + ["-O"] * sys.flags.optimize
        if options.get("cache"):
            # Writing bytecode would change folders that it has read, and then nothing is stored.
            flags.append("-B")
        command = [sys.executable, *flags, "-c", _START, compiler, *path]
        env = {name: os.environ[name] for name in _VARIABLES if name in os.environ} | env
    return Source(command, env, None if pool is None else os.path.abspath(pool))
