"""Resize. It works on one axis at a time, with places and weights that are worked out at import if they are few."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from sdfg.frontend.numpy.extents import demand, to_size
from sdfg.serializers.onnx.table import Extents, Ints, Known, Traced, cast, converts, wide
from sdfg.serializers.onnx.values import counting, known, to_tensor

MOST_UNROLLED = 8  # taps that are added one by one; more become a reduction


@dataclass(frozen=True)
class Change:
    """What happens to one axis. The sizes may be symbolic, and the scale is then a tensor."""

    axis: int
    scale: Any
    old: Any
    new: Any
    start: float = 0.0
    end: float = 1.0


def _spanning(at: Any, change: Change, alone: float) -> Any:
    """The first and last positions lie at the ends of the region, and a single one at this fraction of it."""
    first, width = change.start * (change.old - 1), (change.end - change.start) * (change.old - 1)
    return first + np.where(change.new > 1, at * width / np.maximum(change.new - 1, 1), alone * width)


def _half_pixel(at: Any, change: Change) -> Any:
    return (at + 0.5) / change.scale - 0.5


# Where each output position lies in the input.
COORDINATES: dict[str, Callable[[Any, Change], Any]] = {
    "asymmetric": lambda at, change: at / change.scale,
    "half_pixel": _half_pixel,
    "half_pixel_symmetric": lambda at, change: (change.old - change.new / change.scale) / 2 + _half_pixel(at, change),
    "pytorch_half_pixel": lambda at, change: _half_pixel(at, change) * (change.new > 1),
    "tf_half_pixel_for_nn": lambda at, change: (at + 0.5) / change.scale,
    "align_corners": lambda at, change: _spanning(at, change, 0.0),
    "tf_crop_and_resize": lambda at, change: _spanning(at, change, 0.5),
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
    "cubic": (2, lambda d, a: np.where(d <= 1, ((a + 2) * d - a - 3) * d * d + 1, a * (d - 1) * (d - 2) * (d - 2))),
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
    axes = [range(x.ndim)[axis] for axis in axes or range(x.ndim)]
    crops = coordinate_transformation_mode == "tf_crop_and_resize"
    regions = known(roi).reshape(2, -1).T.tolist() if crops else [(0.0, 1.0)] * len(axes)
    changes = _to_sizes(x, axes, regions, sizes, keep_aspect_ratio_policy) if sizes else _by(x, axes, regions, scales)
    dtype, outside = x.dtype, []
    for change in changes:
        radius, weight_at = (1, None) if mode == "nearest" else FILTERS[mode]
        zoom = min(change.scale if isinstance(change.scale, float) else _ratio(change), 1) if antialias else 1
        reach, later = math.ceil(radius / zoom), (..., *(None,) * (x.ndim - 1 - change.axis))
        centres = COORDINATES[coordinate_transformation_mode](counting(change.new, 2 * reach, change.old), change)
        outside += [((centres < 0) | (centres > change.old - 1))[later]] if crops else []
        if weight_at is None:
            x = _rows(x, change, ROUNDINGS[nearest_mode](centres))
            continue
        places = np.floor(centres) + (np.arange(2 * reach, like=centres) + (1 - reach))[:, None]
        distances = abs(places - centres) * zoom
        counted = (distances < radius) & ((places >= 0) & (places < change.old) | (not exclude_outside))
        weights = np.where(counted, weight_at(distances, cubic_coeff_a), 0)
        x = _weighted(x, change, places, (weights / weights.sum(axis=0))[later])
    for mask in outside:
        x = np.where(mask, np.array(extrapolation_value).astype(x.dtype), x)
    is_rounded = x.dtype != dtype and dtype.kind in "iu"
    return np.clip(np.rint(x), np.iinfo(dtype).min, np.iinfo(dtype).max) if is_rounded else x


def _ratio(change: Change) -> float:
    return int(change.new) / int(change.old)


def _by(x: Any, axes: list[int], regions: Any, scales: Any) -> list[Change]:
    """A whole scale keeps a size symbolic."""
    if scales is None or not (scales > 0).all():
        raise ValueError(f"expected sizes, or scales above 0; got {scales}")
    changes = []
    for axis, scale, (start, end) in zip(axes, map(float, scales), regions, strict=True):
        old, factor = x.shape[axis], scale * (end - start)
        if (scale, start, end) != (1, 0, 1):
            new = old * int(factor) if factor.is_integer() else math.floor(np.float32(factor) * int(old))
            changes.append(Change(axis, scale, old, new, start, end))
    return changes


def _to_sizes(x: Any, axes: list[int], regions: Any, sizes: Any, policy: str) -> list[Change]:
    rows = list(zip(axes, [x.shape[axis] for axis in axes], sizes, regions, strict=True))
    for size in sizes:
        demand(to_size(size), f"the sizes must not be negative; got {size!r}")
    if policy == "stretch":
        changed = [row for row in rows if (to_size(row[1]), *row[3]) != (to_size(row[2]), 0, 1)]
        return [Change(axis, new / old, old, new, *region) for axis, old, new, region in changed]
    scale = POLICIES[policy](int(new) / int(old) for _, old, new, _ in rows)
    return [Change(axis, scale, old, math.floor(scale * int(old) + 0.5), *region) for axis, old, _, region in rows]


def _rows(x: Any, change: Change, places: Any) -> Any:
    return np.take(x, to_tensor(np.minimum(np.maximum(places, 0), change.old - 1).astype(np.int64)), change.axis)


def _weighted(x: Any, change: Change, places: Any, weights: Any) -> Any:
    """`places` and `weights` have a row for each tap."""
    x = cast(x, np.float64) if x.dtype.kind in "iu" else wide(x)
    factors = weights.astype(x.dtype)
    if len(places) > MOST_UNROLLED:
        return (_rows(x, change, places) * factors).sum(axis=change.axis)
    first, *others = (_rows(x, change, at) * factor for at, factor in zip(places, factors, strict=True))
    return sum(others, first)
