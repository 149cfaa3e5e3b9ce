"""The suite of PostgreSQL 15.18. REGRESS names its tar file.

Any other release gives other output, so there the expected output is that of its interpreter, unless
REGRESS_IS_OWN says that the file has that release's own suite.
"""

import contextlib
import os
import random
import re
import shutil
import signal
import subprocess
import tempfile
import threading
import warnings
from pathlib import Path

import pytest
from cluster import ALL_AS_CODE, Cluster, pg_config
from conftest import Server

COMMON = {"max_prepared_transactions": "2", "isojit.isolates": "2"}
MODES = {"all_as_code": ALL_AS_CODE, "defaults": {}, "with_kills": ALL_AS_CODE}
FOR_LATER_VERSIONS = [
    # Their pg_regress does not know this line.
    ("parallel_schedule", "ignore: random\n", ""),
    # There the table does not become a view, and these numbers differ from run to run.
    ("sql/rules.sql", "select reltoastrelid, relkind, relfrozenxid", "select relkind"),
    # From 18 on partitions have NOT NULL constraints of one name, whose order would be chance.
    ("sql/indexing.sql", "order by conname;", "order by conname, conrelid::regclass::text;"),
    # 19 joins this table to itself in a nested loop, and starts parallel workers for each row.
    (
        "sql/join_hash.sql",
        "bar as select generate_series(1, 10000)",
        "bar as select generate_series(1, 9)",
    ),
]
# From 18 on it counts buffers by default, and those differ from run to run.
EXPLAIN_ANALYZE = re.compile(rb"explain \((?=[^)]*analyze)", re.IGNORECASE)


def pg_regress(cluster, suite):
    return cluster.run(
        [
            pg_config("--pgxs").parents[1] / "test/regress/pg_regress",
            *[f"--{folder}={suite}" for folder in ["inputdir", "dlpath"]],
            f"--bindir={cluster.programs}",
            f"--schedule={suite}/parallel_schedule",
            f"--host={cluster.folder}",
            "--user=postgres",
        ]
    )


@pytest.fixture(scope="module")
def suite():
    with tempfile.TemporaryDirectory() as folder:
        # The server's user must be able to read it.
        os.chmod(folder, 0o755)
        subprocess.run(["tar", "xf", os.environ["REGRESS"], "-C", folder], check=True)
        suite = Path(folder, "regress")
        for name in ["refint.so", "autoinc.so"]:
            (suite / name).symlink_to(pg_config("--pkglibdir") / name)
        version = str(pg_config("--version")).split()[1]
        is_own = version == "15.18" or "REGRESS_IS_OWN" in os.environ
        if is_own or version.startswith("15."):
            flags = ["-shared", "-fPIC", "-D_GNU_SOURCE", f"-I{pg_config('--includedir-server')}"]
            subprocess.run(["cc", *flags, "regress.c", "-oregress.so"], cwd=suite, check=True)
        else:
            for name, old, new in FOR_LATER_VERSIONS:
                (suite / name).write_text((suite / name).read_text().replace(old, new))
            for file in suite.glob("sql/*.sql"):
                file.write_bytes(EXPLAIN_ANALYZE.sub(rb"\g<0>buffers off, ", file.read_bytes()))
        if not is_own:
            warnings.warn(f"the suite is compared with {version}'s interpreter", stacklevel=1)
            with Cluster({**COMMON, "jit": "off"}) as cluster:
                with contextlib.suppress(RuntimeError):
                    pg_regress(cluster, suite)
                shutil.copytree(cluster.folder / "results", suite / "expected", dirs_exist_ok=True)
        yield suite


def kill_isolates(server, done):
    chance = random.Random(1)
    while not done.wait(chance.uniform(0, 4)):
        if isolates := server.processes("isojit-postgres"):
            with contextlib.suppress(ProcessLookupError):
                os.kill(chance.choice(isolates), signal.SIGKILL)


@pytest.mark.parametrize("mode", MODES)
def test_regression(suite, mode):
    with Server({**COMMON, **MODES[mode]}) as server:
        done = threading.Event()
        killer = threading.Thread(target=kill_isolates, args=(server, done))
        if mode == "with_kills":
            killer.start()
        try:
            output = pg_regress(server, suite)
        except RuntimeError:
            print((server.folder / "regression.diffs").read_text(errors="replace")[:20000])
            raise
        finally:
            done.set()
        view = server.view()
        print(mode, view, server.pool())
        assert int(re.search(r"All (\d+) tests passed", output)[1]) >= 217
        server.assert_no_restart()
        interpreted = sum(count for name, count in view.items() if name.startswith("interpreted"))
        assert view["compiled"] > 10 and view["hits"] > 10
        if mode == "all_as_code":
            assert view["hits"] > 0.95 * (view["hits"] + interpreted)
        if mode == "with_kills":
            assert view["failed"] > 5
        else:
            assert server.complaints() == [] and view["failed"] == 0
