"""Numba's code library, with LLVM's work done elsewhere. The host only loads the object."""

import zlib
from dataclasses import dataclass, field
from typing import Any

import llvmlite.binding as llvm
import llvmlite.ir
import numba
from numba.core import cgutils, codegen, config
from numba.core.compiler_lock import require_global_compiler_lock
from numba.misc.llvm_pass_timings import ProcessedPassTimings

from .._client import Client
from .._errors import Bailout
from . import UnknownSymbol
from ._bitcode import Module, rename_in_module, symbols_of
from ._elf import rename_in_object
from ._hooks import machine_of
from ._llvm_options import SVML, Option, recorded
from ._messages import FORMAT, OTHER_OPTIONS, Part, Reply, Request, Settings, decode, encode
from ._names import ADDRESS_SYMBOL, RealNames, SerialNames, symbol_map

_UNRESOLVED = codegen.RuntimeLinker.PREFIX


def use(client: Client | None) -> None:
    if client:
        IsolatedLibrary.client = client
        IsolatedLibrary.is_cached = "cache" in client._options
    codegen.JITCPUCodegen._library_class = IsolatedLibrary if client else codegen.JITCodeLibrary


def _llvm_options() -> list[Option]:
    options = recorded()
    # Numba may have been imported before the recording began.
    if getattr(config, "USING_SVML", False) and SVML not in options:
        options.insert(0, SVML)
    return options


def _settings_of(generator: Any) -> Settings:
    return Settings(
        triple=llvm.get_process_triple(),
        machine=machine_of(generator),
        level=int(config.OPT),
        first_level=generator._opt_level,
        first_vectorises=generator._loopvect,
        vectorises_loops=bool(config.LOOP_VECTORIZE),
        vectorises_blocks=bool(config.SLP_VECTORIZE),
        refprune=int(codegen._parse_refprune_flags()) if config.LLVM_REFPRUNE_PASS else None,
        llvm_options=_llvm_options(),
        wants_timings=bool(config.LLVM_PASS_TIMINGS),
        wants_early_ir=bool(config.DUMP_FUNC_OPT),
    )


@dataclass(frozen=True)
class _Source:
    """A module's text, which has real names, or its bitcode, which may have serial ones."""

    name: str
    content: str | bytes
    symbols: dict[str, str] = field(default_factory=dict)
    """The bitcode's `symbol_map`."""

    def parse(self) -> Module:
        if isinstance(self.content, str):
            return llvm.parse_assembly(self.content)
        module = llvm.parse_bitcode(self.content)
        rename_in_module(module, RealNames().renames(self.symbols))
        return module

    def as_part(self, names: RealNames) -> Part:
        content = names.in_text(self.content) if isinstance(self.content, str) else self.content
        return names.of_module(self.name), content, names.renames(self.symbols)


def _source_of_module(module: Module) -> _Source:
    symbols = symbol_map((symbol.name for symbol in symbols_of(module)), {})
    return _Source(module.name, module.as_bitcode(), symbols)


def _source_of_library(library: Any) -> _Source:
    if isinstance(library, IsolatedLibrary) and library._bitcode:
        return _Source(library.name, zlib.decompress(library._bitcode), library._symbols)
    return _source_of_module(library._get_module_for_linking())


def _restore_names(reply: Reply, real_names: dict[str, str]) -> dict[str, str]:
    """The bitcode keeps its names, so that callers' requests hit. This returns its `symbol_map`."""
    listings = [
        reply["functions"],
        reply["variables"],
        reply["declared_functions"],
        reply["declared_variables"],
    ]
    symbols = symbol_map((name for listing in listings for name in listing), real_names)
    for listing in (*listings, reply["needed_symbols"]):
        listing[:] = [real_names.get(name, name) for name in listing]
    reply["object"] = rename_in_object(reply["object"], real_names)
    return symbols


class IsolatedLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    """It keeps text until it is finalised, and bitcode after that.

    A library that comes from Numba's cache has neither, and works as its base class does.
    """

    client: Client
    is_cached: bool

    def __init__(self, generator: Any, name: str) -> None:
        # Not the direct base's, which makes a module.
        codegen.CodeLibrary.__init__(self, generator, name)
        self._linking_libraries: list[Any] = []
        self._shared_module = None
        self._module: Module = None
        self._bitcode = b""
        self._symbols: dict[str, str] = {}
        empty = str(generator._create_empty_module(name))
        self._sources = [_Source(cgutils.normalize_ir_text(name), empty)]

    @property
    def _final_module(self) -> Module:
        """It is made only for those who look at the IR."""
        if self._module is None:
            sources = [_source_of_library(self)] if self._bitcode else self._sources
            first, *others = (source.parse() for source in sources)
            for module in others:
                first.link_in(module)
            first.name = self._sources[0].name
            self._module = first
        return self._module

    @_final_module.setter
    def _final_module(self, module: Module) -> None:
        self._module = module

    def _add(self, source: _Source) -> None:
        self._raise_if_finalized()
        self._sources.append(source)
        self._module = None

    def add_ir_module(self, module: Any) -> None:
        self._add(_Source(module.name, cgutils.normalize_ir_text(str(module))))

    def add_llvm_module(self, module: Module) -> None:
        self._add(_source_of_module(module))

    def _ask(self, request: Request) -> bytes:
        whole = Request(format=FORMAT, settings=_settings_of(self._codegen)) | request
        # For one setting, the isolate runs some of Numba's code.
        salt = numba.__version__.encode()
        # Each such bailout ends an isolate that has served another host, so all hosts get on.
        while True:
            try:
                return self.client.compile(
                    encode(whole), name=self.name, cache="without-name", cache_salt=salt
                )
            except Bailout as bailout:
                if bailout.reason != OTHER_OPTIONS:
                    raise

    def get_asm_str(self) -> str:
        self._sentry_cache_disable_inspection()
        return self._ask({"assembly_of": self._final_module.as_bitcode()}).decode()

    def finalize(self) -> None:
        require_global_compiler_lock()
        self._raise_if_finalized()
        libraries = list(dict.fromkeys(self._linking_libraries))
        # These two come back as text, in which no symbol could be given its real name.
        wants_text = config.DUMP_FUNC_OPT or config.LLVM_PASS_TIMINGS
        names = SerialNames() if self.is_cached and not wants_text else RealNames()
        request = Request(
            modules=[source.as_part(names) for source in self._sources],
            libraries=[_source_of_library(library).as_part(names) for library in libraries],
        )
        reply: Reply = decode(self._ask(request))
        self._symbols = _restore_names(reply, names.real_names)
        if config.DUMP_FUNC_OPT:
            codegen.dump(f"FUNCTION OPTIMIZED DUMP {self.name}", reply["early_ir"], "llvm")
        for name in reply["needed_symbols"]:
            if name.startswith(ADDRESS_SYMBOL):
                llvm.add_symbol(name, int(name.removeprefix(ADDRESS_SYMBOL), 16))
        self._check_symbols(reply)

        for library in libraries:
            self._reload_init.update(library._reload_init)
        for title, text in reply["timings"]:
            if timings := ProcessedPassTimings(text):
                self._recorded_timings._append(title, timings)
        variables = reply["variables"] + reply["declared_variables"]
        self._dynamic_globals += [it for it in variables if it.startswith("numba.dynamic.globals")]
        self._bitcode, self._module = zlib.compress(reply["bitcode"], 1), None
        del self._sources[1:]
        self._load(reply)
        self._finalized = True
        if config.DUMP_OPTIMIZED:
            codegen.dump(f"OPTIMIZED DUMP {self.name}", self.get_llvm_str(), "llvm")
        if config.DUMP_ASSEMBLY:
            codegen.dump(f"ASSEMBLY {self.name}", self.get_asm_str(), "asm")

    def _check_symbols(self, reply: Reply) -> None:
        for name in reply["declared_functions"]:
            if name.startswith("_ZN5numba"):
                # As Numba says it.
                raise AssertionError(f"Symbol {name} not linked properly")
        find_compiled = self._codegen._engine.get_global_value_address
        missing = [
            name
            for name in reply["needed_symbols"]
            if not (name.startswith(_UNRESOLVED) or llvm.address_of_symbol(name))
            and not find_compiled(name)
        ]
        if missing:
            error = UnknownSymbol(f"this process has no symbol {', '.join(map(repr, missing))}")
            error.name, error.phase = self.name, "load"
            raise error

    def _load(self, reply: Reply) -> None:
        engine, linker = self._codegen._engine, self._codegen._rtlinker
        # Numba finds the pointers through which recursive calls go in a module, so it gets one.
        if pointers := [it for it in reply["declared_variables"] if it.startswith(_UNRESOLVED)]:
            stub = self._codegen._create_empty_module("pointers")
            for name in pointers:
                llvmlite.ir.GlobalVariable(stub, llvmlite.ir.IntType(8), name).linkage = "external"
            linker.scan_unresolved_symbols(llvm.parse_assembly(str(stub)), engine)
        engine._ee.add_object_file(llvm.ObjectFileRef.from_data(reply["object"]))
        engine._defined_symbols.update(reply["functions"], reply["variables"])
        linker._defined.update(reply["functions"])
        linker.resolve(engine)
        engine.finalize_object()
        if self._object_caching_enabled:
            self._compiled, self._compiled_object = True, reply["object"]
