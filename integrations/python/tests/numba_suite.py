"""Runs a sample of Numba's own tests with isojit, and lists those that end differently without it.

It takes tests from each module in turn, and leaves out one that takes too much CPU time. Those that
pass or are skipped are not run a second time.
"""

import argparse
import json
import os
import pkgutil
import random
import re
import signal
import subprocess
import sys
import tempfile
import unittest
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch
from itertools import chain, zip_longest
from pathlib import Path
from typing import NoReturn

# Those that cannot end in the same way, and why.
KNOWN = {
    "*.DocsLLVMPassTimings.test_pass_timings": (
        "The code generator's passes are not timed, so there is no table 'Finalize object'."
    ),
    "*.TestEvent.test_timing_properties": (
        "It expects LLVM's passes to take less time than the host has spent with LLVM's lock."
    ),
}
# With `--whole`, none of these is left out.
WHOLE = re.compile("cach|ufunc|fastmath", re.IGNORECASE)
# After so many seconds a test has hung.
PATIENCE = 900
# So many tests share a process.
BATCH = 150


class TooSlow(KeyboardInterrupt):
    """unittest lets it pass."""


def too_slow(*_: object) -> NoReturn:
    raise TooSlow


def names_in(suite: unittest.TestSuite | unittest.TestCase) -> Iterator[str]:
    if isinstance(suite, unittest.TestCase):
        yield suite.id()
    else:
        for part in suite:
            yield from names_in(part)


def sample(count: int, seed: int, is_whole: bool) -> list[str]:
    import numba.tests

    chance, by_module = random.Random(seed), defaultdict(list)
    for module in pkgutil.walk_packages(numba.tests.__path__, "numba.tests."):
        if module.name.rpartition(".")[2].startswith("test_"):
            found = names_in(unittest.defaultTestLoader.loadTestsFromName(module.name))
            by_module[module.name] = [name for name in found if name.startswith(module.name)]
    lists = [chance.sample(names, len(names)) for names in by_module.values()]
    chance.shuffle(lists)
    names = [*filter(None, chain.from_iterable(zip_longest(*lists)))]
    return sorted({*names[:count], *(it for it in names if is_whole and WHOLE.search(it))})


def work(is_enabled: bool, seconds: int, names: list[str], log: Path) -> None:
    if is_enabled:
        import isojit

        isojit.numba.enable()
    signal.signal(signal.SIGPROF, too_slow)
    for name in names:
        result = unittest.TestResult()
        try:
            test = unittest.defaultTestLoader.loadTestsFromName(name)
            signal.alarm(PATIENCE)
            signal.setitimer(signal.ITIMER_PROF, seconds)
            test.run(result)
            signal.setitimer(signal.ITIMER_PROF, 0)
        except TooSlow:
            # Numba may be in any state, so the rest get another process.
            outcome = ["slow", ""]
        else:
            problems = result.errors + result.failures
            outcome = ["skipped" if result.skipped else "passed", ""]
            outcome = ["failed", problems[0][1]] if problems else outcome
        with log.open("a") as file:
            print(json.dumps(outcome), file=file)
        if outcome[0] == "slow":
            os._exit(0)


def run_batch(is_enabled: bool, seconds: int, names: list[str]) -> list[list[str]]:
    outcomes: list[list[str]] = []
    while left := names[len(outcomes) :]:
        with tempfile.TemporaryDirectory() as folder:
            log = Path(folder, "outcomes")
            log.touch()
            order = json.dumps([is_enabled, seconds, left, str(log)])
            done = subprocess.run(
                [sys.executable, __file__, "--work", order],
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                check=False,
            )
            new = [json.loads(line) for line in log.read_text().splitlines()]
        outcomes += new
        if len(new) < len(left) and (done.returncode or not new):
            outcomes.append(["crashed", f"status {done.returncode}"])
    return outcomes


def run(is_enabled: bool, seconds: int, names: list[str]) -> dict[str, list[str]]:
    batches = [names[start : start + BATCH] for start in range(0, len(names), BATCH)]
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        outcomes = threads.map(lambda batch: run_batch(is_enabled, seconds, batch), batches)
        return dict(zip(names, chain.from_iterable(outcomes), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=1250)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--seconds", type=int, default=4, help="the most CPU time for one test")
    parser.add_argument("--whole", action="store_true", help="add caching, ufuncs and fastmath")
    parser.add_argument("--work", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.work:
        is_enabled, seconds, names, log = json.loads(options.work)
        return work(is_enabled, seconds, names, Path(log))
    names = sample(options.count, options.seed, options.whole)
    whole = [name for name in names if options.whole and WHOLE.search(name)]
    ours = run(True, 0, whole) | run(True, options.seconds, sorted({*names} - {*whole}))
    stock = run(False, 0, [name for name in ours if ours[name][0] in ("failed", "crashed")])
    different = [name for name in stock if ours[name][0] != stock[name][0]]
    same = Counter(ours[name][0] for name in ours if name not in different)
    slow = same.pop("slow", 0)
    modules = {name.rsplit(".", 2)[0] for name in ours}
    print(f"{same.total()} tests of {len(modules)} modules end as they should: {dict(same)}")
    print(f"{slow} were left out as slow")
    status = 0
    for name in different:
        reason = next((why for pattern, why in KNOWN.items() if fnmatch(name, pattern)), None)
        print(f"{name}: {stock[name][0]} without isojit, and {ours[name][0]} with it")
        print(reason or ours[name][1] or stock[name][1])
        status |= reason is None
    sys.exit(status)


if __name__ == "__main__":
    main()
