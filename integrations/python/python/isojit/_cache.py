"""The cache, and what a Python compiler is made of."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from importlib.util import find_spec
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
    """A folder of compiled code, for `Client(cache=...)`, which also takes just a path.

    With it you promise that the compiler is deterministic, and that its queries bear repeating.
    """

    folder: StrPath
    _: KW_ONLY
    size: int = 1 << 30
    build_name: str | None = None
    """A name that changes whenever the compiler does. A pool needs it."""
    depends_on: Sequence[StrPath] = ()
    """Further files that the compiler is made of."""
    salt: bytes = b""
    check_hits: bool = False
    """Compile every hit again, and log and count each that differs."""

    def usage(self) -> CacheUsage:
        """Counts what the folder holds."""
        return self._count(clears=False)

    def verify(self) -> dict[Path, str]:
        """Reads every entry, and gives those that cannot be used, with the reason."""
        with typed_errors:
            return dict(_native.verify_cache(self.folder))

    def clear(self) -> CacheUsage:
        """Removes every entry, and says what that was."""
        return self._count(clears=True)

    def _count(self, clears: bool) -> CacheUsage:
        with typed_errors:
            entries, size = _native.cache_usage(self.folder, clears)
        return CacheUsage(entries=entries, bytes=size)


def as_cache(given: StrPath | Cache) -> Cache:
    """With absolute paths, since a child process may start its client elsewhere."""
    cache = given if isinstance(given, Cache) else Cache(given)
    files = [Path(file).absolute() for file in cache.depends_on]
    return replace(cache, folder=Path(cache.folder).absolute(), depends_on=files)


def _modules_in(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir():
        if path.suffix in (".py", ".so") and path.is_file():
            yield path
        elif os.path.isfile(path / "__init__.py"):
            yield from _modules_in(path)


def package_files(name: str) -> list[Path]:
    """The code of a top-level module or package. It imports none of that."""
    spec = find_spec(name)
    if spec is None or spec.submodule_search_locations is None:
        return [Path(spec.origin)] if spec and spec.has_location and spec.origin else []
    return [it for folder in spec.submodule_search_locations for it in _modules_in(Path(folder))]


def importable_files() -> Iterator[Path]:
    """What a compiler might import. An installed package's record stands for its files."""
    for entry in map(os.path.abspath, sys.path):
        if os.path.isfile(entry):
            yield Path(entry)
        elif os.path.isdir(entry):
            yield from Path(entry).glob("*.dist-info/RECORD")
            is_installed = os.path.basename(entry) in ("site-packages", "dist-packages")
            if not is_installed and not entry.startswith(os.path.dirname(os.__file__)):
                yield from _modules_in(Path(entry))


def with_build(cache: Cache, compiler: str, files: Iterable[Path]) -> Cache:
    """The library cannot see into an interpreter, and so is told what the compiler is made of."""
    own = package_files("isojit") + package_files(compiler.partition(":")[0].partition(".")[0])
    depends_on = [*cache.depends_on, sys.executable, *own, *files]
    build = f"{compiler} {sys.version} {sys.flags.optimize}"
    return replace(cache, build_name=build, depends_on=depends_on)
