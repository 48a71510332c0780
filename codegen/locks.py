"""The lock under which calls are analysed and compiled, though not run.

Threads that race to a first call compile once, and a fork never finds another thread inside the lock of the IR's
interning.
"""

import os
import threading

import llvmlite.binding as llvm

COMPILING = threading.RLock()

# The child of a fork has one thread, so no other may be holding a lock. They are taken in the reverse of this order.
for _lock in (llvm.ffi.lib._lock._lock, COMPILING):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)
