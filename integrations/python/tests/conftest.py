import subprocess
import sys
import textwrap
import time
from pathlib import Path

import isojit
import pytest

SCRIPTED = "compilers:scripted"
HERE = Path(__file__).parent


def until(condition):
    end = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.002)


@pytest.fixture
def client():
    with isojit.Client(SCRIPTED) as made:
        yield made


@pytest.fixture
def script(tmp_path):
    """Runs a program beside `compilers`, which must succeed and print no error."""
    (tmp_path / "compilers.py").symlink_to(HERE / "compilers.py")

    def run(source, *arguments, before=(), env=None):
        (tmp_path / "program.py").write_text(textwrap.dedent(source))
        command = [sys.executable, "-Wignore::DeprecationWarning", *before, "program.py"]
        done = subprocess.run(
            [*command, *arguments],
            cwd=tmp_path,
            env=env,
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )
        assert done.returncode == 0 and not done.stderr, done.stderr
        return done.stdout

    return run
