"""Compares stock Numba with isojit, on 100 kernels and on the first use of real libraries.

Each run is a fresh process, in which Numba's own cache is empty. The libraries must be installed.
"""

import argparse
import hashlib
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
KERNELS = 100
LIBRARIES = ["numbagg", "pandas", "quantecon", "sparse", "stumpy"]
# Each contender, and the one that it is compared with.
BASELINES = {"isojit": "stock", "cold": "stock", "warm": "stock", "isojit_pinned": "stock_pinned"}


def resident_mib() -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("RssAnon:")) / 1024


def cpu_seconds(pid: str = "self") -> float:
    """Of a process and all below it, the living and the reaped."""
    process = Path("/proc", pid)
    ticks = (process / "stat").read_text().rpartition(")")[2].split()[11:15]
    children = (pid for it in process.glob("task/*/children") for pid in it.read_text().split())
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK") + sum(map(cpu_seconds, children))


def kernels(start: float) -> dict[str, Any]:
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
    made = [kernel(n) for n in range(len(BODIES))]
    before = resident_mib()
    made += [kernel(n) for n in range(len(BODIES), len(BODIES) + KERNELS)]
    figures = {
        "wall_s": time.perf_counter() - start,
        "cpu_s": cpu_seconds(),
        "growth_mib": resident_mib() - before,
    }

    def run_all() -> float:
        began = time.perf_counter()
        for each in made:
            each(a, b)
        return time.perf_counter() - began

    output = repr([each(a, b) for each in made])
    return figures | {"run_ms": min(run_all() for _ in range(50)) * 1e3, "output": output}


def library(name: str, start: float) -> dict[str, Any]:
    import libraries

    arrays = getattr(libraries, name)()
    output = hashlib.sha256(b"".join(it.tobytes() for it in arrays)).hexdigest()
    return {"wall_s": time.perf_counter() - start, "cpu_s": cpu_seconds(), "output": output}


def measure(work: str, contender: str, folder: str) -> dict[str, Any]:
    """The times include importing, and starting the isolate."""
    if contender.endswith("pinned"):
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    start, client = time.perf_counter(), None
    if not contender.startswith("stock"):
        import isojit

        client = isojit.numba.enable(cache=contender in ("cold", "warm") and folder)
    figures = kernels(start) if work == "kernels" else library(work, start)
    if client and contender == "warm":
        hits, misses = (client.stats()[it] for it in ("cache_hits", "cache_misses"))
        figures["hits"] = hits / (hits + misses)
    return figures


def run(work: str, contender: str, filled: str) -> Any:
    with tempfile.TemporaryDirectory() as fresh:
        folder = filled if contender == "warm" else f"{fresh}/isojit"
        command = [sys.executable, __file__, "--measure", work, contender, folder]
        env = os.environ | {"NUMBA_CACHE_DIR": fresh}
        return json.loads(subprocess.check_output(command, env=env))


def compare(work: str, contenders: list[str], rounds: int) -> None:
    names = sorted({*contenders, *(BASELINES[it] for it in contenders)})
    runs: dict[str, list[Any]] = {name: [] for name in names}
    chance = random.Random(1)
    with tempfile.TemporaryDirectory() as filled:
        run(work, "warm", filled)
        for _ in range(rounds):
            for name in chance.sample(names, len(names)):
                runs[name].append(run(work, name, filled))
    for name in contenders:
        pairs = list(zip(runs[name], runs[BASELINES[name]], strict=True))
        if any(own["output"] != stock["output"] for own, stock in pairs):
            sys.exit(f"{work} gives another output with {name}")
        line: dict[str, object] = {"work": work, "contender": name}
        for key in sorted(pairs[0][1].keys() - {"output"}):
            ratios = sorted(own[key] / stock[key] for own, stock in pairs)
            line[f"stock_{key}"] = round(statistics.median(stock[key] for _, stock in pairs), 2)
            line[f"{key}_over_stock"] = round(statistics.median(ratios), 3)
            line[f"{key}_range"] = [round(ratios[0], 2), round(ratios[-1], 2)]
        if name == "warm":
            line["fewest_hits"] = round(min(own["hits"] for own, _ in pairs), 3)
        print(json.dumps(line), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    works = ["kernels", *LIBRARIES]
    parser.add_argument("--works", nargs="+", choices=works, default=works)
    parser.add_argument("--contenders", nargs="+", choices=BASELINES, default=list(BASELINES))
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--measure", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        return print(json.dumps(measure(*options.measure)))
    for work in options.works:
        compare(work, options.contenders, options.rounds)


if __name__ == "__main__":
    main()
