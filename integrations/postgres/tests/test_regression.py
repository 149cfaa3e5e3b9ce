"""PostgreSQL's own suite, with every query compiled. REGRESS names a tar file that has its folder."""

import contextlib
import os
import random
import re
import signal
import subprocess
import threading

import pytest
from cluster import ALWAYS, FULLY, WAIT, pg_config
from conftest import Server

MODES = {
    "waiting": {**ALWAYS, **WAIT},
    "not_waiting": ALWAYS,
    "with_kills": {**ALWAYS, **WAIT},
    "optimised": {**FULLY, **WAIT},
}


def unpack(folder):
    subprocess.run(["tar", "xf", os.environ["REGRESS"], "-C", folder], check=True)
    suite = folder / "regress"
    include = f"-I{pg_config('--includedir-server')}"
    flags = ["-shared", "-fPIC", "-O1", "-D_GNU_SOURCE", "-fwrapv", "-fno-strict-aliasing"]
    subprocess.run(["cc", *flags, include, "regress.c", "-oregress.so"], cwd=suite, check=True)
    for name in ["refint.so", "autoinc.so"]:
        (suite / name).symlink_to(pg_config("--pkglibdir") / name)
    return suite


def kill_isolates(server, done):
    chance = random.Random(1)
    while not done.wait(chance.uniform(0, 0.4)):
        if isolates := server.processes("isojit-postgres"):
            with contextlib.suppress(ProcessLookupError):
                os.kill(chance.choice(isolates), signal.SIGKILL)


@pytest.mark.parametrize("mode", MODES)
def test_regression(mode):
    with Server({**MODES[mode], "max_prepared_transactions": "2"}) as server:
        suite = unpack(server.folder)
        schedule = suite / "parallel_schedule"
        tests = sum(len(line.split()) for line in re.findall("(?m)^test:(.*)", schedule.read_text()))
        done = threading.Event()
        killer = threading.Thread(target=kill_isolates, args=(server, done))
        if mode == "with_kills":
            killer.start()
        try:
            output = server.run(
                [
                    pg_config("--pgxs").parents[1] / "test/regress/pg_regress",
                    f"--bindir={server.programs}",
                    f"--host={server.folder}",
                    "--user=postgres",
                    f"--inputdir={suite}",
                    f"--dlpath={suite}",
                    f"--schedule={schedule}",
                ]
            )
        except RuntimeError:
            print((server.folder / "regression.diffs").read_text(errors="replace")[:20000])
            raise
        finally:
            done.set()
        view = server.view()
        print(tests, "tests:", view, server.pool())
        assert f"All {tests} tests passed" in output
        server.assert_no_restart()
        assert view["compiled"] > (100 if mode == "not_waiting" else 20000)
        assert view["submitted"] == view["compiled"] + view["failed"] + view["cancelled"]
        if mode == "with_kills":
            assert view["failed"] > 20
        else:
            assert server.complaints() == [] and view["failed"] == 0
