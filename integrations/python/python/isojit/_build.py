"""What a Python compiler is made of, for a cache.

The library cannot see into an interpreter, and so is told which modules go into the key. They count by
their contents, wherever they lie. Any other file that the compiler reads is recorded with its path.
"""

import os
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from ._cache import Cache

_STANDARD_LIBRARY = Path(os.__file__).parent
_INSTALLED = ("site-packages", "dist-packages")


def _modules_in(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.suffix in (".py", ".so") and path.is_file():
            yield path
        elif os.path.isfile(path / "__init__.py"):
            yield from _modules_in(path)


def _search_path() -> list[Path]:
    return [Path(os.path.abspath(entry)) for entry in sys.path]


def _standard_library() -> list[str]:
    return [f"{it}*" for it in _STANDARD_LIBRARY.iterdir() if it.name not in _INSTALLED]


def _package_files(name: str) -> list[Path]:
    """The code of a top-level module or package. It imports none of that."""
    spec = find_spec(name)
    if spec is None or spec.submodule_search_locations is None:
        return [Path(spec.origin)] if spec and spec.has_location and spec.origin else []
    return [it for folder in spec.submodule_search_locations for it in _modules_in(Path(folder))]


def _with_files(cache: Cache, name: str, files: Iterable[Path]) -> Cache:
    entries = _search_path()
    files = [file.absolute() for file in files]
    # Its version stands for the standard library.
    ignored = _standard_library()
    # The list of files stands for what an import finds in their folders.
    folders = {file.parent for file in files}.union(entries)
    ignored += [*map(str, folders), *(f"{it}/__init__.*.so" for it in folders), "*/__pycache__*"]
    ignored += [f"{it}/__init__.so" for it in folders]
    depths = [
        min((len(it.parts) - len(at.parts) for at in entries if at in it.parents), default=0)
        for it in files
    ]
    return replace(
        cache,
        build_name=f"{name} {sys.version} {sys.flags.optimize} {depths}",
        depends_on=[*cache.depends_on, os.path.realpath(sys.executable), *files],
        ignore_reads=[*cache.ignore_reads, *ignored],
    )


def _for_named_build(cache: Cache) -> Cache:
    """The name stands for the modules, and for which of them an import finds."""
    modules = ["*.py", "*.so", "*/__pycache__*", str(Path(__file__).parent), *_standard_library()]
    return replace(cache, ignore_reads=[*cache.ignore_reads, *modules, *map(str, _search_path())])


def _for_any_compiler(cache: Cache, compiler: str) -> Cache:
    """The key has all that could decide which module an import finds."""
    files = _package_files("isojit") + _package_files(compiler.partition(":")[0].partition(".")[0])
    names = []
    for entry in _search_path():
        if entry.is_file():
            files.append(entry)
        elif entry.name in _INSTALLED and entry.is_dir():
            names += sorted(it.name for it in entry.iterdir() if it.name != "__pycache__")
        elif entry.is_dir() and not entry.is_relative_to(_STANDARD_LIBRARY):
            files += _modules_in(entry)
            # These can be imported as namespace packages.
            names += sorted({it.parent.name for it in entry.glob("*/*.py")})
    return _with_files(cache, f"{compiler} {names}", files)


def _for_numba(cache: Cache, compiler: str) -> Cache:
    """Its isolate imports none of the program, so editing that must not make misses."""
    files = _package_files("isojit") + _package_files("llvmlite")
    # Loading llvmlite searches these for the libraries of the system.
    system = ["/etc/ld.so.*", "/lib*", "/usr/lib*", f"{sys.base_prefix}/lib*", "*/llvmlite*"]
    return _with_files(replace(cache, ignore_reads=[*cache.ignore_reads, *system]), compiler, files)


def for_compiler(cache: Cache, compiler: str, *, is_fall_back: bool) -> Cache:
    """Adds what `compiler` is made of. Only a name can stand for a pool's."""
    if cache.build_name is not None:
        return _for_named_build(cache)
    if is_fall_back:
        return cache
    if compiler.startswith("isojit.numba."):
        return _for_numba(cache, compiler)
    return _for_any_compiler(cache, compiler)
