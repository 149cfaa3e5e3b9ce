"""Queries give what the interpreter gives, and use compiled code."""

import os
import signal
from pathlib import Path

import psycopg
import pytest
from cluster import ALWAYS, FULLY, WAIT, Cluster, children, heavy_query, kib, one, proc, until
from conftest import Server

SUM = "select sum(i * 2 + 1) from generate_series(1, 1000) i"


@pytest.mark.parametrize("inline", ["0", "-1"])
@pytest.mark.parametrize("optimise", ["0", "-1"])
def test_explain_shows_the_compilers_times(server, inline, optimise):
    costs = {"jit_inline_above_cost": inline, "jit_optimize_above_cost": optimise}
    session = server.connect({**ALWAYS, **WAIT, **costs})
    assert one(session, SUM) == 1002000
    times = one(session, "explain (analyze, format json) " + SUM)[0]["JIT"]["Timing"]
    assert (times["Inlining"] > 0) == (inline == "0")
    assert times["Optimization"] > 0 and times["Emission"] > 0
    view = server.view()
    assert (view["submitted"], view["compiled"], view["failed"]) == (2, 2, 0)
    assert view["compile_time"] > 0 and view["code_bytes"] == 0
    assert children(session.info.backend_pid) == []
    assert server.pool()["isolates"][0]["confined"]
    assert server.complaints() == []


def test_a_cursor_is_interpreted_until_its_code_arrives(server):
    session = server.connect(FULLY)
    isolate = server.isolate("idle")
    os.kill(isolate, signal.SIGSTOP)
    rows = iter(range(1, 10**9))
    with session.transaction():
        session.execute("declare c cursor for select generate_series(1, 1000000000) * 3")

        def fetch():
            assert one(session, "fetch c") == next(rows) * 3
            return server.view()["compiled"]

        assert [fetch() for _ in range(5)] == [0] * 5
        os.kill(isolate, signal.SIGCONT)
        until(fetch)
        assert [fetch() for _ in range(5)] == [1] * 5
        assert server.view()["code_bytes"] > 0
    assert server.view()["code_bytes"] == 0


def test_a_query_that_ends_first_cancels_its_compilation(server):
    assert one(server.connect(FULLY), heavy_query(600)) == 15
    view = server.view()
    assert (view["cancelled"], view["compiled"], view["failed"]) == (1, 0, 0)
    assert one(server.connect({**FULLY, **WAIT}), SUM) == 1002000
    assert server.complaints() == []


def test_errors_in_compiled_code_are_the_usual_ones_and_free_it(server):
    session = server.connect({**FULLY, **WAIT})
    with pytest.raises(psycopg.errors.DivisionByZero):
        session.execute("select 1 / (i - 500) from generate_series(1, 1000) i")
    with pytest.raises(psycopg.errors.NumericValueOutOfRange, match="integer out of range"):
        session.execute("select i * 1000000 * i from generate_series(1, 1000) i")
    session.execute("""do $$ begin for n in 1..5 loop
        begin perform sum(1 / (i - n)) from generate_series(1, 9) i; raise 'no error';
        exception when division_by_zero then null; end;
    end loop; end $$""")
    view = server.view()
    assert (view["compiled"], view["failed"], view["code_bytes"]) == (7, 0, 0)


def test_parallel_workers_compile_too(server):
    server.watcher.execute("create table t as select generate_series(1, 100000) i")
    costs = {"parallel_setup_cost": "0", "parallel_tuple_cost": "0"}
    session = server.connect({**FULLY, **WAIT, **costs, "min_parallel_table_scan_size": "0"})
    session.execute("set parallel_leader_participation = off")
    query = "select sum(i::bigint * 3) from t"
    assert one(session, query) == 15000150000
    plan = one(session, "explain (analyze, verbose, format json) " + query)[0]["Plan"]
    workers = plan["Plans"][0]["Plans"][0]["Workers"]
    assert [worker["JIT"]["Timing"]["Emission"] > 0 for worker in workers] == [True, True]
    assert (server.view()["compiled"], server.view()["failed"]) == (6, 0)


@pytest.mark.parametrize("settings", [ALWAYS, FULLY])
def test_other_extensions_functions(server, settings):
    for name in ["hstore", "citext", "isn", "btree_gist", "cube"]:
        server.watcher.execute(f"create extension {name}")
    query = """select hstore('k', i::text) -> 'k', ('A' || i)::citext = 'a7', (i <-> 5),
        isn_weak(), cube_dim(cube(i::float8)) from generate_series(1, 9) i"""
    expected = server.watcher.execute(query).fetchall()
    assert server.connect({**settings, **WAIT}).execute(query).fetchall() == expected
    assert (server.view()["compiled"], server.view()["failed"]) == (1, 0)


def test_expressions_made_in_mid_query_get_a_module_of_their_own(server):
    session = server.connect({**ALWAYS, **WAIT, "work_mem": "64kB", "enable_sort": "off"})
    spills = "select count(*) from (select sum(i) from generate_series(1, 50000) i group by i) s"
    assert one(session, spills) == 50000
    assert server.view()["compiled"] >= 2 and server.view()["failed"] == 0


def test_a_backend_does_not_grow(server):
    session = server.connect({**ALWAYS, **WAIT, "jit_inline_above_cost": "0"})
    pid = session.info.backend_pid

    def size_after(queries):
        for _ in range(queries):
            session.execute(SUM)
        return kib(pid, "status", "RssAnon"), proc(pid, "maps").count("\n")

    memory, mappings = size_after(210)
    later_memory, later_mappings = size_after(404)
    assert later_memory < memory + 1024 and later_mappings <= mappings + 4
    assert server.view()["compiled"] == 614


def test_the_view_can_be_reset_only_by_those_allowed(server):
    one(server.connect({**ALWAYS, **WAIT}), SUM)
    server.watcher.execute("create role plain; set role plain")
    before = server.view()
    assert before["compiled"] == 1
    for function in ["pg_stat_isojit_reset", "pg_stat_isojit_pool"]:
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            server.watcher.execute(f"select {function}()")
    server.watcher.execute("reset role; select pg_stat_isojit_reset()")
    assert server.view()["compiled"] == 0 and server.view()["stats_reset"] > before["stats_reset"]


def test_a_reload_resizes_the_pool(server):
    server.watcher.execute("alter system set isojit.isolates = 3")
    server.watcher.execute("select pg_reload_conf()")
    until(lambda: (server.pool() or {}).get("capacity") == 3)
    assert one(server.connect({**ALWAYS, **WAIT}), SUM) == 1002000
    assert server.view()["compiled"] == 1


def test_without_preloading_queries_are_interpreted_and_the_log_says_why():
    with Cluster({"jit_provider": "isojit"}) as cluster:
        session = cluster.connect(ALWAYS)
        assert [one(session, SUM), one(session, SUM)] == [1002000] * 2
        assert cluster.log().count("the library was not preloaded") == 1
        session.execute("create extension isojit")
        with pytest.raises(psycopg.Error, match="shared_preload_libraries"):
            session.execute("table pg_stat_isojit")


def test_preloading_alone_leaves_the_stock_provider_working():
    with Server({"jit_provider": "llvmjit"}) as server:
        plan = one(server.connect(FULLY), "explain (analyze, format json) " + SUM)[0]
        assert plan["JIT"]["Timing"]["Emission"] > 0 and server.view()["submitted"] == 0


def test_released_settings_and_columns_are_still_there(server):
    lines = (Path(__file__).parents[3] / "tests/compat/0.2/names.txt").read_text().splitlines()
    names = {heading: rest.split() for heading, _, rest in (it.partition(": ") for it in lines)}
    settings = one(server.connect({}), "select array_agg(name) from pg_settings")
    assert set(names["postgres-settings"]) <= set(settings)
    assert list(server.view())[: len(names["pg_stat_isojit"])] == names["pg_stat_isojit"]
