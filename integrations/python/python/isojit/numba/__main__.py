"""Runs a script or a module with Numba's LLVM in an isolate."""

import argparse
import os

from .._errors import Error
from . import enable
from ._arguments import add_options, for_enable
from ._program import Program


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m isojit.numba",
        usage="%(prog)s [OPTION ...] (SCRIPT | -m MODULE) [ARGUMENT ...]",
        description=__doc__,
        allow_abbrev=False,
    )
    add_options(parser)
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
    try:
        enable(**for_enable(given))
    except (Error, ImportError, ValueError) as error:
        parser.exit(2, f"{parser.prog}: {error}\n")
    program.run()


if __name__ == "__main__":
    main()
