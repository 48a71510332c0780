"""Which threads a kernel runs: its options, applied to the arguments of one call."""

import inspect
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sdfg.frontend.dispatch import at_user_line
from sdfg.frontend.numpy.extents import is_sequence, to_shape
from sdfg.ir.index import Index, ceildiv, product
from sdfg.ir.nodes import Axis, Source
from sdfg.ir.rewrite import Names
from sdfg.ir.types import Array, Scalar, Shape, View
from sdfg.library.errors import OperatorTypeError, OperatorValueError

FIELD = ("layer", "row", "column")


@dataclass(frozen=True, eq=False)
class Definition:
    """What `sdfg.kernel` was given. The first three options are values, or functions of the inputs."""

    function: Callable[..., Any]
    name: str
    outputs: Any
    global_threads: Any
    local_threads: Any
    tensor_dims: int
    per_element: bool
    zeroed: bool

    @property
    def source(self) -> Source:
        code = self.function.__code__
        return Source(code.co_filename, code.co_firstlineno)

    @property
    def signature(self) -> inspect.Signature:
        """Without the thread."""
        signature = inspect.signature(self.function)
        return signature.replace(parameters=list(signature.parameters.values())[1:])

    def fault(self, problem: str) -> str:
        return f"{self.source}: the kernel {self.name!r} {problem}"


class Ids(NamedTuple):
    """A thread's place along one axis."""

    overall: Index = 0
    local: Index = 0
    group: Index = 0


class Launch(NamedTuple):
    axes: tuple[Axis, ...]  # of the groups
    threads: tuple[Axis, ...]
    ids: Mapping[str, Ids]


def output_types(definition: Definition, found: Any) -> tuple[Array, ...]:
    types = found if isinstance(found, tuple | list) else (found,)
    if not all(isinstance(each, Array | Scalar) for each in types):
        raise OperatorTypeError(definition.fault(f"needs an sdfg.Array for each of its outputs; got {found!r}"))
    return tuple(Array(each.dtype, to_shape(each.view.shape) if isinstance(each, Array) else ()) for each in types)


def plan(definition: Definition, overall: Any, local: Any, shapes: Sequence[Shape], names: Names) -> Launch:
    """`shapes` are those of the outputs, and then of the inputs."""
    shape = _shape(definition, overall, shapes)
    if local is None:
        axes = {name: tuple(Axis(names.fresh(name), size) for size in sizes) for name, sizes in shape.items()}
        places = {name: View.dense(shape[name]).linear(tuple(axis.at for axis in axes[name])) for name in axes}
        return Launch(sum(axes.values(), ()), (), {name: Ids(at, 0, at) for name, at in places.items()})
    extents = {name: product(sizes) for name, sizes in shape.items()}
    sizes = _group(definition, local, len(extents))
    groups, threads, ids = [], [], {}
    for name in (name for name in (*FIELD, "element") if name in extents or name in sizes):
        size = sizes.get(name, 1)
        groups.append(Axis(names.fresh(f"group_{name}"), ceildiv(extents.get(name, 1), size)))
        threads.append(Axis(names.fresh(f"local_{name}"), size))
        ids[name] = Ids(groups[-1].at * size + threads[-1].at, threads[-1].at, groups[-1].at)
    return Launch(tuple(groups), tuple(threads), ids)


def _shape(definition: Definition, overall: Any, shapes: Sequence[Shape]) -> dict[str, Shape]:
    """The axes that each id counts through.

    A shape that is as long as the longest operand's ends with a tensor's axes. A shorter one is only a field's.
    """
    rank, first = definition.tensor_dims, shapes[0] if shapes else ()
    field, tensor = split(first if overall is None else to_shape(overall), rank)
    if overall is not None and len(field + tensor) < max(map(len, shapes), default=0):
        field, tensor = field + tensor, split(first, rank)[1]
    if len(field) > len(FIELD):
        advice = "Raise tensor_dims, or give other global_threads"
        raise OperatorValueError(definition.fault(f"runs over at most 3 axes of points; got {list(field)}. {advice}"))
    points = _aligned([(size,) for size in field or (1,)])
    return points | {"element": tensor} if definition.per_element else points


def _group(definition: Definition, local: Any, rank: int) -> dict[str, int]:
    sizes = tuple(map(operator.index, local if is_sequence(local) else (local,)))
    elements = {"element": sizes[-1]} if definition.per_element and len(sizes) == rank else {}
    field = sizes[: len(sizes) - len(elements)]
    if not sizes or len(field) > len(FIELD) or min(sizes) < 1:
        raise OperatorValueError(definition.fault(f"needs 1 to 3 positive integers as local_threads; got {sizes}"))
    return _aligned(field) | elements


def _aligned(sizes: Sequence[Any]) -> dict[str, Any]:
    return dict(zip(FIELD[len(FIELD) - len(sizes) :], sizes, strict=True))


def split(shape: Shape, tensor_dims: int) -> tuple[Shape, Shape]:
    """The axes of a field's points, and those of each point's tensor."""
    points = max(len(shape) - tensor_dims, 0)
    return shape[:points], shape[points:]


def type_error(message: str) -> OperatorTypeError:
    return OperatorTypeError(at_user_line(message))
