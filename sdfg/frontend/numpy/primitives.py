"""Turns operands into tensors, and emits the library nodes that all else is composed of. Nothing here promotes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from sdfg import library
from sdfg.errors import GraphError
from sdfg.frontend.conditions import from_sympy
from sdfg.frontend.constant import snapshot_of
from sdfg.frontend.dispatch import Symbolic, active_builder, at_user_line, call, traced, unsupported
from sdfg.frontend.integer import SymbolicBool, SymbolicInt, integer
from sdfg.frontend.numpy.extents import broadcast_shapes, broadcast_view, check, demand, demand_equal
from sdfg.frontend.numpy.layout import dense_strides, memory_order, permuted
from sdfg.frontend.tensor import Tensor
from sdfg.ir import expr
from sdfg.ir.functions import FUNCTIONS
from sdfg.ir.graph import Snapshot
from sdfg.ir.index import Poly
from sdfg.ir.nodes import LibraryNode, Operation, Tasklet
from sdfg.ir.symbolic import to_index
from sdfg.ir.types import BOOL, DTYPES, FLOAT64, INT64, Array, DType, Scalar, Shape, View, kind, to_dtype

if TYPE_CHECKING:
    from sdfg.frontend.builder import Builder

# Numbers stay as they are until promotion has chosen their dtype.
Operand: TypeAlias = Tensor | SymbolicInt | np.generic | int | float


def supported(dtype: Any) -> DType:
    """One of the graph's dtypes, from anything that NumPy takes as a dtype."""
    dtype = np.dtype(DTYPES.get(dtype, dtype) if isinstance(dtype, str) else dtype)
    try:
        return to_dtype(dtype)
    except GraphError:
        raise unsupported(f"the dtype {dtype}", f"Use one of {', '.join(DTYPES)}") from None


def empty(builder: Builder, shape: Shape, dtype: DType, order: Sequence[int] | None = None) -> Tensor:
    """A fresh transient, whose axes lie in memory in the given order."""
    if not shape:
        return Tensor(builder, builder.temporary(Scalar(dtype)))
    return Tensor(builder, builder.temporary(Array(dtype, shape, dense_strides(shape, order or range(len(shape))))))


def from_expression(builder: Builder, value: expr.Expr) -> Tensor:
    result = empty(builder, (), value.dtype)
    builder.emit(Tasklet(result.element, value))
    return result


def weakened(tensor: Tensor) -> Tensor:
    """The Python number with the value of a 0-d tensor that nothing will write."""
    return Tensor(tensor.builder, tensor.container, tensor.view, weak=True)


def as_number(tensor: Tensor) -> Tensor:
    """The Python bool, int or float that a 0-d tensor holds now."""
    if tensor.dtype == np.uint64:
        check(tensor.expression < 2**63, OverflowError, "this Python integer needs over 64 bits. Keep it an np.uint64")
    return weakened(copy(tensor, dtype={"b": BOOL, "f": FLOAT64}.get(kind(tensor.dtype), INT64)))


def emit(operator: Operation, inputs: dict[str, Tensor], outputs: dict[str, Tensor]) -> None:
    reads, writes = (tuple((name, tensor.memlet) for name, tensor in side.items()) for side in (inputs, outputs))
    next(iter(outputs.values())).builder.emit(LibraryNode(operator, reads, writes))


def is_symbolic(value: Any) -> bool:
    """Is it symbolic, or a nested list with something symbolic in it?"""
    return any(map(is_symbolic, value)) if isinstance(value, list | tuple) else isinstance(value, Symbolic)


def _from_array(builder: Builder, array: np.ndarray[Any, Any]) -> Tensor:
    dtype = supported(array.dtype)
    if type(array) not in (np.ndarray, np.memmap):
        raise unsupported(f"an operand of type {type(array).__name__}", "Convert it with np.asarray first")
    snapshot = snapshot_of(array)
    if snapshot is None:
        return builder.capture(array)
    if dtype != snapshot.array.dtype:
        return Tensor(builder, builder.add_constant(Snapshot(array)))
    steps = (*array.strides, array.ctypes.data - snapshot.array.ctypes.data)
    *strides, offset = (step // dtype.itemsize for step in steps)
    return Tensor(builder, builder.add_constant(snapshot), View(array.shape, tuple(strides), offset))


def operand(value: Any) -> Operand:
    builder = active_builder.get()
    if isinstance(value, Tensor | SymbolicInt):
        if value.builder is not builder:
            raise GraphError(at_user_line(f"{value!r} belongs to another graph; pass it in as an input of this one"))
        return value
    if isinstance(value, int | float | np.generic):
        return value
    if isinstance(value, np.ndarray):
        return _from_array(builder, value)
    if isinstance(value, Poly):
        return SymbolicInt(builder, value)
    if isinstance(value, SymbolicBool):
        truth = weakened(from_expression(builder, value.expression))
        truth.recipe = value.__bool__
        return truth
    if hasattr(value, "is_Symbol"):
        scalar = from_sympy(value)
        return (
            integer(builder, to_index(value)) if scalar.dtype == INT64 else weakened(from_expression(builder, scalar))
        )
    if hasattr(type(value), "as_array"):  # what a trace has in place of a range or a list
        return operand(value.as_array())
    if is_symbolic(value):
        stacked: Tensor = call(builder, np.stack, value)
        return stacked
    if not isinstance(value, list | tuple | range | complex):
        raise unsupported(f"an operand of type {type(value).__name__}", "Convert it with np.asarray first")
    plain = np.array(value)
    supported(plain.dtype)
    return Tensor(builder, builder.add_constant(Snapshot(plain)))


def is_weak(value: Any) -> bool:
    """Does it stand for a Python number?"""
    if isinstance(value, Tensor):
        return value.weak
    return isinstance(value, SymbolicInt | int | float) and not isinstance(value, np.generic)


def dtype_of(value: Operand) -> DType:
    """The dtype that it has when it stands alone."""
    if isinstance(value, Tensor):
        return value.dtype
    if isinstance(value, SymbolicInt) or (isinstance(value, int) and not -(2**63) <= value < 2**64):
        return INT64
    return supported(np.result_type(value))


def stand_in(value: Operand) -> Any:
    """A dtype or a Python number that promotes as the operand does."""
    if not is_weak(value):
        return dtype_of(value)
    return dtype_of(value).type(0).item() if isinstance(value, Symbolic) else value


def result_type(*values: Operand) -> DType:
    return supported(np.result_type(*map(stand_in, values)))


def convert(value: Operand, dtype: DType) -> Tensor:
    """A tensor of this dtype, to be read. A Python integer that does not fit raises OverflowError."""
    builder = active_builder.get()
    if isinstance(value, np.generic):
        return from_expression(builder, expr.cast(expr.constant(value, dtype_of(value)), dtype))
    if not isinstance(value, Symbolic):
        return from_expression(builder, expr.constant(value, dtype))
    if dtype.kind in "iu" and dtype != INT64 and is_weak(value) and dtype_of(value) == INT64:
        demand_fit(value, dtype)
    if isinstance(value, SymbolicInt):
        return from_expression(builder, expr.cast(expr.index_value(value.index), dtype))
    return cast(value, dtype)


def demand_fit(value: Tensor | SymbolicInt, dtype: DType) -> None:
    wanted, own = np.iinfo(dtype), np.iinfo(dtype_of(value))
    low, high = max(wanted.min, own.min), min(wanted.max, own.max)
    message = f"Python integer out of bounds for {dtype.name}"
    if isinstance(value, Tensor):
        check((value.expression >= low) & (value.expression <= high), OverflowError, message)
        return
    demand(value.index - low, message, OverflowError)
    if dtype.itemsize < INT64.itemsize:
        demand(high - value.index, message, OverflowError)


def array(value: Any, dtype: Any = None) -> Tensor:
    """As `np.asarray`: an array stays itself, and a scalar becomes a new 0-d array."""
    given = operand(value)
    result = convert(given, dtype_of(given) if dtype is None else supported(dtype))
    return copy(result) if result.scalar else result


def any_array(value: Any, dtype: Any = None) -> Any:
    """As `array`, for real and complex values alike."""
    return traced(np.asarray, value, dtype)


def as_tensor(builder: Builder, value: Any) -> Tensor:
    """A tensor from a tensor, a size, an array, a number or a list, outside any traced call."""
    tensor: Tensor = value if isinstance(value, Tensor) else call(builder, np.asarray, value)
    return tensor


def stretched(tensor: Tensor, shape: Shape) -> Tensor:
    return tensor if tensor.view.shape == shape else tensor.viewed(broadcast_view(tensor.view, shape))


def transposed(tensor: Tensor, axes: Sequence[int]) -> Tensor:
    return tensor.viewed(permuted(tensor.view, axes))


def elementwise(function: str, *operands: Tensor, dtype: DType | None = None) -> Tensor:
    """A scalar function of tensors that broadcast. The last operand of `select` is its condition."""
    shape = broadcast_shapes(*(tensor.view.shape for tensor in operands))
    inputs = [stretched(tensor, shape) for tensor in operands]
    if dtype is None:
        dtype = BOOL if function in FUNCTIONS and FUNCTIONS[function].predicate else operands[0].dtype
    result = empty(operands[0].builder, shape, dtype, memory_order([tensor.view for tensor in inputs]))
    names = "X" if len(inputs) == 1 else "ABC"
    emit(library.Elementwise(function, shape), dict(zip(names, inputs, strict=False)), {"Y": result})
    return result


def cast(tensor: Tensor, dtype: DType) -> Tensor:
    return tensor if tensor.dtype == dtype else elementwise("cast", tensor, dtype=dtype)


def copy(tensor: Tensor, order: Sequence[int] | None = None, dtype: DType | None = None) -> Tensor:
    """A new array, row-major unless the order of its axes is given."""
    return write(empty(tensor.builder, tensor.view.shape, tensor.dtype if dtype is None else dtype, order), tensor)


def demand_writeable(target: Tensor) -> None:
    if not target.writeable:
        raise ValueError(at_user_line("assignment destination is read-only"))


def write(target: Tensor, value: Tensor) -> Tensor:
    """Copy into a view, with broadcasting and any cast."""
    demand_writeable(target)
    source = stretched(value, target.view.shape)
    # `a[i] += b` ends by assigning the view to itself.
    if source.memlet != target.memlet:
        function = "copy" if source.dtype == target.dtype else "cast"
        emit(library.Elementwise(function, target.view.shape), {"X": source}, {"Y": target})
    return target


def reduce(function: str, tensor: Tensor, axes: Sequence[int], dtype: DType, allow_empty: bool = False) -> Tensor:
    view = permuted(tensor.view, [axis for axis in range(tensor.ndim) if axis not in axes])
    result = empty(tensor.builder, view.shape, dtype, memory_order([view]))
    emit(library.Reduce(function, tensor.view.shape, tuple(axes), allow_empty), {"X": tensor}, {"Y": result})
    return result


def only(out: Any) -> Any:
    """NumPy hands a ufunc's one output over in a tuple."""
    return out[0] if isinstance(out, tuple) else out


def output(out: Any) -> Tensor:
    """What was passed as `out`."""
    if not isinstance(out, Tensor | np.ndarray) or getattr(out, "scalar", False):
        raise TypeError(at_user_line(f"the output must be an array; got {type(out).__name__}"))
    tensor = array(out)
    if isinstance(out, np.ndarray) and out.flags.writeable and not tensor.writeable:
        raise unsupported("writing to a plain array", "Make it from a tensor: np.zeros_like(x), np.zeros(n, like=x)")
    return tensor


def demand_cast(source: DType, target: DType, casting: Any) -> None:
    if not np.can_cast(source, target, casting):
        raise TypeError(at_user_line(f"cannot cast from {source.name} to {target.name} with the rule {casting!r}"))


def deliver(result: Any, out: Any = None, casting: str = "same_kind") -> Tensor:
    """A fresh result as NumPy hands it over: written to `out`, or else as a scalar if it has no axes."""
    if out is None:
        return result if result.ndim else Tensor(result.builder, result.container, result.view, scalar=True)
    target = output(only(out))
    demand_cast(result.dtype, target.dtype, casting)
    demand_shape(target, result.view.shape, "the output")
    return write(target, result)


def demand_shape(tensor: Tensor, shape: Shape, what: str, error: type[Exception] = ValueError) -> None:
    if tensor.view.shape != shape:
        message = f"{what} must have the shape {shape}; got {tensor.view.shape}"
        demand_equal(tensor.ndim, len(shape), message, error)
        for size, wanted in zip(tensor.view.shape, shape, strict=True):
            demand_equal(size, wanted, message, error)


def with_recipe(result: Tensor, function: Callable[..., Any], operands: Sequence[Any]) -> Tensor:
    """Let a scalar that comes from sizes alone, such as `n / 2`, give its number when Python needs that."""
    if result.scalar and not any(isinstance(value, Tensor) and value.recipe is None for value in operands):
        result.recipe = lambda: function(*(v.number() if isinstance(v, Tensor | SymbolicInt) else v for v in operands))
    return result
