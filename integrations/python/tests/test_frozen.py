"""Programs whose `sys.executable` is not a Python interpreter."""

import subprocess
import sys

import isojit
import pytest
from conftest import SCRIPTED

PROGRAM = """
import sys
with open("runs", "a") as runs:
    runs.write("x")
import isojit
try:
    isojit.Client("compilers:scripted")
except isojit.Unavailable as error:
    print(error)
print(isojit.Client("compilers:scripted", pool=sys.argv[1]).compile(b"echo lent"))
"""


def test_a_frozen_program_is_refused_an_isolate_and_can_use_a_pool(tmp_path):
    (tmp_path / "app.py").write_text(PROGRAM)
    # Numba would take minutes to pack.
    left_out = [f"--exclude-module={name}" for name in ("numba", "llvmlite", "numpy")]
    freeze = [sys.executable, "-m", "PyInstaller", "--log-level=ERROR", *left_out, "app.py"]
    subprocess.run(freeze, cwd=tmp_path, check=True)
    with isojit.Pool(SCRIPTED) as pool:
        printed = subprocess.check_output(["dist/app/app", pool], cwd=tmp_path, text=True)
    assert printed.startswith("this program is frozen") and printed.endswith("b'lent'\n")
    assert (tmp_path / "runs").read_text() == "x"


@pytest.mark.parametrize("executable", ["", None, "/bin/true", "/nowhere/python3"])
def test_an_embedded_interpreter_is_refused_an_isolate(monkeypatch, executable):
    monkeypatch.setattr(sys, "executable", executable)
    for start in (isojit.Client, isojit.Pool):
        with pytest.raises(isojit.Unavailable, match="no Python interpreter"):
            start(SCRIPTED)


def test_numba_in_a_frozen_program_needs_a_pool(script):
    source = """
        import isojit, sys
        sys.frozen = True
        try:
            isojit.numba.enable()
        except isojit.Unavailable as error:
            print(error)
        isojit.numba.enable(pool=sys.argv[1])
        import numba
        assert numba.njit(lambda: 2)() == 2
    """
    with isojit.Pool(isojit.numba.COMPILER) as pool:
        assert "pool=" in script(source, pool.socket)
