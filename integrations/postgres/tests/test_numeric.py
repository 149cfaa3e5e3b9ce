"""The quick paths for `numeric` give the server's bytes. PAIRS sets how many pairs are tried."""

import os

import pytest
from cluster import ALL_AS_CODE, one

PAIRS = int(os.environ.get("PAIRS", "2000000"))


def test_generated_pairs(server):
    server.add_function("check_numeric_pairs(int8, int8) returns int8", "numeric_pairs.c")
    assert one(server.watcher, f"select check_numeric_pairs(1, {PAIRS})") >= PAIRS


@pytest.mark.parametrize(
    "value",
    [
        "9999.9999",
        "(i % 7 - 3) * 1234.5678",
        "i::numeric * i * i",
        "round(1.0 / i, i % 9)",
        "case when i = 20000 then 1e40 when i % 5 > 0 then -9999 end",
        "case when i = 20000 then 'Infinity'::numeric else i end",
    ],
)
def test_sums_carry_and_grow_as_the_servers_do(server, value):
    server.watcher.execute(
        f"create table t as select i, ({value})::numeric n from generate_series(1, 50000) i"
    )
    parallel = {"parallel_setup_cost": "0", "min_parallel_table_scan_size": "0"}
    for query in [
        "select sum(n)::text, avg(n)::text, stddev(n)::text from t",
        "select sum(n)::text, avg(n * 3)::text from t group by i % 3 order by i % 3",
    ]:
        expected = server.watcher.execute(query).fetchall()
        for settings in [{}, parallel]:
            assert server.connect(ALL_AS_CODE | settings).execute(query).fetchall() == expected
    assert server.view()["failed"] == 0
