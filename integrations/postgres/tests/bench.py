"""Compares isojit, and the stock provider, with `jit = off`.

Each contender is a server with a copy of the same data. They differ only in the lines that choose
the provider. In a round each runs once, in shuffled order, and a figure is the median of the
rounds' ratios to `jit = off`.
"""

import argparse
import contextlib
import random
import re
import statistics
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TypeVar

import tpch
from cluster import ISOJIT, Cluster, Connection, descendants, kib, one, pg_config, until

T = TypeVar("T")
Servers = Mapping[str, Cluster]
Ratios = dict[str, float]

BASELINE = "off"
PROVIDERS = {BASELINE: {"jit": "off"}, "isojit": {**ISOJIT, "jit": "on"}, "stock": {"jit": "on"}}
# So that TPC-H is in memory.
COMMON = {
    "shared_buffers": "1GB",
    "work_mem": "64MB",
    "max_connections": "120",
    "autovacuum": "off",
}
SERIAL = {"max_parallel_workers_per_gather": "0"}
LOOK_UP = "select abalance from pgbench_accounts where aid = 4711"
LOOP = """do $$ declare total bigint := 0; balance int; begin
    for i in 1..5000 loop
        select abalance + 1 into balance from pgbench_accounts where aid = i and bid > 0;
        total := total + balance * 2;
    end loop; end $$"""
chance = random.Random(1)


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def time_query(query: str, times: int, session: Connection) -> float:
    return timed(lambda: [session.execute(query.encode()) for _ in range(times)]) / times


def take_turns(contenders: Mapping[str, T], measure: Callable[[T], float]) -> dict[str, float]:
    return {
        name: measure(contenders[name]) for name in chance.sample(list(contenders), len(contenders))
    }


def ratios_of(rounds: list[dict[str, float]]) -> Ratios:
    ratios = {
        name: statistics.median(it[name] / it[BASELINE] for it in rounds) for name in rounds[0]
    }
    return ratios | {BASELINE: statistics.median(it[BASELINE] for it in rounds)}


def compare(contenders: Mapping[str, T], measure: Callable[[T], float], rounds: int) -> Ratios:
    return ratios_of([take_turns(contenders, measure) for _ in range(rounds)])


def show(what: str, ratios: Ratios, unit: str = "ms", scale: float = 1000) -> None:
    others = "".join(
        f" {ratios[name]:.3f} |" for name in PROVIDERS if name != BASELINE and name in ratios
    )
    print(f"| {what} | {ratios[BASELINE] * scale:.4g} {unit} |{others}", flush=True)


def geometric_mean(rows: list[Ratios]) -> Ratios:
    return {name: statistics.geometric_mean(row[name] for row in rows) for name in rows[0]}


def connect(servers: Servers, settings: Mapping[str, str]) -> dict[str, Connection]:
    return {name: server.connect(settings) for name, server in servers.items()}


def await_compilers(session: Connection) -> None:
    until(
        lambda: one(session, "select submitted = compiled + failed + cancelled from pg_stat_isojit")
    )


def warm_tpch(servers: Servers, rounds: int) -> None:
    sessions = connect(servers, SERIAL)
    queries = tpch.queries()
    for number, query in queries.items():
        rows = [it.execute(query.encode()).fetchall() for it in sessions.values()]
        assert all(it == rows[0] for it in rows), f"query {number} has other rows"
        time_query(query, 2, sessions["isojit"])
    await_compilers(sessions["isojit"])
    found = {
        n: compare(sessions, partial(time_query, query, 1), rounds) for n, query in queries.items()
    }
    for number, ratios in found.items():
        show(f"TPC-H query {number}", ratios)
    show("TPC-H: the geometric mean", geometric_mean(list(found.values())))
    worst = {name: max(it[name] for it in found.values()) for name in sessions}
    show(
        "TPC-H: the worst query",
        worst | {BASELINE: max(found.values(), key=lambda it: it["isojit"])[BASELINE]},
    )


def first_pass(servers: Servers, rounds: int) -> None:
    queries = tpch.queries()
    for title, settings in [("serial", SERIAL), ("with parallel workers", {})]:
        sessions = connect(servers, settings)
        times: dict[int, list[dict[str, float]]] = {number: [] for number in queries}
        for _ in range(rounds):
            await_compilers(sessions["isojit"])
            sessions["isojit"].execute("select isojit_empty_store()")
            # A whole pass is one turn, or compilers would work through the others' turns.
            passes = {}
            for name in chance.sample(list(sessions), len(sessions)):
                passes[name] = {n: time_query(it, 1, sessions[name]) for n, it in queries.items()}
                await_compilers(sessions["isojit"])
            for number in queries:
                times[number].append({name: it[number] for name, it in passes.items()})
        mean = geometric_mean([ratios_of(it) for it in times.values()])
        show(f"TPC-H from an empty store, {title}", mean)


def never_hot(servers: Servers, rounds: int) -> None:
    sessions = connect(servers, {})
    partitions, overestimated = (
        (Path(__file__).parent / "never-hot.sql").read_text().splitlines()[1:]
    )
    for title, query, times in [
        ("A query over 1,000 partitions", partitions, 1),
        ("A query that the planner overestimates", overestimated, 10),
        ("A look-up by key", LOOK_UP, 200),
        ("A PL/pgSQL loop", LOOP, 1),
    ]:
        # The stock provider takes a minute over the first.
        few = {name: it for name, it in sessions.items() if name != "stock"}
        ratios = compare(few, partial(time_query, query, times), 20 * rounds)
        show(title, compare(sessions, partial(time_query, query, times), 1) | ratios)


def pgbench(server: Cluster, *options: str) -> str:
    where = ["--host", str(server.folder), "--username", "postgres"]
    return server.run([server.programs / "pgbench", *where, *options, "postgres"])


def time_transaction(options: list[str], server: Cluster) -> float:
    [rate] = re.findall(
        r"tps = ([\d.]+)", pgbench(server, "--no-vacuum", "--random-seed=1", *options)
    )
    return 1 / float(rate)


def transactions(servers: Servers, rounds: int) -> None:
    for script, count in [("select-only", 2000), ("tpcb-like", 300)]:
        for protocol in ["simple", "prepared"]:
            options = [f"--builtin={script}", f"--protocol={protocol}", f"--transactions={count}"]
            show(
                f"pgbench, {script}, {protocol}",
                compare(servers, partial(time_transaction, options), 8 * rounds),
            )


def time_new_connection(server: Cluster) -> float:
    def ask() -> None:
        with server.connect() as session:
            session.execute(LOOK_UP)

    return timed(ask)


def memory_with_100_connections(server: Cluster) -> float:
    """In KiB. Pages count by their share, and none was touched before the restart."""
    server.stop()
    server.start()
    with contextlib.ExitStack() as sessions:
        for _ in range(100):
            session = sessions.enter_context(server.connect(SERIAL))
            session.execute(
                "select sum(abalance + 1) from pgbench_accounts where aid < 20000 and bid > 0"
            )
            session.execute(LOOK_UP)
        everyone = {server.postmaster.pid, *descendants(server.postmaster.pid)}
        return sum(
            kib(pid, "smaps_rollup", "Pss")
            for pid in everyone - set(server.processes("isojit-postgres"))
        )


def connections(servers: Servers, rounds: int) -> None:
    show("A new connection's first query", compare(servers, time_new_connection, 100 * rounds))
    show(
        "Memory with 100 connections",
        compare(servers, memory_with_100_connections, 1),
        "MiB",
        1 / 1024,
    )


PARTS = {it.__name__: it for it in [warm_tpch, first_pass, never_hot, transactions, connections]}


def fill(server: Cluster, scale: float) -> None:
    with server.connect() as session:
        tpch.load(session, scale)
        session.execute((Path(__file__).parent / "tables.sql").read_bytes())
        pgbench(server, "--initialize", "--scale=5", "--quiet")
        session.execute("create extension isojit")
        session.execute("vacuum (freeze, analyze)")
    server.stop()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=PARTS, help="a part to run")
    parser.add_argument("--scale", type=float, default=0.5, help="TPC-H's scale factor")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--without-stock", action="store_true")
    options = parser.parse_args()
    has_stock = not options.without_stock and (pg_config("--pkglibdir") / "llvmjit.so").exists()
    names = [name for name in PROVIDERS if name != "stock" or has_stock]
    with contextlib.ExitStack() as cleanup:
        first = cleanup.enter_context(Cluster(COMMON | PROVIDERS[BASELINE]))
        fill(first, options.scale)
        servers = {
            name: cleanup.enter_context(Cluster(PROVIDERS[name], like=first)) for name in names
        }
        print("| what | " + " | ".join(names) + " |", flush=True)
        for part in options.only or PARTS:
            PARTS[part](servers, options.rounds)


if __name__ == "__main__":
    main()
