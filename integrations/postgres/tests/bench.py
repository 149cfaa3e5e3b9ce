"""isojit against the stock provider, on two servers of one machine. It prints a JSON line a figure."""

import argparse
import json
import os
import random
import statistics
import subprocess
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial

import psycopg
from cluster import (
    ALWAYS,
    FULLY,
    ISOJIT,
    WAIT,
    Cluster,
    Connection,
    descendants,
    heavy_query,
    kib,
    one,
    proc,
    until,
)

# Each with its server's settings, and its sessions'.
CONTENDERS: dict[str, tuple[dict[str, str], dict[str, str]]] = {
    "stock": ({}, {}),
    "isojit": (ISOJIT, {}),
    "isojit_waiting": (ISOJIT, WAIT),
    "no_jit": ({}, {"jit": "off"}),
}
TABLE = """create table {name} as select i as id, (i % 3)::text::"char" as flag, i % 50 as quantity,
    (i % 1000)::float8 as price, (i % 10) / 100::float8 as discount, (i % 8) / 100::float8 as tax,
    date '2020-01-01' + i % 2000 as shipped from generate_series(1, {rows}) i"""
REPORT = """select flag, sum(quantity), sum(price), sum(price * (1 - discount)),
    sum(price * (1 - discount) * (1 + tax)), avg(quantity), avg(price), avg(discount), count(*)
    from {name} where shipped <= date '2025-01-01' group by flag order by flag"""
chance = random.Random(1)


def compare(rounds: int, measure: Callable[[str], Mapping[str, float]]) -> None:
    """Prints each figure's medians, and its ratios to stock's with the median round's two values."""
    figures: dict[str, dict[str, list[float]]] = {}
    for _ in range(rounds):
        for contender in chance.sample(list(CONTENDERS), len(CONTENDERS)):
            for key, value in measure(contender).items():
                figures.setdefault(key, {}).setdefault(contender, []).append(value)
    for key, values in figures.items():
        line: dict[str, object] = {"figure": key}
        for name in filter(values.__contains__, CONTENDERS):
            line[name] = round(statistics.median(values[name]), 2)
            if name != "stock":
                pairs = sorted(zip(values[name], values["stock"]), key=lambda it: it[0] / it[1])
                own, stock = pairs[len(pairs) // 2]
                line[name + "_over_stock"] = round(own / stock, 4)
                line[name + "_sides"] = [round(own, 2), round(stock, 2)]
        print(json.dumps(line), flush=True)


def cpu_seconds(cluster: Cluster, but: int | None = None) -> float:
    """Of all its processes, the living and the reaped."""
    family = [cluster.postmaster.pid, *descendants(cluster.postmaster.pid)]
    everyone = [pid for pid in family if pid != but]
    fields = (proc(pid, "stat").rpartition(")")[2].split()[11:15] for pid in everyone)
    return sum(int(ticks) for own in fields for ticks in own) / os.sysconf("SC_CLK_TCK")


def settle(watcher: Connection) -> None:
    """An abandoned compilation must not take a core from the next contender."""
    query = """select pg_stat_isojit_pool() @? '$ ? (@.isolates.size() > 0 &&
        !exists(@.isolates[*] ? (@.state != "idle")))'"""
    until(lambda: one(watcher, query))


def query_ms(session: Connection, query: str) -> float:
    start = time.perf_counter()
    session.execute(query.encode())
    return (time.perf_counter() - start) * 1e3


def cancel_ms(session: Connection) -> float:
    """From a cancel, half a second into the query, until the error."""
    timer = threading.Timer(0.5, session.cancel)
    timer.start()
    query = heavy_query(1000, rows=10**6)
    start = time.perf_counter()
    with suppress(psycopg.errors.QueryCanceled):
        session.execute(query.encode())
    timer.join()
    return (time.perf_counter() - start - 0.5) * 1e3


def single_queries() -> None:
    with Cluster({}) as stock, Cluster(ISOJIT) as ours:
        for cluster in (stock, ours):
            with cluster.connect({"jit": "off"}) as session:
                session.execute(TABLE.format(name="small", rows=1000).encode())
                session.execute(TABLE.format(name="large", rows=10**7).encode())
                session.execute("vacuum analyze")
                session.execute("checkpoint")
        watcher = ours.connect({"jit": "off"})
        watcher.execute("create extension isojit")
        sessions = {
            name: (ours if server else stock).connect({**FULLY, **own})
            for name, (server, own) in CONTENDERS.items()
        }

        def timed(key: str, work: Callable[[Connection], float], name: str) -> dict[str, float]:
            """The CPU time includes a compilation that outlasts its query."""
            cpu = partial(
                cpu_seconds, ours if CONTENDERS[name][0] else stock, but=watcher.info.backend_pid
            )
            before = cpu()
            wall = work(sessions[name])
            settle(watcher)
            return {f"{key}_ms": wall, f"{key}_cpu_ms": (cpu() - before) * 1e3}

        short = partial(query_ms, query=REPORT.format(name="small"))
        long = partial(query_ms, query=REPORT.format(name="large"))
        settle(watcher)
        compare(21, partial(timed, "short_query", short))
        compare(7, partial(timed, "long_parallel_query", long))
        for session in sessions.values():
            session.execute("set max_parallel_workers_per_gather = 0")
        compare(7, partial(timed, "long_query", long))
        compare(3, partial(timed, "cancel_delay", cancel_ms))


def many_connections(name: str) -> dict[str, float]:
    """100 sessions at once run 5 queries each, and stay connected."""
    server, own = CONTENDERS[name]
    with Cluster({**server, "max_connections": "110"}) as cluster, ExitStack() as stack:
        with cluster.connect({"jit": "off"}) as session:
            session.execute(TABLE.format(name="medium", rows=50000).encode())
            session.execute("vacuum analyze")
        before = cpu_seconds(cluster)
        sessions = [stack.enter_context(cluster.connect({**FULLY, **own})) for _ in range(100)]
        query = REPORT.format(name="medium")
        with ThreadPoolExecutor(100) as threads:
            list(threads.map(lambda each: [query_ms(each, query) for _ in range(5)], sessions))
        everyone = [cluster.postmaster.pid, *descendants(cluster.postmaster.pid)]
        return {
            "connections_mib": sum(kib(pid, "smaps_rollup", "Pss") for pid in everyone) / 1024,
            "connections_cpu_s": cpu_seconds(cluster) - before,
        }


def backend_growth(name: str) -> dict[str, float]:
    server, own = CONTENDERS[name]
    figures = {}
    with Cluster(server) as cluster:
        session = cluster.connect({**ALWAYS, "jit_inline_above_cost": "0", **own})
        session.execute(TABLE.format(name="small", rows=1000).encode())
        for done in range(1, 2001):
            session.execute(REPORT.format(name="small").encode())
            if done in (200, 1000, 2000):
                size = kib(session.info.backend_pid, "status", "RssAnon")
                figures[f"backend_mib_after_{done}"] = size / 1024
    return figures


def main() -> None:
    parts: dict[str, Callable[[], None]] = {
        "queries": single_queries,
        "connections": partial(compare, 3, many_connections),
        "growth": partial(compare, 1, backend_growth),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--orc", metavar="FOLDER", help="a build of integrations/llvm, to run too")
    options = parser.parse_args()
    for name, part in parts.items():
        if options.only in (None, name):
            part()
    if options.orc:
        subprocess.run([f"{options.orc}/bench", f"{options.orc}/isojit-llvm"], check=True)


if __name__ == "__main__":
    main()
