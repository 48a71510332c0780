"""Random nests of maps, loops and branches over integers, against the same steps in plain Python."""

import itertools
import random

import numpy as np
import pytest
from sample_graphs import M, N, declare, tasklet

import sdfg

SIZES = {"M": M, "N": N}
SHAPES = {"a": "MN", "b": "MN", "c": "NM", "u": "M", "v": "N", "s": "", "t": "MN", "w": "N", "r": ""}
TRANSIENTS = ("t", "w", "r")
FUNCTIONS = (
    lambda x: x,
    lambda x: x * 3 + 1,
    lambda x, y: x + y,
    lambda x, y: x * y,
    lambda x, y: np.where(x < y, x - y, y ^ 5),
    lambda x, y, z: np.maximum(x, y) - z,
)
COMBINERS = {None: lambda old, new: new, "add": np.add, "max": np.maximum, "xor": np.bitwise_xor}
RANGES = (
    lambda n: (0, n),
    lambda n: (0, n),
    lambda n: (0, n),
    lambda n: (1, n - 1),
    lambda n: (0, n, 2),
    lambda n: (n - 1, -1, -1),
)
INNER = RANGES[3]


def random_index(generator, size, indices):
    """A function from the values of symbols and indices to an index that is in range."""
    choices = [lambda at: 0, lambda at: at[size] - 1]
    for name, (own, bounds) in indices.items():
        choices.append(lambda at, name=name: at[name] % at[size])
        if own == size:
            choices += [lambda at, name=name: at[name]] * 12
            choices += [lambda at, name=name: at[size] - 1 - at[name], lambda at, name=name: at[name] // 2]
            choices += [lambda at, name=name, step=step: at[name] + step for step in (-1, 1) * 3 if bounds is INNER]
    return generator.choice(choices)


def random_body(generator, indices):
    return [random_statement(generator, indices) for _ in range(generator.randint(1, 2 if indices else 4))]


def random_statement(generator, indices):
    kinds = ["map", "map", "loop"] * (3 - len(indices)) + ["tasklet"] * 5 * len(indices) + ["if"] * len(indices)
    kind = generator.choice([*kinds, "tasklet"])
    if kind == "tasklet":
        function = generator.choice(FUNCTIONS)
        names = generator.choices(list(SHAPES), k=function.__code__.co_argcount + 1)
        ends = [(name, [random_index(generator, size, indices) for size in SHAPES[name]]) for name in names]
        return kind, function, ends, generator.choice([None, None, *COMBINERS])
    if kind == "if":
        left, right = (random_index(generator, generator.choice("MN"), indices) for _ in range(2))
        return kind, lambda at: left(at) < right(at), *([random_statement(generator, indices)] for _ in range(2))
    count = generator.randint(1, min(2, 3 - len(indices)))
    new = {f"i{len(indices) + axis}": (generator.choice("MN"), generator.choice(RANGES)) for axis in range(count)}
    return kind, new, random_body(generator, indices | new)


def build(builder, body, at):
    for statement in body:
        match statement:
            case "tasklet", function, ends, combine:
                *inputs, out = ((name, *(index(at) for index in indices)) for name, indices in ends)
                tasklet(builder, function, *inputs, out=out, combine=combine)
            case "if", condition, then, otherwise:
                with builder.if_(condition(at)):
                    build(builder, then, at)
                with builder.else_():
                    build(builder, otherwise, at)
            case kind, new, inner:
                with getattr(builder, kind)(
                    **{name: bounds(at[size]) for name, (size, bounds) in new.items()}
                ) as given:
                    build(builder, inner, at | dict(zip(new, given if len(new) > 1 else (given,), strict=True)))


def run(arrays, body, at):
    for statement in body:
        match statement:
            case "tasklet", function, ends, combine:
                *inputs, (target, where) = (
                    (arrays[name], tuple(index(at) for index in indices)) for name, indices in ends
                )
                target[where] = COMBINERS[combine](target[where], function(*(array[index] for array, index in inputs)))
            case "if", condition, then, otherwise:
                run(arrays, then if condition(at) else otherwise, at)
            case _, new, inner:
                for point in itertools.product(*(range(*bounds(at[size])) for size, bounds in new.values())):
                    run(arrays, inner, at | dict(zip(new, point, strict=True)))


def graph_of(body):
    builder = sdfg.Builder("random")
    for name, shape in SHAPES.items():
        declare("transient" if name in TRANSIENTS else "argument", builder, "int32", **{name: tuple(shape)})
    for name in TRANSIENTS:
        builder.tensor(name).assign(7)
    build(builder, body, SIZES)
    return builder.finish()


def random_program(seed):
    generator = random.Random(seed)
    body = []
    while len(body) < 4:
        candidate = [random_statement(generator, {})]
        try:
            graph_of(candidate)
        except sdfg.GraphError as error:
            assert "race" in str(error)
        else:
            body += candidate
    return body, graph_of(body)


@pytest.mark.parametrize("seed", range(12))
def test_a_random_graph_runs_as_python_does(seed):
    body, graph = random_program(seed)
    program, numbers = sdfg.compile(graph), np.random.default_rng(seed)
    assert sdfg.loads(sdfg.dumps(sdfg.optimize(graph))) == sdfg.optimize(graph)
    for sizes in ({"M": 1, "N": 2}, {"M": 5, "N": 19}):
        shapes = {name: [sizes[size] for size in shape] for name, shape in SHAPES.items()}
        ours = {name: numbers.integers(-9, 9, shapes[name], np.int32) for name in graph.arguments}
        theirs = {name: np.array(ours[name] if name in ours else np.full(shapes[name], 7), np.int32) for name in SHAPES}
        program(**ours)
        with np.errstate(over="ignore"):
            run(theirs, body, sizes)
        for name, array in ours.items():
            np.testing.assert_array_equal(array, theirs[name], f"{name} at {sizes} in\n{graph}")
