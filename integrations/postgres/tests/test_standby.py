"""A primary and a standby under load, while compilers are killed, the configuration is reloaded and a
small store evicts. SECONDS_OF_LOAD sets how long that goes on."""

import contextlib
import os
import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import tpch
from cluster import ALL_AS_CODE, Cluster, one, until
from conftest import Server

SECONDS = float(os.environ.get("SECONDS_OF_LOAD", "10"))
SETTINGS = {
    "isojit.store_size": "64kB",
    "max_standby_streaming_delay": "-1",
    "hot_standby_feedback": "on",
}


def pgbench(cluster, *options):
    return cluster.run(
        [cluster.programs / "pgbench", "--host", cluster.folder, "-Upostgres", *options, "postgres"]
    )


def run_transactions(cluster, script, done):
    while not done.is_set():
        output = pgbench(cluster, "--no-vacuum", f"--builtin={script}", "--time=2", "--rate=200")
        assert "failed transactions: 0 " in output


def run_reports(cluster, queries, expected, done):
    chance = random.Random(1)
    sessions = [cluster.connect(), cluster.connect(ALL_AS_CODE)]
    count = 0
    while not done.is_set():
        number = chance.choice(list(queries))
        assert chance.choice(sessions).execute(queries[number]).fetchall() == expected[number], (
            number
        )
        count += 1
    return count


def disturb(cluster, done):
    chance, session = random.Random(2), cluster.connect({"jit": "off"})
    at_last_kill = 0
    while not done.wait(chance.uniform(0, 3)):
        # On a busy machine, kills by the clock alone could leave no compilation time to finish.
        compiled = one(session, "select compiled from pg_stat_isojit")
        if chance.random() < 0.3:
            session.execute(f"alter system set isojit.isolates = {chance.randint(1, 3)}")
            session.execute("select pg_reload_conf()")
        elif compiled > at_last_kill + 10 and (isolates := cluster.processes("isojit-postgres")):
            at_last_kill = compiled
            with contextlib.suppress(ProcessLookupError):
                os.kill(chance.choice(isolates), signal.SIGKILL)


def test_no_query_fails_or_differs_and_nothing_restarts():
    with Server(SETTINGS) as primary, contextlib.ExitStack() as cleanup:
        tpch.load(primary.watcher, 0.02)
        pgbench(primary, "--initialize", "--quiet")
        queries = tpch.queries()
        expected = {
            number: primary.watcher.execute(it).fetchall() for number, it in queries.items()
        }
        primary.stop()
        (primary.data / "standby.signal").touch()
        where = {"primary_conninfo": f"host={primary.folder} user=postgres"}
        standby = cleanup.enter_context(Cluster(where, like=primary))
        (primary.data / "standby.signal").unlink()
        primary.start()
        done = threading.Event()
        with ThreadPoolExecutor(6) as threads:
            reports = [
                threads.submit(run_reports, it, queries, expected, done)
                for it in [primary, standby]
            ]
            others = [
                threads.submit(run_transactions, primary, "tpcb-like", done),
                threads.submit(run_transactions, standby, "select-only", done),
                *(threads.submit(disturb, it, done) for it in [primary, standby]),
            ]
            views = [it.connect({"jit": "off"}) for it in [primary, standby]]
            try:
                time.sleep(SECONDS)
                has_evicted = "select evictions > 0 and hits > 0 from pg_stat_isojit"
                until(lambda: all(one(it, has_evicted) for it in views), 900)
            finally:
                done.set()
            print([it.result() for it in reports + others])
        until(lambda: one(views[1], "select count(*) from pgbench_history"))
        for cluster, view in zip([primary, standby], views, strict=True):
            print(view.execute("table pg_stat_isojit").fetchall())
            assert "terminating any other" not in cluster.log() and "ERROR" not in cluster.log()
