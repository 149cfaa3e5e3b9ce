"""What the host and the isolate say to each other. Bundles keep requests."""

import marshal
from typing import Any, TypedDict

FORMAT = 1


class Settings(TypedDict):
    """Those of Numba's configuration that LLVM depends on."""

    triple: str
    machine: dict[str, Any]
    level: int
    first_level: int
    first_vectorises: bool
    vectorises_loops: bool
    vectorises_blocks: bool
    refprune: int | None
    svml: bool
    wants_timings: bool
    wants_early_ir: bool


class Request(TypedDict, total=False):
    format: int
    settings: Settings
    modules: list[tuple[str, str | bytes]]
    """Each one's name, and its text or bitcode. The others are linked into the first."""
    libraries: list[bytes]
    """The bitcode of those whose functions it may call."""
    assembly_of: bytes
    """Instead of those two, bitcode for which only the assembly is wanted."""


class Reply(TypedDict):
    object: bytes
    bitcode: bytes
    functions: list[str]
    variables: list[str]
    declared_functions: list[str]
    declared_variables: list[str]
    needed_symbols: list[str]
    timings: list[tuple[str, str]]
    early_ir: str


def encode(message: Request | Reply) -> bytes:
    # Later versions write equal values in different ways.
    return marshal.dumps(dict(message), 2)


decode = marshal.loads
