"""Indices and values as Python, for the host. It computes with NumPy's scalars, which round and wrap as kernels do."""

import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sdfg.codegen.opencl.emit.arithmetic import COMPARISONS
from sdfg.codegen.opencl.emit.indices import polynomial
from sdfg.ir.expr import Apply, Constant, Expr
from sdfg.ir.functions import FUNCTIONS
from sdfg.ir.index import Atom, Index
from sdfg.ir.types import BOOL, DTYPES, INT64, kind

_OPERATORS = COMPARISONS | {"and": "and", "or": "or"}


def _cast(value: Any, dtype: str) -> Any:
    with np.errstate(all="ignore"):
        return np.asarray(value).astype(DTYPES[dtype])[()]


def _from_bits(bits: int, dtype: str) -> Any:
    return np.array(bits, f"u{DTYPES[dtype].itemsize}").view(DTYPES[dtype])[()]


def _apply(function: str, *operands: Any) -> Any:
    with np.errstate(all="ignore"):
        return np.asarray(FUNCTIONS[function].reference(*map(np.asarray, operands)))[()]


# What a host plan may call.
NAMES: dict[str, Callable[..., Any]] = {"int32": struct.Struct("i").pack, "int64": struct.Struct("q").pack}
NAMES |= {"cast": _cast, "from_bits": _from_bits, "apply": _apply}


def has_python(node: Expr) -> bool:
    """Does NumPy compute it as the device would? It refuses some powers of integers."""
    if not isinstance(node, Apply) or node.function in ("select", "cast"):
        return True
    return node.function in FUNCTIONS and (node.function != "pow" or kind(node.dtype) == "f")


def python_constant(constant: Constant) -> str:
    if constant.dtype in (BOOL, INT64):
        return f"({constant.value.item()})"
    return f"from_bits({constant.bits:#x}, {constant.dtype.name!r})"


def python_operation(node: Apply, operands: Sequence[str]) -> str:
    if node.function == "select":
        return f"({operands[1]} if {operands[0]} else {operands[2]})"
    if node.dtype == BOOL and node.function == "not":
        return f"(not {operands[0]})"
    if node.dtype == BOOL and node.function in _OPERATORS and kind(node.operands[0].dtype) != "f":
        return f"({operands[0]} {_OPERATORS[node.function]} {operands[1]})"
    if node.function == "cast":
        return f"cast({operands[0]}, {node.dtype.name!r})"
    return f"apply({node.function!r}, {', '.join(operands)})"


def python_index(index: Index, name: Callable[[str], str]) -> str:
    def factor(atom: Atom) -> str:
        if not atom.function:
            return name(atom.name)
        left, right = (python_index(operand, name) for operand in atom.operands)
        if atom.function in ("min", "max"):
            return f"{atom.function}({left}, {right})"
        text = f"(({left}) {'//' if atom.function == 'floordiv' else '%'} ({right}))"
        by_zero = 0 if atom.function == "floordiv" else left
        return text if isinstance(atom.operands[1], int) else f"({text} if {right} else {by_zero})"

    return polynomial(index, factor)
