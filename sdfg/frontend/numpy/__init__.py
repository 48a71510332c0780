"""NumPy over symbolic tensors. Importing a module enters its functions in the table of `dispatch.py`."""

from sdfg.frontend.numpy import (
    assembly,
    creation,
    einsum,
    indexing,
    methods,
    operators,
    ordering,
    pointwise,
    products,
    reductions,
    statistics,
    ufuncs,
    views,
)

__all__ = [
    "assembly",
    "creation",
    "einsum",
    "indexing",
    "methods",
    "operators",
    "ordering",
    "pointwise",
    "products",
    "reductions",
    "statistics",
    "ufuncs",
    "views",
]
