"""What the host and the isolate say to each other. Bundles keep requests."""

import marshal
from typing import Any, TypedDict

from ._llvm_options import SVML, Option

FORMAT = 3
OTHER_OPTIONS = "this isolate has other LLVM options, and is being replaced"
"""The reason of a bailout after which the host asks again."""

Part = tuple[str, str | bytes, dict[str, str]]
"""A module's name, its text or bitcode, and new names for its symbols."""
Callee = tuple[int, list[int]]
"""The index of an input that is a `Reply`, and a new number for each of its serial names."""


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
    llvm_options: list[Option]
    wants_timings: bool
    wants_early_ir: bool


class Request(TypedDict, total=False):
    format: int
    settings: Settings
    modules: list[Part]
    """The others are linked into the first."""
    libraries: list[Part | Callee]
    """Those whose functions it may call."""
    asks_host: bool
    """The host answers a query with the same text, less its needless reference counts."""
    assembly_of: bytes
    """Instead of those two, bitcode for which only the assembly is wanted."""


class Reply(TypedDict):
    object: bytes
    bitcode: bytes
    """Both are compressed with zlib, as the host keeps the whole reply for callers."""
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


def decode_request(data: bytes) -> Request:
    """It also reads formats 1 and 2, which older bundles have."""
    fields = decode(data)
    if fields["format"] == 1:
        settings = fields["settings"]
        settings["llvm_options"] = [SVML] if settings.pop("svml") else []
        fields["modules"] = [(name, source, {}) for name, source in fields.get("modules", [])]
        fields["libraries"] = [("", bitcode, {}) for bitcode in fields.get("libraries", [])]
    elif fields["format"] not in (2, FORMAT):
        raise ValueError(f"the request has format {fields['format']}, and not {FORMAT}")
    request: Request = fields
    return request
