"""A matrix that is changed by one outer product after another, of which several are subtracted at once.

That is a matrix product. In between, the matrix is only read, and what is read is corrected for the waiting ones.
"""

from dataclasses import dataclass
from typing import Any, Self

from sdfg.frontend.numpy.linalg.matrices import PANEL, is_small
from sdfg.frontend.numpy.loops import only_if, scratch

STEPS = PANEL // 2  # between two products. Each has two changes


@dataclass(frozen=True)
class Deferred:
    """Stands for `work - left[:count].T @ right[:count]`."""

    work: Any
    left: Any
    right: Any
    count: Any = 0

    @classmethod
    def of(cls, work: Any) -> Self:
        rows, columns = work.shape
        room = 2 * rows if is_small(rows) else PANEL
        return cls(work, scratch(work, (room, rows)), scratch(work, (room, columns)))

    def at_step(self, k: Any) -> "Deferred":
        """After `2 * k` changes, when the rows and the columns before `k` no longer matter."""
        if is_small(self.work.shape[0]):
            return Deferred(self.work, self.left, self.right, 2 * k)
        with only_if(k % STEPS == 0), only_if(k > 0):
            self.work[k:, k:] -= self.left[:, k:].T @ self.right[:, k:]
        return Deferred(self.work, self.left, self.right, 2 * (k % STEPS))

    def transposed(self) -> "Deferred":
        return Deferred(self.work.T, self.right, self.left, self.count)

    def row(self, at: Any, start: Any) -> Any:
        return self.work[at, start:] - self.left[: self.count, at] @ self.right[: self.count, start:]

    def times(self, vector: Any, top: Any, start: Any) -> Any:
        """`self[top:, start:] @ vector`."""
        stale = self.work[top:, start:] @ vector
        return stale - (self.right[: self.count, start:] @ vector) @ self.left[: self.count, top:]

    def minus(self, column: Any, row: Any, top: Any, start: Any) -> "Deferred":
        """With their outer product taken from `self[top:, start:]`. What lies before that is never read again."""
        self.left[self.count, top:], self.right[self.count, start:] = column, row
        return Deferred(self.work, self.left, self.right, self.count + 1)
