import ctypes

import numpy as np
import pytest

from sdfg.codegen.llvm.arithmetic import emit_apply
from sdfg.codegen.llvm.cpu import host_cpu
from sdfg.codegen.llvm.engine import Library, object_code
from sdfg.codegen.llvm.writer import Writer
from sdfg.ir.expr import constant
from sdfg.ir.types import DTYPES, FLOAT32


def run(build, data):
    """`build(writer, load)` gives a value, from loads of `data` of any width."""
    writer = Writer(host_cpu(), set())

    def load(lanes):
        blank = writer.constant(constant(0, data.dtype), lanes)
        return writer.value(f"load {blank.type}, ptr %data, align 1", data.dtype, lanes)

    result = build(writer, load)
    writer.line(f"store {result}, ptr %out, align 1")
    writer.line("ret void")
    source = "\n".join([writer.define("void @run(ptr %data, ptr %out)"), *writer.declarations])
    library, out = Library(object_code(source, host_cpu())), np.empty(result.lanes, result.dtype)
    ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)(library.address("run"))(data.ctypes.data, out.ctypes.data)
    return out


@pytest.mark.parametrize(
    ("dtype", "value"),
    [("float32", 0.1), ("float32", 1e-45), ("float32", np.nan), ("float64", -0.0), ("bfloat16", -3), ("int64", -1)],
)
def test_constants_keep_their_bits(dtype, value):
    got = run(lambda writer, _: writer.constant(constant(value, DTYPES[dtype]), 4), np.empty(0))
    assert got.tobytes() == np.full(4, value, DTYPES[dtype]).tobytes()


@pytest.mark.parametrize(("lanes", "indices"), [(4, [7, 0, 2, 5]), (4, [6]), (4, range(8)), (1, [1, 0]), (1, [1])])
def test_shuffle(lanes, indices):
    data = np.arange(1, 5, dtype=np.float32)

    def build(writer, load):
        return writer.shuffle(load(lanes), emit_apply(writer, "neg", FLOAT32, [load(lanes)]), indices)

    assert run(build, data).tolist() == np.r_[data[:lanes], -data[:lanes]][list(indices)].tolist()


@pytest.mark.parametrize(("name", "dtype"), [("pow", "float64"), ("pow", "int64"), ("hypot", "float64")])
@pytest.mark.parametrize("widths", [(1, 4), (4, 1)])
def test_scalars_mix_with_vectors(name, dtype, widths):
    data = np.array([2, 0, 3, 5], dtype)
    got = run(lambda writer, load: emit_apply(writer, name, data.dtype, [load(lanes) for lanes in widths]), data)
    np.testing.assert_allclose(got, getattr(np, name)(*(data[:lanes] for lanes in widths)), rtol=1e-15)
