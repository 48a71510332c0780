"""The implicit QR method, which makes one diagonal of two or three.

`beside[i]` couples `values[i - 1]` and `values[i]`, so `beside[0]` is zero. A sweep makes a bulge at the top of a block
that is still coupled, and rotations of neighbouring rows move it out at the bottom. Each rotation waits for the one
before. The vectors take no part in that chain: the rotations of many sweeps are noted, and then applied to strips of
columns, which are independent and stay in the cache.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from sdfg.frontend.dispatch import traced
from sdfg.frontend.numpy.linalg.matrices import (
    EPSILON,
    SMALLEST,
    STRIP,
    from_strips,
    greater,
    in_strips,
    is_at_most,
)
from sdfg.frontend.numpy.loops import as_index, break_if, loop, loop_over, only_if, scratch

NEGLIGIBLE = EPSILON / 2  # the matrix is scaled, so that its largest element is about 1
SWEEPS = 64  # whose rotations are applied together
MOST_SWEEPS = 32  # for each value. Convergence is cubic, and takes about two

Note = Callable[..., None]  # takes a row, and a cosine and a sine for each set of vectors
Sweep = Callable[[Any, Any, Any, Any, Note], None]


def diagonalize(sweep: Sweep, values: Any, beside: Any, sets: int) -> Any:
    """Gives so many identity matrices, whose rows have been rotated."""
    size = values.shape[0]
    identities = np.broadcast_to(traced(np.eye, size), (sets, size, size))
    vectors = in_strips(identities, STRIP // 4 if is_at_most(size, STRIP // 2) else STRIP)
    if not is_at_most(size, 1):
        _iterate(sweep, values, beside, vectors)
    return from_strips(vectors, size)


def _iterate(sweep: Sweep, values: Any, beside: Any, vectors: Any) -> None:
    sets, strips, size, width = vectors.shape
    angles, blocks = scratch(values, (sets, SWEEPS, size, 2)), scratch(values, (SWEEPS, 2), int)
    unsettled = traced(np.full, (), size)  # all from there on are found
    with loop(0, size * MOST_SWEEPS // SWEEPS + 1) as batch:
        count = traced(np.zeros, (), int)
        with loop(0, SWEEPS) as turn:
            last = _last_where(lambda i: abs(beside[i]) > NEGLIGIBLE, unsettled, size)
            break_if(last == 0)
            unsettled[...] = last + 1
            first = _last_where(lambda i: ~(abs(beside[i]) > NEGLIGIBLE), last, size)

            def note(row: Any, *pairs: tuple[Any, Any]) -> None:
                for side in range(sets):
                    angles[side, turn, row, 0], angles[side, turn, row, 1] = pairs[side]

            sweep(values, beside, as_index(first, size), as_index(last, size), note)
            blocks[turn, 0], blocks[turn, 1] = first, last
            count += 1
        with loop_over((sets, strips, width)) as (side, strip, column), loop(0, as_index(count, SWEEPS + 1)) as turn:
            # Each sweep fills in one more diagonal of the identity. The rows above that still hold zeros here.
            top = np.maximum(blocks[turn, 0], strip * width - batch * SWEEPS - turn - 1)
            first, last = (as_index(end, size) for end in (np.minimum(top, blocks[turn, 1]), blocks[turn, 1]))
            _rotate(vectors[side, strip, :, column], angles[side, turn], first, last)
        break_if(count < SWEEPS)


def _last_where(test: Callable[[Any], Any], stop: Any, size: Any) -> Any:
    """The last place before `stop` at which a condition holds, or else 0."""
    found, end = traced(np.zeros, (), int), as_index(stop, size + 1)
    with loop(0, end) as back:
        found[...] = end - 1 - back
        break_if(test(end - 1 - back))
    return found[()]


def _rotate(column: Any, angles: Any, first: Any, last: Any) -> None:
    (upper,) = _variables(column[first])
    with loop(first, last) as i:
        lower, cosine, sine = column[i + 1], angles[i, 0], angles[i, 1]
        column[i], upper[...] = cosine * upper + sine * lower, cosine * lower - sine * upper
    column[last] = upper


def _rotation(kept: Any, removed: Any) -> tuple[Any, Any, Any]:
    """The cosine, the sine and the length. The division does not wait for the root."""
    square = kept * kept + removed * removed
    inverse, length, is_zero = 1 / square, np.sqrt(square), square < SMALLEST
    return np.where(is_zero, 1, kept * inverse * length), np.where(is_zero, 0, removed * inverse * length), length


def _shift(above: Any, coupling: Any, corner: Any) -> Any:
    """Wilkinson's: of the two eigenvalues of a symmetric 2 x 2 matrix, the one nearer to its last corner."""
    half = (above - corner) / 2
    return corner - coupling * coupling / (half + np.copysign(np.sqrt(half * half + coupling * coupling), half))


def _variables(*values: Any) -> list[Any]:
    return [traced(np.array, value, float) for value in values]


def symmetric_sweep(values: Any, beside: Any, first: Any, last: Any, note: Note) -> None:
    """On a symmetric matrix of three diagonals. It has one set of vectors."""
    start = values[first] - _shift(values[_before(last)], beside[last], values[last])
    pending, sine, cosine, moved = _variables(start, 1, 1, 0)
    with loop(first, last) as i:
        kept = cosine * beside[i + 1]
        cosine[...], sine[...], beside[i] = _rotation(pending, sine * beside[i + 1])
        upper = values[i] - moved
        mixed = (values[i + 1] - upper) * sine + 2 * kept * cosine
        moved[...], pending[...] = sine * mixed, cosine * mixed - kept
        values[i] = upper + moved
        note(i, (cosine, sine))
    values[last] -= moved
    beside[first], beside[last] = 0, pending


def singular_sweep(values: Any, beside: Any, first: Any, last: Any, note: Note) -> None:
    """On an upper matrix of two diagonals. It has the left vectors and the right ones."""
    has_zero = (abs(values[first : last + 1]) <= NEGLIGIBLE).any()
    with only_if(has_zero):
        _unshifted_sweep(values, beside, first, last, note)
    with only_if(~has_zero):
        _shifted_sweep(values, beside, first, last, note)
    beside[first] = 0


def _shifted_sweep(values: Any, beside: Any, first: Any, last: Any, note: Note) -> None:
    """Golub and Kahan's: the symmetric sweep on `B.T @ B`, which is never formed."""
    above, corner = (values[at] ** 2 + beside[at] ** 2 for at in (_before(last), last))
    shift = _shift(above, values[_before(last)] * beside[last], corner)
    pending, sine, cosine, diagonal = _variables(values[first] ** 2 - shift, values[first], 1, values[first])
    with loop(first, last) as i:
        coupling = cosine * beside[i + 1]
        *right, beside[i] = _rotation(pending, sine * beside[i + 1])
        upper, coupling = right[0] * diagonal + right[1] * coupling, right[0] * coupling - right[1] * diagonal
        bulge, lower = right[1] * values[i + 1], right[0] * values[i + 1]
        cosine[...], sine[...], values[i] = _rotation(upper, bulge)
        pending[...], diagonal[...] = cosine * coupling + sine * lower, cosine * lower - sine * coupling
        note(i, (cosine, sine), right)
    values[last], beside[last] = diagonal, pending


def _unshifted_sweep(values: Any, beside: Any, first: Any, last: Any, note: Note) -> None:
    """Demmel and Kahan's. It gets past a zero on the diagonal, where a bulge would end, and moves it to the bottom."""
    cosine, sine, right_cosine = _variables(1, 0, 1)
    with loop(first, last) as i:
        right_cosine[...], right_sine, length = _rotation(values[i] * right_cosine, beside[i + 1])
        beside[i] = sine * length
        cosine[...], sine[...], values[i] = _rotation(cosine * length, values[i + 1] * right_sine)
        note(i, (cosine, sine), (right_cosine, right_sine))
    corner = values[last] * right_cosine
    values[last], beside[last] = corner * cosine, corner * sine


def _before(last: Any) -> Any:
    """A block has two rows at least, which no proof can see."""
    return greater(last - 1, 0)
