"""Loading an isolate's object into Numba's engine."""

from typing import Any

import llvmlite.binding as llvm
import llvmlite.ir
from numba.core import codegen

from . import UnknownSymbol
from ._messages import Reply
from ._names import ADDRESS_SYMBOL

_UNRESOLVED = codegen.RuntimeLinker.PREFIX


def _check_symbols(engine: Any, function: str, reply: Reply) -> None:
    for name in reply["declared_functions"]:
        if name.startswith("_ZN5numba"):
            # As Numba says it.
            raise AssertionError(f"Symbol {name} not linked properly")
    missing = [
        name
        for name in reply["needed_symbols"]
        if not (name.startswith(_UNRESOLVED) or llvm.address_of_symbol(name))
        and not engine.get_global_value_address(name)
    ]
    if missing:
        error = UnknownSymbol(f"this process has no symbol {', '.join(map(repr, missing))}")
        error.name, error.phase = function, "load"
        raise error


def load(generator: Any, function: str, reply: Reply, code: bytes) -> None:
    """The reply's lists and the object have real names."""
    engine, linker = generator._engine, generator._rtlinker
    for name in reply["needed_symbols"]:
        if name.startswith(ADDRESS_SYMBOL):
            llvm.add_symbol(name, int(name.removeprefix(ADDRESS_SYMBOL), 16))
    _check_symbols(engine, function, reply)
    # Numba finds the pointers through which recursive calls go in a module, so it gets one.
    if pointers := [it for it in reply["declared_variables"] if it.startswith(_UNRESOLVED)]:
        stub = generator._create_empty_module("pointers")
        for name in pointers:
            llvmlite.ir.GlobalVariable(stub, llvmlite.ir.IntType(8), name).linkage = "external"
        linker.scan_unresolved_symbols(llvm.parse_assembly(str(stub)), engine)
    engine._ee.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine._defined_symbols.update(reply["functions"], reply["variables"])
    linker._defined.update(reply["functions"])
    linker.resolve(engine)
    engine.finalize_object()
