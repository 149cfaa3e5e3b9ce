"""A Numba function is compiled in an isolate. ISOJIT_NUMBA turns that on."""

from pathlib import Path

import numba  # type: ignore[import-not-found]

assert numba.njit(lambda n: n + 2)(40) == 42
assert any(it.read_text() for it in Path("/proc/self/task").glob("*/children")), "it has no isolate"
print("ok: Numba")
