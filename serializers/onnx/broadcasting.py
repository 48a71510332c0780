"""Broadcasting where a symbolic size may turn out to be 1.

Where different symbols meet, the result's size is an expression that is right for all three cases, and an operand's
stride has a factor that is 0 if its size is 1. The compiler resolves both for the sizes of the call.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any

from sdfg.frontend.numpy.extents import demand, equal
from sdfg.frontend.tensor import Tensor
from sdfg.ir.index import Index, Poly, maximum, minimum, symbols_of
from sdfg.ir.types import Shape, View
from sdfg.serializers.onnx.values import model_builder


def alike(operands: Sequence[Any], kept: int = 0) -> list[Any]:
    """With those axes stretched that NumPy's rules would need to know the sizes for. The last `kept` take no part."""
    if not all(isinstance(each, Tensor) for each in operands):
        return list(operands)
    shapes = [each.view.shape for each in operands]
    return [stretched_to(each, shapes, kept) for each in operands]


def stretched_to(x: Tensor, shapes: Sequence[Shape], kept: int = 0) -> Tensor:
    shape, strides = list(x.view.shape), list(x.view.strides)
    for axis in range(-x.ndim, -kept):
        if isinstance(size := shape[axis], Poly) and (common := common_size(shapes, axis)) not in (None, size):
            assert common is not None
            shape[axis], strides[axis] = common, strides[axis] * minimum(maximum(size - 1, 0), 1)
    return x.viewed(View(tuple(shape), tuple(strides), x.view.offset))


def common_size(shapes: Sequence[Shape], axis: int) -> Index | None:
    """None if the sizes are tied to one another, as a slice's is to its source's. Then they must be equal."""
    builder = model_builder()
    sizes = dict.fromkeys(shape[axis] for shape in shapes if len(shape) >= -axis and shape[axis] != 1)
    parts = list(dict.fromkeys(part for size in sizes for part in builder.broadcasts.get(size, (size,))))
    if widest := next((size for size in sizes if len(builder.broadcasts.get(size, (size,))) == len(parts)), None):
        return widest
    if sum(len(symbols_of(part)) for part in parts) > len(symbols_of(*parts)) or all(equal(parts[0], p) for p in parts):
        return None
    numbers = [size for size in sizes if isinstance(size, int)]
    common = numbers[0] if numbers else reduce(maximum, parts) * minimum(reduce(minimum, parts), 1)
    for part in (part for part in parts if isinstance(part, Poly)):
        off = minimum(maximum(part - 1, 1 - part), maximum(part - common, common - part))
        demand(-off, f"the sizes {' and '.join(map(str, parts))} must be equal, or 1, to be broadcast together")
    if not numbers:
        builder.broadcasts[common] = tuple(parts)
    return common
