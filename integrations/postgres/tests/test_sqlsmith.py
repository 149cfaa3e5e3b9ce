"""sqlsmith's random queries, with every expression compiled. SQLSMITH_SECONDS sets for how long."""

import os
import shutil
import subprocess

import pytest
from cluster import ALL_AS_CODE
from conftest import Server
from generator import FUNCTIONS, Generator

SECONDS = float(os.environ.get("SQLSMITH_SECONDS", "10"))


@pytest.mark.skipif(not shutil.which("sqlsmith"), reason="sqlsmith is not installed")
def test_nothing_crashes_and_every_shape_compiles():
    with Server({**ALL_AS_CODE, "log_min_error_statement": "panic"}) as server:
        generator = Generator(1)
        server.watcher.execute(FUNCTIONS)
        for number in range(4):
            server.watcher.execute(generator.table(f"t{number}"))
        # A superuser's random calls would end other processes, or write files.
        server.watcher.execute(
            "create role smith login; grant all on all tables in schema public to smith"
        )
        server.watcher.execute(
            "revoke all on function pg_terminate_backend, pg_cancel_backend from public"
        )
        target = f"--target=host={server.folder} dbname=postgres user=smith"
        with pytest.raises(subprocess.TimeoutExpired):
            subprocess.run(["sqlsmith", "--seed=1", target], timeout=SECONDS, check=False)
        print(server.view())
        server.assert_no_restart()
        assert server.view()["hits"] > 0 and server.complaints() == []
