"""Small graphs for the tests of calling."""

import sdfg
from sdfg import library


def add_into(type=None, op="add"):
    """y = a + b, with all three as arguments."""
    type = type or sdfg.Array("float32", ("M", "N"))
    shape = ("M", "N") if isinstance(type, sdfg.Pointer) else type.view.shape
    builder = sdfg.Builder(op)
    for name in ("a", "b", "y"):
        builder.add_container(name, type, role="argument")
    block = builder.add_block()
    node = builder.add_library_node(block, library.Elementwise(op, shape=shape))
    builder.add_memlet(block, builder.add_access(block, "a"), node["A"])
    builder.add_memlet(block, builder.add_access(block, "b"), node["B"])
    builder.add_memlet(block, node["Y"], builder.add_access(block, "y"))
    return builder.finish()


def traced(function, **inputs):
    """The graph of a function on tensors. Each input is (dtype, shape) or (dtype, shape, strides)."""
    builder = sdfg.Builder("traced")
    results = function(*(builder.input(name, *type) for name, type in inputs.items()))
    for number, result in enumerate(results if isinstance(results, tuple) else [] if results is None else [results]):
        builder.output(f"result{number}", result)
    return builder.finish()


def double(dtype="float32", shape=("N",)):
    return traced(lambda x: x + x, x=(dtype, shape))


def forever():
    """Doubles its argument, to show that it has begun, and then counts for as long as that is not negative."""
    builder = sdfg.Builder("forever")
    count = builder.input("count", "int64", (1,))
    count[0] *= 2
    with builder.while_(lambda: count[0] >= 0):
        count[0] = (count[0] + 1) % 1000
    return builder.finish()
