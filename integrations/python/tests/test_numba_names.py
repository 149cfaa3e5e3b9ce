"""With a cache, isojit renames symbols. It must change nothing else, and leave no trace of that."""

import pickle
import shutil
import subprocess
import sys

import pytest
from conftest import HERE
from isojit.numba._names import SerialNames

CACHED = ("-m", "isojit.numba", "--cache", "cache")

NAMES_AS_DATA = """
    import numba, numpy as np
    from numba import njit

    first = njit(lambda: 1)
    first()
    description = first.overloads[()].fndesc
    address = "7f0123456789"
    names = [
        "_ZN8__main__1fB2v1B3abcEx", "f$12", ".bytes.-123", "f.serial0", "9731580264600000000",
        f"__numba_array_expr_0x{address}", f"__numba_parfor_gufunc_0x{address}",
        f"__numba_stencil_0x{address}", f"jitclass.Point#{address}", f"jitclass_2ePoint_23{address}",
        f"numba.dynamic.globals.{address}", f"isojit.address.{address}",
        f"GufuncWrapper object at 0x{address}", ".kernel.140123456789012___gufunc__",
        '@".bytes.5"', "; no comment", "missing Environment: _ZN1fB2v1E",
        f'\\n@"numba.dynamic.globals.{address}" = linkonce global i8* inttoptr (i64 5 to i8*)',
    ]

    def check(text):
        data = text.encode()
        array = np.frombuffer(data, np.uint8).copy()
        # LLVM folds these sums, so that a change in the request could not be undone in the reply.
        def sums():
            in_text = in_data = in_array = 0
            for i in range(len(text)):
                in_text += ord(text[i]) * i
                in_data += data[i] * i
                in_array += int(array[i]) * i
            return in_text, in_data, in_array
        whole = njit(lambda: (text, array, [it for it in data]))
        got = njit(lambda: whole())()
        assert (got[0], bytes(got[1]), bytes(got[2])) == (text, data, data)
        return njit(sums)()

    print(check(" ".join(names)))
    # These differ between runs.
    check(f"{description.mangled_name} {description.env_name} {description.unique_name}")
"""


def test_names_in_strings_bytes_and_arrays_are_data(script):
    stock = script(NAMES_AS_DATA)
    for _ in ("cold", "warm"):
        assert script(NAMES_AS_DATA, before=CACHED) == stock


def test_the_name_of_a_jitclass_in_a_string_is_data(script):
    source = (HERE / "programs/name_in_constant.py").read_text()
    for _ in ("cold", "warm"):
        assert script(source, before=CACHED) == "True True True\n"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('@"fB2v1" @"fB2v2" @fB2v1', '@"f.serial0" @"f.serial1" @"f.serial0"'),
        ('@"f.serial1" @"fB2v2"', '@"f.serial0" @"f.serial1"'),
        ('c"; @" @"fB2v1" !"fB2v1" %"fB2v1"', 'c"; @" @"f.serial0" !"fB2v1" %"fB2v1"'),
        ('; one " quote\nc"@fB2v1"', '\nc"@fB2v1"'),
        ('@"llvm.fB2v1" @0 @sin "unclosed', '@"llvm.fB2v1" @0 @sin "unclosed'),
    ],
)
def test_only_symbols_are_renamed_and_one_to_one(text, expected):
    assert SerialNames().in_text(text) == expected


def test_numbas_cache_survives_the_loss_of_a_kernels_files(tmp_path):
    shutil.copy(HERE / "programs/two_caches.py", tmp_path)
    for options in (CACHED, CACHED, ()):
        command = [sys.executable, *options, "two_caches.py"]
        assert subprocess.check_output(command, cwd=tmp_path) == b"[0.  0.5 1. ]\n"
        for file in (tmp_path / "__pycache__").glob("two_caches.*"):
            file.unlink()


def test_numbas_cache_gets_the_symbols_that_stock_numba_gives_it(script, tmp_path):
    import llvmlite.binding as llvm

    source = """
        import numba, numpy as np
        inner = numba.njit(lambda n: np.arange(n).sum())

        @numba.njit(cache=True)
        def outer(n):
            return inner(n) + 1

        outer(3)
    """

    def symbols(options):
        script(source, before=options)
        (entry,) = (tmp_path / "__pycache__").glob("*.nbc")
        _, _, (code, bitcode) = pickle.loads(entry.read_bytes())[0]
        shutil.rmtree(tmp_path / "__pycache__")
        (tmp_path / "code.o").write_bytes(code)
        listed = subprocess.check_output(["nm", "-gP", "code.o"], cwd=tmp_path, text=True)
        in_object = sorted(line.split()[:2] for line in listed.splitlines())
        return in_object, sorted(it.name for it in llvm.parse_bitcode(bitcode).functions)

    stock = symbols(())
    for _ in ("cold", "warm"):
        assert symbols(CACHED) == stock


def test_a_cache_can_come_and_go_between_functions_that_call_each_other(script):
    script("""
        import isojit, numba, numpy as np

        def on_top_of(inner):
            outer = numba.njit(lambda n: inner(n) + len("text" + str(n)))
            outer(4)
            return outer

        function = on_top_of(numba.njit(lambda n: np.arange(n).sum()))
        for options in ({"cache": "cache"}, {}, {"cache": "cache"}, None, {"cache": "cache"}):
            isojit.numba.disable() if options is None else isojit.numba.enable(**options)
            function = on_top_of(function)
        assert function(4) == 36
    """)
