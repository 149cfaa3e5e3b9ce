"""One pool of isolates for a process and its workers."""

from __future__ import annotations

import json
import os
import shutil
import tempfile
import weakref
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import _dispatch, _native
from ._errors import typed_errors
from ._source import take_source

if TYPE_CHECKING:
    from typing import Self

    from typing_extensions import Unpack

    from ._options import PoolOptions, StrPath


def _end(pool: _native.Pool, owner: int, folder: str | None, drain: float = 0) -> None:
    if os.getpid() == owner:
        with typed_errors:
            pool.shutdown(drain)
        if folder:
            shutil.rmtree(folder, ignore_errors=True)


class Pool:
    """Lends isolates to every `Client(pool=...)` of this user, in any process.

    It stands for its socket wherever a path is wanted. A forked or pickled copy is only that path.
    The pool ends when it is closed or collected, or when the process exits.
    """

    def __init__(
        self,
        compiler: str | None = None,
        *,
        socket: StrPath | None = None,
        **options: Unpack[PoolOptions],
    ) -> None:
        rest: dict[str, Any] = dict(options)
        source = take_source(compiler, rest)
        dispatcher = _dispatch.current()
        dispatcher.start()
        folder = None
        if socket is None:
            folder = tempfile.mkdtemp(prefix="isojit-")
            socket = Path(folder, "pool.sock")
        self.socket = Path(socket).absolute()
        try:
            with typed_errors:
                native = _native.Pool(dispatcher.inbox, self.socket, source, rest)
        except BaseException:
            if folder:
                os.rmdir(folder)
            raise
        self._running: tuple[_native.Pool, int, str | None] | None = native, os.getpid(), folder
        weakref.finalize(self, _end, *self._running)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_running": None}

    def __fspath__(self) -> str:
        return str(self.socket)

    def status(self) -> dict[str, Any]:
        """What `isojitd status --json` prints."""
        with typed_errors:
            return dict(json.loads(_native.pool_status(self.socket)))

    def close(self, drain: float = 0) -> None:
        """Gives running tasks `drain` seconds, and ends the isolates."""
        if self._running:
            _end(*self._running, drain)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
