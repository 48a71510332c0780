"""Resize. It works on one axis at a time, with places and weights that are worked out at import."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sdfg.errors import UnsupportedError
from sdfg.serializers.onnx.table import Extents, Ints, Known, Traced, cast, converts, wide
from sdfg.serializers.onnx.values import to_tensor

# Where each output position lies in the input, given the scale and the sizes of the input and the output.
COORDINATES: dict[str, Callable[[Any, float, int, int], Any]] = {
    "asymmetric": lambda at, scale, old, new: at / scale,
    "half_pixel": lambda at, scale, old, new: (at + 0.5) / scale - 0.5,
    "half_pixel_symmetric": lambda at, scale, old, new: (old - new / scale) / 2 + (at + 0.5) / scale - 0.5,
    "pytorch_half_pixel": lambda at, scale, old, new: (at + 0.5) / scale - 0.5 if new > 1 else at * 0.0,
    "align_corners": lambda at, scale, old, new: at * (old - 1) / (new - 1) if new > 1 else at * 0.0,
    "tf_half_pixel_for_nn": lambda at, scale, old, new: (at + 0.5) / scale,
}
ROUNDINGS: dict[str, Callable[[Any], Any]] = {
    "round_prefer_floor": lambda at: np.ceil(at - 0.5),
    "round_prefer_ceil": lambda at: np.floor(at + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}
# The radius of each filter, and its weight at a distance within that, given the cubic's coefficient.
FILTERS: dict[str, tuple[int, Callable[[Any, float], Any]]] = {
    "linear": (1, lambda d, a: 1 - d),
    "cubic": (
        2,
        lambda d, a: np.where(d <= 1, np.polyval([a + 2, -a - 3, 0, 1], d), a * np.polyval([1, -5, 8, -4], d)),
    ),
}
POLICIES: dict[str, Callable[..., float]] = {"not_larger": min, "not_smaller": max}


@converts("Resize")
def resize(
    x: Traced,
    roi: Any = None,
    scales: Known = None,
    sizes: Extents = None,
    *,
    axes: Ints = None,
    mode: str = "nearest",
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    keep_aspect_ratio_policy: str = "stretch",
    cubic_coeff_a: float = -0.75,
    antialias: int = 0,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
) -> Any:
    if coordinate_transformation_mode not in COORDINATES:
        raise UnsupportedError(f"Resize with the coordinates {coordinate_transformation_mode!r}")
    dtype = x.dtype
    for axis, scale, new in _changes(x.shape, axes or range(x.ndim), scales, sizes, keep_aspect_ratio_policy):
        old = int(x.shape[axis])
        centres = COORDINATES[coordinate_transformation_mode](np.arange(new), scale, old, new)
        if mode == "nearest":
            x = _rows(x, axis, ROUNDINGS[nearest_mode](centres))
            continue
        (radius, weight_at), zoom = FILTERS[mode], min(scale, 1) if antialias else 1
        reach = math.ceil(radius / zoom)
        places = np.floor(centres) + np.arange(1 - reach, reach + 1)[:, None]
        distances = abs(places - centres) * zoom
        counted = (distances < radius) & ((places >= 0) & (places < old) | (not exclude_outside))
        weights = np.where(counted, weight_at(distances, cubic_coeff_a), 0)
        x = _weighted(x, axis, places, weights / weights.sum(axis=0))
    if x.dtype != dtype and dtype.kind in "iu":
        x = np.clip(np.rint(x), np.iinfo(dtype).min, np.iinfo(dtype).max)
    return x


def _changes(shape: Any, axes: Any, scales: Any, sizes: Any, policy: str) -> list[tuple[int, float, int]]:
    """The scale and new size of each axis that changes. The other axes may stay symbolic."""
    axes = [range(len(shape))[axis] for axis in axes]
    if not sizes:
        pairs = [(axis, float(scale)) for axis, scale in zip(axes, scales, strict=True) if scale != 1]
        return [(axis, scale, math.floor(np.float32(scale) * int(shape[axis]))) for axis, scale in pairs]
    wanted = dict(zip(axes, sizes, strict=True))
    if policy == "stretch":
        changed = {axis: int(size) for axis, size in wanted.items() if repr(size) != repr(shape[axis])}
        return [(axis, size / int(shape[axis]), size) for axis, size in changed.items()]
    scale = POLICIES[policy](int(size) / int(shape[axis]) for axis, size in wanted.items())
    return [(axis, scale, math.floor(scale * int(shape[axis]) + 0.5)) for axis in axes]


def _rows(x: Any, axis: int, places: Any) -> Any:
    return np.take(x, to_tensor(np.clip(places, 0, int(x.shape[axis]) - 1).astype(np.int64)), axis)


def _weighted(x: Any, axis: int, places: Any, weights: Any) -> Any:
    """`places` and `weights` have a row for each tap."""
    x = cast(x, np.float64) if x.dtype.kind in "iu" else wide(x)
    factors = weights.astype(x.dtype)[(..., *(None,) * (x.ndim - 1 - axis))]
    first, *others = (_rows(x, axis, at) * factor for at, factor in zip(places, factors, strict=True))
    return sum(others, first)
