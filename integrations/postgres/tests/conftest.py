import pytest
from cluster import ISOJIT, Cluster, one, until
from psycopg.rows import dict_row


class Server(Cluster):
    """With isojit, and a session that does not use the JIT, to watch it from."""

    def __init__(self, settings=None):
        super().__init__({**ISOJIT, **(settings or {})})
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
        return [line for line in self.log().splitlines() if "LOG:  isojit" in line]

    def assert_no_restart(self):
        assert one(self.watcher, "select 1") == 1
        assert "terminating any other active server processes" not in self.log()


@pytest.fixture
def server():
    with Server({"isojit.isolates": "1"}) as made:
        yield made
