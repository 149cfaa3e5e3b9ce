"""Exit, fork and multiprocessing. EXIT_ROUNDS is how often each race with the exit is run."""

import os

import isojit
import pytest
from conftest import SCRIPTED

ROUNDS = int(os.environ.get("EXIT_ROUNDS", "10"))
BEGIN = """
import atexit, os, sys, threading, time
{early}
import isojit
client = isojit.Client("compilers:scripted", isolates=2)
def daemon(work):
    def forever():
        while True:
            work()
    threading.Thread(target=forever, daemon=True).start()
began = threading.Event()
def listen(event):
    began.set()
    if event.node_count:
        print(event.node_types())
"""
RACES = {
    "callbacks due": """
for _ in range(200):
    ticket = client.submit(b"lazy-query", listeners=[listen], query=lambda _, it: it)
    ticket.add_done_callback(print)
began.wait()
""",
    "daemons waiting": """
client.submit(b"hang")
daemon(client.submit(b"hang").result)
daemon(lambda: (began.set(), time.sleep(0.001)))
began.wait()
""",
    "daemons compiling": """
for _ in range(3):
    daemon(lambda: (client.compile(b"echo"), began.set()))
daemon(lambda: client.compile(b"query x", query=lambda _, it: it, listeners=[listen]))
began.wait()
""",
    "daemons starting and closing": """
daemon(lambda: (began.set(), isojit.Client("compilers:scripted").close()))
began.wait()
time.sleep(os.getpid() % 80 / 1000)
""",
    "a pool": """
pool = isojit.Pool("compilers:scripted")
borrower = isojit.Client(pool=pool)
for _ in range(200):
    borrower.submit(b"echo", listeners=[listen])
began.wait()
""",
}


@pytest.mark.parametrize("race", RACES)
def test_exit(script, race):
    for _ in range(ROUNDS):
        script(BEGIN.format(early="") + RACES[race])


def test_exit_handlers_and_finalisers_can_still_compile(script):
    early = "atexit.register(lambda: print(client.compile(b'query x', query=lambda _, it: it)))"
    late = """
class Last:
    def __del__(self, client=client, write=os.write):
        write(1, client.compile(b"echo last"))
        client.close()
last = Last()
"""
    for _ in range(ROUNDS):
        assert sorted(script(BEGIN.format(early=early) + late).split("last")) == ["", "b'x'\n"]


def test_a_forked_child_gets_isolates_of_its_own(script):
    script(
        BEGIN.format(early="")
        + """
daemon(lambda: client.compile(b"query x", query=lambda _, it: it))
stuck = client.submit(b"hang", deadline=None)
parents = client.compile(b"pid")
for _ in range(20):
    if (child := os.fork()) == 0:
        assert client.compile(b"pid") != parents
        assert client.compile(b"query y", query=lambda _, it: it) == b"y"
        try:
            stuck.result()
        except isojit.Error as error:
            sys.exit(error.kind != "forked")
    assert os.waitpid(child, 0)[1] == 0
assert client.compile(b"pid") == parents
"""
    )


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_multiprocessing_with_and_without_a_pool(script, method):
    source = """
        import multiprocessing, sys, isojit

        def work(client, request):
            return client.compile(request)

        def borrow(pool):
            return int(isojit.Client(pool=pool).compile(b"pid"))

        if __name__ == "__main__":
            client = isojit.Client("compilers:scripted")
            with isojit.Pool("compilers:scripted", isolates=1) as pool:
                with multiprocessing.get_context(sys.argv[1]).Pool(3) as workers:
                    assert workers.apply(work, (client, b"echo hi")) == b"hi"
                    try:
                        workers.apply(work, (client, b"segfault"))
                    except isojit.Crashed as error:
                        print(error.phase)
                    pids = set(workers.map(borrow, [pool] * 12))
                assert pids == {pool.status()["isolates"][0]["pid"]}
            assert not pool.socket.parent.exists()
    """
    assert script(source, method) == "only\n"


def test_a_compiler_is_a_pools_fall_back(tmp_path):
    with isojit.Client(SCRIPTED, pool=tmp_path / "socket") as client:
        assert client.compile(b"echo hi") == b"hi"
