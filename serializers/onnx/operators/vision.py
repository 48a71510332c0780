"""Sampling an image at given points, and choosing among boxes."""

import functools
import itertools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from sdfg.frontend.numpy.extents import to_size
from sdfg.ir.types import INT64
from sdfg.serializers.onnx.operators.control import repeated
from sdfg.serializers.onnx.operators.resize import FILTERS
from sdfg.serializers.onnx.table import Traced, cast, converts, wide

CUBIC_COEFFICIENT = -0.75


def _reflected(at: Any, low: float, high: Any) -> Any:
    period = np.maximum(high - low, 1)  # an axis of one element is clipped afterwards
    return low + period - abs((at - low) % (2 * period) - period)


def _taps(point: Any, size: Any, mode: str, padding: str, aligned: int) -> list[tuple[Any, Any, Any]]:
    """Along one axis, for each element that counts: its index, its weight, and whether it is in the image."""
    margin = 0.0 if aligned else 0.5
    pads: dict[str, Callable[[Any], Any]] = {
        "zeros": lambda at: at,
        "border": lambda at: np.clip(at, 0, size - 1),
        "reflection": lambda at: np.clip(_reflected(at, -margin, size - 1 + margin), 0, size - 1),
    }
    centre, pad = (point + 1) / 2 * (size - aligned) - margin, pads[padding]
    if mode == "nearest":
        weighted = [(np.rint(pad(centre)), 1)]
    else:
        radius, weight_at = FILTERS[mode.removeprefix("bi")]
        centre = pad(centre) if radius == 1 else centre  # the same line, but an infinite point gets onto it too
        first, offsets = np.floor(centre), range(1 - radius, radius + 1)
        weighted = [(pad(first + at), weight_at(abs(centre - first - at), CUBIC_COEFFICIENT)) for at in offsets]
    return [(np.clip(cast(at, INT64), 0, size - 1), weight, (at >= 0) & (at < size)) for at, weight in weighted]


@converts("GridSample")
def grid_sample(
    x: Traced, grid: Traced, *, mode: str = "linear", padding_mode: str = "zeros", align_corners: int = 0
) -> Any:
    """The grid lists the coordinates of a point from the last axis to the first."""
    points, later = np.unstack(wide(grid)[:, None], axis=-1)[::-1], (..., *(None,) * (x.ndim - 2))
    axes = [_taps(*pair, mode, padding_mode, align_corners) for pair in zip(points, x.shape[2:], strict=True)]
    batch, channel = np.arange(x.shape[0], like=x)[:, None][later], np.arange(x.shape[1], like=x)[later]
    terms = []
    for corner in itertools.product(*axes):
        indices, weights, inside = zip(*corner, strict=True)
        value = wide(x[(batch, channel, *indices)]) * math.prod(weights)
        terms.append(np.where(functools.reduce(operator.and_, inside), value, 0))
    return functools.reduce(operator.add, terms)


@converts("NonMaxSuppression")
def non_max_suppression(
    boxes: Traced,
    scores: Traced,
    most: Traced = None,
    most_overlap: Traced = None,
    least_score: Traced = None,
    *,
    center_point_box: int = 0,
) -> Any:
    """For each image and class, the best box that is left is chosen, and rules out those that overlap it."""
    builder, (images, classes, count) = scores.builder, scores.shape
    first, second = boxes[..., :2], boxes[..., 2:]
    if center_point_box:
        first, second = first - second / 2, first + second / 2
    lows, highs = np.minimum(first, second), np.maximum(first, second)
    areas = (highs - lows).prod(axis=-1)
    most, most_overlap = (0 if each is None else each.reshape(()) for each in (most, most_overlap))
    eligible = scores == scores if least_score is None else scores > least_score.reshape(())

    def choose(row: Any) -> list[Any]:
        image, kind = row // to_size(classes), row % to_size(classes)
        low, high, area, score = lows[image], highs[image], areas[image], scores[image, kind]
        left, chosen = eligible[image, kind].copy(), np.full_like(score, -1, INT64)
        taken = np.zeros_like(score, INT64, shape=())
        with builder.while_(lambda: left.any() & (taken < most)):
            best = np.argmax(left & (score == score.max(where=left, initial=-np.inf)))
            shared = np.maximum(np.minimum(high, high[best]) - np.maximum(low, low[best]), 0).prod(axis=-1)
            left &= ~(shared / (area + area[best] - shared) > most_overlap)
            left[best], chosen[taken] = False, best
            taken += 1
        return [chosen]

    _, (chosen,) = repeated(to_size(images * classes), [], choose)
    chosen = chosen.reshape(images, classes, count)
    return np.stack([*np.nonzero(chosen >= 0)[:2], chosen[chosen >= 0]], axis=1)
