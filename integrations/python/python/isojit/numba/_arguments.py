"""The options that the command and the environment variable share."""

import argparse
from typing import Any


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--untested", action="store_true", help="accept a newer version of Numba")
    parser.add_argument("--pool", metavar="SOCKET", help="borrow isolates from this pool")
    parser.add_argument("--cache", metavar="DIR", help="keep LLVM's work for later runs")
    parser.add_argument("--explain-misses", metavar="DIR", help="say why the cache was of no use")
    parser.add_argument("--diagnostics", metavar="DIR", help="leave a bundle for each failure")
    parser.add_argument("--deadline", type=float, metavar="SECONDS", help="limit each compilation")
    parser.add_argument("--trace", action="store_true", help="print a line for each compilation")


def for_enable(given: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in given.items() if value is not None}
