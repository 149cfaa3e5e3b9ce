"""Whatever happens to a compiler or to the worker, the query goes on and the cluster stays up."""

import ctypes
import json
import os
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from cluster import (
    ALL_AS_CODE,
    ISOJIT,
    Cluster,
    descendants,
    heavy_query,
    one,
    open_files,
    pg_config,
    proc,
    until,
)
from conftest import SUM, Server

HEAVY = heavy_query(60)
PR_SET_MDWE, PR_GET_MDWE = 65, 66
threads = ThreadPoolExecutor()


def compiling(server):
    """A session whose query waits for its code, the query's future, and the isolate, which is stopped."""
    session = server.connect(ALL_AS_CODE)
    isolate = server.isolate("idle")
    # That leaves the heavy shape as the first to be compiled.
    one(session, "select * from generate_series(1, 2)")
    idle = cpu_ticks(isolate)
    result = threads.submit(one, session, HEAVY)
    # By then it has begun the task, which takes it many times as long.
    until(lambda: cpu_ticks(isolate) > idle + 3)
    os.kill(isolate, signal.SIGSTOP)
    return session, result, isolate


def cpu_ticks(pid):
    return sum(map(int, proc(pid, "stat").rpartition(") ")[2].split()[11:13]))


def end(isolate, death):
    os.kill(isolate, death)
    if death != signal.SIGKILL:
        os.kill(isolate, signal.SIGCONT)


def assert_compiles(server, session):
    def runs_as_code():
        before = server.view()["hits"]
        assert one(session, SUM) == 1002000
        return server.view()["hits"] == before + 4

    until(runs_as_code)
    server.assert_no_restart()


@pytest.mark.parametrize("death", [signal.SIGABRT, signal.SIGKILL])
def test_a_crash_costs_one_log_line_and_is_not_tried_in_a_loop(server, death):
    session, result, isolate = compiling(server)
    end(isolate, death)
    assert [result.result(), one(session, HEAVY), one(session, HEAVY)] == [15] * 3
    [line] = server.complaints()
    assert "is interpreted" in line and death.name in line
    assert (server.view()["failed"], server.view()["interpreted_failed"]) == (1, 3)
    assert death.name in one(
        server.watcher, "select failure from pg_stat_isojit_shapes where state = 'failed'"
    )
    assert_compiles(server, session)


@pytest.mark.parametrize(
    ("setting", "value", "reason"),
    [("isojit.timeout", "50ms", "timed.out"), ("isojit.memory_limit", "1MB", "memory")],
)
def test_limits(server, setting, value, reason):
    server.isolate("idle")
    assert one(server.connect({**ALL_AS_CODE, setting: value}), HEAVY) == 15
    assert re.search(reason, until(server.complaints)[0])
    assert_compiles(server, server.connect(ALL_AS_CODE))


def test_failures_that_repeat_are_logged_with_a_count_and_leave_only_the_newest_bundles():
    with Server({"isojit.bundle_directory": "bundles"}) as server:
        (server.data / "bundles").mkdir(mode=0o777)
        (server.data / "bundles").chmod(0o777)
        (server.data / "bundles/1-mine").write_text("")
        session = server.connect({**ALL_AS_CODE, "isojit.memory_limit": "1MB"})
        columns = iter(range(10, 100))

        def fail_again():
            one(session, heavy_query(next(columns)))
            return server.view()["failed"] >= 20 and "were not logged" in server.log()

        until(fail_again)
        assert len(server.complaints()) < server.view()["failed"]
        names = {path.name for path in (server.data / "bundles").iterdir()}
        assert len(names) == 17 and "1-mine" in names


def test_a_crash_leaves_a_bundle_with_the_ir_before_and_after_inlining_and_an_event_log():
    settings = {"isojit.bundle_directory": "bundles", "isojit.event_log_directory": "logs"}
    with Server(settings) as server:
        _, result, isolate = compiling(server)
        end(isolate, signal.SIGSEGV)
        assert result.result() == 15
        [bundle] = (server.data / "bundles").iterdir()
        [before], [after] = bundle.glob("*-input.ll"), bundle.glob("*-optimised.ll")
        has_bitcode = (pg_config("--pkglibdir") / "bitcode/postgres.index.bc").exists()
        for function in ["int4mod", "int4eq", "float8mul"]:
            assert f"@{function}" in before.read_text()
            assert bool(re.search(rf"call .*@{function}\b", after.read_text())) != has_bitcode
        [line] = server.complaints()
        assert bundle.name in line and "second attempt" in line
        [log] = (server.data / "logs").iterdir()
        until(lambda: log.read_text().count('"success"') == 3)
        endings = {event["event"]: event for event in map(json.loads, log.read_text().splitlines())}
        assert "Its native backtrace" in endings["failure"]["stack_trace"]


def test_cancel_and_statement_timeout_do_not_wait_for_the_compiler(server):
    session, result, isolate = compiling(server)
    session.cancel()
    with pytest.raises(psycopg.errors.QueryCanceled, match="user request"):
        result.result()
    with pytest.raises(psycopg.errors.QueryCanceled, match="statement timeout"):
        session.execute("set statement_timeout = 300")
        session.execute(SUM)
    # The compilations outlive the queries that asked for them.
    os.kill(isolate, signal.SIGCONT)
    until(lambda: server.view()["compiled"] == server.view()["submitted"] > 0)
    assert server.complaints() == []


def test_a_stopped_backend_holds_nobody_up(server):
    session, _, isolate = compiling(server)
    os.kill(session.info.backend_pid, signal.SIGSTOP)
    os.kill(isolate, signal.SIGCONT)
    assert one(server.connect(ALL_AS_CODE), HEAVY) == 15 and server.view()["failed"] == 0
    os.kill(session.info.backend_pid, signal.SIGCONT)


@pytest.mark.parametrize("mode", [signal.SIGINT, signal.SIGQUIT, signal.SIGKILL])
def test_a_shutdown_waits_for_nobody_and_leaves_nobody(server, mode):
    _, result, _ = compiling(server)
    everyone = descendants(server.postmaster.pid)
    server.stop(mode)
    with pytest.raises(psycopg.OperationalError):
        result.result()
    until(lambda: all(proc(pid, "cmdline") == "" for pid in everyone))
    assert "terminating any other active server processes" not in server.log()
    assert not (server.data / "pg_stat_tmp/isojit.sock").exists()


def test_an_ended_worker_comes_back_with_its_store_and_without_a_restart(server):
    one(server.connect(ALL_AS_CODE), SUM)
    session, result, _ = compiling(server)
    os.kill(server.worker(), signal.SIGTERM)
    assert result.result() == 15
    server.isolate("idle")
    before = server.view()
    assert one(session, SUM) == 1002000 and before["cancelled"] >= 1
    assert (server.view()["submitted"], server.view()["hits"]) == (
        before["submitted"],
        before["hits"] + 4,
    )
    server.assert_no_restart()


def test_a_stopped_worker_holds_only_those_who_wait_and_no_longer_than_the_timeout(server):
    worker = server.worker()
    os.kill(worker, signal.SIGSTOP)
    assert one(server.connect({**ALL_AS_CODE, "isojit.timeout": "100ms"}), SUM) == 1002000
    assert (
        one(server.connect(), "select sum(i + 1) from generate_series(1, 999999) i") == 500000499999
    )
    with pytest.raises(psycopg.errors.QueryCanceled):
        server.connect({"statement_timeout": "50"}).execute("select pg_stat_isojit_pool()")
    os.kill(worker, signal.SIGCONT)


def test_a_reload_that_changes_the_compilers_fails_no_compilation(server):
    _, result, isolate = compiling(server)
    server.watcher.execute("alter system set isojit.isolates = 3")
    server.watcher.execute("alter system set isojit.sandbox = off")
    server.watcher.execute("select pg_reload_conf()")
    other = threads.submit(one, server.connect(ALL_AS_CODE), SUM)
    until(lambda: 'isojit.sandbox" changed' in server.log() and server.view()["submitted"] == 3)
    os.kill(isolate, signal.SIGCONT)
    assert (result.result(), other.result()) == (15, 1002000)
    until(lambda: server.pool()["capacity"] == 3)
    assert server.view()["failed"] == server.view()["cancelled"] == 0


def test_everything_comes_back_after_another_process_has_restarted_the_cluster(server):
    one(server.connect(ALL_AS_CODE), SUM)
    os.kill(server.watcher.info.backend_pid, signal.SIGKILL)
    until(lambda: server.log().count("ready to accept connections") == 2)
    server.watcher = server.connect({"jit": "off"})
    server.isolate("idle")
    assert one(server.connect(ALL_AS_CODE), SUM) == 1002000
    assert server.view()["compiled"] == 3
    assert server.log().count("terminated by signal") == 1


def test_without_its_llvm_the_server_starts_and_interprets_and_says_so_once(tmp_path, monkeypatch):
    needed = subprocess.check_output(
        ["ldd", pg_config("--pkglibdir") / "isojit-postgres"], text=True
    )
    with Cluster({}) as libraries:
        (libraries.folder / re.search(r"libLLVM\S+", needed)[0]).write_text(
            "an update has gone wrong"
        )
        monkeypatch.setenv("LD_LIBRARY_PATH", str(libraries.folder))
        with Server() as server:
            session = server.connect(ALL_AS_CODE)
            until(lambda: one(session, SUM) == 1002000 and server.view()["failed"] >= 2)
            [line] = server.complaints()
            assert "queries are interpreted" in line and "libLLVM" in server.log()
            assert server.view()["hits"] == 0 < server.view()["interpreted_unavailable"]


def test_a_system_that_forbids_executable_memory_gets_the_interpreter():
    if ctypes.CDLL(None).prctl(PR_GET_MDWE, 0, 0, 0, 0) < 0:
        pytest.skip("this kernel cannot forbid executable memory")
    with Cluster({**ISOJIT, "jit": "on"}) as cluster:
        cluster.stop()
        cluster.start(PR_SET_MDWE, 1)
        cluster.connect({"jit": "off"}).execute("create extension isojit")
        until(lambda: one(cluster.connect({"jit": "off"}), "select pg_stat_isojit_pool()"))
        assert [one(cluster.connect(ALL_AS_CODE), SUM) for _ in range(3)] == [1002000] * 3
        assert cluster.log().count("forbids executable memory") == 1


def test_a_compiler_is_confined_runs_last_and_has_nothing_of_the_servers(server):
    isolate = server.isolate("idle")
    assert (
        server.pool()["isolates"][0]["confined"] and os.sched_getscheduler(isolate) == os.SCHED_IDLE
    )
    assert proc(isolate, "autogroup") == "" or until(
        lambda: server.pool() and proc(isolate, "autogroup").endswith("nice 19\n")
    )
    assert "SYSV" in proc(server.postmaster.pid, "maps")
    # Pipes and sockets, whose names are unique.
    servers = {it for it in open_files(server.postmaster.pid) if ":[" in it and "anon" not in it}
    maps, files = proc(isolate, "maps"), open_files(isolate)
    assert servers and maps and "SYSV" not in maps
    assert files and not files & servers
