from dataclasses import replace

import numpy as np
import pytest
from sample_graphs import POINTER, M, N, declare, library_node, tasklet

import sdfg
from sdfg import library
from sdfg.ir.expr import Apply, constant, read
from sdfg.ir.types import FLOAT32, FLOAT64

ADD = library.Elementwise("add", (M, N))
COPY = library.Elementwise("copy", (M, N))


@pytest.fixture
def builder():
    builder = sdfg.Builder("test")
    declare("argument", builder, a=(M, N), b=(M, N), v=N, w=N, s=(), fixed=4)
    declare("argument", builder, "float64", wide=(M, N))
    declare("transient", builder, t=(M, N))
    return builder


def identity(x):
    return x


def cycle(builder):
    block = builder.add_block()
    access, node = builder.add_access(block, "a"), builder.add_library_node(block, COPY)
    builder.add_memlet(block, access, node["X"])
    builder.add_memlet(block, node["Y"], access)


def one_memlet(connector="X", **options):
    def build(builder):
        block = builder.add_block()
        node = builder.add_library_node(block, library.Elementwise("copy", (3,)))
        builder.add_memlet(block, builder.add_access(block, "fixed"), node[connector], **options)
        builder.add_memlet(block, node["Y"], builder.add_access(block, "fixed"), shape=3)

    return build


def leaked_index(builder):
    with builder.map(i=N) as i:
        pass
    tasklet(builder, identity, ("v", i), out="s")


def leaked_local(builder):
    with builder.loop(i=N):
        declare("transient", builder, own=())
        tasklet(builder, identity, "s", out="own")
    tasklet(builder, identity, "own", out="s")


def shadowed_index(builder):
    with builder.map(i=N), builder.loop(i=N):
        pass


def index_named_as_a_size(builder):
    with builder.map(M=3):
        pass


def break_from_a_map(builder):
    with builder.loop(t=3), builder.map(i=N):
        builder.break_()


def stray_else(builder):
    with builder.else_():
        pass


def stale_condition(builder):
    s = builder.tensor("s")
    with builder.while_(s > 0):
        s -= 1


def uninitialised_counter(builder):
    declare("transient", builder, count=())
    with builder.loop(i=N):
        tasklet(builder, lambda x: x + 1, "count", out="count")


def written_constant(builder):
    builder.add_container("c", sdfg.Scalar("float32"), "constant", value=1)
    tasklet(builder, identity, "s", out="c")


def size_that_nothing_gives(builder):
    declare("transient", builder, loose="K")
    block = builder.add_block()
    node = builder.add_library_node(block, library.Iota(3))
    builder.add_memlet(block, node["Y"], builder.add_access(block, "loose"), shape=3)


def fraction_into_an_integer(builder):
    declare("result", builder, "int8", y=())
    tasklet(builder, lambda: N / 2, out="y")


def sized_by_a_later_index(builder):
    declare("transient", builder, row="i")
    with builder.loop(i=N):
        builder.tensor("row").assign(0)


def ill_typed(builder):
    s = builder.containers["s"].at()
    builder.emit(sdfg.Tasklet(s, Apply(FLOAT32, "add", (read(s), constant(1, FLOAT64)))))


def mislabelled_memlet(builder):
    builder.emit(sdfg.Tasklet(replace(builder.containers["s"].at(), dtype=FLOAT64), constant(1, FLOAT64)))


FAULTS = {
    "'B' is not connected(?s:.*)Elementwise": lambda b: library_node(b, ADD, A="a", Y="b"),
    "'out' is not connected(?s:.*)tasklet": lambda b: b.add_tasklet(b.add_block(), lambda: 1),
    "unknown connector 'Z'(?s:.*)Elementwise": lambda b: library_node(b, ADD, Z="a"),
    "'B' expects the dtype float32; got float64": lambda b: library_node(b, ADD, A="a", B="wide", Y="b"),
    r"'X' expects the shape \[M, N\]; got \[4\]": lambda b: library_node(b, COPY, X="fixed", Y="b"),
    r"'X' expects the shape \[M\]; got \[N\]": lambda b: library_node(b, library.Reduce("sum", (M,)), X="v", Y="s"),
    "'Y' expects the shape": lambda b: library_node(b, COPY, X="a", Y="s"),
    "connector 'X': 't' is read, but never written": lambda b: library_node(b, COPY, X="t", Y="b"),
    "'count' is read, but never written": uninitialised_counter,
    "no container 'z'": lambda b: library_node(b, COPY, X="z"),
    "cycle": cycle,
    r"connector 'X': the memlet has the type float64\*": one_memlet(type=sdfg.Pointer("float64")),
    "connector 'X': .* takes no index": one_memlet(shape=3, index=(0,)),
    "connector 'X': .* reaches outside 'fixed'": one_memlet(offset=2),
    "connector 'X': only a memlet that writes can combine": one_memlet(shape=3, combine="add"),
    "needs as many strides": one_memlet(strides=(1, 1)),
    "'Y' is an output": one_memlet("Y"),
    "'i' is undeclared here": leaked_index,
    "'K' is undeclared": size_that_nothing_gives,
    "size of 'row' uses 'i'": sized_by_a_later_index,
    "'own' is local to a loop": leaked_local,
    "'i' hides another": shadowed_index,
    "'M' is both a size": index_named_as_a_size,
    "cannot leave a map": break_from_a_map,
    "straight after an if_": stray_else,
    "never changes its condition": stale_condition,
    "constant 'c' cannot be written": written_constant,
    "operands of add must have one dtype": ill_typed,
    "the memlet has the dtype float64": mislabelled_memlet,
    "'out'.* expects the dtype float64; got float32": lambda b: tasklet(b, identity, "s", out=("wide", 0, 0)),
    "expects the dtype int8; got float64": fraction_into_an_integer,
    "sympy may have got": lambda b: tasklet(b, identity, ("v", (N % 3) ** 2 % 8), out="s"),
    "'x' takes one element of 'a'": lambda b: tasklet(b, identity, "a", out="s"),
    "with 2 indices": lambda b: tasklet(b, identity, ("a", 0, 0, 0), out="s"),
    "index 4 is out of bounds": lambda b: tasklet(b, identity, ("fixed", 4), out="s"),
    "index -1 is out of bounds": lambda b: tasklet(b, identity, ("v", -1), out="s"),
    "combine must be one of": lambda b: tasklet(b, identity, "s", out="s", combine="sub"),
    "'xor' does not take the dtype float32": lambda b: tasklet(b, identity, "s", out="s", combine="xor"),
    "computes one value": lambda b: tasklet(b, lambda x: x * np.ones(3), "s", out="s"),
    "'a' is already declared": lambda b: b.add_container("a", POINTER, "argument"),
    "holds no NUL": lambda b: b.add_container("a\0length", POINTER, "argument"),
    "role of 'p' must be one of": lambda b: b.add_container("p", POINTER, "input"),
    "Make it an Array": lambda b: b.add_container("p", POINTER, "result"),
    "row-major in some order": lambda b: b.add_container("y", sdfg.Array("int8", (M, N), (2 * N, 1)), "result"),
    "a constant needs a value": lambda b: b.add_container("c", sdfg.Scalar("int8"), "constant"),
    "its value is float64": lambda b: b.add_container("c", sdfg.Array("float32", 2), "constant", np.ones(2)),
    "its value has the shape": lambda b: b.add_container("c", sdfg.Array("float64", N), "constant", np.ones(2)),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_is_named_with_the_users_line(builder, message):
    with pytest.raises(sdfg.GraphError, match=message) as caught:
        FAULTS[message](builder)
        builder.finish()
    caught.match(r"\n  at .*(test_validation|sample_graphs)\.py:\d+$")


def test_a_result_must_be_written(builder):
    declare("result", builder, y=N)
    with pytest.raises(sdfg.GraphError, match="result 'y' is never written"):
        builder.finish()


def test_an_iteration_may_read_what_an_earlier_one_wrote(builder):
    declare("transient", builder, last=())
    with builder.loop(i=N) as i:
        with builder.if_(i > 0):
            tasklet(builder, identity, "last", out=("w", i))
        tasklet(builder, identity, ("v", i), out="last")
    assert builder.finish().writes == {"w", "last"}


def map_of(builder, accesses, combine=None, **ranges):
    with builder.map(**(ranges or {"i": M, "j": N})) as indices:
        source, target = accesses(*indices)
        tasklet(builder, identity, source, out=target, combine=combine)
    return builder.finish()


@pytest.mark.parametrize(
    "accesses",
    [
        lambda i, j: (("a", i, j), "s"),
        lambda i, j: (("a", i, j), ("v", j)),
        lambda i, j: (("a", i, j), ("b", i + j)),
        lambda i, j: (("a", i, j), ("b", i, j // 2)),
        lambda i, j: (("a", i, j), ("b", i, j % 2)),
        lambda i, j: (("a", j, i), ("a", i, j)),
        lambda i, j: (("a", i, N - 1 - j), ("a", i, j)),
        lambda i, j: (("a", i + 3, j - 7), ("a", i, j)),
        lambda i, j: (("a", 0, 0), ("a", i, j)),
    ],
)
def test_a_provable_race_is_refused(builder, accesses):
    with pytest.raises(sdfg.GraphError, match=r"race on .*iteration i=.* and iteration i=(?s:.*)test_validation.py"):
        map_of(builder, accesses)


@pytest.mark.parametrize(
    ("accesses", "options"),
    [
        (lambda i, j: (("a", i, j), ("a", i, j)), {}),
        (lambda i, j: (("a", i, j), "s"), {"combine": "add"}),
        (lambda i, j: (("a", i, j), ("v", i)), {"i": M, "j": 1}),
        (lambda i, j: (("a", i, j), "s"), {"i": M, "j": 0}),
        (lambda i, j: (("a", i, 2 * j + 1), ("a", i, 2 * j)), {"i": 1, "j": N // 2}),
        (lambda i, j: (("v", i + 5), ("v", i)), {"i": 5, "j": 1}),
        (lambda i, j: (("v", i + M), ("v", i)), {"i": M, "j": 1}),
        (lambda i, j: (("v", i + M), ("v", i)), {"i": N - M, "j": 1}),
    ],
)
def test_a_map_with_no_provable_race_is_accepted(builder, accesses, options):
    assert isinstance(map_of(builder, accesses, **options).body[0], sdfg.Map)


def test_different_combiners_race(builder):
    with builder.map(i=N) as i:
        for combine in ("add", "max"):
            tasklet(builder, identity, ("v", i), out="s", combine=combine)
    with pytest.raises(sdfg.GraphError, match="race on 's'"):
        builder.finish()


def test_library_nodes_and_inner_loops_race(builder):
    with builder.map(i=M), builder.loop(j=N):
        library_node(builder, COPY, X="a", Y="b")
    with pytest.raises(sdfg.GraphError, match="race on 'b'"):
        builder.finish()
