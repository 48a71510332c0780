"""Branches and loops. A subgraph arrives as a function from its inputs to its outputs."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sdfg.frontend.dispatch import active_builder
from sdfg.frontend.numpy.extents import demand_equal, to_size
from sdfg.frontend.tensor import Tensor
from sdfg.ir.index import symbol
from sdfg.ir.nodes import For
from sdfg.serializers.onnx.table import Ints, Traced, converts
from sdfg.serializers.onnx.values import known, to_tensor

Subgraph = Callable[..., list[Any]]


@converts("If")
def branch(condition: Any, *, then_branch: Subgraph, else_branch: Subgraph) -> Any:
    """A branch of the program if it depends on data and both sides give the same shapes. Otherwise one is chosen."""
    if isinstance(condition, Tensor) and condition.builder.origins(condition).inputs:  # type: ignore[attr-defined]
        with condition.builder.if_(condition):
            results = [to_tensor(value).copy() for value in then_branch()]
        with condition.builder.else_():
            pairs = list(zip(results, map(to_tensor, else_branch()), strict=True))
            if all((result.dtype, result.view.shape) == (other.dtype, other.view.shape) for result, other in pairs):
                for result, other in pairs:
                    result.assign(other)
                return results
    return then_branch() if known(condition).item() else else_branch()


@converts("Scan")
def scan(
    *inputs: Traced,
    body: Subgraph,
    num_scan_inputs: int,
    scan_input_axes: Ints = (),
    scan_input_directions: Ints = (),
    scan_output_axes: Ints = (),
    scan_output_directions: Ints = (),
) -> Any:
    builder, carried = active_builder.get(), len(inputs) - num_scan_inputs
    states = [each.copy() for each in inputs[:carried]]
    rows = [
        np.moveaxis(each, _at(scan_input_axes, number), 0)[:: -1 if _at(scan_input_directions, number) else 1]
        for number, each in enumerate(inputs[carried:])
    ]
    steps = rows[0].view.shape[0]
    for each in rows:
        demand_equal(each.view.shape[0], steps, "the scanned inputs must have one length")
    name = builder.names.fresh("_step")
    with builder.scope(For(name, 0, to_size(steps), 1, ())) as loop:
        results = list(map(to_tensor, body(*states, *(each[symbol(name), ...] for each in rows))))
        following = [each.copy() for each in results[:carried]]  # one state may be a view of another
        stacks = [np.empty_like(each, shape=(steps, *each.shape), order="C") for each in results[carried:]]
        for stack, each in zip(stacks, results[carried:], strict=True):
            loop.locals.remove(stack.container.name)  # its shape is known only now, but it outlives the loop
            stack[symbol(name), ...] = each
        for state, each in zip(states, following, strict=True):
            if state.view.shape != each.view.shape:
                raise ValueError(f"a state must keep its shape {state.view.shape}; got {each.view.shape}")
            state.assign(each)
    return states + [
        np.moveaxis(each[:: -1 if _at(scan_output_directions, number) else 1], 0, _at(scan_output_axes, number))
        for number, each in enumerate(stacks)
    ]


def _at(values: tuple[int, ...], number: int) -> int:
    return values[number] if values else 0
