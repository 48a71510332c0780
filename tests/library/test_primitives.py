"""The core nodes against their references, and what they refuse."""

import numpy as np
import pytest

import sdfg
from sdfg import library
from sdfg.testing import Input, check_operator

MN, BMN = ("M", "N"), ("B", "M", "N")


def indices(shape, bound, dtype="int64"):
    return Input(shape, dtype, lambda rng, shape, sizes: rng.integers(-sizes[bound], sizes[bound], shape))


def with_ties(shape):
    special = [0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf, 1, 1, -2.5, 1e-7, 300]
    return Input(shape, values=lambda rng, shape, sizes: rng.choice(special, shape))


CASES = {
    "broadcast": (library.Elementwise("sub", BMN), [("B", 1, "N"), ("M", 1)], ["float16", "int32"]),
    "scalar": (library.Elementwise("gt", MN), [MN, ()], ["float32"]),
    "select": (library.Elementwise("select", MN), [MN, MN, Input(("N",), "bool")], ["float64"]),
    "iota": (library.Iota("N", "M", -3), [], ["int64"]),
    "sum": (library.Reduce("sum", BMN, (0, 2)), [BMN], ["bfloat16", "float32", "int64"]),
    "prod": (library.Reduce("prod", ("M", 3), -1), [("M", 3)], ["float64"]),
    "mean": (library.Reduce("mean", MN, 0), [MN], ["float16", "float64"]),
    "no axes": (library.Reduce("sum", MN, ()), [MN], ["float32"]),
    "max": (library.Reduce("max", MN), [MN], ["float32", "int8"]),
    "min with nan": (library.Reduce("min", MN, 1), [with_ties(MN)], ["float32"]),
    "any": (library.Reduce("any", MN, 0), [MN], ["bool"]),
    "all": (library.Reduce("all", MN, 1), [MN], ["uint8"]),
    "xor": (library.Reduce("xor", MN, 1), [MN], ["int16"]),
    "argmax": (library.Reduce("argmax", BMN, (1, 2)), [with_ties(BMN)], ["float16", "float32"]),
    "argmin": (library.Reduce("argmin", MN, 0), [MN], ["float64", "int8", "bool"]),
    "matmul": (library.Matmul(("B",), "M", "N", "K"), [("B", "M", "K"), ("K", "N")], ["bfloat16", "float32", "int32"]),
    "contract": (library.Contract(BMN, (0, 2)), [BMN, ("B", 1, "N")], ["float64"]),
    "scan": (library.Scan("add", MN), [MN], ["float16", "float32", "int32"]),
    "scan down": (library.Scan("max", MN, 0), [with_ties(MN)], ["float32"]),
    "gather": (library.Gather(MN, ("K",)), [("K", *MN), indices(("M", 1), "K", "int8")], ["float32"]),
    "scatter": (library.Scatter(MN, ("K",)), [MN, indices(MN, "K")], ["float32"]),
    "scatter add": (library.Scatter(MN, ("K",), "add"), [("N",), indices(MN, "K")], ["int32"]),
    "sort columns": (library.Sort(MN, 0, descending=True), [with_ties(MN)], ["float32"]),
}


@pytest.mark.parametrize("case", CASES)
def test_against_reference(case):
    operator, inputs, dtypes = CASES[case]
    check_operator(operator, *inputs, dtypes=dtypes, targets=["cpu"])


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "int64", "bfloat16", "float32", "float64"])
def test_sort_at_lengths_on_both_sides_of_the_switch(dtype):
    x = with_ties((2, "N")) if "float" in dtype else (2, "N")
    check_operator(library.Sort((2, "N")), x, dtypes=[dtype], sizes=(0, 1, 50, 700, 3000), examples=8, targets=["cpu"])


def test_sort_of_only_the_first():
    operator = library.Sort((2, "N"), descending=True, count="K")
    for x in ((2, "N"), with_ties((2, "N"))):
        check_operator(operator, x, dtypes=["float32"], sizes=(0, 1, 5, 50, 700, 3000), examples=20, targets=["cpu"])


def graph_of(operator, **types):
    builder = sdfg.Builder("one")
    block = builder.add_block()
    node = builder.add_library_node(block, operator)
    for name, type in types.items():
        access = builder.add_access(block, builder.add_container(name, type, "argument"))
        builder.add_memlet(block, *((node[name], access) if name.startswith("Y") else (access, node[name])))
    return builder.finish()


F32, F64, I32 = (sdfg.Pointer(name) for name in ("float32", "float64", "int32"))


@pytest.mark.parametrize(
    ("operator", "types", "message"),
    [
        (library.Elementwise("add", (3,)), {"A": F32, "Y": F32}, "'B' is not connected"),
        (
            library.Elementwise("add", (3,)),
            {"A": F32, "B": F64, "Y": F32},
            "'B' expects the dtype float32; got float64",
        ),
        (library.Elementwise("exp", (3,)), {"X": I32, "Y": I32}, "'X' expects the dtype.*got int32"),
        (library.Elementwise("lt", (3,)), {"A": F32, "B": F32, "Y": F32}, "'Y' expects the dtype bool"),
        (library.Elementwise("neg", (3,)), {"X": sdfg.Array("float32", (4,)), "Y": F32}, r"shape \[3\]; got \[4\]"),
        (library.Reduce("sum", (3,), 0), {"X": F64, "Y": F32}, "float64 or a wider one"),
        (library.Reduce("mean", (3,), 0), {"X": I32, "Y": I32}, "float"),
        (
            library.Matmul((), 2, 3, 4),
            {"A": sdfg.Array("float32", (2, 1)), "B": F32, "Y": F32},
            "'A' expects the shape",
        ),
        (library.node("softmax"), {"x": F32, "Y": F32}, "needs a shape"),
        (library.node("sort"), {"x": sdfg.Array("float32", (2,)), "Y0": F32}, "'Y1' is not connected"),
        (library.node("softmax", axis=2), {"x": sdfg.Array("float32", (2,)), "Y": F32}, "axis"),
    ],
)
def test_memlets_that_do_not_fit(operator, types, message):
    with pytest.raises(sdfg.GraphError, match=message):
        graph_of(operator, **types)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: library.Elementwise("plus", (3,)), "unknown elementwise operation 'plus'"),
        (lambda: library.Elementwise("add", (-3,)), "negative"),
        (lambda: library.Elementwise("add", (1.5,)), "'shape'"),
        (lambda: library.Reduce("sum", (3,), 1), "out of bounds"),
        (lambda: library.Reduce("sum", (3, 3), (1, -1)), "distinct"),
        (lambda: library.node("softmax", axes=1), "Its attributes are: axis"),
        (lambda: library.node("softmix"), "'softmix' is not registered"),
    ],
)
def test_bad_attributes(make, message):
    with pytest.raises(sdfg.GraphError, match=message):
        make()


def test_a_wider_output_accumulates_in_its_own_dtype():
    total = np.zeros(1, np.int32)
    sdfg.compile(graph_of(library.Reduce("sum", (300,), 0), X=sdfg.Pointer("int8"), Y=I32))(
        np.ones(300, np.int8), total
    )
    assert total == 300


def test_the_maximum_of_nothing_is_refused():
    program = sdfg.compile(graph_of(library.Reduce("max", MN, 1), X=F32, Y=F32))
    with pytest.raises(ValueError, match="empty"):
        program(np.ones(0, np.float32), np.ones(3, np.float32), M=3, N=0)
