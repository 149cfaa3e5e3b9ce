"""Threads and locks of the operating system, whatever the program has patched.

gevent and eventlet turn those of `threading` and `_thread` into greenlets. The package's threads
block in native code, where a greenlet would stop its whole thread for good.
"""

from importlib.machinery import BuiltinImporter, ModuleSpec
from importlib.util import module_from_spec
from typing import TYPE_CHECKING

__all__ = ["RLock", "allocate_lock", "get_ident", "start_new_thread"]

if TYPE_CHECKING:
    from _thread import allocate_lock, get_ident, start_new_thread
    from threading import RLock
else:
    # A second instance of the module is not in `sys.modules`, so nothing patches it.
    _unpatched = module_from_spec(ModuleSpec("_thread", BuiltinImporter))
    BuiltinImporter.exec_module(_unpatched)
    RLock = _unpatched.RLock
    allocate_lock = _unpatched.allocate_lock
    get_ident = _unpatched.get_ident
    start_new_thread = _unpatched.start_new_thread
