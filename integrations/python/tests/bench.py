"""Compiles 100 kernels with stock Numba, with isojit, and with a cold and a warm cache, in fresh processes."""

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

BODIES = [
    "t = 0.0\n    for i in range(len(a)): t += a[i] * {n} + b[i]\n    return t",
    "return (a * {n} + np.sqrt(b)).sum()",
    "c = np.empty_like(a)\n    for i in range(1, len(a)): c[i] = a[i - 1] * {n} - b[i]\n    return c[1]",
    "t = 0\n    for x in a:\n        if x * {n} % 3 > 1: t += 1\n    return t",
    "v = [x + {n} for x in b]\n    return max(v)",
]
KERNELS, ROUNDS = 100, 3


def resident_mib() -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("RssAnon:")) / 1024


def cpu_seconds(pid: str = "self") -> float:
    """Of a process and all below it, the living and the reaped."""
    process = Path("/proc", pid)
    ticks = (process / "stat").read_text().rpartition(")")[2].split()[11:15]
    children = (pid for it in process.glob("task/*/children") for pid in it.read_text().split())
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK") + sum(map(cpu_seconds, children))


def measure(contender: str, folder: str) -> dict[str, float]:
    """The times include importing, and starting the isolate."""
    start = time.perf_counter()
    if contender != "stock":
        import isojit

        if contender == "isojit":
            isojit.numba.enable()
        else:
            isojit.numba.enable(cache=folder)
    import numba
    import numpy as np

    a, b = np.arange(20000.0), np.ones(20000)

    def kernel(n: int) -> Any:
        scope: dict[str, Any] = {"np": np, "__name__": "kernels"}
        exec(f"def k{n}(a, b):\n    {BODIES[n % len(BODIES)].format(n=n)}", scope)  # noqa: S102
        compiled = numba.njit(scope[f"k{n}"])
        compiled(a, b)
        return compiled

    # Numba loads most of itself at its first compilations.
    kernels = [kernel(n) for n in range(len(BODIES))]
    before = resident_mib()
    kernels += [kernel(n) for n in range(len(BODIES), len(BODIES) + KERNELS)]
    figures = {
        "wall_s": time.perf_counter() - start,
        "cpu_s": cpu_seconds(),
        "growth_mib": resident_mib() - before,
    }

    def run_all() -> float:
        began = time.perf_counter()
        for each in kernels:
            each(a, b)
        return time.perf_counter() - began

    return figures | {"run_ms": min(run_all() for _ in range(50)) * 1e3}


def run(contender: str, folder: str) -> Any:
    return json.loads(subprocess.check_output([sys.executable, __file__, contender, folder]))


def main() -> None:
    if len(sys.argv) > 1:
        return print(json.dumps(measure(*sys.argv[1:])))
    chance = random.Random(1)
    runs: dict[str, list[dict[str, float]]] = {"stock": [], "isojit": [], "cold": [], "warm": []}
    for _ in range(ROUNDS):
        with tempfile.TemporaryDirectory() as folder:
            for names in chance.sample([["stock"], ["isojit"], ["cold", "warm"]], 3):
                for name in names:
                    runs[name].append(run(name, folder))
    for key in runs["stock"][0]:
        line: dict[str, object] = {"figure": key}
        for name, own in runs.items():
            line[name] = round(statistics.median(it[key] for it in own), 2)
            if name != "stock":
                pairs = [(it[key], stock[key]) for it, stock in zip(own, runs["stock"])]
                over, under = sorted(pairs, key=lambda it: it[0] / it[1])[len(pairs) // 2]
                line[name + "_over_stock"] = round(over / under, 3)
                line[name + "_sides"] = [round(over, 2), round(under, 2)]
        print(json.dumps(line))


if __name__ == "__main__":
    main()
