"""What a library node computes. Built-in operators and users' own are subclasses of the one class here."""

from __future__ import annotations

import dataclasses
import functools
import importlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

from sdfg.errors import GraphError
from sdfg.ir.expr import Memlet
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Container, Requirement
from sdfg.ir.index import Index, Poly, product, symbol, symbols_of
from sdfg.ir.nodes import LibraryNode, Operation
from sdfg.ir.types import Array, Pointer, Scalar, Shape, View
from sdfg.library.attributes import annotations_of, checked
from sdfg.library.connectors import Connectors
from sdfg.library.errors import OperatorTypeError, OperatorValueError
from sdfg.library.formats import Format


class Signature(NamedTuple):
    """What an operator gives for some types of input, and what it requires of their sizes."""

    outputs: tuple[Array, ...]
    requirements: tuple[Requirement, ...] = ()


@dataclass(frozen=True)
class Implementation:
    """One way to carry out an operator. Its functions are like `Operator`'s methods, so take the operator first."""

    compute: Callable[..., Any] | None = None
    expand: Callable[..., None] | None = None
    supports: Callable[..., str | None] | None = None
    formats: Sequence[Format] = ()

    def __post_init__(self) -> None:
        if (self.compute is None) == (self.expand is None):
            raise OperatorTypeError("an implementation needs either compute or expand, and not both")


@dataclass(frozen=True, eq=False)
class Operator(Operation):
    """The base of operators. Annotated fields are attributes; a subclass defines whichever it needs of:

    infer(self, *inputs)                      the outputs' types (`Array`s) from the inputs'; by default from `compute`
    compute(self, *inputs)                    the outputs as array expressions over symbolic tensors
    expand(self, emit, *inputs, *outputs)     the outputs as maps and loops; see `Emitter`
    supports(self, target, *inputs)           None, or the reason for declining this target or these types
    reference(self, *inputs)                  the outputs from NumPy arrays, for `sdfg.testing.check_operator`

    Operands come in the order of `inputs` and `outputs`, with None for an optional one that is absent.
    """

    saved_name: ClassVar[str]  # set by `register`
    inputs: ClassVar[Sequence[str]] = ("x",)
    outputs: ClassVar[Sequence[str]] = ("Y",)
    static_shapes: ClassVar[bool] = False  # sizes are Python integers when it is expanded
    specialised: ClassVar[Sequence[str]] = ()  # inputs whose sizes are worth compiling in, where they are known
    unpromoted: ClassVar[Sequence[str]] = ()  # inputs where a Python number does not take another input's dtype
    formats: ClassVar[Sequence[Format]] = ()
    implementations: ClassVar[Sequence[Implementation]] = ()
    in_place: ClassVar[bool] = False  # `expand` stays right when an output has the very view of an input
    partial: ClassVar[bool] = False  # `expand` leaves some of its outputs' elements as they were

    def __post_init__(self) -> None:
        annotations = annotations_of(type(self))
        for name, value in self.attributes.items():
            self.settle(name, checked(value, annotations[name], f"the attribute {name!r} of {self.name}"))

    def settle(self, attribute: str, value: Any) -> None:
        """Put an attribute in its normal form, from `__post_init__`."""
        object.__setattr__(self, attribute, value)

    def with_sizes(self, change: Callable[[Index], Index]) -> Self:
        """The operator with a function applied to each symbolic size among its attributes."""

        def changed(value: Any) -> Any:
            if isinstance(value, tuple):
                return tuple(map(changed, value))
            return change(value) if isinstance(value, Poly) else value

        return dataclasses.replace(self, **{name: changed(value) for name, value in self.attributes.items()})

    def __eq__(self, other: object) -> bool:
        # As text, so that NaN equals itself and -0.0 differs from 0.0.
        return isinstance(other, Operator) and type(self) is type(other) and self._text() == other._text()

    def __hash__(self) -> int:
        return hash(self._text())

    def __reduce__(self) -> tuple[Any, ...]:
        """By its saved name, since the name of a short form's class stands for the function that users call."""
        return _unpickled, (type(self).__module__, self.saved_name, self.attributes)

    def _text(self) -> str:
        return repr(self.attributes)

    @property
    def input_connectors(self) -> Connectors:
        return Connectors(self.inputs)

    @property
    def output_connectors(self) -> Connectors:
        return Connectors(self.outputs)

    @classmethod
    def choices(cls) -> Sequence[Implementation]:
        """The implementations, in the order in which they are tried."""
        if cls.implementations:
            return cls.implementations
        return (Implementation(getattr(cls, "compute", None), getattr(cls, "expand", None)),)

    def signature(self, *inputs: Array | None) -> Signature:
        """From `infer`, or else from tracing `compute`. With neither, each output is like the first input."""
        from sdfg.library.tracing import traced_signature  # the front end imports this module

        if hasattr(self, "infer"):
            found = self.infer(*inputs)
        elif computes := [choice.compute for choice in self.choices() if choice.compute]:
            return traced_signature(self, computes[0], inputs)
        else:
            found = [next(iter(inputs), None)] * len(self.outputs)
        types = found if isinstance(found, tuple | list) else [found]
        if not all(isinstance(each, Array | Scalar) for each in types):
            raise OperatorTypeError(f"infer of {self.name} must return an sdfg.Array for each output; got {found!r}")
        return Signature(tuple(each if isinstance(each, Array) else Array(each.dtype, ()) for each in types))

    def expected_output(self, connector: str, memlets: Mapping[str, Memlet]) -> Array:
        """The type of an output, given the memlets on at least the inputs."""
        types = self._signature_of(memlets).outputs
        position = self.output_connectors.position(connector)
        if position >= len(types):
            raise OperatorTypeError(f"the connector {connector!r} has no value: {self.name} gives {len(types)}")
        return types[position]

    def _signature_of(self, memlets: Mapping[str, Memlet]) -> Signature:
        side = self.input_connectors
        return self.signature(*side.by_position({name: type_of(m) for name, m in memlets.items() if name in side}))

    def check(self, memlets: Mapping[str, Memlet]) -> None:
        """Raise unless the memlets' dtypes and shapes fit. Every required connector has one."""
        outputs = {name: memlet for name, memlet in memlets.items() if name in self.output_connectors}
        self.output_connectors.by_position(outputs, at_least=len(self._signature_of(memlets).outputs))
        for name, memlet in outputs.items():
            expected = self.expected_output(name, memlets)
            expect_dtype(name, memlet, memlet.dtype == expected.dtype, expected.dtype.name)
            expect_shape(name, memlet, memlet.view.shape == expected.view.shape, expected.view.shape)

    def resolved(self, memlets: Mapping[str, Memlet]) -> Operator:
        """What a node with these memlets holds."""
        return self

    def default_view(self, connector: str, container: Container, memlets: Mapping[str, Memlet]) -> View:
        """The view of a memlet that names none. For an output, `memlets` must hold those of the inputs."""
        if not isinstance(container.type, Pointer):
            return container.view
        if connector in self.input_connectors:
            raise OperatorValueError(
                f"the connector {connector!r} of {self.name} needs a shape, and the pointer {container.name!r} has "
                "none. Give the memlet shape=, or make the container an Array"
            )
        with as_graph_errors():
            return self.expected_output(connector, memlets).view

    def __call__(self, *inputs: Any, out: Any = None) -> Any:
        """Run at once on arrays, or add a node to the graph of symbolic tensors."""
        return self._jitted(out, *inputs)

    @functools.cached_property
    def _jitted(self) -> Callable[..., Any]:
        from sdfg.library.calls import jitted  # the front end imports this module

        return jitted(self)


@contextmanager
def as_graph_errors() -> Iterator[None]:
    """What NumPy raises for a bad call is, in a graph that is built by hand, a fault of that graph."""
    try:
        yield
    except GraphError:
        raise
    except (TypeError, ValueError, IndexError, ArithmeticError) as fault:
        raise GraphError(str(fault)) from fault


def signed_symbols(node: LibraryNode, facts: Facts) -> list[str]:
    """Those that may be negative here, though `compute`, which is traced on its own, takes every symbol for a size."""
    if not isinstance(node.operator, Operator) or not any(choice.compute for choice in node.operator.choices()):
        return []
    names = symbols_of(*node.indices, *(size for memlet in node.loads for size in memlet.view.shape))
    return sorted(name for name in names if name in facts.ranges and not facts.nonnegative(symbol(name)))


def check_node(node: LibraryNode, facts: Facts) -> None:
    """Raise GraphError unless a node's memlets fit its operator. The caller adds which node, and the user's line."""
    operator = node.operator
    if not isinstance(operator, Operator) or "saved_name" not in vars(type(operator)):
        raise GraphError(f"expected an operator under @sdfg.register; got {operator!r}")
    operator.input_connectors.by_position(dict(node.inputs))
    operator.output_connectors.by_position(dict(node.outputs))
    if len(node.memlets) < len(node.inputs) + len(node.outputs):
        names = [name for name, _ in node.inputs + node.outputs]
        raise GraphError(f"the connector {max(names, key=names.count)!r} has more than one memlet")
    for name in signed_symbols(node, facts):
        raise GraphError(
            f"{name!r} may be negative, so it cannot be in the sizes or attributes of {operator.name}. Call the "
            "operator on tensors, or count from 0"
        )
    with as_graph_errors():
        operator.check(node.memlets)


def attribute_names(operator_class: type[Operator]) -> tuple[str, ...]:
    return tuple(attribute.name for attribute in dataclasses.fields(operator_class))


def type_of(memlet: Memlet) -> Array:
    return Array(memlet.dtype, memlet.view.shape)


def is_reshape(view: View, shape: Shape) -> bool:
    """Does the view hold just the elements of a row-major array of this shape?

    With as many axes that are longer than 1, other sizes are a mistake, such as a forgotten transpose.
    """
    had, wanted = ([size for size in sizes if size != 1] for sizes in (view.shape, shape))
    is_plausible = had == wanted or len(had) != len(wanted)
    return is_plausible and view == View.dense(view.shape) and product(view.shape) == product(shape)


def expect_dtype(connector: str, memlet: Memlet, holds: bool, wanted: str) -> None:
    if not holds:
        raise OperatorTypeError(
            f"the connector {connector!r} expects the dtype {wanted}; got {memlet.dtype.name} "
            f"({memlet.container!r}). Nodes never promote: add a cast"
        )


def expect_shape(connector: str, memlet: Memlet, holds: bool, wanted: Shape) -> None:
    if not holds:
        raise OperatorValueError(
            f"the connector {connector!r} expects the shape {list(wanted)}; got {list(memlet.view.shape)} "
            f"({memlet.container!r}). Make the sizes agree, or give the memlet another view"
        )


def _unpickled(module: str, saved_name: str, attributes: Mapping[str, Any]) -> Operator:
    from sdfg.library.registry import create  # it imports this module

    importlib.import_module(module)
    return create(saved_name, attributes)
