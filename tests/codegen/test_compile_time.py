"""What keeps compilations short, counted and never timed."""

import ctypes

import numpy as np
import pytest
from seeded import RANDOM

import sdfg
from sdfg.codegen.llvm import parts
from sdfg.codegen.llvm.cpu import host_cpu
from sdfg.ir.expr import Expr


def layers(x, w, biases):
    for bias in biases:
        y = np.where(x > bias, x @ w * 0.5, bias - x) + bias
        x = y / (np.abs(y).sum(axis=-1, keepdims=True) + 1)
    return x


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_kernels_that_differ_only_in_literals_are_compiled_once(dtype):
    x, w = RANDOM.standard_normal((2, 40, 40)).astype(dtype)
    functions = []
    for biases in ([0.1, 0.5, 0.3, 0.2, 0.4], [0.1, 0.5, 0.3, 0.2, 0.4, -0.6, 0.5, 0.25, 0.7, 2.0, 0.0, 0.1]):
        jitted = sdfg.jit(lambda x, w, biases=biases: layers(x, w, biases))
        np.testing.assert_allclose(jitted(x, w), layers(x, w, biases), atol=1e-5)
        functions.append(jitted.source(x, w).count("\ndefine "))
    assert functions[0] == functions[1]


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_functions_reach_one_another_across_the_parts_of_a_module(threads, monkeypatch):
    source = "define i64 @f0() {\n  ret i64 0\n}\n"
    for n in range(1, 9):
        source += f"define i64 @f{n}() {{\n  %a = call i64 @f{n - 1}()\n  %b = add i64 %a, {n}\n  ret i64 %b\n}}\n"
    monkeypatch.setattr(parts, "WORTH_A_THREAD", 1)
    assert len(parts.split(source, threads)) == threads
    monkeypatch.setattr(parts, "get_num_threads", lambda: threads)
    library = parts.load_parts(parts.compile_parts(source, host_cpu()))
    assert ctypes.CFUNCTYPE(ctypes.c_int64)(library.address("f8"))() == 36
    with pytest.raises(RuntimeError, match="parsing error"):
        parts.compile_parts(source.replace("add i64 %a, 4", "nonsense"), host_cpu())


def test_the_code_for_many_pieces_of_unknown_sizes_grows_linearly():
    lines = []
    for count in (20, 40):
        pieces = [RANDOM.standard_normal(20 + n) for n in range(count)]
        joined = sdfg.jit(lambda *pieces: np.concatenate(pieces), dynamic=True)
        np.testing.assert_array_equal(joined(*pieces), np.concatenate(pieces))
        lines.append(joined.source(*pieces).count("\n"))
    assert lines[1] < 2 * lines[0]


def test_a_long_expression_is_walked_only_a_few_times(monkeypatch):
    def chain(value):
        for step in range(300):
            value = value * 0.5 + step
        return value

    builder = sdfg.Builder("chain")
    builder.add_container("x", sdfg.Array("float64", (64,)), role="argument")
    with builder.map(i=64, j=1) as (i, _):
        block = builder.add_block()
        tasklet = builder.add_tasklet(block, chain)
        builder.add_memlet(block, builder.add_access(block, "x"), tasklet["value"], index=(i,))
        builder.add_memlet(block, tasklet["out"], builder.add_access(block, "x"), index=(i,))
    lengths, nodes = [], Expr.nodes
    monkeypatch.setattr(Expr, "nodes", lambda self: lengths.append(len(nodes(self))) or nodes(self))
    x = np.arange(64.0)
    sdfg.compile(builder.finish())(x)
    np.testing.assert_array_equal(x, chain(np.arange(64.0)))
    assert sum(lengths) < 80 * max(lengths)
