"""Runs a script or a module with Numba's LLVM in an isolate."""

import argparse
import os

from .._errors import Error
from .._options import ClientOptions
from . import enable
from ._program import Program


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m isojit.numba",
        usage="%(prog)s [OPTION ...] (SCRIPT | -m MODULE) [ARGUMENT ...]",
        description=__doc__,
        allow_abbrev=False,
    )
    parser.add_argument("--untested", action="store_true", help="accept any version of Numba")
    parser.add_argument("--pool", metavar="SOCKET", help="borrow isolates from this pool")
    parser.add_argument("--cache", metavar="DIR", help="keep LLVM's work for later runs")
    parser.add_argument("--diagnostics", metavar="DIR", help="leave a bundle for each failure")
    parser.add_argument("--deadline", type=float, metavar="SECONDS", help="limit each compilation")
    parser.add_argument("--trace", action="store_true", help="print a line for each compilation")
    parser.add_argument("-m", dest="is_module", action="store_true", help="run a module")
    parser.add_argument("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    given = vars(parser.parse_args())
    is_module, command = given.pop("is_module"), given.pop("command")
    if not command:
        parser.error("name a script or a module")
    program = Program(command, is_module)
    if not is_module and not program.is_archive and not os.path.exists(command[0]):
        parser.error(f"there is no file {command[0]!r}")
    # Before `enable`, which gives the isolate `sys.path`, and shows `multiprocessing` `__main__`.
    program.prepare()
    untested = given.pop("untested")
    options: ClientOptions = {k: v for k, v in given.items() if v is not None}  # type: ignore[assignment]
    try:
        enable(untested=untested, **options)
    except (Error, ImportError, ValueError) as error:
        parser.exit(2, f"{parser.prog}: {error}\n")
    program.run()


if __name__ == "__main__":
    main()
