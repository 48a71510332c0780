"""Transformations keep a graph's values, steer its code, and say why when they refuse."""

import json
import random

import numpy as np
import pytest
from fuzzing.random_steps import after_random_steps
from sample_graphs import SAMPLES, M, N, declare, tasklet
from seeded import RANDOM

import sdfg
from sdfg import transforms
from sdfg.ir.printer import format_header
from sdfg.transforms import Fuse, Interchange, Parallelize, Tile, Vectorize


def traced(function, **shapes):
    builder = sdfg.Builder("traced")
    builder.output("y", function(*(builder.input(name, "float32", shape) for name, shape in shapes.items())))
    return builder.finish()


def product():
    builder = sdfg.Builder("product")
    declare("argument", builder, a=(M, "K"), b=("K", N))
    declare("result", builder, y=(M, N))
    with builder.map(i=M, j=N, k="K") as (i, j, k):
        tasklet(builder, lambda u, v: u * v, ("a", i, k), ("b", k, j), out=("y", i, j), combine="add")
    return builder.finish()


def total():
    builder = sdfg.Builder("total")
    declare("argument", builder, a=(M, N))
    builder.add_container("y", sdfg.Scalar("float32"), role="result")
    with builder.map(i=M, j=N) as (i, j):
        tasklet(builder, lambda u: u, ("a", i, j), out="y", combine="add")
    return builder.finish()


def scatter():
    """The last write wins, so the order matters."""

    def function(index, values, y):
        y[index] = values

    return sdfg.expand(sdfg.jit(function, dynamic=True).graph(np.arange(9), np.ones(9), np.ones(9)))


def softmax(x):
    e = np.exp(x - x.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


def whole_numbers(*shape):
    return RANDOM.integers(-4, 5, shape).astype(np.float32)


PRODUCT_STEPS = {
    "interchanged": ([Interchange(0, "kij")], "one thread, scalar"),
    "lanes": ([Interchange(0, "ikj"), Vectorize(0, "j")], "one thread, vectors"),
    "outer lanes": ([Vectorize(0, "j")], "one thread, vectors"),
    "threads": ([Parallelize(0, "i")], "all threads, scalar"),
    "inner threads": ([Interchange(0, "kji"), Parallelize(0, "j")], "all threads, scalar"),
    "both on one axis": ([Vectorize(0, "j"), Parallelize(0, "j")], "all threads, vectors"),
    "tiled": (
        [
            Tile(0, "i", 8),
            Tile(0, "j", 24),
            Tile(0, "k", 5),
            Interchange(0, "kij"),
            Parallelize(0, "i"),
            Vectorize(0, "j"),
        ],
        "all threads, vectors",
    ),
}


@pytest.mark.cpu
@pytest.mark.parametrize("name", PRODUCT_STEPS)
def test_steering_reaches_the_code_and_keeps_the_values(name):
    steps, schedule = PRODUCT_STEPS[name]
    graph = transforms.apply(product(), transforms.loads(transforms.dumps(steps)))
    assert sdfg.loads(sdfg.dumps(graph)) == graph
    assert format_header(transforms.maps(sdfg.optimize(graph))[-1]) == format_header(transforms.maps(graph)[0])
    program = sdfg.compile(graph)
    for m, k, n in [(0, 3, 4), (3, 0, 4), (1, 1, 1), (8, 5, 24), (67, 41, 301)]:
        a, b = whole_numbers(m, k), whole_numbers(k, n)
        np.testing.assert_array_equal(program(a, b), a @ b)
    assert f"kernel 2: {schedule}" in program.explain(a, b)


@pytest.mark.cpu
def test_orders_and_tiles_are_kept():
    """A float sum shows the order in which it was added up."""
    a = (RANDOM.standard_normal((5, 7)) * 10.0 ** RANDOM.integers(0, 8, (5, 7))).astype(np.float32)
    orders = [
        ([Interchange(0, "ij")], a.ravel()),
        ([Interchange(0, "ji")], a.T.ravel()),
        ([Tile(0, "j", 3)], np.concatenate([a[:, start : start + 3].ravel() for start in (0, 3, 6)])),
    ]
    sums = [sdfg.compile(transforms.apply(total(), steps))(a) for steps, _ in orders]
    assert sums == [np.cumsum(terms)[-1] for _, terms in orders]
    assert len(set(sums)) > 1


@pytest.mark.parametrize(
    "steps",
    [
        [Parallelize(0, "i")],
        [Parallelize(0, "j"), Vectorize(0, "j")],
        [Tile(0, "i", 7), Parallelize(0, "i"), Vectorize(0, "j")],
    ],
)
@pytest.mark.cpu
def test_a_sum_into_a_scalar_takes_threads_and_lanes(steps):
    program = sdfg.compile(transforms.apply(total(), steps))
    for shape in [(0, 0), (3, 1), (700, 333)]:
        a = whole_numbers(*shape)
        assert program(a) == a.sum()
    assert "all threads" in program.explain(a) and "as asked" not in program.explain(a)


def test_fusing_by_hand_shrinks_what_lies_between():
    graph = sdfg.expand(traced(lambda x: np.exp(x) + 1, x=(M, N)))
    fused = Fuse(0, 1).apply(graph)
    assert len(transforms.maps(fused)) == len(transforms.maps(graph)) - 1
    assert any(fused.containers[name].view.shape == () for name in transforms.maps(fused)[0].locals)
    x = whole_numbers(5, 9)
    np.testing.assert_allclose(sdfg.compile(fused, optimize=False)(x), np.exp(x) + 1, rtol=1e-6)


@pytest.mark.cpu
def test_a_steered_map_is_not_fused_away():
    graph = Vectorize(0, "j").apply(sdfg.expand(traced(lambda x: np.exp(x) + 1, x=(M, N))))
    assert "steered by hand" in sdfg.compile(graph).explain()
    assert "1 kernel\n" in sdfg.compile(transforms.unsteered(graph)).explain()


def steered_product():
    return Vectorize(0, "i").apply(product())


def rows():
    return sdfg.optimize(traced(softmax, x=(M, N)))


REFUSALS = [
    (product, Vectorize(0, "k"), "along k may combine into the same element of 'y'"),
    (product, Parallelize(0, "k"), "along k may combine into the same element of 'y'"),
    (product, Tile(0, "x", 4), "expected one of the axes i, j, k; got 'x'"),
    (product, Tile(0, "i", 0), "expected a size from 1"),
    (product, Tile(1, "i", 4), "from 0 to 0; got 1"),
    (product, Interchange(0, "iij"), "each of the axes i, j, k once"),
    (product, Fuse(0, 0), "two maps of the same body"),
    (steered_product, Parallelize(0, "j"), "inside the one for the lanes"),
    (scatter, Parallelize(0, "i"), "may depend on one another through 'y'"),
    (scatter, Tile(0, "i", 4), "may depend on one another through 'y'"),
    (lambda: traced(np.exp, x=(M,)), Tile(0, "i", 4), "sdfg.expand"),
    (lambda: sdfg.expand(traced(lambda x: np.exp(x)[::-1] + 1, x=(M,))), Fuse(0, 1), "more than one of the other's"),
    (lambda: sdfg.expand(traced(lambda x: np.exp(np.sin(-x)), x=(M,))), Fuse(0, 2), "other work has to run between"),
    (lambda: Vectorize(0, "i").apply(rows()), Tile(1, "k", 4), "a map around it is vectorised"),
    (lambda: Parallelize(0, "i").apply(rows()), Parallelize(1, "j"), "threads already"),
]


@pytest.mark.parametrize(("make", "step", "reason"), REFUSALS, ids=[reason for *_, reason in REFUSALS])
def test_a_refusal_gives_its_reason(make, step, reason):
    assert reason in step.check(make())
    with pytest.raises(transforms.TransformError, match=type(step).__name__):
        step.apply(make())


def test_a_replay_names_the_step_that_fails(tmp_path):
    transforms.save([Tile(0, "i", 4), Vectorize(0, "k")], tmp_path / "steps.json")
    with pytest.raises(transforms.TransformError, match="step 2, Vectorize"):
        transforms.apply(product(), transforms.load(tmp_path / "steps.json"))


@pytest.mark.parametrize(
    "text", ["", "{}", '[{"kind": "melt"}]', '[{"kind": "tile", "map": 0, "axis": "i", "size": "4"}]']
)
def test_a_damaged_list_is_refused(text):
    with pytest.raises(sdfg.GraphError):
        transforms.loads(text)


def with_schedule(graph, **schedule):
    data = json.loads(sdfg.dumps(graph))
    next(statement for statement in data["body"] if statement["kind"] == "map")["schedule"] = schedule
    return sdfg.loads(json.dumps(data))


@pytest.mark.cpu
def test_an_unsafe_schedule_in_a_file_is_not_obeyed():
    program = sdfg.compile(with_schedule(scatter(), threads="i", lanes="i", tiles=[{"axis": "i", "size": 7}]))
    index, values = RANDOM.integers(0, 5, 200_000), np.arange(200_000.0)
    ours, theirs = np.zeros(200_000), np.zeros(200_000)
    program(index, values, ours)
    theirs[index] = values
    np.testing.assert_array_equal(ours, theirs)
    assert program.explain().count("as asked") == 3


@pytest.mark.parametrize("schedule", [{"lanes": "x"}, {"tiles": [{"axis": "i", "size": 0}]}])
def test_a_malformed_schedule_is_refused(schedule):
    with pytest.raises(sdfg.GraphError, match=r"schedule|tile"):
        with_schedule(product(), **schedule)


def outcome(program, arguments):
    arguments = {name: np.copy(value) if isinstance(value, np.ndarray) else value for name, value in arguments.items()}
    results = program(**arguments)
    return [*(results if isinstance(results, tuple) else [] if results is None else [results]), *arguments.values()]


@pytest.mark.parametrize("form", [sdfg.expand, sdfg.optimize])
@pytest.mark.parametrize("name", [*SAMPLES, "softmax"])
def test_any_accepted_steps_keep_the_values(name, form):
    graph = SAMPLES[name].graph() if name in SAMPLES else traced(softmax, x=(M, N))
    arguments = SAMPLES[name].arguments() if name in SAMPLES else {"x": whole_numbers(37, 45)}
    changed = after_random_steps(form(graph), random.Random(name))
    expected = outcome(sdfg.compile(graph, optimize=False), arguments)
    for ours, theirs in zip(outcome(sdfg.compile(changed), arguments), expected, strict=True):
        np.testing.assert_allclose(np.asarray(ours, float), np.asarray(theirs, float), rtol=1e-5, atol=1e-5)
