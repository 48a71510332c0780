"""Single elementwise, reduce and matmul nodes, made with the builder. Every size is a symbol."""

import functools
import math

import numpy as np

from benchmarks.cases import Case, data, label
from benchmarks.systems import PEERS

SYSTEMS = ("sdfg", "expanded", *PEERS)

_NUMPY_NAMES = {"mul": "multiply", "div": "divide", "pow": "power"}
_UNLIKE_A_UFUNC = {"sigmoid": lambda x: 1 / (1 + np.exp(-x)), "relu": lambda x: np.maximum(x, 0)}
_POSITIVE = ("log", "sqrt", "pow", "div")


def one_node(name, operator, inputs, output):
    """A graph of one library node. `inputs` maps each connector to its array's type and the memlet's view of it."""
    import sdfg

    builder = sdfg.Builder(name)
    block = builder.add_block()
    node = builder.add_library_node(block, operator)
    for connector, (array, view) in inputs.items():
        builder.add_container(connector.lower(), array, role="argument")
        builder.add_memlet(block, builder.add_access(block, connector.lower()), node[connector], **view)
    builder.add_container("y", output, role="result")
    builder.add_memlet(block, node["Y"], builder.add_access(block, "y"))
    return builder.finish()


def symbolic(shape):
    import sdfg

    return tuple(sdfg.symbols("A B C D")[: len(shape)])


def elementwise(op, *shape, dtype="float32", arity=1):
    name = _NUMPY_NAMES.get(op, op)

    def graph():
        from sdfg import Array, library

        array = Array(dtype, symbolic(shape))
        inputs = dict.fromkeys("X" if arity == 1 else "AB", (array, {}))
        return one_node(op, library.Elementwise(op, shape=symbolic(shape)), inputs, array)

    idioms = {"torch": lambda torch: getattr(torch, op)}
    if op in _UNLIKE_A_UFUNC:
        idioms["jax"] = lambda jax: getattr(jax.nn, op)
    else:
        idioms["numpy"] = lambda numpy: getattr(numpy, name)
    formula = _UNLIKE_A_UFUNC.get(op, lambda *operands: getattr(np, name)(*operands))
    argument = data(*shape, dtype=dtype, between=(0.5, 4) if op in _POSITIVE else None, scale=1 if "f" in dtype else 9)
    return Case(f"{op} {dtype} {label(shape)}", formula, (argument,) * arity, idioms, graph)


def reduce(op, shape, axis=None, dtype="float32"):
    axes = range(len(shape)) if axis is None else axis if isinstance(axis, tuple) else (axis,)

    def graph():
        from sdfg import Array, Scalar, library

        sizes = symbolic(shape)
        kept = tuple(size for position, size in enumerate(sizes) if position not in axes)
        result = "int64" if op.startswith("arg") or dtype.startswith("int") else dtype
        operator = library.Reduce(op, shape=sizes, axes=tuple(axes))
        output = Array(result, kept) if kept else Scalar(result)
        return one_node(op, operator, {"X": (Array(dtype, sizes), {})}, output)

    idioms = {}
    if axis is None and op == "sum":
        idioms = {"numpy": lambda numpy: numpy.add.reduce, "torch": lambda torch: torch.sum}
    argument = data(*shape, dtype=dtype, between=(-1, 3), scale=1 if "f" in dtype else 9)
    name = f"{op} {dtype} {label(shape)}" + ("" if axis is None else f" axis {','.join(map(str, axes))}")
    return Case(name, lambda x: getattr(np, op)(x, axis=axis), (argument,), idioms, graph)


def matmul(m, k, n, batch=(), dtype="float32", transposed=""):
    """`transposed` names the operands, A or B, that are stored with their two axes exchanged."""

    def stored(connector, rows, columns):
        return (columns, rows) if connector in transposed else (rows, columns)

    def graph():
        import sdfg

        M, K, N = sdfg.symbols("M K N")
        stack = symbolic(batch)
        inputs = {}
        for connector, rows, columns in (("A", M, K), ("B", K, N)):
            view = {"shape": (rows, columns), "strides": (1, rows)} if connector in transposed else {}
            inputs[connector] = (sdfg.Array(dtype, (*stack, *stored(connector, rows, columns))), view)
        return one_node("matmul", sdfg.library.Matmul(stack, M, N, K), inputs, sdfg.Array(dtype, (*stack, M, N)))

    formula = {"": lambda a, b: a @ b, "A": lambda a, b: a.T @ b, "B": lambda a, b: a @ b.T}[transposed]
    arguments = (data(*batch, *stored("A", m, k), dtype=dtype), data(*batch, *stored("B", k, n), dtype=dtype))
    name = f"{'bmm' if batch else 'matmul'} {dtype} {label((*batch, m, k, n))}" + (f" {transposed}.T" * len(transposed))
    return Case(name, formula, arguments, graph=graph, flops=2 * math.prod((*batch, m, k, n)))


binary = functools.partial(elementwise, arity=2)

CASES = [
    *(binary("add", size) for size in (64, 4099, 100_003, 1 << 20, 1 << 26)),
    binary("add", 1001, 1003, dtype="float64"),
    binary("add", 1 << 22, dtype="int8"),
    binary("mul", 1 << 20, dtype="float16"),
    binary("mul", 1 << 20, dtype="bfloat16"),
    binary("mul", 300_007, dtype="int32"),
    binary("div", 1 << 20),
    binary("pow", 300_007),
    elementwise("relu", 2049, 2047),
    elementwise("sqrt", 1 << 20),
    *(elementwise("exp", size) for size in (64, 4099, 1 << 20, 1 << 26)),
    elementwise("exp", 300_007, dtype="float64"),
    *(elementwise("tanh", size) for size in (4099, 1 << 20)),
    elementwise("tanh", 300_007, dtype="float64"),
    *(elementwise("sigmoid", size) for size in (4099, 1 << 20)),
    elementwise("log", 1 << 20),
    elementwise("sin", 1 << 20),
    *(reduce("sum", (size,)) for size in (64, 100_003, 1 << 22, 1 << 26)),
    *(reduce("sum", (1001, 1003), axis) for axis in (0, 1)),
    *(reduce("sum", (8192, 4096), axis) for axis in (0, 1)),
    *(reduce("sum", (300_007, 3), axis) for axis in (0, 1)),
    reduce("sum", (64, 129, 255), 1, "float64"),
    reduce("sum", (1 << 22,), dtype="int32"),
    reduce("mean", (32, 64, 28, 28), (0, 2, 3)),
    *(reduce("max", (1001, 1003), axis) for axis in (0, 1)),
    reduce("min", (1 << 20,), dtype="float64"),
    *(reduce("argmax", (1001, 1003), axis) for axis in (0, 1)),
    *(matmul(side, side, side) for side in (64, 128, 256, 512, 1024, 2048)),
    *(matmul(side, side, side, dtype="float64") for side in (64, 256, 1024, 2048)),
    matmul(333, 517, 251),
    matmul(512, 512, 512, transposed="A"),
    matmul(512, 512, 512, transposed="B"),
    matmul(8, 2048, 2048, transposed="B"),
    matmul(512, 512, 1),
    matmul(4096, 4096, 1),
    matmul(1, 4096, 4096),
    matmul(1001, 1003, 1, dtype="float64", transposed="A"),
    matmul(4, 4, 4, batch=(16384,)),
    matmul(3, 3, 3, batch=(10007,), dtype="float64"),
    matmul(16, 16, 16, batch=(4096,)),
    matmul(32, 32, 32, batch=(256,)),
]
