"""With a cache, has Numba make the same IR in each run, where it would be free to make another.

Importing this module makes the changes. None of them touches a program's own data.
"""

import hashlib
import uuid
from collections import Counter
from types import SimpleNamespace
from typing import Any

from numba.core import codegen, fastmathpass, serialize
from numba.core.cpu import CPUContext
from numba.core.cpu_options import FastMathOptions
from numba.core.dispatcher import ObjModeLiftedWith
from numba.core.pylowering import PyLower
from numba.core.pythonapi import PythonAPI

from ._names import stem

_emit_sentry = PythonAPI.emit_environment_sentry
_unpack_tuple = PythonAPI.unpack_tuple
_encode_flags = FastMathOptions.encode
_add_flags = fastmathpass.rewrite_module
_states_of_block = ObjModeLiftedWith._reduce_states
_release_variables = PyLower.cleanup_vars
_blocks_seen: Counter[bytes] = Counter()


def _is_cached() -> bool:
    return getattr(codegen.JITCPUCodegen._library_class, "is_cached", False)


def _in_message(name: str) -> str:
    """Some of Numba's own messages have a generated name as data, which makes misses."""
    return stem(name) if _is_cached() else name


def _emit_sentry_without_counter(
    api: Any, envptr: Any, return_pyobject: bool = False, debug_msg: str = ""
) -> None:
    _emit_sentry(api, envptr, return_pyobject, _in_message(debug_msg))


def _unpack_tuple_without_address(api: Any, args: Any, name: Any, *rest: Any) -> Any:
    # The name is for the error about a wrong number of arguments. Only Numba calls these functions.
    if isinstance(name, str) and name.startswith(("__numba_parfor_gufunc_", "__numba_stencil_")):
        name = _in_message(name)
    return _unpack_tuple(api, args, name, *rest)


def _describe_without_address(context: Any) -> str:
    """Older versions put it into the warning about an exception in a `cfunc`."""
    return _in_message(object.__repr__(context))


def _encode_flags_in_order(options: Any) -> Any:
    """They are part of each symbol's name, in the order of a set."""
    if not options.flags or not _is_cached():
        return _encode_flags(options)
    return f"{{{', '.join(map(repr, sorted(options.flags)))}}}"


def _add_flags_in_order(module: Any, options: Any) -> None:
    _add_flags(module, SimpleNamespace(flags=sorted(options.flags)))


def _release_variables_in_order(lowerer: Any) -> None:
    live = lowerer._live_vars
    lowerer._live_vars = sorted(live)
    try:
        _release_variables(lowerer)
    finally:
        lowerer._live_vars = live


def _states_with_lasting_id(block: Any) -> Any:
    """An `objmode` block is pickled into the IR with a random id. It gets one from its contents."""
    if _is_cached() and block._MemoMixin__uuid is None:
        contents = block.func_ir, block.flags, block.locals, block._reduce_extras()
        digest = hashlib.sha256(serialize.dumps(contents)).digest()
        # Equal blocks may still refer to different objects.
        _blocks_seen[digest] += 1
        block._set_uuid(str(uuid.uuid5(uuid.UUID(bytes=digest[:16]), str(_blocks_seen[digest]))))
    return _states_of_block(block)


PythonAPI.emit_environment_sentry = _emit_sentry_without_counter
PythonAPI.unpack_tuple = _unpack_tuple_without_address
CPUContext.__repr__ = _describe_without_address
FastMathOptions.encode = _encode_flags_in_order
fastmathpass.rewrite_module = _add_flags_in_order
ObjModeLiftedWith._reduce_states = _states_with_lasting_id
PyLower.cleanup_vars = _release_variables_in_order
