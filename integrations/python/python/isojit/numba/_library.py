"""Numba's code library, with LLVM's work done elsewhere. The host only loads the object."""

import functools
import zlib
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any

from numba.core import cgutils, codegen, config
from numba.core.compiler_lock import require_global_compiler_lock
from numba.misc.llvm_pass_timings import ProcessedPassTimings

from .._client import Client
from .._ticket import Ticket
from . import _sameness, _waits  # noqa: F401
from ._bitcode import Module
from ._elf import rename_in_object
from ._loading import load
from ._messages import Callee, Part, Reply, Request, decode
from ._misses import Misses
from ._names import RealNames, SerialNames, real_names_of, symbol_map
from ._request import Source, settings_of, source_of_module, task_for
from ._work import Work, backlog


def use(client: Client | None, misses: Misses | None) -> None:
    backlog.finish_all()
    if client:
        IsolatedLibrary.client, IsolatedLibrary.misses = client, misses
        IsolatedLibrary.is_cached = "cache" in client._options
        backlog.flush_cache = client._flush_cache
    codegen.JITCPUCodegen._library_class = IsolatedLibrary if client else codegen.JITCodeLibrary


def _listings(reply: Reply) -> list[list[str]]:
    return [
        reply["functions"],
        reply["variables"],
        reply["declared_functions"],
        reply["declared_variables"],
        reply["needed_symbols"],
    ]


def _symbols(reply: Reply) -> Iterator[str]:
    return chain.from_iterable(_listings(reply))


def _wants_text() -> bool:
    """These two come back as text, in which no symbol could be given its real name."""
    return bool(config.DUMP_FUNC_OPT or config.LLVM_PASS_TIMINGS)


class IsolatedLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    """It keeps text until it is loaded, and the isolate's reply after that.

    A library that comes from Numba's cache has neither, and works as its base class does.
    """

    client: Client
    misses: Misses | None
    is_cached: bool

    def __init__(self, generator: Any, name: str) -> None:
        # Not the direct base's, which makes a module.
        codegen.CodeLibrary.__init__(self, generator, name)
        self._linking_libraries: list[Any] = []
        self._shared_module = None
        self._module: Module = None
        self.work: Work | None = None
        self.as_it_loads: list[Callable[[], None]] = []
        self._has_serials = False
        self._reals: list[str] = []
        empty = str(generator._create_empty_module(name))
        self._sources = [Source(cgutils.normalize_ir_text(name), empty)]

    def _await_code(self) -> None:
        self._ensure_finalized()
        if self.work:
            backlog.await_code(self.work)

    def _reply(self) -> tuple[Reply, dict[str, str]]:
        """With the real name of each of its symbols that has a serial one."""
        assert self.work
        backlog.await_code(self.work)
        return self._decode(self.work.reply)

    def _decode(self, data: bytes) -> tuple[Reply, dict[str, str]]:
        reply: Reply = decode(data)
        return reply, real_names_of(_symbols(reply), self._reals)

    def _optimised(self) -> Source:
        reply, real_names = self._reply()
        symbols = symbol_map(_symbols(reply), real_names)
        return Source(self.name, zlib.decompress(reply["bitcode"]), symbols)

    @property
    def _final_module(self) -> Module:
        """It is made only for those who look at the IR."""
        if self._module is None:
            sources = [self._optimised()] if self.work else self._sources
            first, *others = (source.parse() for source in sources)
            for module in others:
                first.link_in(module)
            first.name = self._sources[0].name
            self._module = first
        return self._module

    @_final_module.setter
    def _final_module(self, module: Module) -> None:
        self._module = module

    @classmethod
    def _unserialize(cls, generator: Any, state: Any) -> Any:
        # It is loaded at once, and may refer to those that came before it.
        with backlog.locked():
            backlog.load_all()
            return super()._unserialize(generator, state)

    @property
    def has_dynamic_globals(self) -> bool:
        self._await_code()
        return bool(self._dynamic_globals)

    def get_pointer_to_function(self, name: str) -> Any:
        self._await_code()
        return super().get_pointer_to_function(name)

    def _get_compiled_object(self) -> Any:
        if not self.work or not self._object_caching_enabled:
            return super()._get_compiled_object()
        reply, real_names = self._reply()
        return rename_in_object(zlib.decompress(reply["object"]), real_names)

    def _add(self, source: Source) -> None:
        self._raise_if_finalized()
        self._sources.append(source)
        self._module = None

    def add_ir_module(self, module: Any) -> None:
        self._add(Source(module.name, cgutils.normalize_ir_text(str(module))))

    def add_llvm_module(self, module: Module) -> None:
        self._add(source_of_module(module))

    def get_asm_str(self) -> str:
        self._sentry_cache_disable_inspection()
        bitcode = self._final_module.as_bitcode()
        request = Request(settings=settings_of(self._codegen), assembly_of=bitcode)
        work = Work(functools.partial(self._submit, request), lambda *_: None, [])
        backlog.await_code(work)
        return work.reply.decode()

    def _link(self, library: Any, names: RealNames, callees: list[Work]) -> Part | Callee:
        """Says how the isolate gets a library that this one may call."""
        if not isinstance(library, IsolatedLibrary) or not library.work:
            return source_of_module(library._get_module_for_linking()).as_part(names)
        if library._has_serials != self._has_serials:
            return library._optimised().as_part(names)
        callees.append(library.work)
        return len(callees) - 1, names.of_callee(library._reals)

    def _is_in_recursion(self) -> bool:
        """In mutual recursion, code calls a function that comes later. It must not run without that."""
        linker = self._codegen._rtlinker
        texts = (it.content for it in self._sources if isinstance(it.content, str))
        return bool(linker._unresolved) or any(linker.PREFIX in text for text in texts)

    def finalize(self) -> None:
        require_global_compiler_lock()
        self._raise_if_finalized()
        self._has_serials = self.is_cached and not _wants_text()
        is_parallel = bool(self._reload_init) or self.name.startswith("__numba_parfor_gufunc")
        names = SerialNames(is_parallel=is_parallel) if self._has_serials else RealNames()
        libraries = list(dict.fromkeys(self._linking_libraries))
        callees: list[Work] = []
        request = Request(
            settings=settings_of(self._codegen),
            modules=[source.as_part(names) for source in self._sources],
            libraries=[self._link(library, names, callees) for library in libraries],
        )
        self._reals = list(names.numbers)
        for library in libraries:
            self._reload_init.update(library._reload_init)
        submit = functools.partial(self._submit, request)
        work = Work(submit, functools.partial(self._load, request, callees), callees)
        is_urgent = _wants_text() or self._is_in_recursion()
        backlog.add(work)
        self.work, self._module, self._finalized = work, None, True
        del self._sources[1:]
        if is_urgent:
            backlog.await_code(work)
        if config.DUMP_OPTIMIZED:
            codegen.dump(f"OPTIMIZED DUMP {self.name}", self.get_llvm_str(), "llvm")
        if config.DUMP_ASSEMBLY:
            codegen.dump(f"ASSEMBLY {self.name}", self.get_asm_str(), "asm")

    def _submit(self, request: Request, inputs: Sequence[bytes | Ticket]) -> Ticket:
        data, options = task_for(request, inputs)
        options["name"] = self.name
        return self.client.submit(data, **options)

    def _load(self, request: Request, callees: list[Work], data: bytes, is_hit: bool) -> None:
        if self.misses:
            self.misses.note(self.name, request, [it.reply for it in callees], is_hit=is_hit)
        reply, real_names = self._decode(data)
        for listing in _listings(reply):
            listing[:] = [real_names.get(name, name) for name in listing]
        if reply["early_ir"]:
            codegen.dump(f"FUNCTION OPTIMIZED DUMP {self.name}", reply["early_ir"], "llvm")
        code = rename_in_object(zlib.decompress(reply["object"]), real_names)
        load(self._codegen, self.name, reply, code)
        for action in self.as_it_loads:
            action()
        self.as_it_loads.clear()
        for title, text in reply["timings"]:
            if timings := ProcessedPassTimings(text):
                self._recorded_timings._append(title, timings)
        variables = reply["variables"] + reply["declared_variables"]
        self._dynamic_globals += [it for it in variables if it.startswith("numba.dynamic.globals")]
        self._compiled = True
