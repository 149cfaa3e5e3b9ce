"""Python as a garbage-collected, single-threaded host, through ctypes and asyncio.

Usage: host.py LIBISOJIT COMPILER, where COMPILER is embed.c's program.

The library holds no Python address. It holds a key into ROOTS, and its finaliser drops that root.
With manual dispatch, every callback runs in the event loop's own thread.
"""

import asyncio
import ctypes as c
import gc
import itertools
import os
import struct
import sys
import weakref
from dataclasses import dataclass, field

ERROR_PENDING = 3
OPTION_MANUAL_DISPATCH = 14


class Handle(c.Structure):
    _fields_ = (("bits", c.c_uint64),)


class Code(c.Structure):
    _fields_ = (
        ("struct_size", c.c_uint32),
        ("descriptor", c.c_int),
        ("bytes", c.c_void_p),
        ("length", c.c_size_t),
    )


Finalise = c.CFUNCTYPE(None, c.c_void_p)
Query = c.CFUNCTYPE(None, c.c_void_p, Handle, c.c_uint32, c.c_void_p, c.c_size_t, Handle)
Install = c.CFUNCTYPE(None, c.c_void_p, Handle, c.POINTER(Code), Handle)


class Compilable(c.Structure):
    _fields_ = (
        ("struct_size", c.c_uint32),
        ("reserved", c.c_uint32),
        ("data", c.c_void_p),
        ("finalise", Finalise),
        ("query", Query),
        ("install", Install),
    )


@dataclass
class Function:
    """The runtime's object behind a task."""

    constants: dict[bytes, int]
    code: bytes = field(default=b"", init=False)


ROOTS: dict[int, Function] = {}
KEYS = itertools.count(1)
lib = c.CDLL(sys.argv[1])
lib.isojit_error_message.restype = c.c_char_p


class IsojitError(Exception):
    """A call failed, or a compilation did."""


def check(status: int) -> None:
    if status:
        raise IsojitError(lib.isojit_error_message(None).decode())


def sized(data: bytes) -> tuple[bytes, c.c_size_t]:
    return data, c.c_size_t(len(data))


def query(key: int, _compilation: Handle, _kind: int, name: int, size: int, reply: Handle) -> None:
    gc.collect()  # the compiler waits, and its deadline with it
    value = ROOTS[key].constants.get(c.string_at(name, size))
    if value is None:
        lib.isojit_reply_refuse(reply, 1, *sized(b"no such constant"))
    else:
        lib.isojit_reply_append(reply, *sized(struct.pack("<I", value)))


def install(key: int, _compilation: Handle, code: "c._Pointer[Code]", _reply: Handle) -> None:
    ROOTS[key].code = c.string_at(code.contents.bytes, code.contents.length)


def finalise(key: int) -> None:
    del ROOTS[key]


# These must outlive every task.
CALLBACKS = Finalise(finalise), Query(query), Install(install)


class Client:
    """A client that the running event loop dispatches."""

    def __init__(self, compiler: str) -> None:
        isolate, builder, self.client = c.c_void_p(), c.c_void_p(), c.c_void_p()
        descriptor = c.c_int()
        check(lib.isojit_isolate_command(*sized(os.fsencode(compiler)), c.byref(isolate)))
        check(lib.isojit_builder_new(isolate, c.byref(builder)))
        check(lib.isojit_builder_set(builder, OPTION_MANUAL_DISPATCH, c.c_uint64(1)))
        check(lib.isojit_client_start(builder, c.byref(self.client)))
        lib.isojit_builder_free(builder)
        lib.isojit_isolate_free(isolate)
        check(lib.isojit_client_descriptor(self.client, c.byref(descriptor)))
        self.descriptor = descriptor.value
        self.polled = asyncio.Event()
        asyncio.get_running_loop().add_reader(self.descriptor, self.poll)

    def poll(self) -> None:
        check(lib.isojit_client_poll(self.client))
        self.polled.set()
        self.polled.clear()

    async def compile(self, source: bytes, function: Function) -> None:
        task, ticket, key = c.c_void_p(), c.c_void_p(), next(KEYS)
        check(lib.isojit_task_new(*sized(source), *sized(source), c.byref(task)))
        try:
            ROOTS[key] = function
            compilable = Compilable(c.sizeof(Compilable), 0, key, *CALLBACKS)
            check(lib.isojit_task_compilable(task, c.byref(compilable)))
            check(lib.isojit_client_submit(self.client, task, c.byref(ticket)))
            while (status := lib.isojit_ticket_check(ticket, None)) == ERROR_PENDING:
                await self.polled.wait()
            check(status)
        finally:
            lib.isojit_ticket_free(ticket)
            lib.isojit_task_free(task)

    def close(self) -> None:
        asyncio.get_running_loop().remove_reader(self.descriptor)
        lib.isojit_client_free(self.client)


async def show(client: Client, source: bytes) -> "weakref.ref[Function]":
    function = Function({b"answer": 42})
    try:
        await client.compile(source, function)
        print(f"{source!r}: {function.code.hex(' ')}")
    except IsojitError as error:
        print(f"{source!r}: {error}")
    return weakref.ref(function)


async def main() -> None:
    client = Client(sys.argv[2])
    functions = await asyncio.gather(
        *(show(client, name) for name in (b"question", b"", b"answer"))
    )
    client.close()
    gc.collect()
    print(f"{sum(function() is None for function in functions)} of 3 functions were collected")


asyncio.run(main())
