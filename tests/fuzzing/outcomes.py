"""What a call should do, and whether it did."""

from typing import NamedTuple

import numpy as np

SYMBOLS = ("A", "B", "C", "D")  # the sizes of every random program


class Discard(Exception):
    """This call has no one right answer, or would take too long."""


class Outcome(NamedTuple):
    results: list = ()
    tolerances: list = ()
    error: type | None = None


def assert_same(found, wanted, tolerance, what):
    found, wanted = np.asarray(found), np.asarray(wanted)
    assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape), f"{what} is {found.dtype}{list(found.shape)}"
    good = np.isclose(found, wanted, 0, tolerance, equal_nan=True) if found.dtype.kind == "f" else found == wanted
    if not good.all():
        at = tuple(np.argwhere(~good)[0].tolist())
        raise AssertionError(
            f"{what}{list(at)} is {found[at]}, not {wanted[at]}; {(~good).sum()} of {good.size} differ"
        )
