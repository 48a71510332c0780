"""Runs one scalar function over arrays at a chosen vector width and for a chosen CPU, without the scheduler."""

import ctypes
import dataclasses
import functools

import ml_dtypes
import numpy as np

from sdfg.codegen.llvm.arithmetic import emit_apply
from sdfg.codegen.llvm.cpu import host_cpu, named_cpu
from sdfg.codegen.llvm.engine import Library, object_code
from sdfg.codegen.llvm.writer import Writer, llvm_type
from sdfg.ir.functions import FUNCTIONS
from sdfg.ir.types import BOOL, kind


def loop_source(function, dtype, operands, lanes, cpu):
    """`void run(i64 count, ptr out, ptr in...)`. An operand is a dtype, for an array, or a Constant."""
    writer = Writer(cpu, set())
    writer.line("br label %loop")
    writer.start("loop")
    at = writer.assign("phi i64 [0, %entry], [%next, %latch]")
    values = [
        _load(writer, f"%in{position}", at, operand, lanes)
        if isinstance(operand, np.dtype)
        else writer.constant(operand)
        for position, operand in enumerate(operands)
    ]
    result = emit_apply(writer, function, dtype, values)
    if dtype == BOOL:
        result = emit_apply(writer, "cast", np.dtype(np.uint8), [result])
    place = writer.assign(f"getelementptr {llvm_type(result.dtype)}, ptr %out, i64 {at}")
    writer.line(f"store {result}, ptr {place}, align 1")
    writer.line("br label %latch")
    writer.start("latch")
    writer.line(f"%next = add i64 {at}, {lanes}")
    writer.line(f"br i1 {writer.assign('icmp ult i64 %next, %count')}, label %loop, label %done")
    writer.start("done")
    writer.line("ret void")
    inputs = "".join(f", ptr %in{position}" for position in range(len(operands)))
    return "\n".join([writer.define(f"void @run(i64 %count, ptr %out{inputs})"), *sorted(writer.declarations)])


def _load(writer, pointer, at, dtype, lanes):
    if dtype == BOOL:
        return emit_apply(writer, "cast", BOOL, [_load(writer, pointer, at, np.dtype(np.uint8), lanes)])
    place = writer.assign(f"getelementptr {llvm_type(dtype)}, ptr {pointer}, i64 {at}")
    return writer.value(f"load {llvm_type(dtype, lanes)}, ptr {place}, align 1", dtype, lanes)


@functools.cache
def compiled(function, dtype, operands, lanes, cpu):
    library = Library(object_code(loop_source(function, dtype, operands, lanes, cpu), cpu))
    run = ctypes.CFUNCTYPE(None, ctypes.c_int64, *[ctypes.c_void_p] * (1 + len(operands)))(library.address("run"))
    run.library = library
    return run


def evaluate(function, *operands, dtype=None, lanes=8, cpu=None):
    """`function` of one-dimensional arrays of one length, and of Constants."""
    count = max(len(x) for x in operands if isinstance(x, np.ndarray))
    padded = count + -count % lanes
    if dtype is None:
        dtype = BOOL if function in FUNCTIONS and FUNCTIONS[function].predicate else operands[-1].dtype
    arrays = [np.resize(x, padded) if isinstance(x, np.ndarray) else np.empty(0) for x in operands]
    signature = tuple(x.dtype if isinstance(x, np.ndarray) else x for x in operands)
    out = np.empty(padded, dtype)
    run = compiled(function, out.dtype, signature, lanes, cpu or host_cpu())
    run(padded, out.ctypes.data, *(x.ctypes.data for x in arrays))
    return out[:count]


# Between them they take every path that depends on the CPU. The last takes AVX-512's with the host's instructions.
CPUS = {"host": host_cpu()}
if host_cpu().x86:
    CPUS |= {"sse2": named_cpu("x86-64"), "as-avx512": dataclasses.replace(host_cpu(), vector_bytes=64)}


def edge_values(dtype):
    """The values of `dtype` at which functions tend to go wrong."""
    if dtype == BOOL:
        return np.array([False, True])
    if kind(dtype) != "f":
        limits = np.iinfo(dtype)
        values = [0, 1, 2, 3, 7, 8, 12, 18, 31, 32, 63, 64, 100, limits.bits - 1, limits.bits, limits.max // 3]
        values += [-value for value in values] + [limits.min, limits.min + 1, limits.max - 1, limits.max]
        return np.array(sorted({value for value in values if limits.min <= value <= limits.max}), dtype)
    limits = ml_dtypes.finfo(dtype)
    sizes = [0, 0.1, 0.5, 1, 1.5, 2, 2.5, 3, 7, 100, 200, 1000, 1e10, 1e-20, np.inf, np.nan]
    sizes += [float(size) for size in (limits.smallest_subnormal, limits.smallest_normal, limits.eps, limits.max)]
    with np.errstate(over="ignore"):
        return np.array(sizes + [-size for size in sizes]).astype(dtype)


def combinations(values, arity):
    return [axis.ravel() for axis in np.meshgrid(*[values] * arity)]


def assert_close(got, want, operands, steps=0):
    """At most `steps` floats apart, with the same NaNs, infinities and signs. Other dtypes must be equal."""
    assert got.dtype == want.dtype
    good = got == want
    if kind(got.dtype) == "f":
        got_bits, want_bits = (x.view(f"i{x.itemsize}").astype(np.int64) for x in (got, want))
        near = (abs(got_bits - want_bits) <= steps) & np.isfinite(got) & np.isfinite(want)
        good = ((good | near) & ((got_bits < 0) == (want_bits < 0))) | (np.isnan(got) & np.isnan(want))
    wrong = [(*(x[at] for x in operands), "got", got[at], "want", want[at]) for at in np.flatnonzero(~good)[:5]]
    assert not wrong, wrong
