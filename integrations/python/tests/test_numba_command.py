"""`python -m isojit.numba` runs a program as `python` does."""

import py_compile
import subprocess
import sys
import zipfile

import pytest
from conftest import HERE

FACTS = """
import atexit, multiprocessing, sys
print(sys.argv, sys.path, __file__, __cached__, __package__, __doc__, sorted(globals()))
print(type(__loader__), type(__builtins__), __spec__ and (__spec__.name, __spec__.origin))
print(vars(sys.modules["__mp_main__"]) is globals())
atexit.register(lambda: print(sys.argv, vars(sys.modules["__main__"]) is globals()))
"""
ENDS = {
    "exception": "def fail(): raise KeyError(1) from ValueError(2)\nfail()",
    "syntax": "print(1 +)",
    "status": "raise SystemExit(7)",
    "message": "raise SystemExit('bad')",
    "interrupt": "raise KeyboardInterrupt",
    "hook": "import sys, traceback\nsys.excepthook = lambda *it: traceback.print_tb(it[2])\n1 / 0",
    "finaliser": "class Last:\n def __del__(self): print('last')\nlast = Last()",
}


def compare(folder, command):
    outcomes = []
    for before in ([], ["-m", "isojit.numba"]):
        words = [sys.executable, *before, *command]
        done = subprocess.run(words, cwd=folder, capture_output=True, text=True, check=False)
        outcomes.append((done.returncode, done.stdout, done.stderr))
    assert outcomes[1] == outcomes[0]
    return outcomes[0]


@pytest.mark.parametrize(
    "program", ["app/job.py", "./link.py", "job.pyc", "app", "app.zip", "-m app.job", "-m app"]
)
def test_what_a_program_sees(tmp_path, program):
    (tmp_path / "app").mkdir()
    for name in ("job.py", "__main__.py"):
        (tmp_path / "app" / name).write_text(FACTS)
    (tmp_path / "link.py").symlink_to("app/job.py")
    py_compile.compile(tmp_path / "app/job.py", tmp_path / "job.pyc")
    with zipfile.ZipFile(tmp_path / "app.zip", "w") as archive:
        archive.writestr("__main__.py", FACTS)
    assert compare(tmp_path, [*program.split(), "--", "-h", "--cache"])[0] == 0


@pytest.mark.parametrize("program", ["job.py", "-m job"])
@pytest.mark.parametrize("end", ENDS)
def test_how_a_program_ends(tmp_path, end, program):
    (tmp_path / "job.py").write_text(ENDS[end] + "\n")
    compare(tmp_path, program.split())


def test_a_thread_outlives_the_script(script):
    source = (HERE / "programs/thread_outlives_main.py").read_text()
    printed = script(source, before=["-m", "isojit.numba"])
    assert printed == "in the thread: 8.0\nin a worker: [1, 8, 27]\n"
