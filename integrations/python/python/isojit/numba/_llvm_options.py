"""Records the calls of `llvmlite.binding.set_option`, as LLVM cannot be asked for its options."""

import sys

from ._imports import after_import

Option = tuple[str, str]
"""The arguments of one call."""

SVML: Option = ("SVML", "-vector-library=SVML")
"""Numba sets it as it is imported, if it finds that library."""

_recorded: list[Option] = []


def _wrap_native_function() -> None:
    # Below `set_option`, because a program may have imported that by name already.
    functions = sys.modules["llvmlite.binding.ffi"].lib._fntab
    set_command_line = functions["LLVMPY_SetCommandLine"]

    def set_and_record(name: bytes, option: bytes) -> None:
        set_command_line(name, option)
        _recorded.append((name.decode(), option.decode()))

    functions["LLVMPY_SetCommandLine"] = set_and_record


def start_recording() -> None:
    after_import("llvmlite.binding.options", _wrap_native_function)


def recorded() -> list[Option]:
    """In the order of the calls."""
    return list(_recorded)
