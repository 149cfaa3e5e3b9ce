"""The host goes on while its functions are compiled, and a program must not be able to tell."""

import os

import pytest

# The compiler stays in `held` until `gate` is set.
HELD = """
    import isojit, os, signal, sys, threading
    gate, is_held = threading.Event(), threading.Event()

    def hold(event):
        if event.name == "held":
            is_held.set()
            gate.wait()

    client = isojit.numba.enable(listeners=[hold], events=["tier_finished"])
    import numba, numpy as np
    from numba import njit

    @njit("int64(int64)")
    def held(n):
        return np.arange(n).sum()
"""


def test_callers_are_defined_while_their_callee_is_still_compiled(script):
    source = """
    caller = njit("int64(int64)")(lambda n: held(n) + 1)

    @njit("int64(int64)", parallel=True)
    def parallel(n):
        total = 0
        for i in numba.prange(n):
            total += caller(i)
        return total

    is_held.wait()
    assert client.stats()["queued"] >= 2
    gate.set()
    print(parallel(4), caller(4), held(4))
    """
    assert script(HELD + source) == "8 7 6\n"


def test_ctrl_c_ends_a_first_call_and_the_next_one_works(script):
    source = """
    def interrupt():
        is_held.wait()
        while "await_code" not in repr([it for it, _ in traceback.walk_stack(frames()[main])]):
            pass
        os.kill(os.getpid(), signal.SIGINT)

    import traceback
    signal.signal(signal.SIGINT, signal.default_int_handler)
    frames, main = sys._current_frames, threading.get_ident()
    threading.Thread(target=interrupt).start()
    try:
        held(4)
    except KeyboardInterrupt:
        gate.set()
        print(held(4))
    """
    assert script(HELD + source) == "6\n"


def test_many_threads_make_the_first_call_at_once(script):
    source = """
    from concurrent.futures import ThreadPoolExecutor
    with ThreadPoolExecutor(8) as threads:
        results = threads.map(held, range(8))
        gate.set()
        print(list(results))
    """
    assert script(HELD + source) == "[0, 0, 1, 3, 6, 10, 15, 21]\n"


EAGER = """
    import isojit, os, sys
    client = isojit.numba.enable()
    import numba, numpy as np
    eager = numba.njit("int64(int64)")(lambda n: np.arange(n).sum())
"""


LATE_USES = {
    "in a child": """
    if not os.fork():
        print(eager(4), flush=True)
        os._exit(client.stats()["isolates_started"])
    assert os.wait()[1] == 0
    """,
    "after a close": """
    client.close()
    print(eager(4))
    """,
    "from stock code": """
    isojit.numba.disable()
    print(numba.njit(lambda: eager(4))())
    """,
    "as python exits": """
    class Last:
        def __del__(self, call=eager, write=os.write):
            write(1, b"%d\\n" % call(4))
    last = Last()
    """,
}


@pytest.mark.parametrize("use", LATE_USES)
def test_a_first_call_comes_late(script, use):
    assert script(EAGER + LATE_USES[use]) == "6\n"


def test_a_callees_failure_is_raised_once_with_its_name_and_then_all_is_compiled_again(script):
    source = """
        import isojit, numba
        isojit.numba.enable(crash_at=("callee", "segv"))

        @numba.njit("int64()")
        def callee():
            return 1

        caller = numba.njit("int64()")(lambda: callee() + 1)
        assert numba.njit(lambda: 3)() == 3
        try:
            caller()
        except isojit.Crashed as error:
            print(error.name)
        try:
            numba.vectorize(["int64(int64)"])(lambda n: callee() + n)
        except isojit.Crashed as error:
            print(error.name)
        isojit.numba.enable()
        print(caller())
    """
    assert script(source) == "callee\ncallee\n2\n"


def test_the_inner_of_two_that_call_each_other_can_be_called_first(script):
    source = """
        import isojit, numba
        isojit.numba.enable()
        saved = numba.njit("int64()", cache=True)(lambda: 1)

        @numba.njit
        def inner(n):
            return 0 if n == 0 else outer(n - 1) + 1

        @numba.njit
        def outer(n):
            return 0 if n == 0 else inner(n - 1) + 1

        outer.compile("int64(int64)")
        print(inner(5))
    """
    assert script(source) == "5\n"


def test_a_first_call_and_a_fork_do_not_wait_for_another_threads_front_end(script):
    source = """
    import threading
    is_typing, may_go_on = threading.Event(), threading.Event()

    @numba.extending.overload(os.getpid)
    def slow_to_type():
        is_typing.set()
        may_go_on.wait()
        return lambda: 1

    other = threading.Thread(target=numba.njit(lambda: os.getpid()))
    other.start()
    is_typing.wait()
    if not os.fork():
        os._exit(eager(4))
    print(os.waitstatus_to_exitcode(os.wait()[1]), eager(4))
    may_go_on.set()
    """
    assert script(EAGER + source) == "6 6\n"


# Numba warns that it cannot save a function that calls `absolute`.
UNSAVABLE = """
    import ctypes, warnings
    warnings.simplefilter("error", numba.NumbaWarning)
    absolute = ctypes.CDLL(None).labs
    absolute.argtypes, absolute.restype = [ctypes.c_long], ctypes.c_long
"""


def test_a_failure_to_save_is_raised_by_the_function_that_it_concerns(script):
    source = """
    try:
        @numba.njit("int64()", cache=True)
        def unsaved():
            return absolute(-1)

        assert eager(4) == 6
        unsaved()
    except numba.NumbaWarning as warning:
        print("unsaved" in str(warning), eager(4))
    """
    assert script(EAGER + UNSAVABLE + source) == "True 6\n"


def test_each_failure_to_save_a_function_that_is_never_called_is_reported_at_the_exit(script):
    source = """
    import sys
    sys.excepthook = lambda _, error, __: print("unsaved" in str(error))
    for signature in "int64()", "float64()":
        try:
            @numba.njit(signature, cache=True)
            def unsaved():
                return absolute(-1)
        except numba.NumbaWarning:
            print("True")
    """
    assert script(EAGER + UNSAVABLE + source) == "True\nTrue\n"


def test_a_symbol_means_what_it_did_when_the_function_was_defined(script):
    source = """
        import ctypes, isojit, numba
        from llvmlite.binding import add_symbol
        isojit.numba.enable()
        chosen = numba.types.ExternalFunction("chosen", numba.int32(numba.int32))
        functions = []
        for name in ("toupper", "tolower"):
            add_symbol("chosen", ctypes.cast(ctypes.CDLL(None)[name], ctypes.c_void_p).value)
            functions.append(numba.njit("int32(int32)")(lambda n: chosen(n)))
        print([chr(it(ord("a"))) for it in functions])
    """
    assert script(source) == script(source.replace("isojit.numba.enable()", ""))


def test_numbas_cache_gets_what_was_never_called_under_the_key_that_it_had(script):
    source = """
        import os, sys, isojit, numba
        isojit.numba.enable()
        # The file is written for each run, which would make the cache stale.
        os.utime(__file__, (1, 1))

        def make(n):
            made = numba.njit("int64()", cache=True)(lambda: n)
            n += 1
            return made

        made = make(int(sys.argv[1]))
        if sys.argv[2:]:
            print(made(), len(made.stats.cache_hits))
    """
    script(source, "1")
    assert [script(source, n, "call") for n in "21"] == ["2 0\n", "1 1\n"]


def test_fastmath_gives_stock_numbas_bits(script):
    source = """
        import sys, isojit, numba, numpy as np
        if sys.argv[1] != "stock":
            isojit.numba.enable(cache=sys.argv[1] == "cached" and "cache")

        @numba.njit(fastmath={"reassoc", "contract", "arcp", "nsz"})
        def inner(a, b):
            total = 0.0
            for _ in range(3):
                total += np.sqrt((a / b - a.mean()) ** 2).sum() / 3 + np.std(b)
            return total

        outer = numba.njit(fastmath=True)(lambda a, b: inner(a, b) * inner(b, a) / 7)
        a, b = np.random.default_rng(1).random((2, 1001))
        print(outer(a, b).hex(), inner(a, b).hex())
    """
    assert len({script(source, way) for way in ("stock", "plain", "cached", "cached")}) == 1


def test_the_older_pruning_works_in_the_sandbox(script):
    source = """
        import isojit, numba, numpy as np
        isojit.numba.enable(sandbox="required")
        print(numba.njit(lambda n: np.arange(n).sum())(4))
    """
    assert script(source, env=os.environ | {"NUMBA_LLVM_REFPRUNE_PASS": "0"}) == "6\n"
