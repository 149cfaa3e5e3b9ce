"""Compares loading a Wasm module through isojit with loading it in process."""

import argparse
import json
import random
import re
import resource
import subprocess
import sys
import tempfile

ROUNDS = 7


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(command: list[str]) -> dict[str, float]:
    before = children_cpu_seconds()
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    loaded = re.search(r"loaded in (\S+) s, with a peak of (\d+) kB", done.stderr)
    if done.returncode or not loaded:
        sys.exit(f"{command[0]} ended with status {done.returncode}:\n{done.stderr}")
    return {
        "wall_s": float(loaded[1]),
        "cpu_s": children_cpu_seconds() - before,
        "peak_mib": int(loaded[2]) / 1024,
    }


def compare(case: str, isolated: list[str], in_process: list[str]) -> None:
    chance = random.Random(1)
    rounds = []
    for _ in range(ROUNDS):
        sides = {side: measure((isolated, in_process)[side]) for side in chance.sample([0, 1], 2)}
        rounds.append((sides[0], sides[1]))
    for figure in rounds[0][0]:
        pairs = [(over[figure], under[figure]) for over, under in rounds]
        over, under = sorted(pairs, key=lambda it: it[0] / it[1])[ROUNDS // 2]
        line = {"case": case, "figure": figure, "isojit_over_in_process": round(over / under, 3)}
        print(json.dumps({**line, "sides": [round(over, 3), round(under, 3)]}), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the run-wasi example of isojit-wasmtime")
    parser.add_argument("module", help="a WASI command that takes seconds to compile")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="the command's arguments")
    given = parser.parse_args()

    def command(*options: str) -> list[str]:
        return [given.program, "--measure", *options, given.module, *given.arguments]

    compare("compile", command(), command("--in-process"))
    with tempfile.TemporaryDirectory() as ours, tempfile.TemporaryDirectory() as theirs:
        cached = command("--cache", ours), command("--cache", theirs, "--in-process")
        for first_run in cached:
            measure(first_run)
        compare("warm_cache", *cached)


if __name__ == "__main__":
    main()
