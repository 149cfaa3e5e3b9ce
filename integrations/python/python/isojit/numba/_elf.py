"""The symbol table of a 64-bit ELF object."""

import struct
from collections.abc import Iterator, Mapping
from typing import NamedTuple

_SECTION = struct.Struct("=IIQQQQIIQQ")
_SYMBOL = struct.Struct("=IBBHQQ")
_SYMBOL_TABLE = 2
_GLOBAL = 1
# Where a section's header has its offset and size.
_EXTENT = 0x18


class _Section(NamedTuple):
    header: int
    kind: int
    offset: int
    size: int
    link: int


class _Symbol(NamedTuple):
    entry: int
    name: bytes
    is_needed: bool


def _tables(file: bytes) -> tuple[_Section, _Section] | None:
    """The symbols and their strings. An object has at most one such pair."""
    (start,) = struct.unpack_from("=Q", file, 0x28)
    (count,) = struct.unpack_from("=H", file, 0x3C)
    # A count that is too large for its field is the first section's size.
    count = count or _SECTION.unpack_from(file, start)[5]
    sections = []
    for header in range(start, start + count * _SECTION.size, _SECTION.size):
        _, kind, _, _, offset, size, link, *_ = _SECTION.unpack_from(file, header)
        sections.append(_Section(header, kind, offset, size, link))
    for section in sections:
        if section.kind == _SYMBOL_TABLE:
            return section, sections[section.link]
    return None


def _symbols(file: bytes, table: _Section, strings: _Section) -> Iterator[_Symbol]:
    for entry in range(table.offset, table.offset + table.size, _SYMBOL.size):
        name, info, _, section, _, _ = _SYMBOL.unpack_from(file, entry)
        start = strings.offset + name
        is_needed = section == 0 and info >> 4 == _GLOBAL
        yield _Symbol(entry, file[start : file.index(0, start)], is_needed)


def needed_symbols(file: bytes) -> list[str]:
    """They include calls that the code generator adds."""
    tables = _tables(file)
    if not tables:
        return []
    needed = [symbol.name.decode() for symbol in _symbols(file, *tables) if symbol.is_needed]
    # The linker makes this one.
    return [name for name in needed if name != "_GLOBAL_OFFSET_TABLE_"]


def rename_in_object(file: bytes, renames: Mapping[str, str]) -> bytes:
    """The new string table goes at the end. It begins with the old, which also names sections."""
    tables = _tables(file)
    if not tables or not renames:
        return file
    table, strings = tables
    encoded = {old.encode(): new.encode() for old, new in renames.items()}
    renamed = bytearray(file)
    text = bytearray(file[strings.offset : strings.offset + strings.size])
    for symbol in _symbols(file, table, strings):
        if symbol.name in encoded:
            struct.pack_into("=I", renamed, symbol.entry, len(text))
            text += encoded[symbol.name] + b"\0"
    struct.pack_into("=QQ", renamed, strings.header + _EXTENT, len(file), len(text))
    return bytes(renamed + text)
