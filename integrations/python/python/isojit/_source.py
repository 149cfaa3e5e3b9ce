"""Where compilers run."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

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
        path = [os.path.abspath(entry) for entry in sys.path]
        optimise = ["-O"] * sys.flags.optimize
        command = [sys.executable, "-u", "-Xfaulthandler", *optimise, "-c", _START, compiler, *path]
        env = {name: os.environ[name] for name in _VARIABLES if name in os.environ} | env
    return Source(command, env, None if pool is None else os.path.abspath(pool))
