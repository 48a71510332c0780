"""Traces the function of a hand-written tasklet to one expression.

The function runs on 0-d tensors of a scratch graph, so it has all that tensors have, with NumPy's promotion. That
graph expands to scalar assignments, which are folded into one another.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from sdfg.errors import GraphError
from sdfg.frontend.conditions import from_sympy
from sdfg.frontend.dispatch import call
from sdfg.frontend.source import user_error
from sdfg.frontend.tensor import Tensor
from sdfg.ir.expr import Expr, Memlet, Read, apply, constant, index_value, read
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Graph
from sdfg.ir.nodes import Body, Check, Source, Statement, Tasklet
from sdfg.ir.rewrite import without_blocks
from sdfg.ir.types import Scalar, kind
from sdfg.passes.expand import expand

_ADVICE = "a tasklet computes one value from its parameters, numbers and indices. Pass arrays in through memlets"


def parameters_of(function: Callable[..., Any]) -> tuple[str, ...]:
    """The input connectors: the parameters that have no default."""
    if not callable(function):
        raise user_error(f"a tasklet needs a function, such as `lambda v: v * v`; got {function!r}")
    if isinstance(function, np.ufunc):
        return ("x",) if function.nin == 1 else tuple(f"x{number + 1}" for number in range(function.nin))
    parameters = [each for each in inspect.signature(function).parameters.values() if each.default is each.empty]
    for each in parameters:
        if each.name == "out" or each.kind not in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD):
            raise user_error(f"a tasklet's parameters must be positional, and not be called 'out'; got {each}")
    return tuple(each.name for each in parameters)


def trace(
    function: Callable[..., Any], inputs: Mapping[str, Memlet], output: Memlet, facts: Facts, source: Source | None
) -> Body:
    """The tasklet, after any checks that its operations need."""
    from sdfg.frontend.builder import Builder  # which imports this module

    scratch = Builder()
    scratch.facts = facts  # without them, an index that may be negative would be taken for a size
    parameters = [scratch.add_container(name, Scalar(memlet.dtype), "argument") for name, memlet in inputs.items()]
    value = function(*(Tensor(scratch, parameter, scalar=True) for parameter in parameters))
    if value is None or isinstance(value, tuple | list):
        raise GraphError(f"{_ADVICE}; got {value!r}")
    result = call(scratch, np.asarray, value, output.dtype if _adapts(value, output) else None)
    if result.ndim:
        raise GraphError(f"{_ADVICE}; got {result!r}")
    scratch.output("out", result)
    return _fold(expand(scratch.finish()), {name: read(memlet) for name, memlet in inputs.items()}, output, source)


def _adapts(value: Any, output: Memlet) -> bool:
    """Python numbers and indices take the output's dtype, as they would that of an array beside them."""
    if isinstance(value, np.generic | np.ndarray) or (isinstance(value, Tensor) and not value.weak):
        return False
    if hasattr(value, "is_Symbol"):
        return kind(output.dtype) == "f" or kind(from_sympy(value).dtype) != "f"
    is_float = kind(value.dtype) == "f" if isinstance(value, Tensor) else isinstance(value, float)
    return kind(output.dtype) == "f" or not is_float


def _fold(graph: Graph, values: dict[str, Expr], output: Memlet, source: Source | None) -> Body:
    for name, container in graph.containers.items():
        if container.value is not None and container.value.array.size == 1:
            values[name] = constant(container.value.array.flat[0], container.dtype)

    def inline(node: Expr) -> Expr:
        return values[node.memlet.container] if isinstance(node, Read) else node

    checks: list[Statement] = []
    for statement in without_blocks(graph.body):
        is_scalar = all(memlet.container in values for memlet in statement.loads)
        match statement:
            case Tasklet(Memlet(container=name, combine=None), value) if is_scalar:
                values[name] = value.transform(inline)
            case Tasklet(Memlet(container=name, combine=str(combine)), value) if is_scalar and name in values:
                values[name] = apply(combine, values[name], value.transform(inline))
            case Check(condition) if is_scalar:
                checks.append(replace(statement, condition=condition.transform(inline), bounds=()))
            case _:
                raise GraphError(_ADVICE)
    checks += (
        Check(index_value(margin) >= 0, "ValueError", text, source=source) for margin, text in graph.requirements
    )
    return (*checks, Tasklet(output, values["out"], source=source))
