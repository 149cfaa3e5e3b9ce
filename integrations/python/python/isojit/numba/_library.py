"""Numba's code library, with LLVM's work done elsewhere. The host only loads the object."""

import zlib
from functools import partial
from typing import Any

import llvmlite.binding as llvm
import llvmlite.ir
import numba
from numba.core import cgutils, codegen, config
from numba.core.compiler_lock import require_global_compiler_lock
from numba.misc.llvm_pass_timings import ProcessedPassTimings

from .._client import Client
from . import UnknownSymbol
from ._messages import FORMAT, Reply, Request, Settings, decode, encode
from ._names import (
    ADDRESS_SYMBOL,
    mark_counter,
    with_serial_numbers,
    without_constants_of_this_run,
)

Module = Any
_UNRESOLVED = codegen.RuntimeLinker.PREFIX


def use(client: Client | None) -> None:
    if client:
        IsolatedLibrary.client = client
        IsolatedLibrary.is_cached = "cache" in client._options
        if IsolatedLibrary.is_cached:
            mark_counter()
    codegen.JITCPUCodegen._library_class = IsolatedLibrary if client else codegen.JITCodeLibrary


def _settings_of(generator: Any) -> Settings:
    machine = {"opt": int(config.OPT)}
    generator._customize_tm_options(machine)
    return Settings(
        triple=llvm.get_process_triple(),
        machine=machine,
        level=int(config.OPT),
        first_level=generator._opt_level,
        first_vectorises=generator._loopvect,
        vectorises_loops=bool(config.LOOP_VECTORIZE),
        vectorises_blocks=bool(config.SLP_VECTORIZE),
        refprune=int(codegen._parse_refprune_flags()) if config.LLVM_REFPRUNE_PASS else None,
        svml=bool(getattr(config, "USING_SVML", False)),
        wants_timings=bool(config.LLVM_PASS_TIMINGS),
        wants_early_ir=bool(config.DUMP_FUNC_OPT),
    )


def _bitcode_of(library: Any) -> bytes:
    if isinstance(library, IsolatedLibrary) and library._bitcode:
        return zlib.decompress(library._bitcode)
    return bytes(library._get_module_for_linking().as_bitcode())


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
        empty = str(generator._create_empty_module(name))
        self._sources: list[tuple[str, str | bytes]] = [(cgutils.normalize_ir_text(name), empty)]

    @property
    def _final_module(self) -> Module:
        """It is made only for those who look at the IR."""
        if self._module is None:
            sources = [_bitcode_of(self)] if self._bitcode else [it for _, it in self._sources]
            first, *others = (
                llvm.parse_assembly(it) if isinstance(it, str) else llvm.parse_bitcode(it)
                for it in sources
            )
            for module in others:
                first.link_in(module)
            first.name = self._sources[0][0]
            self._module = first
        return self._module

    @_final_module.setter
    def _final_module(self, module: Module) -> None:
        self._module = module

    def _add(self, name: str, source: str | bytes) -> None:
        self._raise_if_finalized()
        self._sources.append((name, source))
        self._module = None

    def add_ir_module(self, module: Any) -> None:
        text = cgutils.normalize_ir_text(str(module))
        self._add(module.name, without_constants_of_this_run(text) if self.is_cached else text)

    def add_llvm_module(self, module: Module) -> None:
        self._add(module.name, module.as_bitcode())

    def _ask(self, request: Request) -> bytes:
        whole = Request(format=FORMAT, settings=_settings_of(self._codegen)) | request
        # For one setting, the isolate runs some of Numba's code.
        salt = numba.__version__.encode()
        ask = partial(self.client.compile, name=self.name, cache="without-name", cache_salt=salt)
        return with_serial_numbers(encode(whole), ask) if self.is_cached else ask(encode(whole))

    def get_asm_str(self) -> str:
        self._sentry_cache_disable_inspection()
        return self._ask({"assembly_of": self._final_module.as_bitcode()}).decode()

    def finalize(self) -> None:
        require_global_compiler_lock()
        self._raise_if_finalized()
        libraries = list(dict.fromkeys(self._linking_libraries))
        bitcodes = [_bitcode_of(library) for library in libraries]
        reply: Reply = decode(self._ask({"modules": self._sources, "libraries": bitcodes}))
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
