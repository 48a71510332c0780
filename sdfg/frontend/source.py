"""Finds the line of the user's code that is building a graph."""

import sys
from types import FrameType

from sdfg.errors import GraphError
from sdfg.ir.nodes import Source

_LIBRARIES = frozenset(("sdfg", "numpy", "contextlib", "collections", "copy", "functools", "statistics"))


def user_source() -> Source | None:
    """The innermost frame outside sdfg and the libraries through which calls reach it."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in _LIBRARIES:
            return Source(frame.f_code.co_filename, frame.f_lineno)
        frame = frame.f_back
    return None


def user_error(fault: object) -> GraphError:
    """An error that ends with the user's line."""
    source = user_source()
    return GraphError(f"{fault}\n  at {source}" if source else str(fault))
