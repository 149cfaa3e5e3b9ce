"""Says why a function was not in the cache, by comparing its request with the last run's."""

import hashlib
import json
import sys
from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest
from os.path import commonprefix
from pathlib import Path
from typing import Any

from ._messages import Request
from ._names import stem

# So much of a line is shown on each side of the first difference.
_SHOWN = 60


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def _describe(request: Request, callees: Sequence[bytes]) -> Any:
    """As JSON gives it back."""
    texts = [it if isinstance(it, str) else _digest(it) for _, it, _ in request["modules"]]
    described = {
        "settings": request["settings"],
        "lines": "\n".join(texts).splitlines(),
        "callees": [_digest(it) for it in callees],
        "links": _digest(repr(request["libraries"]).encode()),
    }
    return json.loads(json.dumps(described))


def _difference(before: Any, now: Any) -> str:
    for name, value in now["settings"].items():
        if before["settings"].get(name) != value:
            return f"the setting {name} was {before['settings'].get(name)!r}, and is {value!r}"
    for old, new in zip_longest(before["lines"], now["lines"], fillvalue=""):
        if old != new:
            at = len(commonprefix([old, new]))
            shown = slice(max(at - _SHOWN, 0), at + _SHOWN)
            return f"its IR had {old[shown]!r}, and has {new[shown]!r}"
    if before != now:
        return "a function that it calls has changed"
    return "it is the same, so the compiler has changed or the cache has lost the entry"


class Misses:
    """The folder keeps a file for each function. Those of one name are told apart by their order."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._seen: Counter[str] = Counter()

    def note(self, name: str, request: Request, callees: Sequence[bytes], *, is_hit: bool) -> None:
        name = stem(name)
        self._seen[name] += 1
        file = self._folder / f"{_digest(ascii(name).encode())}-{self._seen[name]}.json"
        now = _describe(request, callees)
        if not is_hit:
            try:
                reason = _difference(json.loads(file.read_bytes()), now)
            except (OSError, ValueError):
                reason = "no earlier run has compiled it"
            print(f"isojit: {name!r} missed: {reason}", file=sys.stderr)
        file.write_text(json.dumps(now))
