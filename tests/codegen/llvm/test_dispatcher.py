import gc
import weakref

import numpy as np
import pytest
from call_graphs import traced

import sdfg
from sdfg.codegen.llvm.dispatcher import ABSENT, Dispatcher, Same, Watch

X = np.ones(3, np.float32)
MISS = object()


@pytest.fixture(scope="module")
def multiply():
    return sdfg.compile(traced(lambda x, w: x * w, x=("float32", ("N",)), w=("float32", ("N",))))


@pytest.fixture
def dispatcher():
    return Dispatcher(lambda *_, **__: MISS, ("x", "mode"))


@pytest.mark.parametrize(
    ("learnt", "same", "different"),
    [
        (10**30, int("1" + "0" * 30), 1e30),
        (1, 1, True),
        (0.0, float("0"), -0.0),
        ("ab", "".join("ab"), "a"),
        (None, None, 0),
    ],
)
def test_an_argument_that_must_stay_the_same(dispatcher, multiply, learnt, same, different):
    dispatcher.learn(multiply, {"x": X, "w": X * 2}, ["x", Same(learnt)])
    assert dispatcher.call(X, mode=same).tolist() == [2] * 3
    assert dispatcher.call(X, different) is MISS
    assert dispatcher.call(X) is MISS


def test_held_values_are_read_afresh(dispatcher, multiply):
    weights = X * 2
    dispatcher.learn(multiply, {"x": X, "w": weights}, ["x", ABSENT])
    weights += 1
    assert dispatcher.call(x=X).tolist() == [3] * 3
    assert dispatcher.call(mode=X) is dispatcher.call(X, X) is dispatcher.call(X, x=X) is dispatcher.call(y=X) is MISS
    weights.resize(2, refcheck=False)
    assert dispatcher.call(X) is MISS


def test_watches(dispatcher, multiply):
    scale, names = 1.5, {"here": X}
    cell = (lambda: scale).__closure__[0]
    watches = [Watch(names, "here", X), Watch(names, "gone", ABSENT), Watch(cell, None, scale)]
    dispatcher.learn(multiply, {"x": X, "w": X}, ["x"], watches)
    for change in ({"here": X.copy()}, {"gone": None}):
        names.update(change)
        assert dispatcher.call(X) is MISS
        names.clear()
        names["here"] = X
        assert dispatcher.call(X) is not MISS
    scale = 2.5
    assert dispatcher.call(X) is MISS


def test_finish_gets_the_result_and_the_arguments(dispatcher, multiply):
    dispatcher.learn(multiply, {"x": X, "w": X}, ["x", "w"], finish=lambda result, x, mode: (result.sum(), x is mode))
    assert dispatcher.call(X, mode=X) == (3, True)
    with pytest.raises(TypeError, match="mode"):
        dispatcher.learn(multiply, {"x": X, "w": X}, ["x", "w"], finish=lambda result, x: None)
        dispatcher.call(X, mode=X)


def test_a_program_and_its_code_are_freed():
    program = sdfg.compile(traced(lambda x: x + x, x=("float32", ("N",))))
    result = program(X)
    executable = weakref.ref(program.executable(*program.prepare({"x": X})))
    del program
    gc.collect()
    assert executable() is None and result.tolist() == [2] * 3
