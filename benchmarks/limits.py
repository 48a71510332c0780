"""Measures the machine's bandwidth and FMA peak with small loops of LLVM IR that owe nothing to sdfg's scheduler."""

import ctypes
import itertools
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from sdfg.codegen.llvm.cpu import host_cpu
from sdfg.codegen.llvm.engine import Library, object_code

FOOTPRINTS = [1 << power for power in (18, 20, 22, 24, 25, 26, 27, 28, 29)]  # bytes, over all threads
_BYTES_A_TRIAL = 1 << 29
_TRIALS = 6
_CHAINS = 12  # independent FMAs: more than latency times ports, and fewer than the registers
_FMA_STEPS = 4_000_000
_PAGE = 4096

# Streams read, streams written and whether stores pass the cache by. The best of each kind is the limit.
_PATTERNS = {
    "read": [(1, 0, False), (2, 0, False), (4, 0, False), (8, 0, False)],
    "copy": [(1, 1, False), (1, 1, True), (2, 1, False), (2, 1, True)],
}


def measure(threads):
    """Bytes a second by kind and footprint, and floating-point operations a second by dtype."""
    with ThreadPoolExecutor(threads) as pool:
        memory = np.ones(FOOTPRINTS[-1] + _PAGE, np.uint8)
        start = memory.ctypes.data + -memory.ctypes.data % _PAGE
        limits = {kind: _bandwidths(pool, threads, start, patterns) for kind, patterns in _PATTERNS.items()}
        peaks = {
            "float32": _peak(pool, threads, start, "float", 4),
            "float64": _peak(pool, threads, start, "double", 8),
        }
    return limits | {"flops": peaks, "cpu": host_cpu().name, "threads": threads}


def _bandwidths(pool, threads, start, patterns):
    best = dict.fromkeys(FOOTPRINTS, 0.0)
    for reads, writes, streaming in patterns:
        library = Library(object_code(_stream_source(reads, writes, streaming), host_cpu()))
        for footprint in FOOTPRINTS:
            part = footprint // threads // _PAGE * _PAGE
            length = part // (reads + writes) // _PAGE * _PAGE
            length -= 320 if length > _PAGE else 0  # streams a whole number of pages apart would share cache sets
            repeats = _BYTES_A_TRIAL // footprint
            seconds = _best_time(pool, library, [(start + part * thread, length, repeats) for thread in range(threads)])
            best[footprint] = max(best[footprint], threads * length * (reads + writes) * repeats / seconds)
    return list(best.items())


def _peak(pool, threads, start, element, size):
    lanes = host_cpu().vector_bytes // size
    library = Library(object_code(_fma_source(f"<{lanes} x {element}>", element), host_cpu()))
    seconds = _best_time(pool, library, [(start + _PAGE * thread, _FMA_STEPS, 1) for thread in range(threads)], 10)
    return 2 * lanes * _CHAINS * _FMA_STEPS * threads / seconds


def _best_time(pool, library, calls, trials=_TRIALS):
    kernel = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)(library.address("kernel"))
    times = []
    for _ in range(trials):
        begun = time.perf_counter()
        list(pool.map(lambda call: kernel(*call), calls))
        times.append(time.perf_counter() - begun)
    return min(times)


def _stream_source(reads, writes, streaming):
    """Walk `reads + writes` neighbouring streams of `length` bytes, a cache line at a time."""
    lines = []
    for stream in range(reads + writes):
        lines += [
            f"%start{stream} = mul i64 %length, {stream}",
            f"%base{stream} = getelementptr i8, ptr %memory, i64 %start{stream}",
        ]
        lines += [f"%at{stream} = getelementptr i8, ptr %base{stream}, i64 %i"]
    for stream in range(reads):
        lines += [f"%value{stream} = load volatile <8 x i64>, ptr %at{stream}, align 64"]
    if writes:
        hint = ", !nontemporal !{i32 1}" if streaming else ""
        lines += [f"store <8 x i64> %value0, ptr %at{reads}, align 64{hint}"]
    return _loops([], lines, step=64)


def _fma_source(vector, element):
    """Chains of `x * x + 1/8`, which settle at an ordinary number."""
    chains = range(_CHAINS)
    carried = [f"%x{n} = phi {vector} [splat ({element} {n / 64:.6f}), %outer], [%y{n}, %inner]" for n in chains]
    eighth = f"{vector} splat ({element} 0.125)"
    steps = [f"%y{n} = call {vector} @llvm.fmuladd({vector} %x{n}, {vector} %x{n}, {eighth})" for n in chains]
    kept = [f"store volatile {vector} %y{n}, ptr %memory" for n in chains]
    return _loops(carried, steps, step=1, after=kept)


def _loops(carried, body, step, after=()):
    lines = itertools.chain(
        ["define void @kernel(ptr %memory, i64 %length, i64 %repeats) {", "entry:", "br label %outer"],
        ["outer:", "%round = phi i64 [0, %entry], [%next_round, %latch]", "br label %inner"],
        ["inner:", "%i = phi i64 [0, %outer], [%next, %inner]", *carried, *body],
        [f"%next = add i64 %i, {step}", "%more = icmp ult i64 %next, %length"],
        ["br i1 %more, label %inner, label %latch"],
        ["latch:", *after, "%next_round = add i64 %round, 1", "%again = icmp ult i64 %next_round, %repeats"],
        ["br i1 %again, label %outer, label %done", "done:", "ret void", "}"],
    )
    return "\n".join(lines)
