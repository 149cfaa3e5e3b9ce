"""Makes Numba's requests the same from run to run, so that they hit in a cache.

Its symbols have a counter of the functions that the process has compiled, addresses of Python
objects, and salted hashes. In a request each such symbol has a serial name instead. That is sound
because the map is one-to-one, and is applied only to symbols: to the `@` tokens of text, through
LLVM to bitcode, and to an object's symbol table. Data is never changed, so data that differs between
runs makes a miss.
"""

import itertools
import re
from collections.abc import Iterable, Mapping, Sequence

ADDRESS_SYMBOL = "isojit.address."
"""A symbol with this, and then an address in hexadecimal, is at that address."""

# To match too much costs nothing, and too little makes a miss. A name that looks like a serial name
# must match, so that it cannot be taken for one.
_OF_THIS_RUN = re.compile(
    r"B\d+v\d+|\$\d+|0x[0-9a-f]+|[0-9a-f]{9,}|(?<=\.bytes\.)-?\d+|\.serial\d+"
    r"|(?<=numba\.dynamic\.globals\.)[0-9a-f]+|(?<=isojit\.address\.)[0-9a-f]+"
)
_SERIAL_NAME = re.compile(r"(.*)\.serial(\d+)")
# These are spelled alike in text, in bitcode and in an object, and mean nothing to LLVM.
_PLAIN_NAME = re.compile(r"(?!llvm\.)[ !#-\[\]-~]+")
# LLVM's strings have no raw quote inside, so `other` takes each one whole, with any `@` or `;` in it.
_TOKEN = re.compile(
    r"""
    (?P<other> (?: [^"@;]+ | "[^"]*" )* )
    (?: @"(?P<holder> numba\.dynamic\.globals\.[0-9a-f.]+ )"
            \ =\ linkonce\ global\ (?P<pointer> i8\*|ptr )
            \ inttoptr\ \(i64\ (?P<address> [1-9]\d{0,17} )\ to\ (?P=pointer)\)
      | @"(?P<quoted> [^"]* )"
      | @(?P<bare> [-\w$.]+ )
      | ;[^\r\n]*
      | (?P<stray> [@"] )
      | \Z
    )
    """,
    re.VERBOSE | re.ASCII,
)
# A local value or a label, or else a string, which is skipped. The text has no comments.
_LOCAL = re.compile(
    r'%"([^"]*)" | %([-a-zA-Z$._][-\w$.]*) | ^([-a-zA-Z$._][-\w$.]*):$ | "[^"]*"',
    re.VERBOSE | re.ASCII | re.MULTILINE,
)
_requests = itertools.count()


def stem(name: str) -> str:
    """The part of a name that is the same in every run."""
    return _OF_THIS_RUN.sub("", name)


def _gets_serial(name: str) -> bool:
    return bool(_OF_THIS_RUN.search(name) and _PLAIN_NAME.fullmatch(name))


def symbol_map(names: Iterable[str], real_names: Mapping[str, str]) -> dict[str, str]:
    """The real name of each of a module's symbols that a later request may have to rename."""
    return {name: real_names.get(name, name) for name in names if _gets_serial(name)}


def _with_serial_locals(text: str) -> str:
    """For `parallel` code, whose values and labels are numbered through the whole process."""
    given: dict[str, str] = {}

    def replace(token: re.Match[str]) -> str:
        if token.lastindex is None:
            return token[0]
        name = token[token.lastindex]
        if name not in given:
            given[name] = f"{re.sub('[^a-zA-Z_]+', '', name)}.{len(given)}"
        return f"{given[name]}:" if token[3] else f"%{given[name]}"

    return _LOCAL.sub(replace, text)


def renumbered(names: Iterable[str], numbers: Sequence[int]) -> dict[str, str]:
    """New names for those of a callee's symbols that have serial names."""
    serials = filter(None, map(_SERIAL_NAME.fullmatch, names))
    return {it[0]: f"{it[1]}.serial{numbers[int(it[2])]}" for it in serials}


def real_names_of(names: Iterable[str], reals: Sequence[str]) -> dict[str, str]:
    """`reals` is by the serial numbers. LLVM makes some names from others, and those stay."""
    serials = filter(None, map(_SERIAL_NAME.fullmatch, names)) if reals else ()
    found = ((it, reals[int(it[2])].partition("\0")[0]) for it in serials)
    return {it[0]: real for it, real in found if stem(real) == it[1]}


class RealNames:
    """The names in a request that goes to no cache."""

    def __init__(self) -> None:
        self.numbers: dict[str, int] = {}
        """The serial number of each real name that has one, in their order."""

    def of_callee(self, reals: Sequence[str]) -> list[int]:
        """Numbers all that a callee's request has numbered, as its reply may not be there yet."""
        numbers = self.numbers
        return [numbers.setdefault(real, len(numbers)) for real in reals]

    def of_symbol(self, name: str) -> str:
        return name

    def of_module(self, name: str) -> str:
        return name

    def in_text(self, text: str) -> str:
        return text

    def renames(self, symbols: Mapping[str, str]) -> dict[str, str]:
        """What the isolate must rename in bitcode that has this `symbol_map`."""
        wanted = {stored: self.of_symbol(real) for stored, real in symbols.items()}
        return {stored: name for stored, name in wanted.items() if stored != name}


class SerialNames(RealNames):
    """The names in a request that goes to a cache."""

    def __init__(self, *, is_parallel: bool = False) -> None:
        super().__init__()
        self._is_parallel = is_parallel
        self._mark = f"\0{next(_requests)}"
        self._given: dict[str, str] = {}

    def of_symbol(self, name: str) -> str:
        if name in self._given:
            return self._given[name]
        given = name
        if _gets_serial(name):
            # Older versions name these by an address, which another library's may have had by chance.
            key = name + self._mark if name.startswith(".const.pickle") else name
            given = f"{stem(name)}.serial{self.numbers.setdefault(key, len(self.numbers))}"
        self._given[name] = given
        return given

    def of_module(self, name: str) -> str:
        return stem(name)

    def in_text(self, text: str) -> str:
        """Comments go, as one has the module's name. An address becomes a symbol of the host's."""
        declarations: dict[str, str] = {}

        def spell(name: str) -> str:
            return f'@"{self.of_symbol(name)}"'

        def replace(token: re.Match[str]) -> str:
            if token["holder"]:
                address = spell(f"{ADDRESS_SYMBOL}{int(token['address']):x}")
                declarations[address] = f"\n{address} = external global i8"
                new = f"{spell(token['holder'])} = linkonce global {token['pointer']} {address}"
            elif token["quoted"] is not None:
                new = spell(token["quoted"])
            elif token["bare"]:
                new = spell(token["bare"]) if _gets_serial(token["bare"]) else f"@{token['bare']}"
            else:
                new = token["stray"] or ""
            return token["other"] + new

        renamed = _TOKEN.sub(replace, text)
        if self._is_parallel:
            renamed = _with_serial_locals(renamed)
        return renamed + "".join(declarations.values())
