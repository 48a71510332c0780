"""Eight truths in a byte."""

import functools
from typing import Any

import numpy as np

from sdfg.frontend.dispatch import at_user_line, implements
from sdfg.frontend.integer import integer
from sdfg.frontend.numpy.extents import demand, demand_one_of, greatest, to_size
from sdfg.frontend.numpy.primitives import any_array


def _shifts(bitorder: str) -> range:
    demand_one_of("the order of bits", bitorder, ("big", "little"))
    return range(8)[:: -1 if bitorder == "big" else 1]


def _rows(tensor: Any, axis: int | None) -> Any:
    return tensor.reshape(-1) if axis is None else np.moveaxis(np.atleast_1d(tensor), axis, -1)


def _padded(rows: Any, count: Any) -> Any:
    return rows if to_size(count) == 0 else np.pad(rows, [(0, 0)] * (rows.ndim - 1) + [(0, count)])


@implements(np.packbits)
def packbits(a: Any, /, axis: int | None = None, bitorder: str = "big") -> Any:
    rows = _rows(any_array(a), axis)
    if rows.dtype.kind not in "biu":
        raise TypeError(at_user_line(f"np.packbits takes integers or bools; got {rows.dtype}"))
    length = (rows.shape[-1] + 7) // 8
    bits = _padded(rows.astype(bool), 8 * length - rows.shape[-1]).reshape(*rows.shape[:-1], length, 8)
    shifted = (bits[..., place].astype(np.uint8) << shift for place, shift in enumerate(_shifts(bitorder)))
    return np.moveaxis(functools.reduce(np.bitwise_or, shifted), -1, axis or 0)


@implements(np.unpackbits)
def unpackbits(a: Any, /, axis: int | None = None, count: Any = None, bitorder: str = "big") -> Any:
    rows = _rows(any_array(a), axis)
    if rows.dtype != np.uint8:
        raise TypeError(at_user_line(f"np.unpackbits takes uint8; got {rows.dtype}"))
    length = 8 * rows.shape[-1]
    bits = np.stack([rows >> shift & 1 for shift in _shifts(bitorder)], -1).reshape(*rows.shape[:-1], length)
    if count is not None:
        demand(to_size(length + count), "a negative count must not be longer than the bits")
        bits = _padded(bits, integer(rows.builder, greatest(to_size(count - length), 0)))[..., :count]
    return np.moveaxis(bits, -1, axis or 0)
