"""What code generation hands to the runtime."""

from dataclasses import dataclass
from typing import Any

from sdfg.ir.index import Index

# A frame is an array of 64-bit slots. It starts with this many that belong to the runtime, of which the first is
# the status word: zero on entry, and in the end what `run` returns.
FRAME_HEADER = 4
BOUNDS = 2  # the two slots from here on take the index and the size of an access that has failed

# Status codes, where zero is success. Those from FIRST_ERROR on stand for the entries of `Lowered.errors`.
OUT_OF_MEMORY, INTERRUPTED, FIRST_ERROR = 1, 2, 3


@dataclass(frozen=True)
class KernelReport:
    """One top-level loop nest, for `explain` and `profile`."""

    schedule: str  # in words
    operations: tuple[str, ...]
    lines: tuple[str, ...]  # the user's source lines that were fused into it
    notes: tuple[str, ...]  # what was not fused into it, and what became of its loops
    counts: tuple[Index, Index]  # its bytes and its floating-point operations: see `counts.py`


@dataclass(frozen=True)
class Lowered:
    """One variant of a graph, right for every call that passes the guards which lowering left in its `Sizes`.

    Lowering needs a value for each of the graph's `symbol_names` and for each pointer's `length`. It takes the graph's
    requirements as met, and raises ValueError itself if a buffer is too short or a transient's size overflows.

    `source` defines `i32 run(ptr frame)`. After its header the frame holds the address of the first element of each
    of `containers` (a scalar goes by address too), then the value of each of `symbols`. If lowered for a profile, it
    ends with a zeroed slot for each kernel, to which that kernel adds its nanoseconds.

    The caller allocates the results, and clears only the `zeroed` ones. Elements are aligned to their size. A container
    that is written overlaps no other, and none of its elements overlaps another.

    `run` takes the graph's `late_results` from the pool itself. For each it gets the address of some words, where it
    leaves the block's address, the sizes and the strides in bytes. The block is then the caller's, whatever the status.
    """

    source: str
    containers: tuple[str, ...]  # arguments, results and constants
    symbols: tuple[str, ...]
    errors: tuple[
        tuple[str, str], ...
    ]  # a key of `nodes.ERRORS` and a message, on the CPU for `str.format` of the bounds
    work: Index | None  # rough cycles on one core; None if that depends on data
    kernels: tuple[KernelReport, ...]  # may be left out of code that is neither profiled nor explained
    packed: tuple[tuple[Any, ...], ...] = ()  # those of `containers` that the caller packs: a name, and `Panels`
    routines: tuple[str, ...] = ()  # the names of those that `source` calls
    zeroed: tuple[str, ...] = ()  # the results that are to start as zeros, in pages that nothing has touched
    host: str = ""  # on OpenCL, in place of `run`: the Python function that launches the kernels of `source`
