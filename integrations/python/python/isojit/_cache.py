"""The cache."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from . import _native
from ._errors import typed_errors

if TYPE_CHECKING:
    from ._options import StrPath


@dataclass(frozen=True, kw_only=True)
class CacheUsage:
    """What a cache's folder holds."""

    entries: int
    bytes: int
    """On the disk."""


@dataclass(frozen=True)
class Cache:
    """A folder of compiled code, for `Client(cache=...)`, which also takes a path, or True.

    With it you promise that the compiler is deterministic, and that its queries bear repeating.
    """

    folder: StrPath
    _: KW_ONLY
    size: int = 1 << 30
    build_name: str | None = None
    """A name that changes whenever the compiler does. A pool needs it."""
    depends_on: Sequence[StrPath] = ()
    """Further files that the compiler is made of."""
    ignore_reads: Sequence[str] = ()
    """Globs for the absolute paths of files that the compiler reads, and its code does not depend on."""
    salt: bytes = b""
    check_hits: bool = False
    """Compile every hit again, and log and count each that differs."""

    def usage(self) -> CacheUsage:
        """Counts what the folder holds."""
        return self._count(clears=False)

    def verify(self) -> dict[Path, str]:
        """Reads every entry, and gives those that cannot be used, with the reason."""
        with typed_errors:
            return dict(_native.verify_cache(self._path()))

    def clear(self) -> CacheUsage:
        """Removes every entry, and says what that was."""
        return self._count(clears=True)

    def _path(self) -> Path:
        return Path(self.folder).expanduser()

    def _count(self, clears: bool) -> CacheUsage:
        with typed_errors:
            entries, size = _native.cache_usage(self._path(), clears)
        return CacheUsage(entries=entries, bytes=size)


def _users_folder() -> Path:
    """As the XDG Base Directory Specification has it."""
    base = Path(os.environ.get("XDG_CACHE_HOME", ""))
    return (base if base.is_absolute() else Path.home() / ".cache") / "isojit"


def as_cache(given: StrPath | Cache | bool | None) -> Cache | None:
    """With absolute paths, since a child process may start its client elsewhere."""
    if given is None or given is False:
        return None
    if not isinstance(given, Cache):
        given = Cache(_users_folder() if given is True else given)
    files = [Path(file).expanduser().absolute() for file in given.depends_on]
    return replace(given, folder=given._path().absolute(), depends_on=files)
