"""Takes apart what a function returned: into the graph's results, and a recipe that puts them together again."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from types import FunctionType, MethodType, SimpleNamespace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sdfg.arrays import from_pairs
from sdfg.capture.changes import SETTERS
from sdfg.capture.control.choices import OneOf, chosen
from sdfg.capture.control.items import Form, as_python
from sdfg.capture.control.ranges import Counted
from sdfg.capture.control.stored import StoredList
from sdfg.capture.inputs import has_whole_strides
from sdfg.capture.paths import Held, Path
from sdfg.capture.standins import MISSING, is_proxy, python_type
from sdfg.capture.structures import instance, structure
from sdfg.device_array import DeviceArray
from sdfg.errors import UnsupportedError
from sdfg.frontend.complex import Complex
from sdfg.frontend.dispatch import Symbolic, call
from sdfg.frontend.integer import integer
from sdfg.frontend.numpy.layout import dense_strides, memory_order
from sdfg.frontend.numpy.primitives import as_tensor, empty, is_weak, weakened
from sdfg.frontend.tensor import Tensor
from sdfg.ir.graph import Container, Graph
from sdfg.ir.index import product
from sdfg.ir.types import Array, Scalar, Shape, View

if TYPE_CHECKING:
    from sdfg.capture.tracer import Tracer

LONG_RESULT = 1 << 18  # elements. Such a result is dear to copy, and the pages behind it are mostly untouched
UNUSED_ELEMENTS = 512  # that the buffer behind a result may always have


@dataclass(frozen=True)
class Result:
    position: int  # among the graph's results


@dataclass(frozen=True, eq=False)
class Built:
    """`maker(*parts)`, made once however often it appears."""

    maker: Callable[..., Any]
    parts: tuple[Recipe, ...]


Recipe: TypeAlias = Result | Built | Path


def first(value: Any, *effects: Any) -> Any:
    return value


def _listed(cls: Any, form: Form, has_rows: bool, originals: tuple[Any, ...], *columns: Any) -> Any:
    items = [as_python(form, [row]) for row in columns[0]] if has_rows else as_python(form, columns)
    for position, original in enumerate(originals[: len(items)]):
        if original is not None:
            items[position] = original
    return cls(items)


def _cut(buffer: NDArray[Any], length: Any) -> Any:
    """The start of a buffer that was made for the longest result. A short one must not keep all of that alive."""
    most = 4 * length + UNUSED_ELEMENTS if length < LONG_RESULT else 16 * length
    is_wasteful = len(buffer) > most and isinstance(buffer, np.ndarray)
    return buffer[:length].copy() if is_wasteful else buffer[:length]


def _reshaped(array: NDArray[Any], shape: tuple[int, ...]) -> Any:
    return array.reshape(shape)


def window(base: NDArray[Any], shape: Any, strides: Any, offset: int, writeable: bool) -> Any:
    """A view, with strides and offset in bytes from the base's first."""
    if not has_whole_strides(base):
        raise UnsupportedError("a view of an array whose strides are not whole elements cannot be returned. Copy it")
    if isinstance(base, DeviceArray):
        return base.window(shape, strides, offset, writeable and base.flags.writeable)
    address, read_only = base.__array_interface__["data"]
    changes = {"data": (address + offset, read_only or not writeable), "shape": shape, "strides": strides}
    interface = base.__array_interface__ | changes
    return np.asarray(SimpleNamespace(__array_interface__=interface, base=base)).view(base.dtype)


class Results:
    def __init__(self, tracer: Tracer) -> None:
        self.tracer, self.builder = tracer, tracer.builder
        self._results: dict[str, Container] = {}
        self._columns: dict[int, list[Tensor]] = {}  # of the lists that lie in arrays
        self._done: dict[int, tuple[Any, Recipe]] = {}
        self._windows: collections.Counter[str] = collections.Counter()  # how many returned tensors each container has

    def recipe(self, returned: Any, changed: Mapping[Path, Any]) -> Recipe:
        """For what it returned. Following the recipe also makes the changes, once all their values are at hand."""
        values = (returned, *changed.values())
        tensors = (part for part in self._gather(values, {}).values() if isinstance(part, Tensor))
        self._windows.update(tensor.container.name for tensor in tensors if not tensor.scalar)
        result, *assigned = map(self._recipe, values)
        assignments = (
            Built(SETTERS[path.step], (path.parent, Path.held(path.key), value))
            for path, value in zip(changed, assigned, strict=True)
            if path.parent
        )
        return Built(first, (result, *assigned, *assignments)) if changed else result

    def finish(self) -> Graph:
        self.builder.redeclare(self._results.values())
        return self.builder.finish()

    def _gather(self, value: Any, found: dict[int, Any]) -> dict[int, Any]:
        if id(value) not in found:
            found[id(value)] = value
            for part in (self._parts(value) or (None, ()))[1]:
                self._gather(part, found)
        return found

    def _parts(self, value: Any) -> tuple[Callable[..., Any], tuple[Any, ...]] | None:
        """How to make a container or an object that the function made, and from what."""
        if isinstance(value, OneOf):
            return functools.partial(chosen, value.labels), (value.tag, None if value.other is MISSING else value.other)
        if isinstance(value, StoredList):
            originals = () if self.tracer.call.standalone else value.originals.returned()
            if id(value) not in self._columns:
                self._columns[id(value)] = value.window()
            columns = self._columns[id(value)]
            cls: Any = list if value.python_type is list else functools.partial(collections.deque, maxlen=value.maxlen)
            return functools.partial(_listed, cls, value.form, value.has_rows), (originals, *columns)
        found = None if self._outside_path(value) else structure(value)
        return found and (found.maker, (*found.labels, *found.parts))

    def _outside_path(self, value: Any) -> Path | None:
        """Where to find a value that is handed back as it came. A graph that stands alone must return it itself."""
        return None if self.tracer.call.standalone and not is_proxy(value) else self.tracer.outside.path_of(value)

    def _recipe(self, value: Any) -> Recipe:
        if id(value) not in self._done:
            self._done[id(value)] = value, self._outside_path(value) or self._new_recipe(value)
        return self._done[id(value)][1]

    def _new_recipe(self, value: Any) -> Recipe:
        if (found := self._parts(value)) is not None:
            return _built(found[0], tuple(map(self._recipe, found[1])))
        if isinstance(value, Complex) or (isinstance(value, np.ndarray) and value.dtype.kind == "c"):
            return self._complex(value if isinstance(value, Complex) else call(self.builder, np.asarray, value))
        if isinstance(value, Symbolic | np.ndarray):
            tensor = as_tensor(self.builder, value)
            return self._tensor(weakened(tensor) if is_weak(value) else tensor)
        if isinstance(value, Counted) and not isinstance(value, Iterator):
            raise UnsupportedError(f"{self.tracer.call.name} returns a range. Return its bounds, or np.arange")
        if isinstance(value, FunctionType | MethodType | Iterator | functools.partial):
            raise UnsupportedError(
                f"{self.tracer.call.name} returns a {type(value).__name__}, which cannot be compiled. Return arrays "
                "and numbers, or tuples, lists, dicts and dataclasses of them"
            )
        return Path.held(value)

    def _complex(self, value: Complex) -> Recipe:
        view = value.view
        if value.scalar:
            number = Built(complex, tuple(self._copy(part, Scalar(part.dtype)) for part in value.parts))
            return number if value.weak else Built(value.dtype.type, (number,))
        if value.real.container == value.imag.container:
            pairs = value.real.viewed(View((*view.shape, 2), (*view.strides, 1), view.offset))
        else:
            pairs = empty(self.builder, (*view.shape, 2), value.real.dtype, [*memory_order([view]), value.ndim])
            pairs[..., 0], pairs[..., 1] = value.parts
        self._windows[pairs.container.name] += 1
        base = self._tensor(pairs)
        dtype = Path.held(value.dtype)
        if pairs.container.role == "argument" and not self.tracer.call.standalone:  # which may have either byte order
            dtype = self.tracer.inputs.arrays[pairs.container.name][0].parent.attribute("dtype")  # type: ignore[union-attr]
        return Built(from_pairs, (base, dtype))

    def _tensor(self, tensor: Tensor) -> Recipe:
        container, view = tensor.container, tensor.view
        if tensor.scalar:
            result = self._copy(tensor, Scalar(tensor.dtype))
            return Built(python_type(tensor), (result,)) if tensor.weak else result
        is_alone = self._windows[container.name] == 1
        if container.role == "argument" and isinstance(container.type, Array) and not self.tracer.call.standalone:
            return self._view(self.tracer.inputs.arrays[container.name][0], tensor)
        can_return = container.role == "transient"
        is_sized_alike = self._from_data(view) == self._from_data(container.view)
        is_part = self._from_data(view) and not self._from_data(container.view)  # which a copy would only slow
        if can_return and (is_part or not is_alone) and not self.tracer.call.standalone:
            base = self._result(replace(container, type=Array(tensor.dtype, *_layout(container.view))))
            if is_alone and container.view.strides == (1,) and view == View.dense(view.shape):
                return self._start_of(base, view.shape)
            return base if view == container.view else self._view(base, tensor)
        layout = Array(tensor.dtype, view.shape, dense_strides(view.shape, memory_order([view])))
        is_whole = view == layout.view and product(view.shape) == product(container.view.shape)
        if can_return and is_alone and is_whole and is_sized_alike:
            return self._result(replace(container, type=layout))
        return self._copy(tensor, layout)

    def _start_of(self, buffer: Result, shape: Shape) -> Recipe:
        sizes = tuple(integer(self.builder, extent) for extent in shape)
        flat = Built(_cut, (buffer, self._recipe(integer(self.builder, product(shape)))))
        return flat if len(shape) == 1 else Built(_reshaped, (flat, self._recipe(sizes)))

    def _from_data(self, view: View) -> frozenset[str]:
        return view.symbols.difference(self.tracer.values)

    def _view(self, base: Recipe, tensor: Tensor) -> Recipe:
        view, width = tensor.view, tensor.dtype.itemsize
        shape = tuple(integer(self.builder, size) for size in view.shape)
        *strides, offset = (integer(self.builder, step * width) for step in (*view.strides, view.offset))
        numbers = (shape, tuple(strides), offset, tensor.writeable)
        return Built(window, (base, *map(self._recipe, numbers)))

    def _copy(self, tensor: Tensor, type: Array | Scalar) -> Result:
        container = self.builder.temporary(type, "result")
        Tensor(self.builder, container).assign(tensor)
        if variable := self.builder.variables.get(tensor.container.name):  # a pass may keep it in the result throughout
            self.builder.variables = {container.name: variable, **self.builder.variables}
        return self._result(container)

    def _result(self, container: Container) -> Result:
        self._results.setdefault(container.name, replace(container, role="result"))
        return Result(list(self._results).index(container.name))


def _built(maker: Callable[..., Any], parts: tuple[Recipe, ...]) -> Recipe:
    """An object is made step by step, so that no further Python function need be called."""
    match parts:
        case (Path(key=Held(cls)) as held, Built(parts=names), *values) if maker is instance:
            made = Built(cls.__new__, (held,))
            setter = setattr if cls.__setattr__ is object.__setattr__ else object.__setattr__
            return Built(first, (made, *(Built(setter, (made, *pair)) for pair in zip(names, values, strict=True))))
    return Built(maker, parts)


def _layout(view: View) -> tuple[Shape, Shape]:
    return view.shape, view.strides
