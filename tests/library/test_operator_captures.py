"""What a user's operator reads from outside itself never goes stale."""

from types import SimpleNamespace

import numpy as np
import pytest

import sdfg

SCALE = 2.0
X = np.arange(6.0).reshape(2, 3)


def scaled_by_global(x):
    return x * SCALE


@sdfg.operator("captures_short")
def short(x, shift: int = 0):
    return scaled_by_global(x) + shift


@sdfg.operator("captures_nested")
def nested(x):
    return short(x)


@sdfg.register
class Long(sdfg.Operator):
    name = "captures_long"

    def compute(self, x):
        return x * SCALE


@pytest.mark.parametrize("operator", [short, nested, Long()])
def test_a_changed_global_is_used(operator, monkeypatch):
    jitted = sdfg.jit(lambda x: operator(x) + 0, dynamic=True)
    for scale in (2.0, 3.0, 2.0):
        monkeypatch.setitem(globals(), "SCALE", scale)
        for function in (operator, jitted) * 3:
            np.testing.assert_array_equal(function(X), X * scale)
    assert jitted.compilations == 2
    assert "captures_" in str(jitted.graph(X))


def test_changed_arrays_attributes_and_shapes_are_used():
    table, settings = np.ones(3), SimpleNamespace(rows=2)

    @sdfg.operator("captures_table")
    def weighted(x):
        return (x * table)[: settings.rows]

    np.testing.assert_array_equal(weighted(X), X)
    table[1] = 5
    np.testing.assert_array_equal(weighted(X), X * table)
    settings.rows = 1
    np.testing.assert_array_equal(weighted(X), X[:1] * table)


def test_a_changed_array_is_seen_once_calls_run_no_python():
    table = np.ones(3)
    weighted = sdfg.operator("captures_plain_table")(lambda x: x * table)
    for function in (weighted, sdfg.jit(lambda x: weighted(x))):
        for _ in range(3):
            for _ in range(4):
                np.testing.assert_array_equal(function(X), X * table)
            table += 1


def test_what_an_expansion_reads_is_followed():
    taps = np.array([1.0, 2.0])

    @sdfg.register
    class Scaled(sdfg.Operator):
        name, inputs, outputs = "captures_expand", ("x",), ("Y",)

        def expand(self, emit, x, y):
            with emit.map(*x.shape) as at:
                y[at] = sum(x[at] * float(tap) for tap in taps)

    for total in (3, 5):
        np.testing.assert_array_equal(Scaled()(X), X * total)
        taps += 1
