"""Makes Numba's requests the same from run to run, so that they hit in a cache.

Its names have a counter of the functions that the process has compiled, addresses of Python objects,
and salted hashes. A request gets serial numbers in their place, and the reply gets them back. Each
keeps its length, so that text, bitcode and objects can all be changed as plain bytes.
"""

import itertools
import re
import secrets
from collections.abc import Callable

from numba.core.bytecode import FunctionIdentity

_COUNTER_DIGITS = 8
# The counter's values begin with the first of these, and the numbers that stand for them with the
# second. No text of the program has either, but by a chance of one in billions.
_OWN_MARK = str(10**10 + secrets.randbelow(8 * 10**10)).encode()
_SHARED_MARK = b"97315802646"
# One pattern each, since a search is quick only if it begins with a fixed text. An address of
# another length stays as it is, which only makes a miss.
_ADDRESSES = [
    re.compile(rb"(__numba_(?:array_expr|parfor_gufunc|stencil)_0x)([0-9a-f]{12})"),
    re.compile(rb"(jitclass_2e\w+?_23|jitclass\.\w+#)([0-9a-f]{12})"),
    re.compile(rb"(numba\.dynamic\.globals\.|isojit\.address\.)([0-9a-f]{12})"),
    re.compile(rb"(GufuncWrapper object at 0x)([0-9a-f]{12})"),
    re.compile(rb"(\.kernel\.)(\d{15})(?=___g?ufunc__)"),
]
_OWN, _SHARED = (
    re.compile(rb"()(%s\d{%d})" % (mark, _COUNTER_DIGITS)) for mark in (_OWN_MARK, _SHARED_MARK)
)
_STRING_NAME = re.compile(r'@"\.bytes\.-?\d+"')
_ADDRESS_VARIABLE = re.compile(
    r'(\n@"numba\.dynamic\.globals\.([0-9a-f]{12})" = linkonce global (i8\*|ptr)) inttoptr \(.*'
)
ADDRESS_SYMBOL = "isojit.address."
"""A symbol with this, and then an address in hexadecimal, is at that address."""


def mark_counter() -> None:
    """From now on the counter's values can be told from other numbers, and have one length."""
    count = next(FunctionIdentity._unique_ids) % 10**_COUNTER_DIGITS
    FunctionIdentity._unique_ids = itertools.count(int(_OWN_MARK) * 10**_COUNTER_DIGITS + count)


def without_constants_of_this_run(text: str) -> str:
    """Strings are named by their hash, but are private to their module, and so get numbers for good.

    An address, as of each function that is called, becomes a symbol that the host defines.
    """
    numbers: dict[str, int] = {}
    text = _STRING_NAME.sub(lambda it: f'@".bytes.{numbers.setdefault(it[0], len(numbers))}"', text)
    symbol = f'@"{ADDRESS_SYMBOL}\\2"'
    return _ADDRESS_VARIABLE.sub(f"\\1 {symbol}\n{symbol} = external global i8", text)


def with_serial_numbers(request: bytes, ask: Callable[[bytes], bytes]) -> bytes:
    serials: dict[bytes, bytes] = {}

    def hide(match: re.Match[bytes]) -> bytes:
        before, number = match.groups()
        mark = b"" if before else _SHARED_MARK
        serial = mark + b"%0*d" % (len(number) - len(mark), len(serials))
        return before + serials.setdefault(number, serial)

    for pattern in (_OWN, *_ADDRESSES):
        request = pattern.sub(hide, request)
    reply = ask(request)
    numbers = {serial: number for number, serial in serials.items()}
    for pattern in (_SHARED, *_ADDRESSES):
        reply = pattern.sub(lambda it: it[1] + numbers.get(it[2], it[2]), reply)
    return reply
