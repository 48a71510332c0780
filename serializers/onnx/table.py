"""The table of ONNX operators, and how a node's inputs and attributes reach a function in it.

Inputs go by position and attributes by name, so one parameter serves an attribute that later became an input. A
parameter's annotation says in what form it is wanted. The functions are NumPy code: on known values they fold, and
on tensors they add nodes. A function may also ask for `opset`, and for the number of `outputs`.
"""

import functools
import inspect
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, TypeAlias, TypeVar

import numpy as np

from sdfg.frontend.integer import SymbolicInt
from sdfg.frontend.tensor import Tensor
from sdfg.ir.types import working_dtype
from sdfg.serializers.onnx.values import MOST_FOLDED, Sizes, extents, from_indices, known, to_indices, to_tensor

Function = TypeVar("Function", bound=Callable[..., Any])

# Operands. Those of one call are either all NumPy arrays or all tensors.
Value: TypeAlias = Annotated[Any, "value"]
Wide: TypeAlias = Annotated[Any, "wide"]  # with the 16-bit floats as float32; results are narrowed for the function
Moved: TypeAlias = Annotated[Any, "moved"]  # its elements are only rearranged, so it may be an array of sizes
Traced: TypeAlias = Annotated[Any, "traced"]  # always a tensor

# What decides a shape, or the nodes that are added.
Known: TypeAlias = Annotated[Any, known]
Int: TypeAlias = Annotated[Any, lambda value: int(known(value).item())]
Ints: TypeAlias = Annotated[Any, lambda value: tuple(map(int, known(value).flat))]
Extents: TypeAlias = Annotated[Any, extents]  # a list of integers, which may be symbolic

OPERATORS: dict[str, Callable[..., Any]] = {}


def converts(*names: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        OPERATORS.update(dict.fromkeys(names, function))
        return function

    return register


def cast(value: Any, dtype: Any) -> Any:
    return value if value.dtype == dtype else value.astype(dtype)


def wide(value: Any) -> Any:
    return cast(value, working_dtype(value.dtype))


def apply(function: Callable[..., Any], inputs: Sequence[Any], attributes: Mapping[str, Any], **context: int) -> Any:
    """The outputs. An input that is left out is None."""
    forms, positional = _parameters(function)
    given = [*zip(itertools.chain(positional, itertools.repeat(positional[-1] if positional else "")), inputs)]  # noqa: B905
    given += attributes.items()
    values = _prepared([forms.get(name) for name, _ in given], [value for _, value in given])
    named = dict(zip(attributes, values[len(inputs) :], strict=True))
    named |= {name: value for name, value in context.items() if name in forms}
    results = function(*values[: len(inputs)], **named)
    return [_settled(result, inputs) for result in (results if isinstance(results, tuple | list) else (results,))]


@functools.cache
def _parameters(function: Callable[..., Any]) -> tuple[dict[str, Any], list[str]]:
    """The form of each parameter, and the names of the positional ones, of which the last may repeat."""
    parameters = inspect.signature(function).parameters.values()
    forms = {each.name: getattr(each.annotation, "__metadata__", (None,))[0] for each in parameters}
    return forms, [each.name for each in parameters if each.kind <= each.VAR_POSITIONAL]


def _prepared(forms: list[Any], values: list[Any]) -> list[Any]:
    values = [form(value) if callable(form) and value is not None else value for form, value in zip(forms, values)]  # noqa: B905
    operands = [at for at, form in enumerate(forms) if isinstance(form, str) and hasattr(values[at], "dtype")]
    symbolic = any(isinstance(each, SymbolicInt) for value in values if isinstance(value, list) for each in value)
    traced = symbolic or any(_needs_tensors(forms[at], values[at]) for at in operands)
    traced = traced or _grows([values[at].shape for at in operands])
    on_sizes = any(isinstance(values[at], Sizes) for at in operands)
    for at in operands:
        if traced:
            values[at] = to_tensor(values[at])
        elif on_sizes and forms[at] == "moved":
            values[at] = to_indices(values[at])
        if forms[at] == "wide":
            values[at] = wide(values[at])
    return values


def _needs_tensors(form: str, value: Any) -> bool:
    return form == "traced" or isinstance(value, Tensor) or (isinstance(value, Sizes) and form != "moved")


def _grows(shapes: list[tuple[int, ...]]) -> bool:
    """Would broadcasting make something large, and larger than any of them?"""
    axes = itertools.zip_longest(*(shape[::-1] for shape in shapes), fillvalue=1)
    return math.prod(map(max, axes)) > max([MOST_FOLDED, *map(math.prod, shapes)])


def _settled(result: Any, inputs: Sequence[Any]) -> Any:
    if isinstance(result, Tensor | Sizes):
        return result
    array = np.asarray(result)
    sizes = [each for each in inputs if isinstance(each, Sizes)]
    return from_indices(array, sizes[0].dtype) if sizes and array.dtype.kind == "O" else array
