"""The symbols of a module that LLVM has parsed, in the host or in an isolate."""

from collections.abc import Mapping
from typing import Any

Module = Any


def symbols_of(module: Module) -> list[Any]:
    return [*module.functions, *module.global_variables]


def rename_in_module(module: Module, renames: Mapping[str, str]) -> None:
    if not renames:
        return
    pending = [(it, renames[it.name]) for it in symbols_of(module) if it.name in renames]
    # LLVM alters a name that is taken, so all give up theirs first.
    for symbol, _ in pending:
        symbol.name = ""
    for symbol, name in pending:
        symbol.name = name
