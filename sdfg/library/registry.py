"""Operators by name. A graph saves only the name and the attributes, so loading runs no code from the file."""

import dataclasses
import importlib
import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, dataclass_transform

from sdfg.errors import GraphError
from sdfg.library.attributes import annotations_of, describe
from sdfg.library.errors import OperatorTypeError, OperatorValueError
from sdfg.library.operator import Operator, attribute_names

BUILT_IN = "sdfg."  # the prefix of built-in operators' saved names

Class = TypeVar("Class", bound=type[Operator])

_REGISTERED: dict[str, type[Operator]] = {}
KERNELS: dict[str, Callable[..., Operator]] = {}  # the latest of each name. Files hold their bodies, and not these


@dataclass_transform(frozen_default=True, eq_default=False)
def register(operator_class: Class) -> Class:
    """Make a subclass of `Operator` a frozen dataclass, and known by its `name`.

    A name is registered once. The same definition (by module and qualified name) may run again, and then replaces it.
    """
    if not (isinstance(operator_class, type) and issubclass(operator_class, Operator)):
        raise OperatorTypeError(f"expected a subclass of sdfg.Operator; got {operator_class!r}")
    name = getattr(operator_class, "name", None)
    if not isinstance(name, str) or not name or name.startswith(BUILT_IN):
        raise OperatorValueError(
            f"{operator_class.__name__} needs a `name`: a string that does not start with {BUILT_IN!r}; got {name!r}"
        )
    return _enter(operator_class, name)


@dataclass_transform(frozen_default=True, eq_default=False)
def built_in(operator_class: Class) -> Class:
    """As `register`, in the namespace of built-in operators."""
    return _enter(operator_class, BUILT_IN + operator_class.name)


def _enter(operator_class: Class, saved_name: str) -> Class:
    if "__dataclass_fields__" not in vars(operator_class):
        dataclasses.dataclass(frozen=True, eq=False)(operator_class)
    _check_declaration(operator_class)
    earlier = _REGISTERED.get(saved_name, operator_class)
    if _origin(earlier) != _origin(operator_class):
        raise OperatorValueError(
            f"the operator name {saved_name!r} is already registered, by {_origin(earlier)}. "
            f"Give {_origin(operator_class)} another name"
        )
    operator_class.saved_name = saved_name
    _REGISTERED[saved_name] = operator_class
    return operator_class


def _origin(operator_class: type) -> str:
    return f"{operator_class.__module__}.{operator_class.__qualname__}"


def _check_declaration(operator_class: type[Operator]) -> None:
    name, attributes = operator_class.name, attribute_names(operator_class)
    for side in (operator_class.inputs, operator_class.outputs):
        if not isinstance(side, tuple | list) or any(not isinstance(c, str) or "*" in c for c in side[:-1]):
            raise OperatorTypeError(
                f'the inputs and outputs of {name} must be tuples of names, such as ("x", "bias?", "*rest"), with a '
                f"variadic one last; got {side!r}"
            )
    names = [*(connector.strip("*?") for connector in (*operator_class.inputs, *operator_class.outputs)), *attributes]
    if len(set(names)) < len(names):
        raise OperatorValueError(f"the inputs, outputs and attributes of {name} need distinct names; got {names}")
    for attribute in attributes:
        if attribute in dir(Operator) or attribute in annotations_of(Operator):
            raise OperatorValueError(f"{name} cannot have an attribute {attribute!r}: sdfg.Operator uses that name")
        describe(annotations_of(operator_class)[attribute])
    if not any(hasattr(operator_class, way) for way in ("compute", "expand")) and not operator_class.implementations:
        raise OperatorTypeError(f"{name} needs compute, expand or implementations")
    operator_class.choices()


def lookup(saved_name: str) -> type[Operator]:
    if saved_name not in _REGISTERED and saved_name.startswith(BUILT_IN):
        importlib.import_module("sdfg.ops")
    if saved_name not in _REGISTERED:
        raise GraphError(
            f"the operator {saved_name!r} is not registered. Import the module that defines it (with @sdfg.operator "
            "or @sdfg.register) first"
        )
    return _REGISTERED[saved_name]


def create(saved_name: str, attributes: Mapping[str, Any]) -> Operator:
    """The operator that a saved node names, with its attributes checked."""
    operator_class = lookup(saved_name)
    try:
        inspect.signature(operator_class).bind(**attributes)
    except TypeError as fault:
        known = ", ".join(attribute_names(operator_class)) or "none"
        raise OperatorTypeError(f"{operator_class.name}: {fault}. Its attributes are: {known}") from None
    return operator_class(**attributes)


def node(name: str, /, **attributes: Any) -> Operator:
    """Any operator by name, for `Builder.add_library_node`. A user's own hides a built-in, but for `"sdfg.name"`."""
    if name in KERNELS and name not in _REGISTERED:
        return KERNELS[name](**attributes)
    importlib.import_module("sdfg.ops")
    hidden = name in _REGISTERED or BUILT_IN + name not in _REGISTERED
    return create(name if hidden else BUILT_IN + name, attributes)
