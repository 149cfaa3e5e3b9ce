"""Keeps callbacks from running while the interpreter exits.

Python aborts if it then finds that a daemon thread was in the middle of printing.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from sys import is_finalizing

from ._threads import allocate_lock, get_ident

# A callback that takes longer is left behind, like any daemon thread.
_PATIENCE = 2.0


class Gate:
    """Callbacks run inside `with gate`. It has no `Condition`, whose waiting a program can patch."""

    def __init__(self) -> None:
        # Held while the gate is closed, and for a moment by each thread that enters.
        self._entrance = allocate_lock()
        # Held while any thread is inside.
        self._occupied = allocate_lock()
        self._count_lock = allocate_lock()
        self._inside = 0
        self._closed_by: int | None = None

    def __enter__(self) -> None:
        with self._entrance, self._count_lock:
            if not self._inside:
                self._occupied.acquire()
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._count_lock:
            self._inside -= 1
            if not self._inside:
                self._occupied.release()

    def close(self) -> None:
        if self._closed_by is not None:
            return
        self._entrance.acquire()
        self._closed_by = get_ident()
        if self._occupied.acquire(timeout=_PATIENCE):
            self._occupied.release()

    @contextmanager
    def while_waiting(self) -> Iterator[None]:
        """An exit handler that runs after ours may still wait for a task."""
        # After the handlers, a thread that got the entrance would be ended while it held that.
        if self._closed_by != get_ident() or is_finalizing():
            yield
            return
        self._closed_by = None
        self._entrance.release()
        try:
            yield
        finally:
            self.close()
