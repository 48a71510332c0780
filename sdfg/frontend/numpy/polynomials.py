"""Polynomials as arrays of coefficients, the highest power first."""

import operator
from typing import Any

import numpy as np

from sdfg.frontend.dispatch import at_user_line, implements, implements_for_all, traced
from sdfg.frontend.numpy.extents import demand, demand_equal, to_shape
from sdfg.frontend.numpy.primitives import any_array
from sdfg.ir.types import INT64


@implements_for_all(np.polyval)
def polyval(p: Any, x: Any) -> Any:
    point = any_array(x)
    total = np.zeros_like(point)
    for coefficient in any_array(p):
        total = total * point + coefficient
    return total


@implements_for_all(np.vander)
def vander(x: Any, N: Any = None, increasing: bool = False) -> Any:
    points = any_array(x)
    demand_equal(points.ndim, 1, f"expected an array of one dimension; got the shape {points.view.shape}")
    is_first = traced(np.arange, *to_shape(points.size if N is None else N)) == 0
    powers = np.where(is_first, 1, points[:, None].astype(np.result_type(points, INT64))).cumprod(1)
    return powers if increasing else powers[:, ::-1].copy()


@implements_for_all(np.polyder)
def polyder(p: Any, m: int = 1) -> Any:
    coefficients = any_array(p)
    demand(operator.index(m), "the order of a derivative must not be negative")
    for _ in range(m):
        coefficients = coefficients[:-1] * traced(np.arange, coefficients.size - 1, 0, -1)
    return coefficients


@implements(np.polyfit)
def polyfit(x: Any, y: Any, deg: Any, rcond: Any = None, *, w: Any = None) -> Any:
    points, heights = any_array(x) + 0.0, any_array(y) + 0.0
    if points.ndim != 1 or heights.ndim not in (1, 2):
        raise TypeError(at_user_line("np.polyfit takes a vector of points, and a vector or a matrix of values"))
    demand(points.view.shape[0] - 1, "np.polyfit needs at least one point", TypeError)
    for name, given in {"y": heights, "w": points if w is None else any_array(w)}.items():
        demand_equal(given.view.shape[0], points.view.shape[0], f"x and {name} must have the same length", TypeError)
    powers = vander(points, operator.index(deg) + 1)
    if w is not None:
        powers, heights = powers * any_array(w)[:, None], (heights.T * w).T
    scales = np.linalg.norm(powers, axis=0)  # columns of one length make the problem better conditioned
    tolerance = points.size * float(np.finfo(points.dtype).eps) if rcond is None else rcond
    return (np.linalg.lstsq(powers / scales, heights, tolerance)[0].T / scales).T
