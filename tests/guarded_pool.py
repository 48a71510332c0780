"""Guard pages for the memory that compiled code allocates itself: results, transients and scratch."""

import functools
import mmap
from unittest import mock

from sdfg.codegen import cache
from sdfg.codegen.llvm.emit import storage
from sdfg.codegen.llvm.runtime import memory
from sdfg.codegen.llvm.runtime.memory import ALIGNMENT
from sdfg.codegen.llvm.runtime.process import RUNTIME

PAGE = mmap.PAGESIZE
FILLING = 0xA5

_replaced = []  # older results still give their memory back to the runtime that made them


def guard_the_pool(largest=1 << 26):
    """For the rest of this process, give each array that a program makes its own pages, between two guard pages.

    An array ends as near to its guard as its alignment allows. A write to the gap on either side aborts the process.
    An allocation of `largest` bytes, which is a power of two, or of more fails.
    """
    _replaced.append(dict(vars(RUNTIME)))
    mock.patch.multiple(cache, load=lambda key: None, store=lambda key, data: None).start()
    mock.patch.multiple(storage, STACK_BYTES=-1, LARGEST=-1).start()
    allocate = functools.partial(_allocate, largest)
    with mock.patch.multiple(memory, _allocate=allocate, _allocate_zeros=_allocate_zeros, _release=_release):
        RUNTIME.__init__()


# The pages of a block: one that holds its size, one of filling to compare with, a guard, the room, and a guard.
_ROOM = 3 * PAGE


def _rounded(size, unit):
    return (size.at_least(1) + (unit - 1)) & -unit


def _allocate(largest, code, size):
    with code.if_(size & -largest):
        code.return_(0)
    room, flags = _rounded(size, PAGE), mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
    base = code.call("mmap", 0, room + (_ROOM + PAGE), mmap.PROT_READ | mmap.PROT_WRITE, flags, -1, 0)
    with code.if_(base.equals(-1)):
        code.return_(0)
    base[0] = size
    code.call("memset", base + PAGE, FILLING, PAGE)
    code.call("memset", base + _ROOM, FILLING, room)
    for guard in (base + 2 * PAGE, base + _ROOM + room):
        code.call("mprotect", guard, PAGE, 0)
    code.return_(base + _ROOM + room - _rounded(size, ALIGNMENT))


def _allocate_zeros(code, size):
    block = code.call("sdfg_allocate", size)
    with code.if_(block):
        code.call("memset", block, 0, size)
    code.return_(block)


def _release(code, block):
    with code.if_(block.equals(0)):
        code.return_()
    base = (block & -PAGE) - _ROOM
    size = base[0]
    end = base + _ROOM + _rounded(size, PAGE)
    for start, stop in ((base + _ROOM, block), (block + size, end)):
        with code.if_(code.call("memcmp", start, base + PAGE, stop - start) & 0xFFFF_FFFF):
            code.call("abort")
    code.call("munmap", base, end + PAGE - base)
