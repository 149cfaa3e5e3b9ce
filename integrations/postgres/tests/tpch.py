"""TPC-H's tables and queries, from DuckDB's extension. The figures are not audited results."""

import tempfile
from importlib.resources import files
from pathlib import Path

import duckdb
from cluster import Connection

KEYS = {
    "region": "r_regionkey",
    "nation": "n_nationkey",
    "supplier": "s_suppkey",
    "customer": "c_custkey",
    "part": "p_partkey",
    "partsupp": "ps_partkey, ps_suppkey",
    "orders": "o_orderkey",
    "lineitem": "l_orderkey, l_linenumber",
}
# Without these, a few of the queries take minutes.
INDEXES = ["lineitem (l_partkey, l_suppkey)", "orders (o_custkey)", "partsupp (ps_suppkey)"]


def generator() -> duckdb.DuckDBPyConnection:
    [extension] = Path(str(files("duckdb_extension_tpch"))).rglob("tpch.duckdb_extension")
    database = duckdb.connect()
    database.load_extension(str(extension))
    return database


def queries() -> dict[int, str]:
    return dict(generator().execute("select query_nr, query from tpch_queries()").fetchall())


def load(session: Connection, scale: float) -> None:
    source = generator()
    source.execute(f"call dbgen(sf = {scale})")
    for table, key in KEYS.items():
        described = source.execute(f"describe {table}").fetchall()
        columns = ", ".join(f"{name} {kind} not null" for name, kind, *_ in described)
        session.execute(f"create table {table} ({columns})".encode())
        with tempfile.NamedTemporaryFile() as file:
            source.execute(f"copy {table} to '{file.name}' (format csv, header false)")
            command = f"copy {table} from stdin (format csv)".encode()
            with session.cursor().copy(command) as copy, open(file.name, "rb") as rows:
                while block := rows.read(1 << 20):
                    copy.write(block)
        session.execute(f"alter table {table} add primary key ({key})".encode())
    for index in INDEXES:
        session.execute(f"create index on {index}".encode())
    session.execute("vacuum (freeze, analyze)")
