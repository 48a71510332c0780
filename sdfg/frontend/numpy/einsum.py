"""Einstein sums: operands are contracted in pairs, each as a Matmul on views or as a Contract."""

import functools
import itertools
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from sdfg import library
from sdfg.frontend.dispatch import at_user_line, implements
from sdfg.frontend.numpy.extents import broadcast_shapes, demand, demand_equal, equal
from sdfg.frontend.numpy.layout import reshaped, typical
from sdfg.frontend.numpy.primitives import (
    any_array,
    cast,
    deliver,
    demand_cast,
    elementwise,
    emit,
    empty,
    reduce,
    stretched,
    supported,
)
from sdfg.frontend.tensor import Tensor
from sdfg.ir.index import Index, product, total
from sdfg.ir.types import DType, View, working_dtype

Labels = Sequence[Hashable]
Sizes = dict[Hashable, Index]


class Term(NamedTuple):
    """An operand, with a label for each axis."""

    tensor: Tensor
    labels: Labels

    def over(self, labels: Labels, sizes: Sizes) -> Tensor:
        """A view with these axes: a diagonal where it has a label twice, and a broadcast where it lacks one."""
        view = self.tensor.view
        steps = list(zip(self.labels, view.strides, strict=True))
        strides = tuple(total(stride for own, stride in steps if own == label) for label in labels)
        return self.tensor.viewed(View(tuple(sizes[label] for label in labels), strides, view.offset))


def _tidied(term: Term, sizes: Sizes) -> Term:
    """With each label once, and without the axes of size 1 that only broadcast."""
    own: Sizes = {}
    for label, size in zip(term.labels, term.tensor.view.shape, strict=True):
        demand_equal(own.setdefault(label, size), size, f"the axes labelled {label!r} of one operand differ in size")
    steps = stretched(term.over(list(own), own), tuple(sizes[label] for label in own))
    labels = [label for label, size in own.items() if size == sizes[label] or not equal(size, 1)]
    return Term(Term(steps, list(own)).over(labels, sizes), labels)


def _summed(term: Term, needed: set[Hashable], dtype: DType) -> Term:
    axes = [axis for axis, label in enumerate(term.labels) if label not in needed]
    if not axes:
        return term
    return Term(reduce("sum", term.tensor, axes, dtype), [label for label in term.labels if label in needed])


def _matmul(left: Term, right: Term, needed: set[Hashable], sizes: Sizes, dtype: DType) -> Term | None:
    """The pair's contraction as one Matmul, if it has rows and columns, and views can give its matrices."""
    rows = [label for label in left.labels if label not in right.labels]
    columns = [label for label in right.labels if label not in left.labels]
    shared = [label for label in left.labels if label in right.labels]
    batch, inner = ([label for label in shared if (label in needed) is kept] for kept in (True, False))
    if not (rows and columns and inner):
        return None
    m, n, k = (product(sizes[label] for label in group) for group in (rows, columns, inner))
    outer = tuple(sizes[label] for label in batch)
    a = reshaped(left.over(batch + rows + inner, sizes).view, (*outer, m, k))
    b = reshaped(right.over(batch + inner + columns, sizes).view, (*outer, k, n))
    if a is None or b is None:
        return None
    labels = batch + rows + columns
    result = empty(left.tensor.builder, tuple(sizes[label] for label in labels), dtype)
    inputs = {"A": left.tensor.viewed(a), "B": right.tensor.viewed(b)}
    emit(library.Matmul(outer, m, n, k), inputs, {"Y": result.viewed(View.dense((*outer, m, n)))})
    return Term(result, labels)


def _pair(left: Term, right: Term, needed: set[Hashable], sizes: Sizes, dtype: DType) -> Term:
    left, right = _summed(left, needed | {*right.labels}, dtype), _summed(right, needed | {*left.labels}, dtype)
    if left.tensor.dtype != right.tensor.dtype:
        left, right = (Term(cast(term.tensor, dtype), term.labels) for term in (left, right))
    if (direct := _matmul(left, right, needed, sizes, dtype)) is not None:
        return direct
    labels = sorted(dict.fromkeys((*left.labels, *right.labels)), key=lambda label: label not in needed)
    a, b = left.over(labels, sizes), right.over(labels, sizes)
    kept = [label for label in labels if label in needed]
    if kept == labels:
        return Term(elementwise("mul", a, b), labels)
    result = empty(a.builder, a.view.shape[: len(kept)], dtype)
    emit(library.Contract(a.view.shape, tuple(range(len(kept), len(labels)))), {"A": a, "B": b}, {"Y": result})
    return Term(result, kept)


def _cheapest_pair(terms: list[Term], sizes: Sizes) -> tuple[int, ...]:
    def work(pair: tuple[int, ...]) -> tuple[bool, int]:
        left, right = ({*terms[at].labels} for at in pair)
        return left.isdisjoint(right), typical(product(sizes[label] for label in left | right))

    return min(itertools.combinations(range(len(terms)), 2), key=work)


def in_pairs(terms: list[Term], kept: Labels, pair: Callable[[Term, Term, set[Hashable]], Term]) -> Term:
    """Join the cheapest two until one is left. `pair` also gets the labels that are needed afterwards."""
    terms, sizes = list(terms), _sizes_of(terms)
    while len(terms) > 1:
        first, second = _cheapest_pair(terms, sizes)
        right, left = terms.pop(second), terms.pop(first)
        terms.append(pair(left, right, {*kept, *(label for term in terms for label in term.labels)}))
    return terms[0]


def _sizes_of(operands: Sequence[tuple[Tensor, Labels]]) -> Sizes:
    sizes: Sizes = {}
    for tensor, labels in operands:
        for label, size in zip(labels, tensor.view.shape, strict=True):
            (sizes[label],) = broadcast_shapes((sizes.get(label, 1),), (size,))
    return sizes


def contract(operands: Sequence[tuple[Tensor, Labels]], kept: Labels, dtype: DType) -> Tensor:
    """The sum of the operands' product over all labels but the kept ones."""
    sizes, inner = _sizes_of(operands), working_dtype(dtype)
    terms = [_tidied(Term(cast(tensor, dtype), labels), sizes) for tensor, labels in operands]
    last = in_pairs(terms, kept, functools.partial(_pair, sizes=sizes, dtype=inner))
    return cast(_summed(last, {*kept}, inner).over(kept, sizes), dtype)


def _parsed(text: str) -> list[Any]:
    labels = [... if letter == "\0" else letter for letter in text.replace("...", "\0")]
    if not all(label is ... or (label.isascii() and label.isalpha()) for label in labels):
        raise ValueError(at_user_line(f"the subscripts of einsum must be letters or '...'; got {text!r}"))
    return labels


def _subscripts(arguments: tuple[Any, ...]) -> tuple[Sequence[Any], list[list[Any]], list[Any] | None]:
    """The operands, their labels and those of the output if given, from either form of the call."""
    if isinstance(arguments[0], str):
        inputs, arrow, output = arguments[0].replace(" ", "").partition("->")
        return arguments[1:], list(map(_parsed, inputs.split(","))), _parsed(output) if arrow else None
    return arguments[:-1:2], list(map(list, arguments[1::2])), list(arguments[-1]) if len(arguments) % 2 else None


def _spelled_out(labels: list[Any], rank: int) -> list[Any]:
    """With a negative number for each axis of the ellipsis, counted from its right end."""
    message = f"the subscripts {labels} do not fit an array of {rank} dimensions"
    if ... not in labels:
        demand_equal(len(labels), rank, message)
        return labels
    at, count = labels.index(...), rank - len(labels) + 1
    demand(min(count, 1 - labels.count(...)), message)
    return [*labels[:at], *range(-count, 0), *labels[at + 1 :]]


def labelled(operands: tuple[Any, ...]) -> tuple[list[Term], Labels]:
    """The terms of a call, and the labels of its result."""
    values, inputs, output = _subscripts(operands)
    demand_equal(len(values), len(inputs), f"einsum has subscripts for {len(inputs)} operands; got {len(values)}")
    tensors = list(map(any_array, values))
    spelled = [_spelled_out(labels, tensor.ndim) for labels, tensor in zip(inputs, tensors, strict=True)]
    hidden = max(tensor.ndim - len(labels) + (... in labels) for labels, tensor in zip(inputs, tensors, strict=True))
    counts = Counter(label for labels in inputs for label in labels if label is not ...)
    if output is None:
        output = [..., *sorted(label for label, count in counts.items() if count == 1)]
    kept = _spelled_out(output, len(output) - (... in output) + hidden)
    if len(set(kept)) < len(kept) or any(label is not ... and label not in counts for label in output):
        raise ValueError(at_user_line(f"each subscript of the output must be an input's, and come once; got {output}"))
    return list(map(Term, tensors, spelled)), kept


@implements(np.einsum)
def einsum(*operands: Any, out: Any = None, dtype: Any = None, casting: Any = "safe", optimize: Any = False) -> Tensor:
    terms, kept = labelled(operands)
    dtype = supported(np.result_type(*(term.tensor.dtype for term in terms)) if dtype is None else dtype)
    for term in terms:
        demand_cast(term.tensor.dtype, dtype, casting)
    result = contract(terms, kept, dtype)
    return deliver(result if result.ndim else result.copy(), out, casting)
