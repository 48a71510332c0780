"""`sdfg.constant`: arrays whose values become part of the graph."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sdfg.ir.graph import Snapshot


class _Owner:
    """Stands at the end of the chain of `.base` of a constant and all its views, and so marks them."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.__array_interface__ = snapshot.array.__array_interface__


def constant(array: ArrayLike) -> NDArray[Any]:
    """A read-only copy of an array. Compiled code holds its values, and may fold or repack them."""
    return array_of(Snapshot(np.asarray(array)))


def array_of(snapshot: Snapshot) -> NDArray[Any]:
    return np.asarray(_Owner(snapshot)).view(snapshot.array.dtype)


def snapshot_of(array: NDArray[Any]) -> Snapshot | None:
    """The data behind a result of `constant`, or behind a view of one."""
    base: Any = array
    while hasattr(base, "base"):
        base = base.base
    return base.snapshot if isinstance(base, _Owner) else None
