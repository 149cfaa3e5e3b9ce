"""The symbols that a 64-bit ELF object needs, which include calls that the code generator adds."""

import struct

_SECTION = struct.Struct("=IIQQQQIIQQ")
_SYMBOL = struct.Struct("=IBBHQQ")
_SYMBOL_TABLE, _GLOBAL = 2, 1


def needed_symbols(file: bytes) -> list[str]:
    (start,) = struct.unpack_from("=Q", file, 0x28)
    (count,) = struct.unpack_from("=H", file, 0x3C)
    # A count that is too large for its field is the first section's size.
    count = count or _SECTION.unpack_from(file, start)[5]
    sections = list(_SECTION.iter_unpack(file[start : start + count * _SECTION.size]))
    needed = []
    for _, kind, _, _, offset, size, link, *_ in sections:
        if kind != _SYMBOL_TABLE:
            continue
        names = sections[link][4]
        for name, info, _, section, _, _ in _SYMBOL.iter_unpack(file[offset : offset + size]):
            if section == 0 and info >> 4 == _GLOBAL:
                needed.append(file[names + name : file.index(0, names + name)].decode())
    # The linker makes this one.
    return [name for name in needed if name != "_GLOBAL_OFFSET_TABLE_"]
