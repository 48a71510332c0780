"""The `t` of a kernel's body: one thread, with its ids, its memory and its ways to work with the others."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from sdfg.capture.tracer import Tracer
from sdfg.errors import UnsupportedError
from sdfg.frontend.builder import Builder
from sdfg.frontend.dispatch import Symbolic, at_user_line, call
from sdfg.frontend.integer import integer
from sdfg.frontend.numpy import primitives
from sdfg.frontend.numpy.extents import is_sequence
from sdfg.frontend.numpy.keys import position, to_items
from sdfg.frontend.source import user_source
from sdfg.frontend.tensor import Tensor
from sdfg.ir.expr import Expr, Memlet, cast, index_value, select
from sdfg.ir.index import Index, Poly
from sdfg.ir.nodes import Source
from sdfg.ir.threads import ATOMICS, Atomic, Barrier, Print
from sdfg.ir.types import INT64, DType, Shape, View, kind
from sdfg.kernels.launch import FIELD, Definition, Ids, Launch, split, type_error
from sdfg.library.errors import OperatorValueError

MOST_PRINTED = 64  # elements of one array


class Reference(Tensor):
    """One element of an array. It is a 0-d view, so `+=` writes through it, and so does assigning to `value`."""

    @property
    def value(self) -> Tensor:
        return self[()]

    @value.setter
    def value(self, value: Any) -> None:
        self[()] = value


def common_array(builder: Builder, shape: Shape, dtype: DType) -> Tensor:
    """An array for several threads. It is never a scalar container, which schedules would take for a reduction's."""
    return primitives.empty(builder, shape, dtype) if shape else primitives.empty(builder, (1,), dtype).viewed(View())


def _ids(axis: str) -> tuple[Any, Any, Any]:
    def id_of(part: str) -> property:
        return property(lambda self: integer(self._builder, getattr(self._launch.ids.get(axis, Ids()), part)))

    return id_of("overall"), id_of("local"), id_of("group")


def _atomic(function: str) -> Callable[..., Tensor]:
    def method(self: "Thread", array: Tensor, index: Any, value: Any) -> Tensor:
        """Update `array[index]` in one step, and give its old value."""
        return self._update(function, array, index, value)

    return method


class Thread:
    """It is made inside the kernel's open grid. An axis that the kernel lacks has the ids 0."""

    layer, local_layer, group_layer = _ids("layer")
    row, local_row, group_row = _ids("row")
    column, local_column, group_column = _ids("column")
    element, local_element, group_element = _ids("element")

    def __init__(self, tracer: Tracer, definition: Definition, launch: Launch) -> None:
        self._tracer, self._builder, self._definition, self._launch = tracer, tracer.builder, definition, launch
        self._start = tracer.builder.place
        self.shared: dict[str, Source | None] = {}  # with the lines that made them
        self.volatile: list[str] = []

    # Fields

    def read(self, field: Any, at: Any = None, element: Any = None) -> Any:
        """The tensor, or one `element` of it, at a point: by default this thread's own."""
        return field[self._index(field, at, element)] if getattr(field, "ndim", 0) else field

    def write(self, field: Tensor, value: Any, at: Any = None, element: Any = None) -> None:
        """As `read`. With a thread for each element, each writes its own: that of `value`, if that is a tensor."""
        tensor = split(_array(field).view.shape, self._definition.tensor_dims)[1]
        if element is None and self._definition.per_element:
            element = self._unflattened(self.element, tensor)
            if np.ndim(value):
                value = call(self._builder, np.broadcast_to, value, field.shape[field.ndim - len(tensor) :])[element]
        field[self._index(field, at, element)] = value

    def elements(self, field: Tensor) -> Any:
        """The indices of a point's tensor: integers if it has one axis, and else tuples."""
        sizes = field.shape[len(split(_array(field).view.shape, self._definition.tensor_dims)[0]) :]
        return self._tracer.calls.callee(range if len(sizes) == 1 else np.ndindex)(*sizes)

    def _index(self, field: Tensor, at: Any, element: Any) -> tuple[Any, ...]:
        points, tensor = split(_array(field).view.shape, self._definition.tensor_dims)
        own = tuple(getattr(self, axis) for axis in FIELD[max(len(FIELD) - len(points), 0) :])
        point = own if at is None else _as_tuple(at)
        if len(point) != len(points):
            raise type_error(f"expected {len(points)} indices for a point of the field {field!r}; got {len(point)}")
        if element is None:
            return point
        return point + (element if isinstance(element, tuple) else self._unflattened(element, tensor))

    def _unflattened(self, element: Any, tensor: tuple[Index, ...]) -> tuple[Any, ...]:
        index = []
        for size in reversed(tensor[1:]):
            element, last = divmod(element, integer(self._builder, size))
            index.append(last)
        return (element, *reversed(index)) if tensor else ()

    # Memory

    def private_array(self, dtype: Any, shape: Any = (), *, volatile: bool = False) -> Tensor:
        """Zeros that are this thread's alone. `dtype` may be an array, for its dtype."""
        array: Tensor = call(self._builder, np.zeros, shape, _dtype(dtype))
        self.volatile += [array.container.name] * volatile
        return array

    def local_array(self, dtype: Any, shape: Any = (), *, volatile: bool = False) -> Tensor:
        """An array that the threads of a group share. It holds zeros when the group starts."""
        self._need_groups("local_array")
        sizes = tuple(map(operator.index, shape if is_sequence(shape) else (shape,)))
        if min(sizes, default=0) < 0:
            raise OperatorValueError(at_user_line(f"negative dimensions are not allowed; got {sizes}"))
        with self._builder.at(self._start):
            array = common_array(self._builder, sizes, _dtype(dtype))
        self.shared[array.container.name] = user_source()
        self.volatile += [array.container.name] * volatile
        return array

    def ref(self, array: Tensor, index: Any = ()) -> Reference:
        """A reference to `array[index]`."""
        view = _array(array)[(*_as_tuple(index), ...)]
        if view.ndim or view.container != array.container:
            raise type_error(f"expected an integer for each of the {array.ndim} axes; got {index!r}")
        return Reference(self._builder, view.container, view.view, writeable=view.writeable)

    # Working together

    def barrier(self, memory: str = "local") -> None:
        """Wait for the group, and then see what it wrote to local arrays or, with "global", to outputs too."""
        if memory not in ("local", "global"):
            raise OperatorValueError(at_user_line(f"a barrier is 'local' or 'global'; got {memory!r}"))
        self._need_groups("barrier")
        self._builder.emit(Barrier(memory == "global"))

    def _need_groups(self, what: str) -> None:
        if not self._launch.threads:
            raise UnsupportedError(at_user_line(f"{what} needs groups of threads. Give the kernel local_threads"))

    atomic_add, atomic_sub, atomic_min, atomic_max = map(_atomic, ("add", "sub", "min", "max"))
    atomic_and, atomic_or, atomic_xor, atomic_exchange = map(_atomic, ("and", "or", "xor", "exchange"))

    def atomic_compare_exchange(self, array: Tensor, index: Any, expected: Any, value: Any) -> Tensor:
        """Store `value` if `array[index]` is as expected, and give the old value either way."""
        return self._update("compare_exchange", array, index, expected, value)

    def _update(self, name: str, array: Tensor, index: Any, *values: Any) -> Tensor:
        function, items = "add" if name == "sub" else name, to_items(index)
        if _array(array).dtype.name not in ATOMICS[function]:
            raise type_error(f"atomic_{name} takes arrays of {', '.join(ATOMICS[function])}; got {array.dtype.name}")
        if len(items) != array.ndim:
            raise type_error(f"expected an integer for each of the {array.ndim} axes; got {len(items)}")
        primitives.demand_writeable(array)
        operands = tuple(_operand(value, array.dtype) for value in values)
        at = tuple(map(_position, items, array.view.shape))
        target = Memlet(array.container.name, array.dtype, array.view, at, function)
        old = primitives.empty(self._builder, (), array.dtype)
        self._builder.emit(Atomic(target, (-operands[0],) if name == "sub" else operands, old.element))
        return primitives.deliver(old)

    def print(self, *items: Any) -> None:
        """Write a line to standard output when the thread gets here."""
        texts, values = [""], []
        for piece in _joined(items, " "):
            if isinstance(piece, str):
                texts[-1] += piece
            else:
                texts.append("")
                values.append(piece)
        self._builder.emit(Print(tuple(texts), tuple(values)))


def _joined(items: Any, separator: str) -> list[str | Expr]:
    return [piece for item in items for piece in (separator, *_pieces(item))][1:]


def _pieces(item: Any) -> list[str | Expr]:
    if not isinstance(item, Symbolic):
        return [str(item)]
    tensor = primitives.array(item)
    if operator.index(tensor.size) > MOST_PRINTED:
        raise OperatorValueError(at_user_line(f"print takes arrays of at most {MOST_PRINTED} elements; got {item!r}"))
    return ["[", *_joined(tensor, " "), "]"] if tensor.ndim else [tensor.expression]


def _as_tuple(index: Any) -> tuple[Any, ...]:
    return tuple(index) if isinstance(index, tuple | list) else (index,)


def _array(value: Any) -> Tensor:
    if not isinstance(value, Tensor):
        raise type_error(f"expected an array; got {value!r}")
    return value


def _dtype(value: Any) -> DType:
    return primitives.supported(value.dtype if isinstance(value, Tensor) else value)


def _operand(value: Any, dtype: DType) -> Expr:
    given = primitives.operand(value)
    if getattr(given, "ndim", 0) or (kind(primitives.dtype_of(given)) == "f" and kind(dtype) != "f"):
        raise type_error(f"an atomic on {dtype.name} expects one number of that kind; got {value!r}")
    return primitives.convert(given, dtype).expression


def _position(item: Any, size: Index) -> Index | Expr:
    """As in NumPy, a negative index counts from the end."""
    if isinstance(item, int | Poly):
        return position(item, size)
    if not isinstance(item, Tensor) or item.ndim or kind(item.dtype) not in "iu":
        raise type_error(f"expected an integer as an index; got {item!r}")
    at = cast(item.expression, INT64)
    return at if kind(item.dtype) == "u" else select(at < 0, at + index_value(size), at)
