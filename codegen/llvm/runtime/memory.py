"""The pool that results, transients and scratch come from. Reusing a block spares the page faults of a fresh one.

Sizes are rounded up to one of four classes per doubling, and each class keeps a stack of free blocks. Nobody waits
long for the pool's lock: a thread that does not get it uses `malloc` and `free` for that one block.
"""

from collections.abc import Callable
from enum import IntEnum

from sdfg.codegen.llvm.runtime.words import WORD_BYTES, Code, Module, Word

ALIGNMENT = 64
PAGE = 4 << 10
HUGE_PAGE = 2 << 20
LARGEST = 1 << 56
_MADV_HUGEPAGE = 14
_LOOKS = 4096  # at the lock, which take a microsecond or two
_CLASSES = 4 * 64
_NO_CLASS = 0
_SMALL_START = 16 * PAGE  # of a block of zeros, so that a write to its first elements does not clear a huge page


class Pool(IntEnum):
    """The words of `sdfg_pool`."""

    LIMIT = 0  # the most bytes that free blocks may hold
    LOCK = 1
    HELD = 2  # written under the lock, but also read without it
    TAKEN = 3  # how many blocks have been asked for, roughly if threads ask at once
    FREE = 4  # the first free block of each class
    WORDS = FREE + _CLASSES


class Header(IntEnum):
    """The words in front of a block. They lie outside its huge pages."""

    BASE = -1  # what `malloc` gave
    CLASS = -2
    BYTES = -3
    NEXT = -4


def define(module: Module) -> None:
    module.data("sdfg_pool", Pool.WORDS)
    with module.function("sdfg_allocate", 1) as (code, size):
        _allocate(code, size)
    with module.function("sdfg_allocate_zeros", 1) as (code, size):
        _allocate_zeros(code, size)
    with module.function("sdfg_release", 1) as (code, block):
        _release(code, block)
    with module.function("sdfg_reserve", 2) as (code, holder, size):
        _reserve(code, holder, size)
    with module.function("sdfg_drain", 0) as (code,):
        _drain(code)

    # NumPy's allocator interface, through which a result frees its own data.
    with module.function("sdfg_numpy_malloc", 2) as (code, _, size):
        code.return_(code.call("sdfg_allocate", size))
    with module.function("sdfg_numpy_calloc", 3) as (code, _, count, size):
        total, overflows = count.checked("smul", size)
        code.return_(code.call("sdfg_allocate_zeros", overflows.choose(LARGEST, total)))
    with module.function("sdfg_numpy_realloc", 3) as (code, _, old, size):
        block = code.call("sdfg_allocate", size)
        with code.if_(block.differs(0) & old.differs(0)):
            code.call("memcpy", block, old, size.at_most(old[Header.BYTES]))
            code.call("sdfg_release", old)
        code.return_(block)
    with module.function("sdfg_numpy_free", 3) as (code, _, block, _):
        code.call("sdfg_release", block)


def _allocate(code: Code, size: Word) -> None:
    pool = code.data("sdfg_pool")
    with code.if_(size & -LARGEST):
        code.return_(0)
    pool.publish(Pool.TAKEN, pool.load_atomic(Pool.TAKEN) + 1)
    last = size.at_least(ALIGNMENT) - 1
    shift = last.bit_length() - 3
    leading_bits = last >> shift
    size_class = shift * 4 + leading_bits + Pool.FREE
    size = (leading_bits + 1) << shift

    with code.if_(_lock(code, pool)):
        block = pool[size_class]
        with code.if_(block):
            pool[size_class] = block[Header.NEXT]
            pool.publish(Pool.HELD, pool[Pool.HELD] - size)
            pool.publish(Pool.LOCK, 0)
            code.return_(block)
        pool.publish(Pool.LOCK, 0)
    _return_fresh(code, size, size_class, lambda padded: code.call("malloc", padded))


def _allocate_zeros(code: Code, size: Word) -> None:
    """No such block comes from the pool, so none goes there: they would only crowd out the others."""
    with code.if_(size & -LARGEST):
        code.return_(0)
    _return_fresh(code, size, _NO_CLASS, lambda padded: code.call("calloc", padded, 1), _SMALL_START)


def _return_fresh(code: Code, size: Word, size_class: Word | int, take: Callable[[Word], Word], lead: int = 0) -> None:
    """The first `lead` bytes of the block lie before its aligned part."""
    # NumPy's large arrays start just past a page boundary. A store stream that starts on one trails their loads; one
    # that ran slightly ahead would stall them (4K aliasing).
    huge = size >= HUGE_PAGE
    alignment = huge.choose(HUGE_PAGE, (size >= 4 * PAGE).choose(PAGE, ALIGNMENT))
    padding = alignment + len(Header) * WORD_BYTES + lead
    base = code.variable(take(size + padding))
    with code.if_(base.equals(0)):
        code.call("sdfg_drain")
        base.set(take(size + padding))
        with code.if_(base.equals(0)):
            code.return_(0)
    block = ((base + padding) & (alignment * -1)) - lead
    with code.if_(huge):
        code.call("madvise", block, size, _MADV_HUGEPAGE)
    block[Header.BASE] = base
    block[Header.CLASS] = size_class
    block[Header.BYTES] = size
    code.return_(block)


def _reserve(code: Code, holder: Word, size: Word) -> None:
    """A block that a loop needs again and again. The holder's two words keep it and its size, and start as zeros."""
    with code.if_(size & -LARGEST):
        code.return_(0)
    with code.if_(size > holder[1]):
        code.call("sdfg_release", holder[0])
        room = size + holder[0].choose(size >> 2, 0)  # what has grown once may grow again
        holder[0] = code.call("sdfg_allocate", room)
        holder[1] = holder[0].choose(room, 0)
    code.return_(holder[0])


def _release(code: Code, block: Word) -> None:
    pool = code.data("sdfg_pool")
    with code.if_(block.equals(0)):
        code.return_()
    size, size_class = block[Header.BYTES], block[Header.CLASS]
    with code.if_(size_class.differs(_NO_CLASS) & (size <= pool[Pool.LIMIT])):
        # A full pool is emptied, so that sizes which nobody asks for any more cannot keep it to themselves.
        with code.if_(pool.load_atomic(Pool.HELD) + size > pool[Pool.LIMIT]):
            code.call("sdfg_drain")
        with code.if_(_lock(code, pool)):
            block[Header.NEXT] = pool[size_class]
            pool[size_class] = block
            pool.publish(Pool.HELD, pool[Pool.HELD] + size)
            pool.publish(Pool.LOCK, 0)
            code.return_()
    code.call("free", block[Header.BASE])


def _drain(code: Code) -> None:
    """Give all free blocks back to the system."""
    pool = code.data("sdfg_pool")
    with code.if_(_lock(code, pool)):
        with code.range(Pool.FREE, Pool.WORDS) as size_class, code.loop() as empty:
            block = pool[size_class]
            code.goto_if(block.equals(0), empty)
            pool[size_class] = block[Header.NEXT]
            code.call("free", block[Header.BASE])
        pool.publish(Pool.HELD, 0)
        pool.publish(Pool.LOCK, 0)


def _lock(code: Code, pool: Word) -> Word:
    """Whether this thread got the lock. Threads that start a job together also allocate together."""
    looks = code.variable(0)
    with code.loop() as waited:
        code.goto_if(pool.load_atomic(Pool.LOCK).equals(0) | (looks > _LOOKS), waited)
        looks.set(looks + 1)
    return pool.update(Pool.LOCK, "xchg", 1).equals(0)
