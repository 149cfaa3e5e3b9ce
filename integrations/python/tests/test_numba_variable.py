"""`ISOJIT_NUMBA` turns it on for programs that know nothing of it."""

import os
import subprocess
import sys

import pytest

KERNEL = (
    "import numba; from numba.core.registry import cpu_target; assert numba.njit(lambda: 2)() == 2;"
    "print(cpu_target.target_context.codegen()._library_class.__name__)"
)


def run(folder, value, source):
    env = os.environ | {"ISOJIT_NUMBA": value, "XDG_CACHE_HOME": str(folder)}
    command = [sys.executable, "-c", source]
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, check=False)


def test_a_subprocess_gets_it_too_with_the_users_cache(tmp_path):
    child = f"import subprocess, sys; subprocess.check_call([sys.executable, '-c', {KERNEL!r}])"
    assert run(tmp_path, "1", child).stdout == "IsolatedLibrary\n"
    assert any((tmp_path / "isojit").iterdir())


@pytest.mark.parametrize(("value", "made"), [("--cache 'a b'", ["a b"]), ("--no-cache", [])])
def test_it_takes_the_commands_options(tmp_path, value, made):
    assert run(tmp_path, value, KERNEL).stdout == "IsolatedLibrary\n"
    assert os.listdir(tmp_path) == made


@pytest.mark.parametrize("value", ["", "0"])
def test_while_it_is_off_nothing_is_imported(tmp_path, value):
    done = run(tmp_path, value, f"{KERNEL}; import sys; print('isojit' in sys.modules)")
    assert done.stdout == "JITCodeLibrary\nFalse\n"


def test_asking_whether_numba_is_there_changes_nothing(tmp_path):
    source = f"import importlib.util; assert importlib.util.find_spec('numba'); {KERNEL}"
    assert run(tmp_path, "1", source).stdout == "IsolatedLibrary\n"


def test_the_programs_own_choice_stands(tmp_path):
    assert run(tmp_path, "1", f"import isojit; isojit.numba.disable(); {KERNEL}").stdout == (
        "JITCodeLibrary\n"
    )


def test_a_bad_value_is_named(tmp_path):
    assert "ISOJIT_NUMBA must be 0, 1, or options" in run(tmp_path, "yes", KERNEL).stderr
