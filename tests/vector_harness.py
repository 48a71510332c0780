"""Runs one scalar function over arrays at a chosen vector width and for a chosen CPU, without the scheduler."""

import ctypes
import functools

import numpy as np

from sdfg.codegen.llvm.arithmetic import emit_apply
from sdfg.codegen.llvm.cpu import host_cpu
from sdfg.codegen.llvm.engine import Library, object_code
from sdfg.codegen.llvm.writer import Writer, llvm_type
from sdfg.ir.functions import FUNCTIONS
from sdfg.ir.types import BOOL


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
