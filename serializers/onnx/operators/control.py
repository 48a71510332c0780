"""Branches and loops. A subgraph arrives as a function from its inputs to its outputs."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from sdfg.errors import UnsupportedError
from sdfg.frontend.dispatch import active_builder
from sdfg.frontend.numpy.extents import demand_equal, equal, greatest, to_size
from sdfg.frontend.numpy.primitives import empty
from sdfg.frontend.tensor import Tensor
from sdfg.ir import expr
from sdfg.ir.index import Index, substitute, symbol
from sdfg.ir.nodes import For
from sdfg.ir.types import INT64
from sdfg.serializers.onnx.table import Ints, Traced, converts
from sdfg.serializers.onnx.values import extents, from_indices, known, model_builder, to_tensor

Subgraph = Callable[..., list[Any]]

ENDLESS = 2**31 - 1  # exporters write "no limit" as this trip count, or a greater one


@converts("If")
def branch(condition: Any, *, then_branch: Subgraph, else_branch: Subgraph) -> Any:
    """A branch of the program if it depends on data and both sides give the same shapes. Otherwise one is chosen."""
    if isinstance(condition, Tensor) and model_builder().origins(condition).inputs:
        with condition.builder.if_(condition):
            results = [to_tensor(value).copy() for value in then_branch()]
        with condition.builder.else_():
            pairs = list(zip(results, map(to_tensor, else_branch()), strict=True))
            if all((result.dtype, result.view.shape) == (other.dtype, other.view.shape) for result, other in pairs):
                for result, other in pairs:
                    result.assign(other)
                return results
    return then_branch() if known(condition).item() else else_branch()


def repeated(steps: Index, initial: Sequence[Any], step: Callable[..., Sequence[Any]]) -> tuple[list[Any], list[Any]]:
    """A loop of the program. `step(index, *states)` gives the next states, and then the values to be stacked."""
    builder = active_builder.get()
    states, name = [to_tensor(each).copy() for each in initial], builder.names.fresh("_step")
    with builder.scope(For(name, 0, steps, 1, ())) as loop:
        results = list(map(to_tensor, step(symbol(name), *states)))
        stacks = []
        for each in results[len(states) :]:
            shape = (steps, *(substitute(size, {name: 0}) for size in each.view.shape))
            stacks.append(empty(builder, shape, each.dtype))
            loop.locals.remove(stacks[-1].container.name)  # its shape is known only now, but it outlives the loop
            _keep(stacks[-1][symbol(name), ...], each)
        _advance(states, results)
    return states, stacks


def _advance(states: Sequence[Tensor], results: Sequence[Any]) -> None:
    following = [to_tensor(each).copy() for each in results[: len(states)]]  # one state may be a view of another
    for state, each in zip(states, following, strict=True):
        _keep(state, each)


def _keep(place: Tensor, value: Tensor) -> None:
    pairs = list(zip(place.view.shape, value.view.shape, strict=False))
    if place.ndim != value.ndim or any(equal(*pair) is False for pair in pairs):
        raise UnsupportedError("a loop whose values change their shape from step to step")
    if place.dtype != value.dtype:
        raise TypeError(f"a state must keep its dtype {place.dtype}; got {value.dtype}")
    for pair in pairs:
        demand_equal(*pair, "the values of a loop must keep their shapes from step to step")
    place.assign(value)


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
    carried = len(inputs) - num_scan_inputs
    rows = [
        np.moveaxis(each, _at(scan_input_axes, number), 0)[:: -1 if _at(scan_input_directions, number) else 1]
        for number, each in enumerate(inputs[carried:])
    ]
    steps = rows[0].view.shape[0]
    for each in rows:
        demand_equal(each.view.shape[0], steps, "the scanned inputs must have one length")
    states, stacks = repeated(steps, inputs[:carried], lambda at, *now: body(*now, *(each[at, ...] for each in rows)))
    return states + [
        np.moveaxis(each[:: -1 if _at(scan_output_directions, number) else 1], 0, _at(scan_output_axes, number))
        for number, each in enumerate(stacks)
    ]


def _at(values: tuple[int, ...], number: int) -> int:
    return values[number] if values else 0


@converts("Loop")
def loop(trips: Any = None, condition: Any = None, *initial: Any, body: Subgraph, outputs: int) -> Any:
    """Stacked outputs need their length beforehand. So a loop that may end early first runs to count its steps."""
    if trips is None and condition is None:
        raise ValueError("it has neither a trip count nor a condition, and so would never end")

    def step(index: Index, *states: Any) -> list[Any]:
        return body(from_indices(index), np.array(True), *states)

    steps = ENDLESS if trips is None else _count(trips)
    if condition is not None:
        states, taken = _until_false(steps, condition, initial, step)
        if outputs <= len(states):
            return states
        steps = taken()
    states, stacks = repeated(steps, initial, lambda *given: step(*given)[1:])
    return states + stacks


def _count(trips: Any) -> Index:
    if isinstance(trips, Tensor):
        return trips.builder.bind(expr.apply("max", trips.reshape(()).expression, 0))
    (count,) = extents(trips)
    return greatest(to_size(count), 0)


def _until_false(
    most: Index, condition: Any, initial: Sequence[Any], step: Callable[..., list[Any]]
) -> tuple[list[Any], Callable[[], Index]]:
    """The last states, and how to get the number of steps. If the body never says stop, that needs no run."""
    builder = active_builder.get()
    going, count, *states = (to_tensor(each).copy() for each in (condition.reshape(()), np.zeros((), INT64), *initial))
    with _steps(most, count) as index:
        with builder.if_(~going):
            builder.break_()
        again, *results = step(index, *states)
        _advance([going, count, *states], [to_tensor(again).reshape(()), count + 1, *results])
    if not (isinstance(again, np.ndarray) and again.all()):
        return states, lambda: _count(count)
    if isinstance(condition, np.ndarray):
        return states, lambda: most if condition.all() else 0
    return states, lambda: _count(to_tensor(condition) * to_tensor(from_indices(most)))


@contextlib.contextmanager
def _steps(most: Index, count: Tensor) -> Iterator[Index]:
    builder = count.builder
    if isinstance(most, int) and most >= ENDLESS:
        with builder.while_(True):
            yield _count(count)
    else:
        with builder.scope(For(name := builder.names.fresh("_step"), 0, most, 1, ())):
            yield symbol(name)
