"""Keeps the options of Numba's target machine. Importing this module begins that."""

from typing import Any

from numba.core import codegen, config

_customise_machine = codegen.JITCPUCodegen._customize_tm_options


def _customise_and_keep(generator: Any, options: dict[str, Any]) -> None:
    _customise_machine(generator, options)
    generator._isojit_machine = options | {"opt": int(options["opt"])}


def machine_of(generator: Any) -> dict[str, Any]:
    """Numba makes its target machine once, so later changes of its configuration do not count."""
    if not hasattr(generator, "_isojit_machine"):
        # The generator is older than `enable`.
        generator._customize_tm_options({"opt": config.OPT})
    return dict(generator._isojit_machine)


codegen.JITCPUCodegen._customize_tm_options = _customise_and_keep
