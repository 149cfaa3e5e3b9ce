"""Where Numba would wait for code that it does not need yet, and where it must wait after all.

Importing this module makes the changes.
"""

import copy
import functools
import sys
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
from numba import _dynfunc
from numba.core.caching import Cache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.cpu import CPUContext
from numba.np.ufunc.ufuncbuilder import UFuncDispatcher
from numba.parfors import parfor_lowering

from .._native import lazy_function
from ._work import Work, backlog

_get_executable = CPUContext.get_executable
_save_overload = Cache.save_overload
_compile_kernel = UFuncDispatcher._compile_core
_call_parallel = parfor_lowering.call_parallel_gufunc
_native_functions = sys.modules["llvmlite.binding.ffi"].lib._fntab
_add_symbol = _native_functions["LLVMPY_AddSymbol"]


class _State(list[object]):
    """Unlike a plain list, and like the `__self__` of Numba's functions, it can be held weakly."""


def _unloaded(library: Any) -> Work | None:
    work: Work | None = getattr(library, "work", None)
    return work if work and not work.reply else None


def _get_lazy_executable(context: Any, library: Any, description: Any, environment: Any) -> Any:
    library._ensure_finalized()
    work = _unloaded(library)
    if not work:
        return _get_executable(context, library, description, environment)
    # The module may be gone by the time the code is there.
    module, name = description.lookup_module(), description.qualname.split(".")[-1]
    made = []

    def make() -> None:
        doc = f"compiled wrapper for {description.qualname!r}"
        address = JITCodeLibrary.get_pointer_to_function(
            library, description.llvm_cpython_wrapper_name
        )
        made.append(_dynfunc.make_function(module, name, doc, address, environment, (library,)))
        library.codegen.set_env(context.get_env_name(description), environment)

    # It uses no global name, as Python may be exiting.
    def await_function(await_code: Callable[[Work], None] = backlog.await_code) -> Any:
        await_code(work)
        return made[0]

    # Callers need its environment too, so this cannot be left to its own first call.
    with backlog.locked():
        if work.reply:
            make()
        else:
            library.as_it_loads.append(make)
    return lazy_function(_State(), await_function)


def _save_afterwards(cache: Any, signature: Any, result: Any) -> None:
    # A ufunc's wrapper is a bare library, which is waited for anyway.
    work = _unloaded(getattr(result, "library", None))
    # Code in object mode refers to objects that the program may change.
    if not work or not cache._enabled or result.objectmode:
        _save_overload(cache, signature, result)
        return
    # The key covers the values of a closure, which must be those that were compiled.
    key = cache._index_key(signature, result.codegen)
    as_it_is = copy.copy(cache)
    as_it_is._index_key = lambda *_: key
    backlog.save_later(work, functools.partial(_save_overload, as_it_is, signature, result))


def _after_saving(method: Callable[[Any], None]) -> Callable[[Any], None]:
    @functools.wraps(method)
    def finish_first(cache: Any) -> None:
        with global_compiler_lock:
            backlog.finish_all()
            method(cache)

    return finish_first


def _compile_kernel_and_save(dispatcher: Any, *arguments: Any) -> Any:
    """Its wrapper is saved at once and has its name, so no other thread may compile it again."""
    with global_compiler_lock:
        result = _compile_kernel(dispatcher, *arguments)
        if isinstance(dispatcher.cache, Cache):
            backlog.finish_all()
    return result


def _call_parallel_without_waiting(lowerer: Any, result: Any, *rest: Any, **named: Any) -> Any:
    # It asks for the kernel's optimised IR, and makes no use of that.
    result.library.get_function = lambda name: None
    try:
        return _call_parallel(lowerer, result, *rest, **named)
    finally:
        del result.library.get_function


def _add_symbol_in_order(name: bytes, address: Any) -> None:
    """Code that was compiled before must get the address that the symbol had then."""
    if llvm.address_of_symbol(name.decode()) not in (None, address.value):
        backlog.load_all()
    _add_symbol(name, address)


CPUContext.get_executable = _get_lazy_executable
Cache.save_overload = _save_afterwards
Cache.flush = _after_saving(Cache.flush)
UFuncDispatcher._compile_core = _compile_kernel_and_save
parfor_lowering.call_parallel_gufunc = _call_parallel_without_waiting
_native_functions["LLVMPY_AddSymbol"] = _add_symbol_in_order
