"""NumPy on complex numbers, in terms of NumPy on their parts. It fills the second table of `dispatch.py`."""

from sdfg.frontend.numpy.complex import arrays, order, products, ufuncs

__all__ = ["arrays", "order", "products", "ufuncs"]
