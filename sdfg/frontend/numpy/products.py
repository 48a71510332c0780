"""Matrix products and their relatives."""

import functools
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from sdfg import library
from sdfg.frontend.dispatch import implements, implements_for_all, traced
from sdfg.frontend.numpy.einsum import contract
from sdfg.frontend.numpy.extents import broadcast_shapes, demand, demand_equal, equal, is_sequence
from sdfg.frontend.numpy.primitives import any_array, array, cast, deliver, emit, empty, result_type, stretched
from sdfg.frontend.numpy.ufuncs import resolve
from sdfg.frontend.numpy.views import expand_dims, moveaxis, reshape
from sdfg.frontend.tensor import Tensor
from sdfg.ir.types import View

TAKES_PLANE_VECTORS = np.lib.NumpyVersion(np.__version__) < "2.5.0.dev0"  # np.cross


@implements(np.matmul, np.linalg.matmul)
def matmul(x1: Any, x2: Any, /, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind") -> Tensor:
    a, b = array(x1), array(x2)
    demand(min(a.ndim, b.ndim) - 1, "matmul does not take a scalar. Use *")
    dtype = resolve(np.matmul, [a, b], dtype, casting)[-1]
    left, right = cast(a, dtype), cast(b, dtype)
    left, right = left if a.ndim > 1 else left[None], right if b.ndim > 1 else right[:, None]
    (m, k), (depth, n) = left.view.shape[-2:], right.view.shape[-2:]
    if k != depth:
        k = demand_equal(k, depth, f"matmul needs equal inner sizes; got the shapes {a.view.shape} and {b.view.shape}")
    batch = broadcast_shapes(left.view.shape[:-2], right.view.shape[:-2])
    result = empty(a.builder, (*batch, *(m,) * (a.ndim > 1), *(n,) * (b.ndim > 1)), dtype)
    inputs = {"A": stretched(left, (*batch, m, k)), "B": stretched(right, (*batch, k, n))}
    emit(library.Matmul(batch, m, n, k), inputs, {"Y": result.viewed(View.dense((*batch, m, n)))})
    return deliver(result, out, casting)


@implements(np.tensordot, np.linalg.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Tensor:
    x, y = array(a), array(b)
    pair = axes if is_sequence(axes) else (range(-axes, 0), range(axes))
    left, right = (normalize_axis_tuple(side, tensor.ndim) for side, tensor in zip(pair, (x, y), strict=True))
    message = f"the shapes {x.view.shape} and {y.view.shape} differ on the axes {left} and {right} that are summed"
    demand_equal(len(left), len(right), message)
    for first, second in zip(left, right, strict=True):
        demand_equal(x.view.shape[first], y.view.shape[second], message)
    labels = [left[right.index(axis)] if axis in right else x.ndim + axis for axis in range(y.ndim)]
    kept = [label for label in (*range(x.ndim), *labels) if label not in left]
    return contract([(x, list(range(x.ndim))), (y, labels)], kept, np.result_type(x.dtype, y.dtype))


@implements(np.dot)
def dot(a: Any, b: Any, out: Any = None) -> Tensor:
    x, y = array(a), array(b)
    if not x.ndim or not y.ndim:
        return deliver(x * y, out, "no")
    product = matmul(x, y) if y.ndim <= 2 else tensordot(x, y, (-1, -2))
    return deliver(cast(product, result_type(x, y)), out, "no")  # only matmul widens bfloat16


@implements(np.inner)
def inner(a: Any, b: Any, /) -> Tensor:
    x, y = array(a), array(b)
    return deliver(tensordot(x, y, (-1, -1)) if x.ndim and y.ndim else x * y)


@implements(np.vdot)
def vdot(a: Any, b: Any, /) -> Tensor:
    return dot(reshape(a, -1), reshape(b, -1))


@implements(np.vecdot, np.linalg.vecdot)
def vecdot(x1: Any, x2: Any, /, out: Any = None, *, axis: int = -1) -> Tensor:
    return deliver(matmul(moveaxis(x1, axis, -1)[..., None, :], moveaxis(x2, axis, -1)[..., None])[..., 0, 0], out)


@implements(np.matvec)
def matvec(x1: Any, x2: Any, /, out: Any = None) -> Tensor:
    return deliver(matmul(x1, array(x2)[..., None])[..., 0], out)


@implements(np.vecmat)
def vecmat(x1: Any, x2: Any, /, out: Any = None) -> Tensor:
    return deliver(matmul(array(x1)[..., None, :], x2)[..., 0, :], out)


@implements(np.outer)
def outer(a: Any, b: Any, out: Any = None) -> Tensor:
    return deliver(reshape(a, (-1, 1)) * reshape(b, -1), out)


@implements_for_all(np.linalg.outer)
def outer_of_vectors(x1: Any, x2: Any, /) -> Any:
    for vector in (x1, x2):
        demand_equal(np.ndim(vector), 1, "np.linalg.outer takes arrays of one dimension")
    return traced(np.outer, x1, x2)


@implements(np.kron)
def kron(a: Any, b: Any) -> Tensor:
    x, y = array(a), array(b)
    rank = max(x.ndim, y.ndim)
    x, y = (expand_dims(tensor, range(rank - tensor.ndim)) for tensor in (x, y))
    blocks = expand_dims(x, range(1, 2 * rank, 2)) * expand_dims(y, range(0, 2 * rank, 2))
    return deliver(reshape(blocks, [m * n for m, n in zip(x.view.shape, y.view.shape, strict=True)]))


def _cross(takes_plane: bool, a: Any, b: Any, *, axis: int = -1) -> Any:
    """A vector in the plane has a third element of zero. The product of two such is one number."""
    vectors = [traced(np.moveaxis, value, axis, -1) for value in (a, b)]
    in_plane = [takes_plane and equal(vector.view.shape[-1], 2) for vector in vectors]
    x, y = (_three_parts(*each) for each in zip(vectors, in_plane, strict=True))
    parts = [x[at - 2] * y[at - 1] - x[at - 1] * y[at - 2] for at in range(3)]
    return any_array(parts[2]) if all(in_plane) else np.stack(parts, axis)


def _three_parts(vector: Any, in_plane: bool | None) -> list[Any]:
    if not in_plane:
        demand_equal(vector.view.shape[-1], 3, f"a cross product takes vectors of 3; got {vector.view.shape[-1]}")
    return [vector[..., 0], vector[..., 1], 0 if in_plane else vector[..., 2]]


implements_for_all(np.cross)(functools.partial(_cross, TAKES_PLANE_VECTORS))
implements_for_all(np.linalg.cross)(functools.partial(_cross, False))
