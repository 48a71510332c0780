"""Property tests of an operator against its NumPy reference."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

import sdfg
from sdfg import library
from sdfg.codegen.targets import TARGETS
from sdfg.ir.graph import Graph, Role
from sdfg.ir.index import substitute
from sdfg.ir.types import DTYPES, FLOAT16, FLOAT32, FLOAT64, Array, Shape, kind
from sdfg.library.operator import Operator

BFLOAT16 = DTYPES["bfloat16"]
FLOATS = (FLOAT16, BFLOAT16, FLOAT32, FLOAT64)
SIZES = (1, 2, 3, 4, 7, 8, 16, 17, 33, 64, 67)  # around the widths of vectors
ELEMENTS = 50_000  # at most this many in an operand
DRAWS = 200  # of sizes for each example, to find some that meet the operator's requirements

# The error allowed by default, in units of the dtype's epsilon. 16-bit floats are worked in float32 and rounded once.
ROUNDINGS = {FLOAT16: 2, BFLOAT16: 2, FLOAT32: 64, FLOAT64: 64}


@dataclass(frozen=True)
class Input:
    """How to draw one input.

    The shape holds integers and symbols, by name or from sympy. Without a dtype, it takes each that is tested.
    `values(rng, shape, sizes)` gives its elements, where `sizes` maps each symbol's name to its value.
    """

    shape: Any
    dtype: Any = None
    values: Callable[[np.random.Generator, tuple[int, ...], Mapping[str, int]], Any] | None = None


def check_operator(
    operator: Any,
    *inputs: Any,
    dtypes: Sequence[Any] = FLOATS,
    targets: Sequence[str] | None = None,
    sizes: Sequence[int] = SIZES,
    examples: int = 6,
    tolerance: float | None = None,
    seed: int = 0,
    **attributes: Any,
) -> None:
    """Raise AssertionError unless an operator computes what its `reference` does.

    The operator is an instance, or else a class, short-form function or name that takes the `attributes`. Each input is
    a shape, an `sdfg.Array`, an `Input`, an array of values, or None if it is absent; by default each required one has
    the shape (M, N).

    For each dtype, one graph with symbolic sizes goes through JSON, as it is and expanded. It then runs on each target
    (by default each that is available), optimised and plain, with sizes drawn from `sizes`. What the operator declines
    is passed over. The reference runs in float64, and `tolerance` is relative to the greatest element of its result.
    """
    instance = _instance(operator, attributes)
    if not hasattr(instance, "reference"):
        raise TypeError(f"{instance.name} has no `reference` to be checked against. Add that method")
    described = list(map(_described, inputs or [("M", "N")] * len(instance.input_connectors.required)))
    rng = np.random.default_rng(seed)
    refusals: list[library.DeclinedError | None] = []
    for dtype, target in itertools.product(dtypes, targets or available_targets()):
        drawn = [each and replace(each, dtype=dtype if each.dtype is None else each.dtype) for each in described]
        case = _Case(instance, drawn, target)
        refusals += (case.check(rng, values, tolerance) for values in case.sizes(rng, sizes, examples))
    assert None in refusals, f"{instance.name} declined every example: {sorted(set(map(str, refusals)))}"


@functools.cache
def available_targets() -> tuple[str, ...]:
    """Those on which a program runs here. Others lack their library or a device."""
    found = []
    for target in TARGETS:
        with contextlib.suppress(sdfg.UnsupportedError):
            sdfg.compile(sdfg.Builder().finish(), target)()
            found.append(target)
    return tuple(found)


def _instance(operator: Any, attributes: Mapping[str, Any]) -> Operator:
    if isinstance(operator, Operator):
        return replace(operator, **attributes)
    if isinstance(operator, str):
        return library.node(operator, **attributes)
    instance: Operator = getattr(operator, "operator", operator)(**attributes)
    return instance


def _described(given: Any) -> Input | None:
    if given is None or isinstance(given, Input):
        return given
    if isinstance(given, np.ndarray):
        return Input(given.shape, None if kind(given.dtype) == "f" else given.dtype, lambda *_: given)
    return Input(given.view.shape, given.dtype) if isinstance(given, Array) else Input(given)


class _Case:
    """One operator on one target, with inputs whose dtypes are settled."""

    def __init__(self, operator: Operator, inputs: Sequence[Input | None], target: str) -> None:
        self.operator, self.target = operator, target
        self.inputs = operator.input_connectors.by_name(inputs)
        self.types = {name: Array(each.dtype, each.shape) for name, each in self.inputs.items()}
        self.graph = self.expanded = _through_json(self._build())
        with contextlib.suppress(library.DeclinedError):  # it may still take the sizes of a call
            self.expanded = _through_json(sdfg.expand(self.graph, target=target))
        self.programs = {
            "optimised": sdfg.compile(self.graph, target),
            "plain": sdfg.compile(self.expanded, target, optimize=False),
        }

    def _build(self) -> Graph:
        builder = sdfg.Builder(self.operator.name)
        signature = self.operator.signature(*self.operator.input_connectors.by_position(self.types))
        for margin, message in signature.requirements:
            builder.require(margin, message)
        block = builder.add_block()
        node = builder.add_library_node(block, self.operator)

        def access(connector: str, array: Array, role: Role) -> Any:
            # With a space in it, the name is not that of a symbol.
            return builder.add_access(block, builder.add_container(f"connector {connector}", array, role))

        for name, array in self.types.items():
            builder.add_memlet(block, access(name, array, "argument"), node[name])
        for name, array in self.operator.output_connectors.by_name(signature.outputs).items():
            builder.add_memlet(block, node[name], access(name, array, "result"))
        return builder.finish()

    def check(
        self, rng: np.random.Generator, values: Mapping[str, int], tolerance: float | None
    ) -> library.DeclinedError | None:
        """Run one example, or give the reason why the operator does not take it."""
        arrays = {name: self._draw(name, rng, values) for name in self.inputs}
        types = {name: Array(array.dtype, array.shape) for name, array in arrays.items()}
        for form, program in self.programs.items():
            where = f"{self.operator.name}{self.operator.attributes} on {self.target}, {form}, with {types}"
            copies = {name: array.copy() for name, array in arrays.items()}
            try:
                found = program(*copies.values(), **values)
            except library.DeclinedError as refusal:
                return refusal
            for name, array in arrays.items():
                assert copies[name].tobytes() == array.tobytes(), f"{where}: it wrote to its input {name!r}"
            _compare(found if isinstance(found, tuple) else (found,), self._reference(arrays, values), tolerance, where)
        return None

    def sizes(self, rng: np.random.Generator, choices: Sequence[int], count: int) -> Iterator[dict[str, int]]:
        """Values for the symbols that meet the operator's requirements."""
        graph = self.expanded
        operands = [graph.containers[name].view.shape for name in (*graph.arguments, *graph.results)]

        def suit(values: Mapping[str, int]) -> bool:
            margins = _evaluated(tuple(requirement.margin for requirement in graph.requirements), values)
            small = all(np.prod(_evaluated(shape, values)) <= ELEMENTS for shape in operands)
            return small and all(margin >= 0 for margin in margins)

        for _ in range(count):
            draws = ({name: int(rng.choice(choices)) for name in self.graph.symbol_names} for _ in range(DRAWS))
            values = next(filter(suit, draws), None)
            assert values is not None, f"found no sizes among {choices} that meet the requirements {graph.requirements}"
            yield values

    def _draw(self, name: str, rng: np.random.Generator, values: Mapping[str, int]) -> NDArray[Any]:
        array, custom = self.types[name], self.inputs[name].values
        shape = _evaluated(array.view.shape, values)
        if custom is not None:
            return np.array(np.broadcast_to(custom(rng, shape, values), shape), array.dtype, order="C")
        if kind(array.dtype) == "f":
            return np.array(2 * rng.standard_normal(shape), array.dtype)
        low, high = {"b": (0, 2), "u": (0, 10), "i": (-9, 10)}[kind(array.dtype)]
        return np.array(rng.integers(low, high, shape), array.dtype)

    def _reference(self, arrays: Mapping[str, NDArray[Any]], values: Mapping[str, int]) -> Sequence[Any]:
        concrete: Any = self.operator.with_sizes(lambda index: substitute(index, values))
        exact = {name: a.astype(FLOAT64 if kind(a.dtype) == "f" else a.dtype) for name, a in arrays.items()}
        with np.errstate(all="ignore"):
            expected = concrete.reference(*self.operator.input_connectors.by_position(exact))
        return expected if isinstance(expected, tuple | list) else (expected,)


def _evaluated(indices: Shape, values: Mapping[str, int]) -> tuple[Any, ...]:
    return tuple(substitute(index, values) for index in indices)


def _through_json(graph: Graph) -> Graph:
    text = sdfg.dumps(graph)
    loaded = sdfg.loads(text)
    assert loaded == graph and sdfg.dumps(loaded) == text, f"this graph changed on its way through JSON:\n{graph}"
    return loaded


def _compare(found: Sequence[Any], expected: Sequence[Any], tolerance: float | None, where: str) -> None:
    assert len(found) == len(expected), f"{where}: it gave {len(found)} outputs, and its reference {len(expected)}"
    for result, wanted in zip(map(np.asarray, found), map(np.asarray, expected), strict=True):
        assert result.shape == wanted.shape, f"{where}: it gave the shape {result.shape}, not {wanted.shape}"
        if kind(result.dtype) != "f":
            np.testing.assert_array_equal(result, wanted, where)
            continue
        limits = ml_dtypes.finfo(result.dtype)  # type: ignore[no-untyped-call]
        with np.errstate(over="ignore"):  # what is too large for the dtype is infinite there
            wanted = wanted.astype(result.dtype).astype(FLOAT64)
        scale = np.abs(wanted).max(initial=float(limits.tiny), where=np.isfinite(wanted))
        allowed = ROUNDINGS[result.dtype] * float(limits.eps) if tolerance is None else tolerance
        np.testing.assert_allclose(result.astype(FLOAT64), wanted, rtol=0, atol=allowed * scale, err_msg=where)
