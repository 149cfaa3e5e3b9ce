import ast
import asyncio
import concurrent.futures
import gc
import importlib.metadata
import json
import logging
import os
import pickle
import signal
import sys
import threading

import isojit
import pytest
from conftest import SCRIPTED, until


def running(client, request=b"hang"):
    started = threading.Event()
    ticket = client.submit(request, listeners=[lambda it: it.stage and started.set()])
    assert started.wait(60)
    return ticket


def test_the_compiler_has_the_hosts_interpreter_and_path():
    with isojit.Client(SCRIPTED, setup=b"s", env={"MARK": "m"}) as client:
        told = ast.literal_eval(client.compile(b"where", tier=2).decode())
        assert told == (sys.executable, [os.path.abspath(it) for it in sys.path], b"s", 2, "m")
        assert int(client.compile(bytearray(b"pid"))) != os.getpid()
        assert client.compile(b"echo " + b"x" * (9 << 20)) == b"x" * (9 << 20)


def test_a_class_is_made_once_from_the_setup():
    with isojit.Client("compilers:Counting", setup=b"5", identity="counting 1") as client:
        assert [client.compile(b""), client.compile(b"")] == [b"6", b"7"]


def test_a_command_is_any_program():
    start = (
        f"import sys; sys.path[:] = {sys.path}; import isojit._isolate as i; i.main({SCRIPTED!r})"
    )
    with isojit.Client(command=[sys.executable, "-c", start]) as client:
        assert client.compile(b"echo hi") == b"hi"


@pytest.mark.parametrize(
    ("compiler", "options", "error", "text"),
    [
        ("nowhere:f", {}, isojit.Unavailable, "No module named 'nowhere'"),
        ("compilers:nothing", {}, isojit.Unavailable, "no attribute 'nothing'"),
        ("compilers:kept", {}, isojit.Unavailable, "cannot be called"),
        ("compilers:Counting", {}, isojit.Unavailable, "invalid literal"),
        ("compilers", {}, ValueError, "package.module:function"),
        ("__main__:f", {}, ValueError, "move the compiler to a module"),
        (None, {}, ValueError, "name a compiler"),
        (None, {"command": "a b"}, TypeError, "command is a list"),
        (None, {"command": ["/no/such"]}, isojit.Error, "/no/such"),
        (None, {"pool": "/no/such"}, isojit.Unavailable, "/no/such"),
        (SCRIPTED, {"identity": "other"}, isojit.Unavailable, "other"),
        (SCRIPTED, {"deadlin": 1}, TypeError, "no option 'deadlin'"),
        (SCRIPTED, {"deadline": -1}, ValueError, "deadline: -1 is not a time"),
        (SCRIPTED, {"isolates": "2"}, TypeError, "isolates: "),
        (SCRIPTED, {"isolates": 0}, isojit.Error, "isolates"),
        (SCRIPTED, {"sandbox": "on"}, ValueError, "off, best-effort, required"),
        (SCRIPTED, {"sandbox_read": "/tmp"}, TypeError, "sandbox_read: "),
        (SCRIPTED, {"event_log": "/no/such"}, FileNotFoundError, "event_log: "),
    ],
)
def test_what_cannot_work_is_named(compiler, options, error, text):
    with pytest.raises(error, match=text):
        isojit.Client(compiler, **options)


@pytest.mark.parametrize(
    ("request_", "limits", "error", "reason", "trace"),
    [
        (b"raise", {}, isojit.CompilerError, "ValueError: out of registers \\udc80", "in scripted"),
        (b"exit", {}, isojit.CompilerError, "SystemExit: 3", "sys.exit"),
        (b"segfault", {}, isojit.Crashed, "SIGSEGV", "in scripted"),
        (b"hang", {"deadline": 0.5}, isojit.TimedOut, "deadline", ""),
        (b"spin", {"cpu_limit": 0.1}, isojit.TimedOut, "CPU", ""),
        (b"allocate", {"memory_limit": 200 << 20}, isojit.OutOfMemory, "limit", ""),
        (b"text", {}, isojit.CompilerError, "not str", ""),
        (b"from-a-thread", {}, isojit.CompilerError, "on that thread", ""),
    ],
)
def test_failures_are_typed_and_can_be_pickled(client, request_, limits, error, reason, trace):
    with pytest.raises(error) as raised:
        client.compile(request_, name="f", **limits)
    copy = pickle.loads(pickle.dumps(raised.value))
    assert type(copy) is error and str(copy) == str(raised.value) and str(copy).startswith("f: ")
    assert reason in copy.reason and trace in (copy.trace or "")
    assert (copy.name, copy.phase, copy.bundle) == ("f", "only", None)
    assert client.compile(b"echo next") == b"next"


def test_a_job_that_was_kept_cannot_be_used(client):
    client.compile(b"keep")
    with pytest.raises(isojit.CompilerError, match="until it returns"):
        client.compile(b"use-kept")


def test_queries_and_bailouts(client, caplog):
    def query(kind, question):
        if question == b"no":
            raise isojit.Bailout("not now")
        return {b"a": b"%d" % kind}[question]

    assert client.compile(b"query a", query=query) == b"1"
    for request, options, reason, permanent in [
        (b"query no", {"query": query}, "not now", False),
        (b"query b", {"query": query}, "KeyError", True),
        (b"query a", {"query": lambda *_: 3}, "TypeError", True),
        (b"query a", {}, "does not answer", True),
        (b"bail", {}, "too large", True),
    ]:
        copy = pickle.loads(pickle.dumps(client.submit(request, **options).exception()))
        assert isinstance(copy, isojit.Bailout) and reason in copy.reason
        assert copy.permanent == permanent
    assert "KeyError" in caplog.text


def test_events_and_lazy_values(client, caplog):
    heard = []

    def listen(event):
        heard.append(event)
        if event.kind == "success":
            qualified = event.node_types(qualified=True)
            heard.append((event.node_types(), qualified[0], event.infopoints()))
        if event.kind == "failure":
            heard.append(event.trace())

    def fails(_):
        raise ValueError("a bad listener")

    ticket = client.submit(b"lazy-query abc", listeners=[fails, listen], query=lambda _, it: it)
    assert ticket.result() == b"abc"
    *events, fetched = heard
    assert [it.kind for it in events] == ["queued", "started", "tier_finished", "success"]
    assert {it.id for it in events} == {ticket.id} and events[2].stage == "frontend"
    assert (events[3].node_count, events[3].figures) == (2, {"target_code_size": 3})
    assert fetched == (["Add", "lazily"], "test.Add", ["call"])
    with pytest.raises(isojit.Error, match="have returned"):
        events[3].node_types()
    summary = ticket.summary()
    assert summary.warnings == ["look"] and list(summary.phases) == ["only"]
    assert summary.wall_time > 0 and summary.peak_memory > 1 << 20

    client.submit(b"raise", listeners=[listen]).exception()
    assert heard[-2].failure == "error" and "in scripted" in heard[-1]
    client.compile(b"bad-supplier", listeners=[listen])
    assert "a bad listener" in caplog.text and "no such node" in caplog.text


def test_a_listener_cannot_wait_but_a_futures_callback_can(client):
    told = []

    def listen(_):
        with pytest.raises(isojit.Error) as raised:
            client.compile(b"echo")
        told.append(raised.value.kind)

    client.compile(b"echo", listeners=[listen])
    assert told == ["in_callback"] * 4
    first = running(client, b"spin")
    second = client.submit(b"echo")
    second.add_done_callback(
        lambda _: told.append(client.compile(b"query x", query=lambda *_: b"y"))
    )
    first.cancel()
    until(lambda: told[-1] == b"y")


def test_logs_output_and_the_event_log(tmp_path, caplog):
    printed, phases = [], []
    listeners = [lambda event: phases.append(event.phase)]
    log = tmp_path / "events"
    options = {"output": printed.append, "listeners": listeners, "events": ["phase"]}
    with isojit.Client(SCRIPTED, event_log=log, **options) as client:
        client.compile(b"print hello")
        until(lambda: b"".join(printed) == b"hello\n")
        client.submit(b"segfault").exception()
        until(lambda: any("SIGSEGV" in it.getMessage() for it in caplog.records))
    assert phases == ["only"] * 2
    assert (caplog.records[0].name, caplog.records[0].levelno) == ("isojit", logging.WARNING)
    assert json.loads(log.read_text().splitlines()[-1])["event"] == "failure"


def test_bundles_and_replay(tmp_path):
    with isojit.Client(SCRIPTED, diagnostics=tmp_path) as client:
        error = client.submit(b"raise").exception()
    files = {path.name: path.read_bytes() for path in error.bundle.iterdir()}
    assert files["attachment-1-input.txt"] == b"raise" and b"about to raise" in files["retry.log"]
    assert any(b'"Neg"' in content for content in files.values())
    heard = []
    assert isojit.replay(error.bundle, SCRIPTED, listeners=[heard.append]).outcome == "same_failure"
    assert heard[-1].kind == "failure"
    with pytest.raises(isojit.Error) as raised:
        isojit.replay(tmp_path, SCRIPTED)
    assert raised.value.kind == "damaged"


def test_the_sandbox():
    with isojit.Client(SCRIPTED, sandbox="required") as client:
        with pytest.raises(isojit.CompilerError, match="PermissionError") as raised:
            client.compile(b"read " + __file__.encode())
        assert "in scripted" in raised.value.trace
        assert client.compile(b"echo hi") == b"hi" and client.stats()["isolates_confined"] == 1


def test_tickets_are_futures():
    with isojit.Client(SCRIPTED, isolates=2) as client:
        stuck = running(client)
        tickets = [client.submit(b"query %d" % n, query=lambda _, it: it) for n in range(500)]
        done = concurrent.futures.as_completed(tickets, 60)
        assert sorted(int(ticket.result()) for ticket in done) == list(range(500))
        with pytest.raises(concurrent.futures.TimeoutError):
            stuck.result(0.01)
        assert stuck.cancel(kill=True) and stuck.cancel() and stuck.cancelled()
        assert not tickets[0].cancel()
        assert concurrent.futures.wait([stuck], 60).done == {stuck}
        with pytest.raises(concurrent.futures.CancelledError):
            stuck.result()
    assert threading.active_count() < 12


def test_await_and_its_cancel(client):
    async def main():
        stuck = running(client, b"spin")
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(stuck, 0.01)
        with pytest.raises(isojit.Crashed):
            await client.submit(b"segfault")
        assert stuck.cancelled()
        return await asyncio.gather(client.submit(b"echo a"), client.submit(b"echo b"))

    assert asyncio.run(main()) == [b"a", b"b"]


def test_ctrl_c_ends_a_wait_and_cancels_the_task(client):
    # A listener runs during the wait, so the GIL is free.
    interrupt = [lambda event: event.stage and os.kill(os.getpid(), signal.SIGINT)]
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        for _ in range(50):
            with pytest.raises(KeyboardInterrupt):
                client.compile(b"spin", listeners=interrupt)
    finally:
        signal.signal(signal.SIGINT, before)
    assert client.compile(b"echo next") == b"next"


def test_closing_cancels_and_a_collected_client_ends_its_isolate(client):
    ticket = running(client, b"spin")
    client.close()
    assert isinstance(ticket.exception(), isojit.Cancelled)
    with pytest.raises(isojit.Error, match="shut down"):
        client.compile(b"echo")
    pid = int(isojit.Client(SCRIPTED).submit(b"pid").result())
    until(lambda: gc.collect() >= 0 and not os.path.exists(f"/proc/{pid}"))


def test_a_task_runs_after_its_inputs_and_shares_their_failure(client):
    first = client.submit(b"echo one")
    assert client.compile(b"inputs", inputs=[first, b"two"]) == b"one,two"
    with pytest.raises(isojit.Crashed):
        client.compile(b"inputs", inputs=[client.submit(b"segfault")])
    with pytest.raises(TypeError, match="inputs"):
        client.submit(b"inputs", inputs=["text"])


def test_the_package_says_its_version():
    assert isojit.__version__ == importlib.metadata.version("isojit")
