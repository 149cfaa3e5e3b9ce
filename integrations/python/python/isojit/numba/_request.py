"""What goes into a library's request."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import llvmlite.binding as llvm
import numba
from numba.core import codegen, config
from numba.core.runtime.nrtopt import _remove_redundant_nrt_refct

from .._options import TaskOptions
from .._ticket import Ticket
from ._bitcode import Module, rename_in_module, symbols_of
from ._llvm_options import SVML, Option, recorded
from ._machine import machine_of
from ._messages import FORMAT, Part, Request, Settings, encode
from ._names import RealNames, symbol_map


def _llvm_options() -> list[Option]:
    options = recorded()
    # Numba may have been imported before the recording began.
    if getattr(config, "USING_SVML", False) and SVML not in options:
        options.insert(0, SVML)
    return options


def settings_of(generator: Any) -> Settings:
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
class Source:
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


def source_of_module(module: Module) -> Source:
    symbols = symbol_map((symbol.name for symbol in symbols_of(module)), {})
    return Source(module.name, module.as_bitcode(), symbols)


def _prune(kind: int, text: bytes) -> bytes:
    return str(_remove_redundant_nrt_refct(text.decode())).encode()


def task_for(request: Request, inputs: Sequence[bytes | Ticket]) -> tuple[bytes, TaskOptions]:
    options = TaskOptions(inputs=inputs, cache="without-name")
    request = request | Request(format=FORMAT)
    if request["settings"]["refprune"] is None:
        options["cache_salt"] = numba.__version__.encode()
        # By then Python runs no more query functions.
        if not sys.is_finalizing():
            options["query"], request["asks_host"] = _prune, True
    return encode(request), options
