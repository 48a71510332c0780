"""What a call should do, and whether it did."""

from typing import NamedTuple

import numpy as np

SYMBOLS = ("A", "B", "C", "D")  # the sizes of every random program
ERRORS = (IndexError, ValueError, OverflowError, ZeroDivisionError)  # that a random program may raise


class Discard(BaseException):
    """This call has no one right answer, or would take too long. No handler of a program's own errors catches it."""


class Outcome(NamedTuple):
    results: list = ()
    tolerances: list = ()
    error: type | None = None
    signed_zeros: bool = False  # 0.0 does not pass for -0.0


def is_float(dtype):
    return np.dtype(dtype).kind in "fV"  # NumPy does not know the kind of bfloat16


def differences(found, wanted, tolerance=0, signed_zeros=False):
    if found.dtype.kind == "c":
        return differences(found.real, wanted.real, tolerance) | differences(found.imag, wanted.imag, tolerance)
    if not is_float(found.dtype):
        return found != wanted
    found, wanted = found.astype(float), wanted.astype(float)
    wrong_sign = signed_zeros & (wanted == 0) & (np.signbit(found) != np.signbit(wanted))
    return wrong_sign | ~np.isclose(found, wanted, 0, tolerance, equal_nan=True)


def assert_same(found, wanted, tolerance, what, signed_zeros=False):
    found, wanted = np.asarray(found), np.asarray(wanted)
    assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape), (
        f"{what} is {found.dtype}{list(found.shape)}, not {wanted.dtype}{list(wanted.shape)}"
    )
    if found.tobytes() != wanted.tobytes() and (bad := differences(found, wanted, tolerance, signed_zeros)).any():
        at = tuple(np.argwhere(bad)[0].tolist())
        raise AssertionError(f"{what}{list(at)} is {found[at]}, not {wanted[at]}; {bad.sum()} of {bad.size} differ")
