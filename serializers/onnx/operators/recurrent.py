"""RNN, GRU and LSTM. The inputs of all steps are projected in one product, and a loop of the program does the rest."""

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from sdfg import ops
from sdfg.frontend.numpy.extents import to_size
from sdfg.frontend.numpy.primitives import operand
from sdfg.serializers.onnx.operators.control import repeated
from sdfg.serializers.onnx.operators.elementwise import elu, hard_sigmoid, leaky_relu, softplus
from sdfg.serializers.onnx.table import Traced, converts, wide

Activation = Callable[[Any], Any]
# From a direction's number, its activations, the projected input and the states, to the next states.
Cell = Callable[..., Sequence[Any]]


def _affine(x: Any, alpha: float = 1.0, beta: float = 0.0) -> Any:
    return alpha * x + beta


def _thresholded_relu(x: Any, alpha: float = 1.0) -> Any:
    return np.where(x >= alpha, x, 0)


def _scaled_tanh(x: Any, alpha: float = 1.0, beta: float = 1.0) -> Any:
    return alpha * np.tanh(beta * x)


ACTIVATIONS: dict[str, Callable[..., Any]] = {
    "relu": lambda x: ops.relu(x),
    "tanh": lambda x: np.tanh(x),
    "sigmoid": lambda x: ops.sigmoid(x),
    "affine": _affine,
    "leakyrelu": leaky_relu,
    "thresholdedrelu": _thresholded_relu,
    "scaledtanh": _scaled_tanh,
    "hardsigmoid": hard_sigmoid,
    "elu": elu,
    "softsign": lambda x: x / (1 + abs(x)),
    "softplus": softplus,
}
BACKWARDS = {"forward": (False,), "reverse": (True,), "bidirectional": (False, True)}


def _activations(names: Sequence[str], clip: float | None, **numbers: Iterator[float]) -> Iterator[Activation]:
    """Each takes the next alpha and beta only if it has such a parameter."""
    for function in (ACTIVATIONS[name.lower()] for name in names):
        wanted = numbers.keys() & inspect.signature(function).parameters.keys()
        given = {name: value for name in wanted if (value := next(numbers[name], None)) is not None}
        yield functools.partial(_clipped, functools.partial(function, **given), clip)


def _clipped(function: Activation, clip: float | None, x: Any) -> Any:
    return function(x if clip is None else np.clip(x, -clip, clip))


def _network(
    cell: Cell,
    usual: Sequence[str],
    x: Any,
    w: Any,
    biases: Any,
    lengths: Any,
    initial: Sequence[Any],
    *,
    size: Any,
    direction: str = "forward",
    layout: int = 0,
    activations: Sequence[str] = (),
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    clip: float | None = None,
    hidden_size: int = 0,
) -> list[Any]:
    """All outputs. `biases` has those of each direction that can be added before the loop."""
    backwards, x = BACKWARDS[direction], wide(x.swapaxes(0, layout))
    names = activations or [*usual] * len(backwards)
    functions = list(_activations(names, clip, alpha=iter(activation_alpha), beta=iter(activation_beta)))
    zeros = np.zeros_like(x, shape=(len(backwards), x.shape[1], size))
    states = [zeros if each is None else wide(each.swapaxes(0, layout)) for each in initial]
    runs = []
    for number, is_backward in enumerate(backwards):
        inputs = x @ wide(w[number]).T
        step = functools.partial(cell, number, functions[number * len(usual) : (number + 1) * len(usual)])
        inputs = inputs if biases is None else inputs + biases[number]
        runs.append(_run(step, inputs, lengths, [each[number] for each in states], is_backward))
    y, *last = (np.stack(alike) for alike in zip(*runs, strict=True))
    return [y.transpose(2, 1, 0, 3) if layout else y.swapaxes(0, 1), *(each.swapaxes(0, layout) for each in last)]


def _run(cell: Cell, inputs: Any, lengths: Any, initial: list[Any], is_backward: bool) -> list[Any]:
    """The hidden state of each step, and the last states. Past its length, a row keeps its states and gives zeros."""
    steps, way = to_size(inputs.shape[0]), -1 if is_backward else 1

    def step(index: Any, *states: Any) -> list[Any]:
        following = cell(inputs[::way][index, ...], *states)
        if lengths is None:
            return [*following, following[0]]
        is_on = lengths[:, None] > operand(steps - 1 - index if is_backward else index)
        kept = (np.where(is_on, new, old) for new, old in zip(following, states, strict=True))
        return [*kept, np.where(is_on, following[0], 0)]

    states, (hidden,) = repeated(steps, initial, step)
    return [hidden[::way], *states]


def _halves(biases: Any) -> Any:
    """Those of the input, and those of the recurrence."""
    return np.split(wide(biases), 2, axis=1)


@converts("RNN")
def rnn(
    x: Traced, w: Traced, r: Traced, b: Traced = None, lengths: Traced = None, h: Traced = None, **options: Any
) -> Any:
    def cell(way: int, activations: list[Activation], given: Any, hidden: Any) -> list[Any]:
        return [activations[0](given + hidden @ wide(r[way]).T)]

    biases = None if b is None else np.add(*_halves(b))
    return _network(cell, ["Tanh"], x, w, biases, lengths, [h], size=r.shape[2], **options)


@converts("GRU")
def gru(
    x: Traced,
    w: Traced,
    r: Traced,
    b: Traced = None,
    lengths: Traced = None,
    h: Traced = None,
    *,
    linear_before_reset: int = 0,
    **options: Any,
) -> Any:
    size = r.shape[2]
    before, within = (None, None) if b is None else _halves(b)

    def cell(way: int, activations: list[Activation], given: Any, hidden: Any) -> list[Any]:
        def recurrence(state: Any, rows: slice) -> Any:
            product = state @ wide(r[way, rows]).T
            return product if within is None else product + within[way, rows]

        (f, g), gates, last = activations, slice(2 * size), slice(2 * size, None)
        update, reset = np.split(f(given[:, gates] + recurrence(hidden, gates)), 2, axis=1)
        past = reset * recurrence(hidden, last) if linear_before_reset else recurrence(reset * hidden, last)
        return [(1 - update) * g(given[:, last] + past) + update * hidden]

    return _network(cell, ["Sigmoid", "Tanh"], x, w, before, lengths, [h], size=size, **options)


@converts("LSTM")
def lstm(
    x: Traced,
    w: Traced,
    r: Traced,
    b: Traced = None,
    lengths: Traced = None,
    h: Traced = None,
    c: Traced = None,
    peepholes: Traced = None,
    *,
    input_forget: int = 0,
    **options: Any,
) -> Any:
    def cell(way: int, activations: list[Activation], given: Any, hidden: Any, memory: Any) -> list[Any]:
        (f, g, last), (*gates, candidate) = activations, np.split(given + hidden @ wide(r[way]).T, 4, axis=1)

        def gate(number: int, seen: Any) -> Any:
            """The input, output and forget gates are 0, 1 and 2."""
            return f(gates[number] if peepholes is None else gates[number] + np.split(peepholes[way], 3)[number] * seen)

        admitted = gate(0, memory)
        memory = (1 - admitted if input_forget else gate(2, memory)) * memory + admitted * g(candidate)
        return [gate(1, memory) * last(memory), memory]

    biases = None if b is None else np.add(*_halves(b))
    return _network(cell, ["Sigmoid", "Tanh", "Tanh"], x, w, biases, lengths, [h, c], size=r.shape[2], **options)
