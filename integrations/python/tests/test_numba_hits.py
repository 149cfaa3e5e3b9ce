"""What a second run must find in the cache, and what it is told about the rest."""

import shutil
import subprocess
import sys
import sysconfig
from importlib.util import find_spec
from pathlib import Path

import pytest
from conftest import HERE
from isojit.numba._names import SerialNames


def test_sets_callees_arguments_objmode_and_jitclass_hit(script, monkeypatch):
    source = (HERE / "programs/should_hit.py").read_text()
    printed = []
    for seed in "123":
        monkeypatch.setenv("PYTHONHASHSEED", seed)
        printed.append(script(source, "cache").split())
    assert "0" not in printed[0] and printed[1:] == [["0"] * 5] * 2


def test_equal_objmode_blocks_keep_their_own_objects(script):
    source = """
        import isojit, numba
        isojit.numba.enable(cache="cache")

        def make(heard):
            def note(n):
                with numba.objmode():
                    heard.append(n)
            return numba.njit(note)

        lists = [[], []]
        functions = [make(it) for it in lists]
        for function in functions:
            function.compile("(int64,)")
        for n, function in enumerate(functions):
            function(n)
        print(lists)
    """
    assert script(source) == script(source) == script(source.replace("isojit.numba.enable", "dict"))


def test_parallel_functions_hit_in_another_order(script):
    source = """
        import sys, isojit, numba, numpy as np
        client = isojit.numba.enable(cache="cache")

        @numba.njit(parallel=True)
        def total(a):
            result = 0.0
            for i in numba.prange(len(a)):
                result += a[i]
            return result

        doubled = numba.njit(parallel=True)(lambda a: (a * 2 + 1).sum())
        results = sorted(it(np.ones(9)) for it in (total, doubled)[:: int(sys.argv[1])])
        print(results, client.stats()["cache_misses"] > 0)
    """
    assert [script(source, step) for step in ("1", "-1")] == [
        "[9.0, 27.0] True\n",
        "[9.0, 27.0] False\n",
    ]


def test_only_values_and_labels_of_parallel_code_are_renamed():
    text = 'B7:\n  %"a.12" = x %"a.13", %B7, c"%a.12", !"%B7", @"%f"\n'
    expected = 'B.0:\n  %a.1 = x %a.2, %B.0, c"%a.12", !"%B7", @"%f"\n'
    assert SerialNames(is_parallel=True).in_text(text) == expected


def test_a_fresh_environment_with_the_same_packages_hits(tmp_path):
    source = (
        "import isojit, numba; client = isojit.numba.enable(cache='cache');"
        "print(numba.njit(lambda: 2)(), client.stats()['cache_misses'])"
    )
    installed = Path(sysconfig.get_path("purelib"))
    printed = []
    for name in ("first", "second"):
        subprocess.check_call([sys.executable, "-m", "venv", "--without-pip", tmp_path / name])
        (packages,) = (tmp_path / name).glob("lib/*/site-packages")
        for package in ("isojit", "llvmlite"):
            shutil.copytree(Path(find_spec(package).origin).parent, packages / package)
        for other in (*installed.glob("num*"), *installed.glob("llvmlite.libs")):
            (packages / other.name).symlink_to(other)
        command = [tmp_path / name / "bin/python", "-c", source]
        printed.append(subprocess.check_output(command, cwd=tmp_path, text=True))
        shutil.rmtree(tmp_path / name)
    assert printed[0] != printed[1] == "2 0\n"


def test_a_miss_is_explained(tmp_path):
    def reasons(number, **variables):
        (tmp_path / "program.py").write_text(
            f"import numba\n@numba.njit\ndef inner(): return {number}\n"
            "@numba.njit\ndef outer(n): return inner() + n\nouter(1)"
        )
        options = ["--cache", "cache", "--explain-misses", "~/why"]
        command = [sys.executable, "-m", "isojit.numba", *options, "program.py"]
        env = {"HOME": str(tmp_path), **variables}
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, check=True)
        return done.stderr.decode()

    assert "'outer' missed: no earlier run has compiled it" in reasons(1234)
    assert reasons(1234) == ""
    assert "'inner' missed: its IR had" in (changed := reasons(5678)) and "5678" in changed
    shutil.rmtree(tmp_path / "cache")
    assert "the cache has lost the entry" in reasons(5678)
    assert "the setting vectorises_loops was True" in reasons(5678, NUMBA_LOOP_VECTORIZE="0")


def test_misses_need_a_cache(tmp_path):
    import isojit

    with pytest.raises(ValueError, match="without a cache"):
        isojit.numba.enable(explain_misses=tmp_path)
