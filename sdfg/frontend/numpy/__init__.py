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

# The sections of the table in docs/numpy.md.
TOPICS = {
    "Operators": (operators,),
    "Ufuncs": (ufuncs,),
    "Other elementwise functions": (pointwise,),
    "Reductions and scans": (reductions, statistics),
    "Sorting": (ordering,),
    "Products": (products, einsum),
    "Views": (views,),
    "Indexing": (indexing,),
    "Joining and padding": (assembly,),
    "Creation": (creation,),
    "Other methods and attributes": (methods,),
}
