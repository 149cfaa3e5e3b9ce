"""Keeps callbacks from running while the interpreter exits.

Python aborts if it then finds that a daemon thread was in the middle of printing.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

# A callback that takes longer is left behind, like any daemon thread.
_PATIENCE = 2.0


class Gate:
    """Callbacks run inside `with gate`."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._is_open = True
        self._inside = 0

    def __enter__(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._is_open)
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._inside -= 1
            if not self._is_open:
                self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._is_open = False
            self._changed.wait_for(lambda: not self._inside, _PATIENCE)

    @contextmanager
    def while_waiting(self) -> Iterator[None]:
        """An exit handler that runs after ours may still wait for a task."""
        if self._is_open or threading.current_thread() is not threading.main_thread():
            yield
            return
        with self._changed:
            self._is_open = True
            self._changed.notify_all()
        try:
            yield
        finally:
            self.close()
