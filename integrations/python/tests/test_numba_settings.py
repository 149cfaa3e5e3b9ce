"""What a program tells LLVM in the host holds in the isolate."""

import marshal

import isojit
import llvmlite.binding as llvm
import pytest

# The order of a sum, and so its last bits, follow the width of the vectors.
SUM = """
        import isojit, multiprocessing, sys
        from llvmlite.binding import set_option
        import numba, numpy as np

        mode, width = sys.argv[1:]
        if width != "default":
            set_option("", f"-force-vector-width={width}")

        @numba.njit(fastmath=True)
        def total(values):
            result = 0.0
            for i in range(len(values)):
                result += values[i]
            return result

        def show():
            print(total(np.random.default_rng(1).normal(size=10001)).hex(), flush=True)
"""
MAIN = """
        if mode == "cache":
            isojit.numba.enable(cache="cache")
        elif mode != "stock":
            isojit.numba.enable(pool=mode)
        show()
"""


def test_options_reach_the_isolate_the_key_and_a_shared_pool(script):
    stock = {width: script(SUM + MAIN, "stock", width) for width in ("1", "2", "default")}
    assert stock["1"] != stock["2"] and stock["1"] != stock["default"]
    with isojit.Pool(isojit.numba.COMPILER, isolates=1) as pool:
        for mode in ("cache", pool.socket):
            for width, expected in stock.items():
                assert script(SUM + MAIN, mode, width) == expected


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_options_hold_in_a_child_that_does_not_import_isojit(script, method):
    source = SUM.replace("isojit, ", "")
    source += """
        if __name__ == "__main__":
            child = multiprocessing.get_context(mode).Process(target=show)
            child.start()
            child.join()
    """
    assert script(source, method, "1", before=["-m", "isojit.numba"]) == script(source, method, "1")


def test_the_code_generator_keeps_its_first_level(script):
    source = """
        import re, numba
        from numba.core import config
        numba.njit(lambda: 1)()
        config.OPT = type(config.OPT)(0)
        function = numba.njit("f8(f8)")(lambda x: x * 3 if x > 1 else x)
        print(re.findall(r"\\n\\t([a-z]\\w+)", function.inspect_asm(function.signatures[0])))
    """
    assert script(source, before=["-m", "isojit.numba"]) == script(source)


def test_a_request_of_format_1_still_compiles():
    settings = {
        "triple": llvm.get_process_triple(),
        "machine": {"opt": 3},
        "level": 3,
        "first_level": 0,
        "first_vectorises": False,
        "vectorises_loops": True,
        "vectorises_blocks": False,
        "refprune": 15,
        "svml": False,
        "wants_timings": False,
        "wants_early_ir": False,
    }
    callee = llvm.parse_assembly("define i32 @g() { ret i32 1 }").as_bitcode()
    caller = "declare i32 @g() define i32 @f() { %a = call i32 @g() ret i32 %a }"
    modules = [("empty", ""), ("f", caller)]
    request = {"format": 1, "settings": settings, "modules": modules, "libraries": [callee]}
    with isojit.Client(isojit.numba.COMPILER) as client:
        reply = marshal.loads(client.compile(marshal.dumps(request, 2)))
    assert (reply["functions"], reply["needed_symbols"]) == (["f"], [])
