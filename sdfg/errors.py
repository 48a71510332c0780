"""The exceptions that sdfg raises on its own account. A bad call raises what NumPy would."""


class Error(Exception):
    """The base of sdfg's own exceptions."""


class GraphError(Error):
    """A graph or a saved file is invalid."""


class UnsupportedError(Error):
    """A program is valid, but sdfg cannot compile it."""
