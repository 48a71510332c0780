"""An operator's refusals. Each is a fault of a graph, and also what NumPy raises for the same fault in a call."""

from sdfg.errors import GraphError, UnsupportedError


class OperatorTypeError(GraphError, TypeError):
    """An operand or attribute has the wrong type, or is missing."""


class OperatorValueError(GraphError, ValueError):
    """An operand has the wrong shape, or an attribute a value that the operator does not take."""


class DeclinedError(UnsupportedError):
    """Each of an operator's implementations has declined a node."""
