"""The ways by which calls reach compiled code."""

import collections
import dataclasses
import sys

import numpy as np
import pytest
from jit_checks import agrees, assert_alike, complexes, floats

import sdfg

Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass(frozen=True)
class Frozen:
    value: np.ndarray


class Model:
    def __init__(self):
        self.weights, self.steps = floats(4), 0

    @sdfg.jit
    def scale(self, x):
        self.steps += 1
        return x * self.weights


def python_functions_run_by(call):
    call(), call(), call()
    names = []
    sys.setprofile(lambda frame, event, _: event == "call" and names.append(frame.f_code.co_name))
    try:
        call()
    finally:
        sys.setprofile(None)
    return names[1:]


@pytest.mark.parametrize(
    ("function", "argument", "count"),
    [
        (lambda z: abs(z), complexes(4), 0),
        (lambda z: abs(z), complexes(4, 6, dtype="c8")[::2, ::-1], 0),
        (lambda z: z * z, complexes(4), 1),
        (lambda z: z * z, 1 + 2j, 1),
        (lambda x: x[1:, ::2].T, floats(4, 6)[::-1], 1),
        (lambda x: float(x.sum()), floats(4), 1),
        (lambda x: {"a": [x + 1], "b": Frozen(x * 2)}, floats(4), 1),
        (lambda pair: pair.left + pair.right["x"], Pair(floats(4), {"x": floats(4)}), 1),
    ],
)
def test_a_call_runs_at_most_one_python_function(function, argument, count):
    jitted = sdfg.jit(function)
    assert len(python_functions_run_by(lambda: jitted(argument))) == count
    assert_alike(jitted(argument), function(argument))


def test_so_does_a_method():
    model, x = Model(), floats(4)
    assert len(python_functions_run_by(lambda: model.scale(x))) == 1
    assert model.steps == 4 and "kernel" in model.scale.explain(x)


def test_a_complex_array_and_its_pairs_are_not_confused():
    double = sdfg.jit(lambda x: (2 * x).sum(axis=0))
    for _ in range(3):
        for x in (complexes(3), floats(3, 2), complexes(3, dtype="c8"), complexes(3).astype(">c16"), complexes(3, 2)):
            assert_alike(double(x), (2 * x).sum(axis=0))


@pytest.mark.parametrize("base", [floats(6), complexes(6), floats(6).astype(">f8"), complexes(6).astype(">c16")])
def test_a_view_keeps_its_base_alive_and_as_writeable_as_it_was(base):
    tail = sdfg.jit(lambda x: x[::-2])
    references = sys.getrefcount(base)
    for writeable in (True, False, True):
        base.flags.writeable = writeable
        view = tail(base)
        assert view.flags.writeable == writeable and np.shares_memory(view, base)
        np.testing.assert_array_equal(view, base[::-2], strict=True)
        assert sys.getrefcount(base) == references + 1
    del view
    assert sys.getrefcount(base) == references


def test_arguments_that_are_new_objects_each_time_end_up_in_the_wrapper():
    shaped, x = sdfg.jit(lambda x, shape: x.reshape(shape) + 1), floats(6)
    for _ in range(100):
        agrees(shaped, floats(6), tuple([2, 3]))  # noqa: C409
    assert len(python_functions_run_by(lambda: shaped(x, tuple([2, 3])))) == 1  # noqa: C409
