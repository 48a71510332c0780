"""Nothing that a function reads from outside goes stale, and none of its effects is frozen."""

import collections
import dataclasses
import functools
import importlib
import random
import sys
import time
import types

import numpy as np
import pytest
from jit_checks import agrees, floats

import sdfg

THIS = sys.modules[__name__]
SCALE, WEIGHT, TABLE, COUNT = 2.0, floats(3), {}, 0
RANDOM = np.random.default_rng(0)


class Settings:
    gain = 1.0


def helper(x):
    return x * SCALE


def without_source(text, **names):
    exec(text, names)
    return sdfg.jit(names["f"]), names


def test_globals(monkeypatch):
    function, x = sdfg.jit(lambda x: helper(x) + WEIGHT * 2 + abs(x)), floats(3)
    changes = [("SCALE", 3.0), ("SCALE", 4.0), ("WEIGHT", floats(3)), ("WEIGHT", floats(1)), ("SCALE", 5)]
    for name, value in [*changes, ("helper", np.exp), ("abs", np.negative)]:
        for _ in range(2):
            agrees(function, x)
            WEIGHT[...] += 1
        monkeypatch.setattr(THIS, name, value, raising=False)
    agrees(function, x)


def test_a_captured_number_that_keeps_changing_compiles_twice():
    rate, step = 1.0, 0
    function = sdfg.jit(lambda x: x * rate + step)
    for step in range(100):
        rate = step / 7
        agrees(function, floats(3))
    assert function.compilations == 2


def test_contents_of_containers():
    table = {"items": [floats(3)], "mode": "add", "flags": {1}, "long": [1.0] * 100}

    @sdfg.jit
    def function(x):
        total = sum(table["items"]) + table.get("extra", 0) + len(table["flags"]) + sum(table["long"])
        return x + total if table["mode"] == "add" else x - total

    changes = [
        lambda: table["items"].append(floats(3)),
        lambda: table["items"].reverse(),
        lambda: table.update(mode="subtract"),
        lambda: table.update(extra=2),
        lambda: table["flags"].add(2),
        lambda: table["long"].__setitem__(50, 7.0),
    ]
    for change in changes:
        agrees(function, floats(3))
        change()
        agrees(function, floats(3))


def test_attributes_of_objects_classes_and_modules(monkeypatch):
    state = types.SimpleNamespace(inner=types.SimpleNamespace(bias=floats(3)), log=[])

    @sdfg.jit
    def function(x):
        return x * Settings.gain * Settings().gain + state.inner.bias + getattr(state, "extra", 0) + THIS.SCALE

    for owner, name, value in [(Settings, "gain", 3.0), (state.inner, "bias", floats(3)), (state, "extra", 1.0)]:
        agrees(function, floats(3))
        monkeypatch.setattr(owner, name, value, raising=False)
    agrees(function, floats(3))
    monkeypatch.setattr(THIS, "SCALE", 9.0)
    agrees(function, floats(3))
    before = function.compilations
    state.log.append("an attribute that is not read")
    agrees(function, floats(3))
    assert function.compilations == before


def test_code_that_python_calls_by_itself(monkeypatch):
    @dataclasses.dataclass
    class Vector:
        values: np.ndarray
        history: list = dataclasses.field(default_factory=list)

        def __post_init__(self):
            self.values = self.values + SCALE

        def __add__(self, other):
            return Vector(self.values + other.values * SCALE)

    @functools.cache
    def table(n):
        return np.arange(n) * 1.0

    origin = Vector(floats(3))
    function = sdfg.jit(lambda x: sum(map(helper, [(origin + Vector(x)).values, table(3)])))
    for scale in (1.0, 2.0):
        monkeypatch.setattr(THIS, "SCALE", scale)
        origin.values += 1
        agrees(function, floats(3))


def test_a_captured_array_may_be_written():
    state = types.SimpleNamespace(total=np.zeros(3), parts=[np.zeros(3)])

    @sdfg.jit
    def function(x):
        state.total += x
        state.parts[0] -= x

    for _ in range(3):
        function(np.ones(3))
    assert state.total.tolist() == [3, 3, 3] and state.parts[0].tolist() == [-3, -3, -3]


def test_only_a_constant_is_a_snapshot():
    weight = np.ones(3)
    frozen = sdfg.constant(weight)
    function = sdfg.jit(lambda x: (x * frozen, x * sdfg.constant(weight), x * weight))
    function(np.ones(3))
    weight += 1
    assert [result[0] for result in function(np.ones(3))] == [1, 1, 2]


def test_a_function_without_source():
    text = "def f(x):\n y = np.zeros(len(x))\n y[1:] = x[:-1] * a\n return y + w * 2 + Settings.gain"
    settings = type("Settings", (), {"gain": 1.0})
    function, names = without_source(text, np=np, a=2.0, w=floats(3), Settings=settings)
    for _ in range(3):
        agrees(function, floats(3))
        names["a"] += 1
        names["w"] += 1
        settings.gain += 1
    for effect in ("np.random.rand()", "time.time()", "print(x)", "rng.normal()"):
        with pytest.raises(sdfg.UnsupportedError):
            without_source(f"f = lambda x: x + {effect}", np=np, time=time, rng=RANDOM)[0](floats(3))


def test_a_file_that_was_edited_after_its_import(tmp_path, monkeypatch):
    file = tmp_path / "edited_module.py"
    file.write_text("def f(x):\n    return x + 1\n")
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("edited_module")
    file.write_text("def f(x):\n    return x - 1\n")
    agrees(sdfg.jit(module.f), floats(3))


def counts(x):
    global COUNT
    COUNT += 1


def sets_attribute(x):
    Settings.gain = x


def stores(x):
    TABLE[1] = x


def hides(x):
    try:
        return x + time.time()
    except Exception:
        return x


def imports(x):
    from time import time

    return x + time()


LOG, QUEUE, NUMBERS = [], collections.deque([1]), iter(range(9))


@pytest.mark.parametrize(
    ("function", "line"),
    [
        (lambda x: x + RANDOM.normal(size=3), 0),
        (lambda x: x + np.random.rand(3), 0),
        (lambda x: x + np.random.default_rng().normal(), 0),
        (lambda x: x + random.random(), 0),
        (lambda x: x + time.time(), 0),
        (lambda x: print(x), 0),
        (lambda x: sys.stdout.write("x"), 0),
        (lambda x: f"{x}", 0),
        (lambda x: LOG.append(x), 0),
        (lambda x: QUEUE.pop(), 0),
        (lambda x: next(NUMBERS), 0),
        (lambda x: np.linalg.eig(x), 0),
        (counts, 2),
        (sets_attribute, 1),
        (stores, 1),
        (hides, 2),
        (imports, 3),
    ],
)
def test_effects_are_refused_with_their_line(function, line):
    with pytest.raises(sdfg.UnsupportedError, match=f"test_jit_outside.py:{function.__code__.co_firstlineno + line}:"):
        sdfg.jit(function)(floats(3))
    assert (COUNT, LOG, TABLE, Settings.gain, len(QUEUE)) == (0, [], {}, 1.0, 1)


def test_assigning_to_an_outer_variable_is_refused():
    calls = 0

    def function(x):
        nonlocal calls
        calls += 1

    with pytest.raises(sdfg.UnsupportedError, match="'calls'"):
        sdfg.jit(function)(floats(3))


@pytest.mark.parametrize("field", ["__code__", "__defaults__", "__kwdefaults__"])
def test_a_function_that_is_changed_in_place(field):
    def step(x, a=1, *, b=2):
        return x * a + b

    def edited(x, a=3, *, b=4):
        return x * a - b

    jitted, x = sdfg.jit(lambda x: step(x)), floats(3)
    for _ in range(3):
        np.testing.assert_array_equal(jitted(x), step(x))
    setattr(step, field, getattr(edited, field))
    np.testing.assert_array_equal(jitted(x), step(x))


def test_new_code_is_seen_by_a_call_that_runs_no_python():
    def step(x):
        return x + 1

    jitted, x = sdfg.jit(step), floats(3)
    for _ in range(3):
        jitted(x)
    step.__code__ = (lambda x: x - 1).__code__
    np.testing.assert_array_equal(jitted(x), x - 1)


@pytest.mark.parametrize("name", ["gain", "__call__"])
def test_a_property_or_a_special_method_that_is_replaced(name):
    class Layer:
        gain = property(lambda self: 2)

        def __call__(self, x):
            return x * self.gain

    jitted, x, layer = sdfg.jit(lambda layer, x: layer(x)), floats(3), Layer()
    np.testing.assert_array_equal(jitted(layer, x), layer(x))
    setattr(Layer, name, property(lambda self: 4) if name == "gain" else lambda self, x: -x)
    np.testing.assert_array_equal(jitted(layer, x), layer(x))
