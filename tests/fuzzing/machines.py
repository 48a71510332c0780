"""The CPUs to compile for, and tuning constants so small that little arrays take the schedules of large ones."""

import contextlib
import dataclasses
import functools
import random
from unittest import mock

from sdfg.codegen import cache, reductions, specialize
from sdfg.codegen.llvm import program, untouched
from sdfg.codegen.llvm.cpu import host_cpu, named_cpu
from sdfg.codegen.llvm.emit import storage
from sdfg.codegen.llvm.reorder import (
    borders,
    both_ways,
    distribution,
    halos,
    probes,
    rotation,
    stretches,
    time_tiles,
    triangles,
    wavefronts,
)
from sdfg.codegen.llvm.schedule import choice, filters, fission, jam, scans, scatters, sorts, tuning
from sdfg.codegen.llvm.schedule.choice import Choice
from sdfg.frontend.numpy.fourier import steps
from sdfg.library import repeating, searching
from sdfg.passes import moments, pieces

CPUS = {"host": host_cpu()}
if host_cpu().x86:
    CPUS["x86-64"] = named_cpu("x86-64")
    CPUS["x86-64-v2"] = named_cpu("x86-64-v2")
    if host_cpu().avx512:
        CPUS["x86-64-v3"] = named_cpu("x86-64-v3")
    else:  # the schedules of AVX-512, which LLVM spells in the host's instructions
        CPUS["as-avx512"] = dataclasses.replace(
            host_cpu(), vector_bytes=64, vector_registers=32, masked_bytes=1, gather=True
        )
FOREIGN = ("x86-64-v4", "neoverse-n1")  # code for these is emitted, and not run
STORAGE = {name: getattr(storage, name) for name in ("STACK_BYTES", "LARGEST")}

SMALL_TUNING = {
    tuning: {
        "GRAIN": 64,
        "WORTH_A_PASS": 512,
        "ENOUGH_PIECES": 8,
        "FEW_PIECES": 4,
        "CHUNKS": 4,
        "LEAST_CHUNK": 4,
        "SEARCH_BLOCK": 16,
        "LONG_SEARCH": 8,
        "SEARCH_CHUNK": 4,
        "JOINED_ROWS": 4,
        "MANY_ROWS": 4,
        "ALIGNED_LOADS": 1,
        "ALIGNED_VECTORS": 1,
        "STAGGERED_ROWS": (1, 3),
        "STRIP_BYTES": 256,
        "STREAM_ROW_BYTES": 16,
        "DEPTH_BYTES": 64,
        "BLOCK_COLUMNS": 32,
        "BLOCK_ROWS": 16,
        "WHOLE_DEPTH_BYTES": 192,
        "LEAST_DEPTH": 8,
        "HALVED_DEPTH_BYTES": 32,
        "HALVED_ROWS": 8,
        "STAGED_TILES": 2,
        "SHALLOW_DEPTH_BYTES": 32,
        "NEAR_STRIDE_BYTES": 64,
        "FUSED_ROWS": (16, 8),
    },
    both_ways: {"LEAST_ELEMENTS": 4, "PIECES": 2, "ROWS": {True: 2, False: 3}},
    fission: {"BLOCK": 4, "LEAST_LENGTH": 2},
    jam: {"LEAST_TERMS": 2, "LONG_COLUMN": 2},
    distribution: {"LEAST_LENGTH": 2},
    probes: {"BLOCK": 2},
    rotation: {"LEAST_ELEMENTS": 2},
    borders: {"BORDER_SHARE": 1},
    time_tiles: {"LEAST_ROW": 1, "FUSED_STAGES": 4},
    triangles: {"BLOCK_ROWS": 4, "LEAST_SIDE": 2},
    wavefronts: {"STRIP_ROWS": 2, "TILE_STEPS": 4, "LEAST_SIDE": 2},
    reductions: {"SUM_BLOCK": 4},
    moments: {"CACHED_BYTES": 256, "CHUNKS": 4, "LEAST_ROWS": 3},
    specialize: {"LARGE": 2048, "LARGER": 16384},
    halos: {"ROWS_PER_HALO": 1, "BLOCKS_PER_CORE": 1},
    scans: {"CHUNK": 8},
    scatters: {"COPIES": 3, "LEAST_USES": 1},
    repeating: {"CHUNK": 16},
    searching: {"BLOCK": 8},
    pieces: {"LEAST_ELEMENTS": 8},
    stretches: {"LONG": 3},
    filters: {"BLOCK": 16, "LEAST_LENGTH": 4},
    untouched: {"LEAST_BYTES": 16, "FRESH_COST": 0},
    steps: {"STRIP_BYTES": 16, "LEAST_STRIPS": 1},
    sorts: {
        "SHARED_BYTES": 256,
        "SHARED_TO_SELECT": 256,
        "FILTERED": 2,
        "PILES": 8,
        "DEALINGS": (sorts.Dealing(0, 64, 8, 8),),
    },
}


@contextlib.contextmanager
def machine(name="host", small=False, whim=0, fenced=False):
    """Programs are compiled for this CPU, past the disk cache, which knows nothing of changed constants.

    A `whim` other than 0 seeds errors in the estimates by which lanes are chosen, so that every choice gets made.
    If `fenced`, every array comes from the pool, where `guard_the_pool` can give it guard pages.
    """
    cpu = CPUS.get(name) or named_cpu(name)
    cpu = dataclasses.replace(cpu, l2=4096, l3=512, cores=6) if small else cpu
    with contextlib.ExitStack() as patches:
        patches.enter_context(mock.patch.object(program, "current_cpu", lambda: cpu))
        patches.enter_context(mock.patch.multiple(cache, load=lambda key: None, store=lambda key, data: None))
        patches.enter_context(mock.patch.multiple(storage, **dict.fromkeys(STORAGE, -1) if fenced else STORAGE))
        for module, constants in SMALL_TUNING.items() if small else ():
            patches.enter_context(mock.patch.multiple(module, **constants))
        if whim:
            patches.enter_context(mock.patch.object(choice, "Choice", functools.partial(_misjudged, whim)))
        yield cpu


def _misjudged(whim, cycles, axis):
    return Choice(random.Random(f"{whim} {axis and axis.name}").random() * (1 if axis else 4), axis)
