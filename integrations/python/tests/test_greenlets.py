"""Programs that turn threads into greenlets."""

import pytest
from conftest import HERE

PATCHES = {
    "gevent": """
import gevent, gevent.monkey
gevent.monkey.patch_all()
in_greenlet = lambda work: gevent.spawn(work).get()
in_thread = lambda work: gevent.get_hub().threadpool.apply(work)
""",
    "eventlet": """
import warnings
with warnings.catch_warnings(record=True):
    import eventlet, eventlet.tpool
eventlet.monkey_patch()
in_greenlet = lambda work: eventlet.spawn(work).wait()
in_thread = eventlet.tpool.execute
""",
}
STEPS = ["import isojit\n", "client = isojit.Client('compilers:scripted')\n"]
USE = """
import concurrent.futures, os, signal, subprocess

def work():
    heard = []
    code = client.compile(b"query x", query=lambda _, it: it * 2, listeners=[heard.append])
    return code, heard[-1].kind

assert work() == in_greenlet(work) == in_thread(work) == (b"xx", "success")
tickets = [client.submit(b"echo hi") for _ in range(20)]
assert not concurrent.futures.wait(tickets).not_done
with concurrent.futures.ThreadPoolExecutor() as executor:
    mixed = [client.submit(b"echo hi"), executor.submit(lambda: b"hi")]
    assert [it.result() for it in concurrent.futures.as_completed(mixed)] == [b"hi", b"hi"]

# From now on the event loop may reap any child.
subprocess.run(["true"])
assert isinstance(client.submit(b"segfault").exception(), isojit.Crashed)

def interrupt(event):
    if event.kind == "tier_finished":
        os.kill(os.getpid(), signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    client.compile(b"spin", listeners=[interrupt], deadline=None)
except KeyboardInterrupt:
    print("interrupted")
"""


@pytest.mark.parametrize("steps_before", [0, 1, 2])
@pytest.mark.parametrize("library", PATCHES)
def test_a_client_works_whenever_threads_are_patched(script, library, steps_before):
    lines = [*STEPS[:steps_before], PATCHES[library], *STEPS[steps_before:], USE]
    assert script("".join(lines)) == "interrupted\n"


def test_numba_under_gevent(script):
    assert script((HERE / "programs/under_gevent.py").read_text()) == "10.0\n[3.0, 6.0]\n"
