"""Generated queries give the rows, errors and side effects that they give with `jit = off`.

QUERIES sets how many are run, and SEED which.
"""

import contextlib
import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import psycopg
from cluster import ALL_AS_CODE
from conftest import Server
from generator import FUNCTIONS, Generator

QUERIES = int(os.environ.get("QUERIES", "9000"))
TABLES = [f"t{number}" for number in range(4)]
# With many queries, compiling would otherwise take hours.
LITERALS_A_TABLE = max(10, QUERIES // 3000)


def sessions_of(server, database, generator):
    server.watcher.execute(f"create database {database}")
    pair = [server.connect(settings, database) for settings in [{"jit": "off"}, ALL_AS_CODE]]
    pair[0].execute(FUNCTIONS)
    for table in TABLES:
        pair[0].execute(generator.table(table))
    for session in pair:
        session.execute("create temporary sequence effects")
    return pair


def outcomes(session, queries):
    return session.execute("select outcome(q) from unnest(%s::text[]) q", [queries]).fetchall()


def test_generated_queries():
    generator = Generator(int(os.environ.get("SEED", "1")))
    chance, endings = generator.chance, Counter()
    settings = {"autovacuum": "off", "isojit.isolates": "2", "max_parallel_workers_per_gather": "0"}
    with Server(settings) as server, ThreadPoolExecutor() as threads:
        databases = [sessions_of(server, name, generator) for name in ["first", "second"]]
        while endings.total() < QUERIES:
            template = generator.template()
            for pair in chance.choices(databases, k=3):
                table = chance.choice(TABLES)
                if chance.random() < 0.05:
                    # The column may have been dropped.
                    with contextlib.suppress(psycopg.errors.UndefinedColumn):
                        pair[0].execute(generator.alteration(table))
                queries = [generator.query(template, table) for _ in range(LITERALS_A_TABLE)]
                expected, found = threads.map(outcomes, pair, [queries] * 2)
                for query, (wanted,), (got,) in zip(queries, expected, found, strict=True):
                    assert got == wanted, query
                    endings[wanted[:8] if wanted.startswith("error") else "rows"] += 1
        view = server.view()
        print(endings, view)
        # Class 42 is a query that the generator has got wrong.
        assert endings["rows"] > QUERIES / 2 and endings["error 42"] < QUERIES / 50
        assert view["hits"] > 10 * view["compiled"] and view["failed"] == 0
        assert not any(count for name, count in view.items() if name.startswith("interpreted"))
        server.assert_no_restart()
