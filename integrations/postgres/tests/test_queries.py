"""What a query, a session and an administrator see."""

from pathlib import Path

import psycopg
import pytest
from cluster import (
    ALL_AS_CODE,
    ALWAYS,
    ISOJIT,
    WAIT,
    Cluster,
    children,
    heavy_query,
    listed,
    one,
    pg_config,
    proc,
    until,
)
from conftest import SUM, Server

HOT = "select sum(i * 2 + 1) from generate_series(1, 300000) i"


def test_by_default_only_what_is_hot_is_compiled_and_then_everyone_has_it(server):
    session = server.connect()
    assert [one(session, SUM) for _ in range(20)] == [1002000] * 20
    assert server.view()["submitted"] == 0 and server.view()["interpreted_cold"] == 20
    assert one(session, HOT) == 90000600000
    until(lambda: server.view()["compiled"])
    server.watcher.execute("create database other")
    server.watcher.execute("select pg_stat_isojit_reset()")
    other = server.connect(database="other")
    assert one(other, "select sum(n * 3 + 7) from generate_series(1, 1000) n") == 1508500
    assert (server.view()["hits"], server.view()["submitted"]) == (1, 0)


def test_many_small_partitions_are_as_hot_as_one_table(server):
    server.watcher.execute("create table t (i int) partition by hash (i)")
    for part in range(200):
        server.watcher.execute(
            f"create table t{part} partition of t for values with (modulus 200, remainder {part})"
        )
    server.watcher.execute("insert into t select generate_series(1, 200000)")
    session = server.connect({"max_parallel_workers_per_gather": "0"})
    assert one(session, "select count(*) from t where i % 1000 = 0") == 200
    until(lambda: server.view()["compiled"])
    assert server.view()["submitted"] <= 2


@pytest.mark.parametrize(
    "setting",
    [
        {"jit": "off"},
        {"jit_above_cost": "100000"},
        {"jit_above_cost": "-1"},
        {"jit_expressions": "off"},
    ],
)
def test_the_servers_settings_keep_their_meaning(server, setting):
    assert one(server.connect(setting), HOT) == 90000600000
    assert (server.view()["submitted"], server.view()["interpreted_cold"]) == (0, 0)


def test_only_a_query_that_passes_the_cost_waits(server):
    assert one(server.connect(WAIT), SUM) == 1002000 and server.view()["submitted"] == 0
    assert one(server.connect(ALL_AS_CODE), SUM) == 1002000 and server.view()["compiled"] == 3


def test_a_cursor_changes_to_code_and_keeps_it_through_evictions():
    with Server({"isojit.store_size": "64kB"}) as server:
        session = server.connect(ALWAYS)
        with session.transaction():
            session.execute("declare c cursor for select i * 2 from generate_series(1, 400000) i")
            session.execute("move 150000 c")
            until(lambda: server.view()["compiled"])
            session.execute("move 10000 c")
            assert server.view()["hits"] == 1
            server.watcher.execute("select isojit_empty_store()")
            session.execute("set isojit.wait = on")
            # More than the store and the backend's copies hold.
            for zeros in range(300):
                one(
                    session,
                    f"select {'0, ' * (zeros % 20)} i {', i' * (zeros // 20)} from generate_series(1, 1) i",
                )
            assert one(session, "fetch c") == 320002
        view = server.view()
        assert view["evictions"] > 200 and 0 < view["store_used"] <= view["store_size"] == 64 << 10


def test_errors_in_code_are_the_usual_ones(server):
    session = server.connect(ALL_AS_CODE)
    with pytest.raises(psycopg.errors.DivisionByZero) as raised:
        session.execute("select 1 / (i - 5) from generate_series(1, 9) i")
    assert raised.value.diag.source_function == "int4div" and server.view()["hits"] == 3


def test_parallel_workers_use_the_same_code(server):
    server.watcher.execute("create table t as select i from generate_series(1, 100000) i")
    costs = ["parallel_setup_cost", "parallel_tuple_cost", "min_parallel_table_scan_size"]
    settings = ALL_AS_CODE | dict.fromkeys(costs, "0") | {"parallel_leader_participation": "off"}
    assert one(server.connect(settings), "select count(*) from t where i % 2 = 0") == 50000
    assert server.view()["hits"] > server.view()["compiled"] == server.view()["submitted"] > 0


def test_explain_analyze_counts_expressions_also_of_parallel_workers(server):
    server.watcher.execute("create table t as select i from generate_series(1, 100000) i")
    query = "select count(*) from t where i % 2 = 0"

    def counts(settings):
        [plan] = one(server.connect(settings), f"explain (analyze, format json) {query}")
        return plan["Expressions Run as Code"], plan["Expressions Interpreted"]

    costs = ["parallel_setup_cost", "parallel_tuple_cost", "min_parallel_table_scan_size"]
    serial = counts(ALL_AS_CODE)
    assert serial == (3, 0) and counts({}) == (2, 1)
    in_workers = dict.fromkeys(costs, "0") | {"parallel_leader_participation": "off"}
    before = server.view()["hits"]
    assert counts(ALL_AS_CODE | in_workers) == (server.view()["hits"] - before, 0) > serial
    plain = [
        server.connect(it).execute(f"explain {query}").fetchall() for it in [{}, {"jit": "off"}]
    ]
    assert plain[0] == plain[1]


def test_an_extension_in_cpp_catches_its_own_exception(server):
    server.add_function("is_locale(name) returns bool strict", "catches.cpp")
    query = "select count(*) from unnest('{C,nowhere,POSIX}'::name[]) n where is_locale(n)"
    assert one(server.connect(ALL_AS_CODE), query) == 2
    server.assert_no_restart()


@pytest.mark.parametrize(
    ("extensions", "columns"),
    [
        (
            "hstore citext isn btree_gist cube",
            "hstore('k', i::text) -> 'k', ('A' || i)::citext = 'a7', (i <-> 5), isn_weak(), cube_dim(cube(i::float8))",
        ),
        (
            "postgis",
            "st_area(st_buffer(st_point(i, i), 2)), st_x(st_point(i, 1)), st_astext(st_makeline(st_point(0, 0), st_point(i, 2))), st_point(i, i) && st_makeenvelope(0, 0, 4, 4)",
        ),
    ],
)
def test_other_extensions_functions(server, extensions, columns):
    for name in extensions.split():
        if not (pg_config("--sharedir") / f"extension/{name}.control").exists():
            pytest.skip(f"{name} is not installed")
        server.watcher.execute(f"create extension {name}")
    query = f"select {columns} from generate_series(1, 9) i"
    assert (
        server.connect(ALL_AS_CODE).execute(query).fetchall()
        == server.watcher.execute(query).fetchall()
    )
    assert server.view()["hits"] > 0 and server.view()["failed"] == 0


def test_an_expression_that_is_too_large_is_interpreted_and_counted(server):
    assert one(server.connect(ALL_AS_CODE), heavy_query(400)) == 15
    assert server.view()["interpreted_too_large"] == 1


def test_a_backend_has_no_llvm_no_thread_and_no_child(server):
    session = server.connect(ALL_AS_CODE)
    assert one(session, SUM) == 1002000
    pid = session.info.backend_pid
    maps = proc(pid, "maps")
    assert "LLVM" not in maps and " rwx" not in maps and "isojit.so" in maps
    assert (len(listed(pid, "task")), children(pid)) == (1, [])


def test_only_those_allowed_see_shapes_or_change_anything(server):
    one(server.connect(ALL_AS_CODE), "select random() + 987654321")
    server.watcher.execute("create role anyone; create role reader in role pg_read_all_stats")
    anyone, reader = (server.connect({"role": role, "jit": "off"}) for role in ["anyone", "reader"])
    assert one(anyone, "select compiled from pg_stat_isojit") == 1
    [row] = reader.execute("select state, uses, code_bytes > 0, failure from pg_stat_isojit_shapes")
    assert row == ("compiled", 1, True, None)
    for session, query in [
        (anyone, "table pg_stat_isojit_shapes"),
        (anyone, "select pg_stat_isojit_pool()"),
        (reader, "select pg_stat_isojit_reset()"),
        (reader, "select isojit_empty_store()"),
    ]:
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            session.execute(query)


def test_emptying_the_store_reaches_the_copies_of_backends(server):
    session = server.connect(ALL_AS_CODE)
    one(session, SUM)
    server.watcher.execute("select isojit_empty_store()")
    assert (server.view()["shapes"], server.view()["code_bytes"]) == (0, 0)
    assert one(session, SUM) == 1002000 and server.view()["compiled"] == 6


def released_names(release):
    lines = (
        (Path(__file__).parents[3] / f"tests/compat/{release}/names.txt").read_text().splitlines()
    )
    return {heading: rest.split() for heading, _, rest in (it.partition(": ") for it in lines)}


def test_the_extension_of_an_earlier_release_works_and_can_be_updated(server):
    server.watcher.execute("drop extension isojit; create extension isojit version '1.0'")
    server.watcher.execute("create view mine as select compiled from pg_stat_isojit")
    first, added = released_names("0.2"), released_names("0.3")
    assert list(server.view()) == first["pg_stat_isojit"]
    server.watcher.execute("alter extension isojit update")
    assert list(server.view()) == first["pg_stat_isojit"] + added["pg_stat_isojit"]
    shapes = server.watcher.execute("table pg_stat_isojit_shapes")
    assert [column.name for column in shapes.description] == added["pg_stat_isojit_shapes"]
    assert one(server.watcher, "table mine") == 0
    settings = one(server.watcher, "select array_agg(name) from pg_settings")
    assert {*first["postgres-settings"], *added["postgres-settings"]} <= set(settings)


def test_without_preloading_queries_are_interpreted_and_the_log_says_why():
    with Cluster({"jit_provider": "isojit", "jit": "on"}) as cluster:
        session = cluster.connect(ALWAYS)
        assert [one(session, SUM), one(session, SUM)] == [1002000] * 2
        assert cluster.log().count("isojit is not in shared_preload_libraries") == 1
        session.execute("create extension isojit")
        with pytest.raises(psycopg.Error, match="shared_preload_libraries"):
            session.execute("table pg_stat_isojit")


def test_single_user_mode_interprets_and_says_why():
    with Cluster({**ISOJIT, "jit": "on"}) as cluster:
        cluster.stop()
        command = f'echo \'{SUM}\' | "$0" --single -D "$1" postgres 2>&1'
        output = cluster.run(["sh", "-c", command, cluster.programs / "postgres", cluster.data])
        assert "1002000" in output and output.count("single-user mode has no background") == 1


@pytest.mark.parametrize(
    ("setting", "words"),
    [({"jit_provider": "llvmjit"}, "jit_provider is not"), ({"jit": "off"}, "until jit is on")],
)
def test_the_log_says_what_is_missing_from_the_set_up(setting, words):
    with Cluster(ISOJIT | setting) as cluster:
        assert one(cluster.connect(), HOT) == 90000600000 and words in cluster.log()
