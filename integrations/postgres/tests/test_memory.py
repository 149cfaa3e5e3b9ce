"""Nothing grows with use. SHAPES sets how many different shapes are compiled."""

import contextlib
import os

import psycopg
from cluster import ALL_AS_CODE, kib, one
from conftest import SUM, Server

SHAPES = int(os.environ.get("SHAPES", "700"))


def of_its_own_shape(number):
    columns = ("i" if digit == "1" else "null" for digit in f"{number:b}")
    return f"select i, {', '.join(columns)} from generate_series(1, 2) i"


def mishaps(session):
    with session.transaction():
        session.execute("declare c cursor for select i * 2 from generate_series(1, 9) i")
        session.execute("fetch c")
    with contextlib.suppress(psycopg.errors.DivisionByZero):
        session.execute("select 1 / (i - 5) from generate_series(1, 9) i")
    with contextlib.suppress(psycopg.errors.QueryCanceled):
        session.execute(
            "select pg_cancel_backend(pg_backend_pid()), pg_sleep(i - 1) from generate_series(1, 9) i"
        )
    assert one(session, SUM) == 1002000


def test_shapes_cursors_errors_and_cancels_leave_memory_flat():
    with Server({"isojit.store_size": "128kB"}) as server:
        session = server.connect(ALL_AS_CODE)
        sizes = []
        for number in range(SHAPES):
            one(session, of_its_own_shape(number))
            mishaps(session)
            # By the first, the backend has as many copies of code as it keeps.
            if number in (400, SHAPES - 1):
                sizes.append(
                    [
                        kib(pid, "status", "RssAnon")
                        for pid in [session.info.backend_pid, server.worker()]
                    ]
                )
        view = server.view()
        print(sizes, view)
        assert all(after - before < 512 for before, after in zip(*sizes, strict=True))
        assert view["compiled"] > SHAPES and view["evictions"] > SHAPES / 2
        assert view["interpreted_unavailable"] == view["failed"] == 0
