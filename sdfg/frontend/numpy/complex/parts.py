"""Takes operands apart into real and imaginary parts, and puts results together."""

from typing import Any

import numpy as np

from sdfg.frontend.complex import Complex
from sdfg.frontend.dispatch import at_user_line, is_complex, traced
from sdfg.frontend.numpy import primitives
from sdfg.frontend.numpy.primitives import Operand, array, deliver, demand_cast, is_symbolic, only, supported, weakened
from sdfg.frontend.tensor import Tensor
from sdfg.ir.types import DType


def operand(value: Any) -> Complex | Operand:
    if isinstance(value, Complex) or not is_complex(value):
        return value if isinstance(value, Complex) else primitives.operand(value)
    if is_symbolic(value):
        stacked: Complex = traced(np.stack, value)
        return stacked
    given = value if isinstance(value, np.ndarray | np.generic | complex) else np.array(value)
    parts = array(given.real), array(given.imag)
    if isinstance(given, np.ndarray):
        return Complex(*parts)
    return Complex(*map(deliver if isinstance(given, np.generic) else weakened, parts))


def is_weak(value: Any) -> bool:
    return value.weak if isinstance(value, Complex) else type(value) is complex or primitives.is_weak(value)


def stand_in(value: Complex | Operand) -> Any:
    """A dtype or a Python number that promotes as the operand does."""
    if isinstance(value, Complex):
        return 0j if value.weak else value.dtype
    return primitives.stand_in(value)


def result_type(*values: Complex | Operand) -> DType:
    return np.result_type(*map(stand_in, values))


def part_type(dtype: Any) -> DType:
    """The dtype of the parts of a complex dtype. A real one stands for itself."""
    dtype = np.dtype(dtype)
    return supported(np.finfo(dtype).dtype if dtype.kind == "c" else dtype)


def parts_of(value: Complex | Operand, dtype: DType) -> tuple[Tensor, Tensor]:
    """Its parts as arrays of a real dtype, to be read."""
    if isinstance(value, Complex):
        return array(value.real, dtype), array(value.imag, dtype)
    real = array(value, dtype)
    return real, primitives.stretched(array(0, dtype), real.view.shape)


def fresh(real: Any, imag: Any) -> Complex:
    """A new array or scalar, from parts that may be other arrays' own."""
    return Complex(*(np.positive(part) for part in np.broadcast_arrays(real, imag)))


def converted(value: Complex | Operand, dtype: DType) -> Complex:
    """Itself if it has this complex dtype, and otherwise a copy."""
    if isinstance(value, Complex) and value.dtype == dtype:
        return value
    result = fresh(*parts_of(value, part_type(dtype)))
    is_array = isinstance(value, Tensor | Complex) and not value.scalar
    return Complex(*map(array, result.parts)) if is_array else result


def stored(result: Complex | Tensor, out: Any) -> Any:
    """A fresh result, written to `out` if there is one."""
    target = only(out)
    if target is None:
        return result
    if not isinstance(target, Complex | Tensor) or target.scalar:
        raise TypeError(at_user_line(f"the output must be an array; got {type(target).__name__}"))
    demand_cast(result.dtype, target.dtype, "same_kind")
    target[...] = result
    return target
