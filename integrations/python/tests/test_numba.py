"""Each test is a program, as enabling changes its whole process."""

import os
import subprocess
import sys

import pytest

BEGIN = """
        import isojit, os, signal, sys
        heard = []
        client = isojit.numba.enable(listeners=[heard.append], events=["success"])
        import numba, numpy as np
        from llvmlite import binding, ir
        from numba import njit
        from numba.extending import intrinsic
        # The host must do none of this.
        binding.ModulePassManager.run = binding.FunctionPassManager.run = None
        binding.TargetMachine.emit_object = binding.TargetMachine.emit_assembly = None
"""


def test_numbas_features(script):
    source = """
        @njit(parallel=True)
        def total(values):
            result = 0.0
            for i in numba.prange(len(values)):
                result += values[i]
            return result

        @njit
        def even(n):
            return True if n == 0 else odd(n - 1)

        @njit
        def odd(n):
            return False if n == 0 else even(n - 1)

        @njit
        def fib(n):
            return n if n < 2 else fib(n - 1) + fib(n - 2)

        @numba.vectorize(["float64(float64, float64)"])
        def hypot(a, b):
            return (a * a + b * b) ** 0.5

        @numba.cfunc("int32(int32)")
        def twice(n):
            return 2 * n

        assert total(np.arange(100.0)) == 4950 and fib(20) == 6765 and even(10) and odd(7)
        assert hypot(np.array([3.0]), 4.0)[0] == 5 and twice.ctypes(21) == 42
        assert "define" in fib.inspect_llvm(fib.signatures[0])
        assert ".globl" in fib.inspect_asm(fib.signatures[0])
        assert {"total", "fib", "even", "odd", "hypot", "twice"} <= {it.name for it in heard}
    """
    script(BEGIN + source)


def test_numbas_cache_is_shared_with_stock_numba(script):
    source = """
        import os, sys, isojit
        # The file is written for each run, which would make the cache stale.
        os.utime(__file__, (1, 1))
        if sys.argv[1] == "on":
            isojit.numba.enable()
        import numba, numpy as np

        @numba.njit(cache=True)
        def inner(n):
            return np.arange(n).sum()

        @numba.njit
        def outer(n):
            return inner(n) + 1

        print(outer(5), sum(inner.stats.cache_hits.values()))
    """
    assert [script(source, mode) for mode in ["on", "off", "on"]] == ["11 0\n", "11 1\n", "11 1\n"]


FAILURES = {
    "llvm error": (
        """
        register = builder.module.add_metadata([ir.MetaDataString(builder.module, "nope")])
        kind = ir.FunctionType(ir.IntType(64), [ir.MetaDataType()])
        return builder.call(ir.Function(builder.module, kind, "llvm.read_register.i64"), [register])
        """,
        "nvalid register",
    ),
    "unknown symbol": (
        """
        kind = ir.FunctionType(ir.IntType(64), [])
        return builder.call(ir.Function(builder.module, kind, "not_anywhere"), [])
        """,
        "not_anywhere",
    ),
    "invalid ir": ("return builder.add(*[ir.Constant(ir.IntType(64), 'x')] * 2)", "parsing error"),
    "bad assembly": (
        "return builder.asm(ir.FunctionType(ir.IntType(64), []), 'nonsense', '=r', [], True)",
        "nonsense",
    ),
}


@pytest.mark.parametrize("failure", FAILURES)
def test_a_failure_names_the_function_and_the_next_compilation_works(script, failure):
    body, text = FAILURES[failure]
    lines = "".join(f"\n                {line.strip()}" for line in body.strip().splitlines())
    source = f"""
        @intrinsic
        def bad(typing):
            def generate(context, builder, signature, arguments):{lines}
            return numba.int64(), generate

        @njit
        def culprit():
            return bad()

        for _ in range(2):
            try:
                print(culprit())
            except isojit.CompileFailed as error:
                print(error)
        assert njit(lambda n: np.ones(n).sum())(3) == 3
    """
    printed = script(BEGIN + source)
    assert printed.startswith("culprit: ") and printed.count("culprit: ") == 2 and text in printed


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ("crash_at=('culprit', 'segv')", "Crashed"),
        ("crash_at=('culprit', 'hang'), deadline=5", "TimedOut"),
        ("crash_at=('culprit', 'oom'), memory_limit=300 << 20", "OutOfMemory"),
    ],
)
def test_crashes_and_limits_leave_a_bundle_that_replays(script, options, error):
    source = f"""
        import isojit, numba
        isojit.numba.enable({options}, diagnostics="bundles", sandbox="required")

        @numba.njit
        def culprit():
            return 1

        try:
            culprit()
        except isojit.{error} as error:
            print(error.name, isojit.replay(error.bundle, isojit.numba.COMPILER).outcome)
        assert numba.njit(lambda: 2)() == 2
    """
    assert script(source) == "culprit same_failure\n"


def test_it_can_be_turned_on_and_off_between_functions_that_call_each_other(script):
    script("""
        import isojit, numba, numpy as np
        first = numba.njit(lambda n: np.arange(n).sum())
        first(3)
        heard = []
        isojit.numba.enable(listeners=[heard.append], events=["success"])
        second = numba.njit(lambda n: first(n) + 1)
        assert second(4) == 7 and heard[-1].name == "<lambda>"
        isojit.numba.disable()
        heard.clear()
        assert numba.njit(lambda n: second(n) + 1)(4) == 8 and not heard
    """)


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_workers_share_their_parents_pool(script, method):
    source = """
        import isojit, multiprocessing, numba, sys

        def work(n):
            return numba.njit(lambda: n * 2)()

        if __name__ == "__main__":
            with isojit.Pool(isojit.numba.COMPILER, isolates=1) as pool:
                isojit.numba.enable(pool=pool, listeners=[lambda event: None])
                with multiprocessing.get_context(sys.argv[1]).Pool(2) as workers:
                    assert workers.map(work, range(4)) == [0, 2, 4, 6]
                while pool.status()["tasks"] < 4:
                    pass
    """
    script(source, method)


@pytest.mark.parametrize("form", [[], ["-m"]])
def test_the_command(tmp_path, form):
    (tmp_path / "job.py").write_text(
        "import os, sys\nos.environ['NUMBA_NUM_THREADS'] = '1'\nimport numba\n"
        "def kernel(): return 7\n"
        "print(__name__, sys.argv[1:], numba.njit(kernel)(), numba.get_num_threads())\nsys.exit(3)"
    )
    command = [sys.executable, "-m", "isojit.numba", "--trace", *form, "job" if form else "job.py"]
    done = subprocess.run(
        [*command, "--trace", "-m", "a"], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert (done.returncode, done.stdout) == (3, "__main__ ['--trace', '-m', 'a'] 7 1\n")
    assert "kernel" in done.stderr


@pytest.mark.parametrize(
    "variable", ["LLVM_REFPRUNE_PASS=0", "OPT=0", "OPT=max", "CPU_NAME=generic", "LOOP_VECTORIZE=0"]
)
def test_the_code_is_that_of_stock_numba(script, variable):
    source = """
        import re, sys, isojit, numba
        if sys.argv[1] == "on":
            isojit.numba.enable()

        @numba.njit
        def scale(values):
            for i in range(len(values)):
                values[i] *= 3

        scale.compile("(float64[::1],)")
        lines = scale.inspect_asm(scale.signatures[0]).splitlines()
        print([line.split()[0] for line in lines if re.match(r"\\t[a-z]", line)])
    """
    name, value = variable.split("=")
    env = os.environ | {"NUMBA_" + name: value}
    assert script(source, "on", env=env) == script(source, "off", env=env)


def test_an_untested_version_is_refused_by_name(script):
    source = """
        import isojit, numba
        numba.__version__ = "0.99.1"
        try:
            isojit.numba.enable()
        except isojit.numba.UntestedVersion as error:
            print(error)
        client = isojit.numba.enable(untested=True)
        assert numba.njit(lambda: 2)() == 2 and client.stats()["isolates_started"] == 1
    """
    assert "this is 0.99.1" in script(source)


def test_an_older_version_is_refused_even_if_untested_ones_are_asked_for(script):
    source = """
        import isojit, numba
        numba.__version__ = "0.62.1"
        try:
            isojit.numba.enable(untested=True)
        except isojit.numba.UntestedVersion as error:
            print(error)
    """
    assert "this is 0.62.1. It cannot work with an older one" in script(source)
