"""Runs a program as the `python` command does.

`runpy.run_path` does not: it changes `sys.argv[0]`, and takes `__main__` away from the threads and
exit handlers that outlive the script.
"""

import builtins
import os
import pkgutil
import runpy
import sys
from importlib.machinery import SourceFileLoader, SourcelessFileLoader
from types import ModuleType, TracebackType


class Program:
    """A script, a folder or zip file with a `__main__.py`, or a module, and its arguments."""

    def __init__(self, command: list[str], is_module: bool) -> None:
        self._command = command
        self._is_module = is_module
        # Python makes it absolute, and does not normalise it.
        self._path = os.getcwd() if command[0] == "." else os.path.join(os.getcwd(), command[0])
        self.is_archive = not is_module and pkgutil.get_importer(self._path) is not None

    def prepare(self) -> None:
        """Sets `sys.argv`, `sys.path` and an empty `__main__`."""
        main = ModuleType("__main__")
        vars(main)["__builtins__"] = builtins
        if sys.version_info < (3, 14):
            main.__annotations__ = {}
        sys.modules["__main__"] = main
        if self._is_module:
            sys.argv = ["-m", *self._command[1:]]
            return
        sys.argv = list(self._command)
        # `-m` has put the working directory first, unless Python was given -P.
        is_safe = getattr(sys.flags, "safe_path", False)
        if not is_safe:
            del sys.path[0]
        if self.is_archive:
            sys.path.insert(0, self._path)
        elif not is_safe:
            sys.path.insert(0, os.path.dirname(os.path.realpath(self._path)))

    def run(self) -> None:
        try:
            # `_run_module_as_main` is what Python itself calls.
            if self._is_module:
                runpy._run_module_as_main(self._command[0])  # type: ignore[attr-defined]
            elif self.is_archive:
                runpy._run_module_as_main("__main__", False)  # type: ignore[attr-defined]
            else:
                self._run_script()
        except SystemExit:
            raise
        except BaseException as error:
            _report_without_own_frames(error.__traceback__)
            # Python then chooses the exit status, which for Ctrl-C is a signal.
            raise

    def _run_script(self) -> None:
        scope = vars(sys.modules["__main__"])
        scope.update(__file__=self._path, __cached__=None)
        if self._path.endswith(".pyc"):
            scope["__loader__"] = SourcelessFileLoader("__main__", self._path)
            code = scope["__loader__"].get_code("__main__")
        else:
            scope["__loader__"] = SourceFileLoader("__main__", self._path)
            # Not `get_code`, which would write to `__pycache__`.
            source = scope["__loader__"].get_data(self._path)
            code = compile(source, self._path, "exec", dont_inherit=True)
        exec(code, scope)  # noqa: S102


def _report_without_own_frames(trace: TracebackType | None) -> None:
    while trace and trace.tb_frame.f_globals is globals():
        trace = trace.tb_next
    programs_hook = sys.excepthook

    def report(kind: type[BaseException], error: BaseException, _: TracebackType | None) -> None:
        sys.excepthook = programs_hook
        sys.last_traceback = trace
        programs_hook(kind, error.with_traceback(trace), trace)

    sys.excepthook = report
