"""`ISOJIT_NUMBA`. While that is set, `isojit.pth` has Python import this module as it starts."""

import argparse
import os
import shlex
from typing import NoReturn

from .. import numba as drop_in
from ._arguments import add_options, for_enable
from ._imports import after_import


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(f"ISOJIT_NUMBA must be 0, 1, or options such as --cache DIR: {message}")


def _enable() -> None:
    value = os.environ.get("ISOJIT_NUMBA", "").strip()
    if drop_in._is_chosen or value in ("", "0"):
        return
    parser = _Parser(add_help=False, allow_abbrev=False)
    add_options(parser)
    parser.add_argument("--no-cache", dest="cache", action="store_false")
    parser.set_defaults(cache=True)
    given = vars(parser.parse_args([] if value == "1" else shlex.split(value)))
    # Only a name can stand for a pool's compiler, and the variable gives none.
    if given["pool"] and given["cache"] is True:
        given["cache"] = None
    drop_in.enable(**for_enable(given))


# By then the program has its whole path. One that never imports Numba starts nothing.
after_import("numba", _enable)
