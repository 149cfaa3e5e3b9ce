"""Whatever happens to a compiler or to the pool, the query goes on and the cluster stays up."""

import json
import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from cluster import FULLY, WAIT, descendants, heavy_query, one, open_files, proc, until
from conftest import Server

SUM = "select sum(i * 2 + 1) from generate_series(1, 1000) i"
HEAVY = heavy_query(1200)
threads = ThreadPoolExecutor()


def compiling(server, query=HEAVY, settings=None):
    """A session whose query waits for its code, the query's future, and the isolate at work."""
    session = server.connect({**FULLY, **WAIT, **(settings or {})})
    isolate = server.isolate("idle")
    idle = kib_written(isolate)
    result = threads.submit(one, session, query)
    until(lambda: kib_written(isolate) > idle + 4096)
    return session, result, isolate


def kib_written(pid):
    return int(re.search(r"RssAnon:\s+(\d+)", proc(pid, "status"))[1])


def assert_compiles(server, session):
    before = server.view()["compiled"]
    assert one(session, SUM) == 1002000
    assert server.view()["compiled"] == before + 1
    server.assert_no_restart()


@pytest.mark.parametrize("death", [signal.SIGABRT, signal.SIGKILL])
def test_a_crash_costs_one_log_line(server, death):
    session, result, isolate = compiling(server)
    os.kill(isolate, death)
    assert result.result() == 15
    [line] = server.complaints()
    assert "the query is interpreted" in line and death.name in line
    assert server.view()["failed"] == 1
    assert_compiles(server, session)


@pytest.mark.parametrize(
    ("setting", "value", "reason"),
    [("isojit.timeout", "200ms", "timed.out"), ("isojit.memory_limit", "16MB", "memory")],
)
def test_limits(server, setting, value, reason):
    session = server.connect({**FULLY, **WAIT, setting: value})
    with session.transaction():
        session.execute("declare c cursor for " + HEAVY)
        assert one(session, "fetch c") == 15
        until(lambda: server.pool()["killed_for_hosts"] + server.pool()["over_memory"])
        until(lambda: server.isolate("idle"))
    [line] = server.complaints()
    assert re.search(reason, line)
    assert_compiles(server, server.connect({**FULLY, **WAIT}))


def test_a_bundle_has_the_ir_before_and_after_inlining():
    with Server({"isojit.isolates": "1", "isojit.bundle_directory": "bundles"}) as server:
        _, result, isolate = compiling(server, heavy_query(100))
        os.kill(isolate, signal.SIGKILL)
        assert result.result() == 15
        [bundle] = (server.data / "bundles").iterdir()
        [before], [after] = bundle.glob("*-input.ll"), bundle.glob("*-optimised.ll")
        for function in ["int4mod", "int4eq", "float8mul"]:
            call = re.compile(rf"call .*@{function}\b")
            assert call.search(before.read_text()) and not call.search(after.read_text())
        [line] = server.complaints()
        assert bundle.name in server.log() and "second attempt" in line


def test_each_backend_logs_its_compilations_and_a_crashs_backtrace():
    with Server({"isojit.isolates": "1", "isojit.event_log_directory": "logs"}) as server:
        _, result, isolate = compiling(server, heavy_query(100))
        os.kill(isolate, signal.SIGSEGV)
        assert result.result() == 15
        assert_compiles(server, server.connect({**FULLY, **WAIT}))
        logs = [path.read_text().splitlines() for path in (server.data / "logs").iterdir()]
        endings = {event["event"]: event for log in logs for event in map(json.loads, log)}
        assert len(logs) == 2 and endings["started"]["via"] == "pool"
        assert "Its native backtrace" in endings["failure"]["stack_trace"]
        assert "InstCombinePass" in [name for name, _, _ in endings["success"]["phases"]]


def test_cancel_and_statement_timeout_do_not_wait_for_the_compiler(server):
    session, result, isolate = compiling(server)
    # So it could only be the cancel that ends the wait.
    os.kill(isolate, signal.SIGSTOP)
    session.cancel()
    with pytest.raises(psycopg.errors.QueryCanceled, match="user request"):
        result.result()
    until(lambda: not proc(isolate, "stat"))
    os.kill(server.isolate("idle"), signal.SIGSTOP)
    with pytest.raises(psycopg.errors.QueryCanceled, match="statement timeout"):
        session.execute("set statement_timeout = 300")
        session.execute(SUM)
    assert (server.view()["cancelled"], server.view()["failed"]) == (2, 0)
    assert server.complaints() == []


def test_a_terminated_backend_gives_its_isolate_back(server):
    session, result, _ = compiling(server)
    server.watcher.execute(f"select pg_terminate_backend({session.info.backend_pid})")
    with pytest.raises(psycopg.errors.AdminShutdown):
        result.result()
    assert_compiles(server, server.connect({**FULLY, **WAIT}))


@pytest.mark.parametrize("mode", [signal.SIGINT, signal.SIGQUIT, signal.SIGKILL])
def test_a_shutdown_waits_for_nobody_and_leaves_nobody(server, mode):
    _, result, isolate = compiling(server)
    everyone = descendants(server.postmaster.pid)
    os.kill(isolate, signal.SIGSTOP)
    server.stop(mode)
    with pytest.raises(psycopg.OperationalError):
        result.result()
    until(lambda: all(proc(pid, "cmdline") == "" for pid in everyone))
    assert "terminating any other active server processes" not in server.log()
    assert not (server.data / "pg_stat_tmp/isojit.sock").exists()


def test_a_killed_pool_comes_back_without_a_restart(server):
    session, result, _ = compiling(server)
    [pool] = server.processes("isojitd")
    os.kill(pool, signal.SIGKILL)
    assert result.result() == 15
    until(lambda: "the pool has ended" in server.log())
    server.isolate("idle")
    until(lambda: one(session, SUM) == 1002000 and server.view()["compiled"])
    server.assert_no_restart()


def test_a_missing_pool_is_logged_once_by_a_session(server):
    socket = server.data / "pg_stat_tmp/isojit.sock"
    socket.rename(server.data / "away")
    session = server.connect({**FULLY, **WAIT})
    assert [one(session, SUM) for _ in range(20)] == [1002000] * 20
    [line] = server.complaints()
    assert "isojit.sock" in line
    assert server.view()["failed"] == 20 and server.pool() is None
    (server.data / "away").rename(socket)
    until(lambda: one(session, SUM) == 1002000 and server.view()["compiled"])


def test_a_stopped_pool_holds_a_query_no_longer_than_the_timeout(server):
    [pool] = server.processes("isojitd")
    os.kill(pool, signal.SIGSTOP)
    assert one(server.connect({**FULLY, **WAIT, "isojit.timeout": "100ms"}), SUM) == 1002000
    assert one(server.connect(FULLY), SUM) == 1002000
    assert server.view()["cancelled"] == 2


def test_the_pool_comes_back_after_another_process_has_restarted_the_cluster(server):
    old = server.isolate("idle")
    os.kill(server.watcher.info.backend_pid, signal.SIGKILL)
    until(lambda: server.log().count("ready to accept connections") == 2)
    server.watcher = server.connect({"jit": "off"})
    assert server.isolate("idle") != old
    assert one(server.connect({**FULLY, **WAIT}), SUM) == 1002000
    assert server.view()["compiled"] == 1
    assert server.log().count("terminated by signal") == 1


def test_the_pool_has_none_of_the_servers_memory_or_descriptors(server):
    [pool] = server.processes("isojitd")
    isolate = server.isolate("idle")
    assert "SYSV" in proc(server.postmaster.pid, "maps")
    # Pipes and sockets, whose names are unique.
    servers = {it for it in open_files(server.postmaster.pid) if ":[" in it and "anon" not in it}
    assert servers
    for pid in [pool, isolate]:
        maps, files = proc(pid, "maps"), open_files(pid)
        assert maps and "SYSV" not in maps
        assert files and not files & servers
