"""Exceptions that are raised on a path that depends on data, and so become checks.

A graph knows only the classes in `ERRORS`. For any other, such as the user's own, it raises the nearest base with the
class's name before the message, and the wrapper puts the exception itself in its place.
"""

from collections.abc import Callable, Mapping
from typing import Any

from numpy.linalg import LinAlgError

from sdfg.capture.structures import leaves
from sdfg.errors import UnsupportedError
from sdfg.frontend.dispatch import Symbolic, unsupported
from sdfg.ir.expr import constant
from sdfg.ir.nodes import ERRORS, Check
from sdfg.ir.types import BOOL

# These are about values. Any other that the function did not raise itself more likely comes from a stand-in.
_OF_VALUES = (ValueError, IndexError, ZeroDivisionError, OverflowError, UnboundLocalError, LinAlgError)


class TooDeep(UnsupportedError):
    """Each trace that ends so takes long."""


class Raised:
    def __init__(self) -> None:
        self.own: dict[str, Exception] = {}  # by the messages of their checks
        self._latest: object = None

    def note(self, error: Any) -> Any:
        """The hook of a `raise` statement."""
        self._latest = error() if isinstance(error, type) else error
        return self._latest

    def check_for(self, error: Exception) -> Check:
        cls = type(error)
        if isinstance(error, RecursionError):
            raise TooDeep(
                *unsupported("a recursion whose depth depends on data", "Use a while loop, and a list").args
            ) from None
        if cls not in _OF_VALUES and error is not self._latest:
            raise unsupported(f"a path that depends on data and ends in {cls.__name__} ({error})") from error
        base = next(each for each in cls.__mro__ if ERRORS.get(each.__name__) is each)
        if base is cls:
            return Check(constant(False, BOOL), cls.__name__, str(error))
        if any(isinstance(part, Symbolic) for part in leaves((error.args, list(vars(error).values())))):
            raise unsupported(f"a {cls.__name__} that holds run-time values", "Give it only a message") from error
        message = f"{cls.__name__} {len(self.own) + 1}: {error}"
        self.own[message] = error
        return Check(constant(False, BOOL), base.__name__, message)


def with_own_errors(own: Mapping[str, Exception], call: Callable[..., Any], *feeds: Any) -> Any:
    try:
        return call(*feeds)
    except Exception as error:
        for message, original in own.items():
            if error.args and str(error.args[0]).startswith(message):
                fresh = type(original).__new__(type(original), *original.args)
                vars(fresh).update(vars(original))
                raise fresh from None
        raise
