import subprocess
from pathlib import Path

import pytest
from cluster import ISOJIT, Cluster, children, one, pg_config, proc, until
from psycopg.rows import dict_row

SUM = "select sum(i * 2 + 1) from generate_series(1, 1000) i"


class Server(Cluster):
    """With isojit, and a session that does not use the JIT, to watch it from."""

    def __init__(self, settings=None):
        super().__init__({**ISOJIT, "jit": "on", **(settings or {})})
        self.watcher = self.connect({"jit": "off"})
        self.watcher.execute("create extension isojit")
        until(self.pool)

    def view(self):
        cursor = self.watcher.cursor(row_factory=dict_row)
        return cursor.execute("select * from pg_stat_isojit").fetchone()

    def pool(self):
        return one(self.watcher, "select pg_stat_isojit_pool()")

    def isolate(self, state):
        def find():
            isolates = (self.pool() or {}).get("isolates", [])
            return next((each["pid"] for each in isolates if each["state"] == state), None)

        return until(find)

    def complaints(self):
        lines = self.log().splitlines()
        return [it for it in lines if "LOG:  isojit" in it and "are not inlined" not in it]

    def worker(self):
        everyone = children(self.postmaster.pid)
        return next(pid for pid in everyone if "isojit pool" in proc(pid, "cmdline"))

    def add_function(self, declaration, source):
        """Builds it from a file of this folder."""
        library = self.folder / "function.so"
        flags = [
            "-shared",
            "-fPIC",
            "-O2",
            "-D_GNU_SOURCE",
            f"-I{pg_config('--includedir-server')}",
        ]
        compiler = "c++" if source.endswith(".cpp") else "cc"
        subprocess.run(
            [compiler, *flags, Path(__file__).with_name(source), "-o", library], check=True
        )
        self.watcher.execute(f"create function {declaration} language c as '{library}'")

    def assert_no_restart(self):
        assert one(self.watcher, "select 1") == 1
        assert "terminating any other active server processes" not in self.log()


@pytest.fixture
def server():
    with Server({"isojit.isolates": "1"}) as made:
        yield made
