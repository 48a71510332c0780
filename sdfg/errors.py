"""The exceptions that sdfg raises on its own account. A bad call raises what NumPy would."""

from collections.abc import Iterator
from contextlib import contextmanager


class Error(Exception):
    """The base of sdfg's own exceptions."""


class GraphError(Error):
    """A graph or a saved file is invalid."""


class UnsupportedError(Error):
    """A program is valid, but sdfg cannot compile it."""


@contextmanager
def refusing_deep_graphs() -> Iterator[None]:
    """For work on a whole graph, which recurses as deeply as its statements nest."""
    try:
        yield
    except RecursionError:
        raise UnsupportedError(
            "this program nests too deeply for Python's recursion limit. Each size that comes from data, such as that "
            "of x[mask], holds all that follows it. Write repeated steps as a loop, or call sys.setrecursionlimit"
        ) from None
