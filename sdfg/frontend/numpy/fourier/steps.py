"""The complex transform along the second of three axes, in Stockham's steps.

A length of `radix * rest` is a transform of `radix` points, then a turn of each element, and then transforms of `rest`
points. Each step moves its digit of the frequency behind the points that remain, which leaves the result in order.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sdfg.frontend.complex import Complex
from sdfg.frontend.constant import constant
from sdfg.frontend.numpy.extents import to_sizes
from sdfg.frontend.numpy.fourier.butterflies import Point, butterfly
from sdfg.frontend.numpy.loops import map_over, scratch
from sdfg.frontend.numpy.primitives import any_array
from sdfg.ir.expr import Memlet, read
from sdfg.ir.nodes import Tasklet
from sdfg.ir.types import DType

# Those that are written out, in the order of their steps: whole vectors first, since later steps run along them.
RADICES = (8, 4, 6, 2, 9, 5, 3, 7, 11, 13)
STRIP_BYTES, LEAST_STRIPS = 128, 8  # of each part of a row
LARGEST_RADIX = 128  # up to which a step is a matrix product. A length with a greater prime factor is a convolution


def roots(powers: NDArray[Any], length: int) -> NDArray[Any]:
    """exp(-2 pi i powers / length). Whole quarter turns are taken out first, so that they are exact."""
    quarters, rest = np.divmod(4 * powers + length // 2, length)
    turns: NDArray[Any] = np.exp(-0.5j * np.pi * (rest - length // 2) / length)
    turns *= np.array([1, -1j, -1, 1j])[quarters % 4]
    return turns


def table(values: NDArray[Any], dtype: DType) -> Complex:
    return Complex(*(any_array(constant(part.astype(dtype))) for part in (values.real, values.imag)))


def forward(z: Any) -> Any:
    """Many columns go in strips, whose steps can then merge and stay in the cache, as those of a row do."""
    before, length, columns = z.shape
    if (radices := _radices(length)) is None:
        return _by_convolution(z)
    width = STRIP_BYTES // z.real.dtype.itemsize
    if len(radices) > 1 and isinstance(columns, int) and columns >= LEAST_STRIPS * width:
        strips = -(-columns // width)
    else:
        strips, width = 1, columns
    padded = np.pad(z, ((0, 0), (0, 0), (0, -columns % width))) if strips > 1 and columns % width else z
    result = scratch(z, padded.shape)
    _in_steps(radices, *(each.reshape(before, length, strips, width).swapaxes(1, 2) for each in (padded, result)))
    return result[..., :columns] if radices else z


def _in_steps(radices: list[int], z: Any, result: Any) -> None:
    rest = z.shape[2]
    for radix in radices:
        rest //= radix
        turns = table(roots(np.outer(range(radix), range(rest)), radix * rest), z.real.dtype)
        source, z = z, scratch(z, z.shape) if rest > 1 else result
        (_by_butterflies if radix in RADICES else _by_product)(source, turns, z)


def _radices(length: int) -> list[int] | None:
    radices = []
    for radix in (*RADICES, *range(max(RADICES) + 1, LARGEST_RADIX)):
        while length % radix == 0:
            radices.append(radix)
            length //= radix
    if 8 in radices and 2 in radices:  # as many steps, with less in the registers
        radices = sorted((*radices[1:], 4, 4), key=lambda radix: (*RADICES, radix).index(radix))
        radices.remove(2)
    return radices if length == 1 else None


def _elements(z: Complex, *index: Any) -> list[Memlet]:
    return [Memlet(part.container.name, part.dtype, part.view, index) for part in z.parts]


def _digits(z: Complex, turns: Complex) -> tuple[Any, ...]:
    """The shape of what a step reads, with its length in three parts."""
    (*batch, length, width), (radix, rest) = z.shape, turns.shape
    return (*batch, radix, rest, length // (radix * rest), width)


def _by_butterflies(z: Complex, turns: Complex, result: Any) -> None:
    """All steps see the same shape, so that it is plain that they can share a row."""
    *batch, radix, rest, done, width = _digits(z, turns)
    with map_over(to_sizes((*batch, rest, done, width))) as (*row, at, digits, column):
        places = ((j * rest + at) * done + digits for j in range(radix))
        points = [Point(*map(read, _elements(z, *row, place, column))) for place in places]
        for k, point in enumerate(butterfly(points)):
            turned = point.held() * Point(*map(read, _elements(turns, k, at))) if k and rest > 1 else point
            elements = _elements(result, *row, (at * radix + k) * done + digits, column)
            for element, value in zip(elements, (turned.real, turned.imag), strict=True):
                z.builder.emit(Tasklet(element, value))


def _by_product(z: Complex, turns: Complex, result: Any) -> None:
    *batch, radix, rest, done, width = _digits(z, turns)
    matrix = roots(np.outer(range(radix), range(radix)), radix)
    matrix = np.block([[matrix.real, -matrix.imag], [matrix.imag, matrix.real]]).astype(z.real.dtype)
    parts = constant(matrix) @ np.stack(z.parts, 2).copy().reshape(*batch, 2 * radix, rest * done * width)
    spectrum = Complex(*parts.reshape(*batch, 2, radix, rest, done, width).transpose(2, 0, 1, 4, 3, 5, 6))
    result.reshape(spectrum.shape)[...] = spectrum * turns.T[..., None, None] if rest > 1 else spectrum


def _by_convolution(z: Complex) -> Any:
    """Bluestein's way: between two products with a chirp, a transform is a convolution, which may have any length."""
    length = z.shape[1]
    longer = min(odd << ((2 * length - 2) // odd).bit_length() for odd in (1, 3, 5))
    chirp = roots(np.arange(length) ** 2, 2 * length)
    taps = np.concatenate([chirp, np.zeros(longer - 2 * length + 1), chirp[:0:-1]]).conj()
    turn, taps = (table(each, z.real.dtype)[:, None] for each in (chirp, taps))
    spectrum = forward(np.pad(z * turn, ((0, 0), (0, longer - length), (0, 0)))) * forward(taps[None])
    return forward(spectrum.conj())[:, :length].conj() * turn / longer
