"""Small changes to Numba, besides its code library. Importing this module makes them."""

from typing import Any

from numba.core import codegen, config
from numba.core.pythonapi import PythonAPI

from ._names import stem

_customise_machine = codegen.JITCPUCodegen._customize_tm_options
_emit_sentry = PythonAPI.emit_environment_sentry
_unpack_tuple = PythonAPI.unpack_tuple


def _customise_and_keep(generator: Any, options: dict[str, Any]) -> None:
    _customise_machine(generator, options)
    generator._isojit_machine = options | {"opt": int(options["opt"])}


def machine_of(generator: Any) -> dict[str, Any]:
    """Numba makes its target machine once, so later changes of its configuration do not count."""
    if not hasattr(generator, "_isojit_machine"):
        # The generator is older than `enable`.
        generator._customize_tm_options({"opt": config.OPT})
    return dict(generator._isojit_machine)


def _in_message(name: str) -> str:
    """Two errors that no program should see have a generated name as data, which makes misses."""
    is_cached = getattr(codegen.JITCPUCodegen._library_class, "is_cached", False)
    return stem(name) if is_cached else name


def _emit_sentry_without_counter(
    api: Any, envptr: Any, return_pyobject: bool = False, debug_msg: str = ""
) -> None:
    _emit_sentry(api, envptr, return_pyobject, _in_message(debug_msg))


def _unpack_tuple_without_address(api: Any, args: Any, name: Any, *rest: Any) -> Any:
    # The name is for the error about a wrong number of arguments. Only Numba calls these functions.
    if isinstance(name, str) and name.startswith(("__numba_parfor_gufunc_", "__numba_stencil_")):
        name = _in_message(name)
    return _unpack_tuple(api, args, name, *rest)


codegen.JITCPUCodegen._customize_tm_options = _customise_and_keep
PythonAPI.emit_environment_sentry = _emit_sentry_without_counter
PythonAPI.unpack_tuple = _unpack_tuple_without_address
