"""NumPy over symbolic tensors. Importing a module enters its functions in the table of `dispatch.py`."""

from sdfg.frontend.numpy import (
    assembly,
    complex,
    creation,
    einsum,
    histograms,
    indexing,
    methods,
    operators,
    ordering,
    pointwise,
    products,
    reductions,
    selection,
    statistics,
    ufuncs,
    views,
)

__all__ = [
    "assembly",
    "complex",
    "creation",
    "einsum",
    "histograms",
    "indexing",
    "methods",
    "operators",
    "ordering",
    "pointwise",
    "products",
    "reductions",
    "selection",
    "statistics",
    "ufuncs",
    "views",
]
