"""The short form of an operator: a function of arrays, from which the class is made."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import MISSING, field
from inspect import Parameter
from typing import Any

from sdfg.frontend.dispatch import active_builder
from sdfg.frontend.integer import SymbolicInt
from sdfg.frontend.numpy.primitives import as_number, as_tensor, write
from sdfg.frontend.tensor import Tensor
from sdfg.ir.index import Poly
from sdfg.ir.types import Array
from sdfg.library.attributes import can_describe
from sdfg.library.calls import JittedOperator, add_node, in_builder_of, targets, tensors_of
from sdfg.library.captures import guard_captures
from sdfg.library.errors import OperatorTypeError
from sdfg.library.operator import Operator
from sdfg.library.registry import register

Function = Callable[..., Any]


def operator(name: str | Function, /, *, reference: Function | None = None) -> Any:
    """Make a function of arrays an operator, under this name or its own.

    A parameter is an attribute if it is keyword-only, has a default other than None, or is annotated with a type such
    as `int`. The others are inputs. The `reference` for tests takes the same parameters; by default it is the function
    itself, on NumPy arrays.
    """
    if callable(name):
        return define(register, name.__name__, name, reference)
    return lambda function: define(register, name, function, reference)


def define(
    enter: Callable[[type[Operator]], type[Operator]],
    name: str,
    function: Function,
    reference: Function | None,
    **members: Any,
) -> Any:
    """Register the class for a function, and give the function that users call."""
    form = _ShortForm(function)
    operator_class = enter(form.operator_class(name, reference or function, members))

    @functools.wraps(function)
    def call(*args: Any, out: Any = None, **kwargs: Any) -> Any:
        inputs, attributes = form.split(args, kwargs)

        def add() -> Any:
            tensors = tensors_of(operator_class, inputs)
            stand_ins = _with_scalars(attributes, lambda tensor: tensor.dtype.type(1))
            node = operator_class(**stand_ins)
            values = {name: _as_users_see(value) for name, value in node.attributes.items()}
            form.call(functools.partial(guard_captures, function), tensors, values)
            if not any(map(_holds_scalar, attributes.values())):
                return add_node(node, tensors, out)
            # A node holds its attributes as numbers. For one that comes from data, the body stands in its place.
            values |= {
                name: value for name, value in _with_scalars(attributes, as_number).items() if _holds_scalar(value)
            }
            return _delivered(form.call(function, tensors, values), out)

        return in_builder_of((*inputs, *attributes.values(), out), add)

    del call.__wrapped__
    out = Parameter("out", Parameter.KEYWORD_ONLY, default=None)
    vars(call)["__signature__"] = form.signature.replace(parameters=[*form.signature.parameters.values(), out])
    compiled = JittedOperator(call)
    compiled.operator = operator_class
    return compiled


def _holds_scalar(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return any(map(_holds_scalar, value))
    return isinstance(value, Tensor) and value.ndim == 0


def _with_scalars(attributes: Mapping[str, Any], change: Callable[[Tensor], Any]) -> dict[str, Any]:
    def changed(value: Any) -> Any:
        if not _holds_scalar(value):
            return value
        return change(value) if isinstance(value, Tensor) else tuple(map(changed, value))

    return {name: changed(value) for name, value in attributes.items()}


def _delivered(found: Any, out: Any) -> Any:
    if out is None:
        return found
    results = [as_tensor(active_builder.get(), each) for each in (found if isinstance(found, tuple) else (found,))]
    for target, result in zip(targets(out, [Array(t.dtype, t.view.shape) for t in results]), results, strict=True):
        write(target, result)
    return out


class _ShortForm:
    """A function's parameters, as inputs and attributes."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self.signature = inspect.signature(function)
        parameters = self.signature.parameters.values()
        if any(each.kind == Parameter.VAR_KEYWORD or each.name == "out" for each in parameters):
            raise OperatorTypeError(f"an operator takes neither **kwargs nor `out` (it gets one); got {self.signature}")
        declared = {each.name: self._attribute_type(each) for each in parameters}
        self.attribute_types = {name: annotation for name, annotation in declared.items() if annotation is not None}
        self.inputs = [each for each in parameters if each.name not in self.attribute_types]

    def _attribute_type(self, parameter: Parameter) -> Any:
        annotation = parameter.annotation
        if isinstance(annotation, str):
            annotation = inspect.get_annotations(self.function, eval_str=True)[parameter.name]
        if parameter.kind == Parameter.VAR_POSITIONAL:
            return None
        if annotation is not Any and can_describe(annotation):
            return annotation
        has_default = parameter.default is not Parameter.empty and parameter.default is not None
        return Any if has_default or parameter.kind == Parameter.KEYWORD_ONLY else None

    def operator_class(self, name: str, reference: Function, more: Mapping[str, Any]) -> type[Operator]:
        def compute(operator: Operator, *inputs: Any) -> Any:
            attributes = {name: _as_users_see(value) for name, value in operator.attributes.items()}
            return self.call(self.function, inputs, attributes)

        parameters = self.signature.parameters
        members = {
            "__module__": self.function.__module__,
            "__qualname__": self.function.__qualname__,
            "__doc__": self.function.__doc__,
            "__annotations__": self.attribute_types,
            **{name: field(default=_default(parameters[name]), kw_only=True) for name in self.attribute_types},
            "name": name,
            "inputs": tuple(map(_connector, self.inputs)),
            "outputs": ("*Y",),
            "compute": compute,
            "reference": lambda operator, *inputs: self.call(reference, inputs, operator.attributes),
        }
        return type(self.function.__name__, (Operator,), {**members, **more})

    def split(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        bound = self.signature.bind(*args, **kwargs)
        bound.apply_defaults()
        inputs: list[Any] = []
        for each in self.inputs:
            value = bound.arguments[each.name]
            inputs += value if each.kind == Parameter.VAR_POSITIONAL else [value]
        return inputs, {name: bound.arguments[name] for name in self.attribute_types}

    def call(self, function: Function, inputs: Sequence[Any], attributes: Mapping[str, Any]) -> Any:
        """The inverse of `split`."""
        values = dict(attributes)
        for position, each in enumerate(self.inputs):
            values[each.name] = tuple(inputs[position:]) if each.kind == Parameter.VAR_POSITIONAL else inputs[position]
        bound = inspect.BoundArguments(self.signature, values)
        return function(*bound.args, **bound.kwargs)


def _connector(parameter: Parameter) -> str:
    if parameter.kind == Parameter.VAR_POSITIONAL:
        return f"*{parameter.name}"
    return f"{parameter.name}?" if parameter.default is None else parameter.name


def _default(parameter: Parameter) -> Any:
    return MISSING if parameter.default is Parameter.empty else parameter.default


def _as_users_see(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_as_users_see, value))
    return SymbolicInt(active_builder.get(), value) if isinstance(value, Poly) else value
