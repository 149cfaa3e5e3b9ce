import subprocess
import sys

import isojit
import pytest
from conftest import SCRIPTED


def test_a_second_client_starts_no_isolate(tmp_path):
    cache = isojit.Cache(tmp_path / "cache", size=1 << 20)
    for cached in (False, True):
        heard = []
        with isojit.Client(SCRIPTED, cache=cache, listeners=[heard.append]) as client:
            ticket = client.submit(b"echo hi", name=str(cached), cache="without-name")
            assert (ticket.result(), ticket.summary().cached) == (b"hi", cached)
            assert heard[-1].cached == cached
            stats = client.stats()
            assert (stats["cache_hits"], stats["isolates_started"]) == (cached, not cached)
    one = isojit.CacheUsage(entries=1, bytes=4096)
    assert cache.usage() == one and cache.verify() == {}
    (entry,) = (tmp_path / "cache").iterdir()
    entry.write_bytes(b"")
    assert cache.verify() == {entry: "it is cut short"}
    assert cache.clear() == one and cache.usage() == isojit.CacheUsage(entries=0, bytes=0)


def run_host(folder, cache):
    (folder / "host.py").write_text(f"""
import isojit
from isojit import Cache
client = isojit.Client("mine:run", cache={cache!r})
print(client.compile(b""), client.stats()["cache_hits"])""")
    return subprocess.check_output([sys.executable, "host.py"], cwd=folder, text=True)


def test_a_module_that_the_compiler_imports_counts(tmp_path):
    (tmp_path / "mine.py").write_text("import helper\ndef run(job): return helper.CODE")
    for code in (b"old", b"newer"):
        (tmp_path / "helper.py").write_text(f"CODE = {code}")
        assert [run_host(tmp_path, "cache") for _ in range(2)] == [f"{code} 0\n", f"{code} 1\n"]


@pytest.mark.parametrize(
    ("compiler", "file"),
    [
        ("from space.helper import CODE\ndef run(job): return CODE", "space/helper.py"),
        (
            "def run(job):\n from space.deep.helper import CODE\n return CODE",
            "space/deep/helper.py",
        ),
        ("exec(open('data/rules').read())\ndef run(job): return CODE", "data/rules"),
    ],
)
def test_namespace_packages_and_data_files_count(tmp_path, compiler, file):
    (tmp_path / "mine.py").write_text(compiler)
    (tmp_path / file).parent.mkdir(parents=True)
    for code in (b"old", b"newer"):
        (tmp_path / file).write_text(f"CODE = {code}")
        assert [run_host(tmp_path, "cache") for _ in range(2)] == [f"{code} 0\n", f"{code} 1\n"]


def test_a_name_stands_for_the_modules_and_not_for_data_files(tmp_path):
    (tmp_path / "mine.py").write_text("def run(job): return open('rules', 'rb').read()")
    cache = isojit.Cache("cache", build_name="1")
    for code in (b"old", b"newer"):
        (tmp_path / "rules").write_bytes(code)
        assert run_host(tmp_path, cache) == f"{code} 0\n"
        (tmp_path / f"{code.decode()}.py").touch()
        assert run_host(tmp_path, cache) == f"{code} 1\n"


def test_a_copy_of_the_compiler_in_another_folder_hits(tmp_path):
    for copy in ("a", "b"):
        (tmp_path / copy / "mine").mkdir(parents=True)
        (tmp_path / copy / "mine/__init__.py").write_text("import json\nfrom .part import run")
        (tmp_path / copy / "mine/part.py").write_text("def run(job): return b'x'")
    assert [run_host(tmp_path / copy, "../cache") for copy in "ab"] == ["b'x' 0\n", "b'x' 1\n"]


def test_a_pool_needs_its_build_named(tmp_path):
    with isojit.Pool(SCRIPTED) as pool:
        with pytest.raises(isojit.Error, match="Name the compiler's build"):
            isojit.Client(SCRIPTED, pool=pool, cache=tmp_path / "cache")
        named = isojit.Cache(tmp_path / "cache", build_name="1")
        with isojit.Client(pool=pool, cache=named) as client:
            assert [client.compile(b"echo hi") for _ in range(2)] == [b"hi", b"hi"]
            assert client.stats()["cache_hits"] == 1


KERNELS = """
    import ctypes, isojit, sys
    heard = []
    client = isojit.numba.enable(cache="cache", listeners=[heard.append], events=["success"])
    import numba, numpy as np
    from numba import njit

    if sys.argv[1] == "another first":
        njit(lambda x: np.cumsum(np.arange(x))[-1])(3)
    del heard[:]

    def adder(n):
        return njit(lambda x: x + n)

    @njit
    def fib(n):
        return n if n < 2 else fib(n - 1) + fib(n - 2)

    @njit
    def mixed(a):
        if not len(a):
            raise ValueError("empty")
        return (a * 2 + np.sqrt(a)).sum() + fib(10) + len("text" + str(len(a)))

    @njit(parallel=True)
    def total(a):
        result = 0.0
        for i in numba.prange(len(a)):
            result += a[i]
        return result

    @numba.vectorize(["float64(float64)"])
    def half(x):
        return x / 2

    # The code needs the address of a function of this process.
    absolute = ctypes.CDLL(None).labs
    absolute.argtypes, absolute.restype = [ctypes.c_long], ctypes.c_long
    assert njit(lambda x: absolute(x))(-5) == 5

    # Equal code under two names, and other code under a name that differs only by its counter.
    one, again, two = adder(1), adder(1), adder(2)
    assert njit(lambda: (one(0), again(0), two(0)))() == (1, 1, 2)
    assert mixed(np.ones(4)) == 72 and half(np.ones(1))[0] == 0.5
    try:
        mixed(np.ones(0))
    except ValueError as error:
        print(error)
    assert fib.overloads[fib.signatures[0]].fndesc.mangled_name in fib.inspect_llvm(fib.signatures[0])
    if sys.argv[1] != "another first":
        assert total(np.ones(9)) == 9
    print(sorted({it.name for it in heard if not it.cached}), client.stats()["isolates_started"])
"""


def test_numba_hits_in_another_process_whatever_that_compiled_first(script):
    assert "'mixed'" in script(KERNELS, "cold")
    assert script(KERNELS, "warm") == "empty\n[] 0\n"
    assert script(KERNELS, "another first") == "empty\n[] 1\n"


@pytest.mark.parametrize(
    ("cache", "made"), [(True, ".cache/isojit"), ("~/mine", "mine"), (False, None), (None, None)]
)
def test_the_ways_to_say_where_a_cache_is(tmp_path, monkeypatch, cache, made):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    with isojit.Client(SCRIPTED, cache=cache) as client:
        assert client.compile(b"echo hi") == b"hi"
    assert isojit.Cache(f"~/{made}").usage().entries == 1 if made else not any(tmp_path.iterdir())
