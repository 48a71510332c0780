"""Runs a function's source with NumPy under a meter, so that no random program can hang or exhaust the reference.

Each operation and call is charged for the size of its result, and a call for its operands too. Products are charged
beforehand. The meter counts no time, so a seed is discarded on every machine or on none.
"""

import ast
import functools
import inspect
import math

import numpy as np

import sdfg

from .buffers import too_large
from .outcomes import Discard, is_float

MOST_ELEMENTS = 1 << 21  # of one array
MOST_WORK = 1 << 25  # elements, in all operations
OPERATION = 800  # the work of Python's own part in one
PRODUCT = 4  # multiplications in one unit of work
FACTORING = 4  # the work of a function of `np.linalg`, for each element and column
_PRODUCTS = ("einsum", "tensordot", "convolve", "outer", "conv2d", "attention", "dense", "bmm")
_ORDERINGS = ("np.sort", "np.argsort", "np.searchsorted", "np.partition", "np.unique", "np.median")
ROUNDINGS = 500  # that a value may be off by, relative to the largest of those that were rounded


class Operators:
    """Stands for `sdfg.ops`: the reference of each operator in float64, rounded once."""

    def __getattr__(self, name):
        return functools.partial(self._apply, getattr(sdfg.ops, name))

    @staticmethod
    def _apply(function, *args, **kwargs):
        bound = inspect.signature(function).bind(*args, **kwargs)
        bound.apply_defaults()
        connectors = [name.rstrip("?") for name in function.operator.inputs]
        inputs = [bound.arguments.pop(name) for name in connectors]
        del bound.arguments["out"]
        is_norm = function in (sdfg.ops.rmsnorm, sdfg.ops.layernorm)
        if is_norm and any(x is not None and x.shape != inputs[0].shape[-1:] for x in inputs[1:]):
            raise ValueError("the operator does not broadcast its weights, though its reference would")
        dtype = next((x.dtype for x in inputs if x is not None and is_float(x.dtype)), inputs[0].dtype)
        wide = (x.astype(float) if x is not None and is_float(x.dtype) else x for x in inputs)

        def rounded(result):
            return np.array(result, dtype if is_float(result.dtype) else None)

        results = function.operator(**bound.arguments).reference(*wide)
        return tuple(map(rounded, results)) if isinstance(results, tuple | list) else rounded(results)


class Meter:
    """With `exact`, a float that is large enough to have been rounded discards the call."""

    def __init__(self, exact):
        self.exact, self.work, self.scale, self.magnified, self.precision = exact, 0, 1, 1, 0

    @property
    def tolerance(self):
        return ROUNDINGS * self.scale * self.precision

    def charge(self, work):
        self.work += work
        if self.work > MOST_WORK:
            raise Discard

    def seen(self, value):
        size = getattr(value, "size", 1)
        self.charge(OPERATION + size)
        is_usual = size == 1 and isinstance(value, np.generic | int) and -128 < value.real < 128
        if not is_usual and isinstance(value, np.ndarray | np.generic):
            if size > MOST_ELEMENTS or (self.exact and too_large(value)):
                raise Discard
        elif isinstance(value, int) and abs(value) >= 2**62:  # compiled integers wrap around
            raise Discard
        return value

    def read(self, value):
        self.charge(value.size if _is_array(value) else 0)
        return value

    def factor(self, value):
        """It multiplies the error of a rounded value, which stays as large as it was if that value has cancelled."""
        self.magnified = max(self.magnified, self.scale * _largest(value))
        return value

    def rounded(self, value):
        self.scale = max(self.scale, self.magnified, _largest(value))
        self.precision = max(self.precision, float(np.finfo(value.dtype).eps))
        return value

    def broadcast(self, left, right):
        if isinstance(left, np.ndarray) and isinstance(right, np.ndarray) and left.shape != right.shape:
            pairs = zip((1,) * right.ndim + left.shape, (1,) * left.ndim + right.shape, strict=True)
            if math.prod(map(max, pairs)) > MOST_ELEMENTS:
                raise Discard
        return left, right

    def product(self, *operands):
        """The sizes of two operands, less what they have in common, bound the work."""
        *_, (smaller, depth), (larger, _) = [(0, 1), *sorted(map(_size_and_longest, filter(_is_array, operands)))]
        self.charge(larger * min(smaller, depth) // PRODUCT)
        return operands

    def factored(self, matrices, *others):
        self.charge(FACTORING * matrices.size * min(matrices.shape[-2:], default=0))
        return matrices, *others

    def ordered(self, *operands):
        """ml_dtypes 0.5 has no place for NaN in the order of bfloat16, so NumPy leaves even the numbers unsorted."""
        if any(x.dtype.name == "bfloat16" and np.isnan(x).any() for x in filter(_is_array, operands)):
            raise Discard
        return operands

    def running_total(self, array):
        """NumPy adds one term after another, so in the array's own precision its errors would pile up."""
        array = np.asarray(array)
        if array.dtype.char not in "fdFD":
            return np.cumsum(array)
        return np.cumsum(array, dtype=np.result_type(array, np.longdouble)).astype(array.dtype.char)

    def gathered(self, array, index, axis=0):
        if _is_array(index) and index.dtype != bool and array.size:
            self.charge(index.size * array.size // array.shape[axis])
        return index

    def matmul(self, left, right):
        batch = math.prod(np.broadcast_shapes(left.shape[:-2], right.shape[:-2]))
        self.charge(batch * math.prod(left.shape[-2:]) * (right.shape[-1] if right.ndim > 1 else 1) // PRODUCT)
        return left, right


def _is_array(value):
    return isinstance(value, np.ndarray)


def _largest(value):
    return float(np.abs(value).astype(float).max(initial=0, where=np.isfinite(value)))


def _size_and_longest(array):
    return array.size, max(array.shape, default=1)


_OPERATORS = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.MatMult: "matmul"}


def _call(function, *arguments):
    return ast.Call(ast.parse(function, mode="eval").body, list(arguments), [])


class _Metering(ast.NodeTransformer):
    def __init__(self, rounded):
        self.rounded = rounded

    def is_rounded(self, node):
        return any(getattr(each, "id", None) in self.rounded for each in ast.walk(node))

    def visit_BinOp(self, node):
        node = self.generic_visit(node)
        if self.rounded and isinstance(node.op, ast.Mult | ast.MatMult):
            pairs = (node.left, node.right), (node.right, node.left)
            node.left, node.right = (_call("meter.factor", a) if self.is_rounded(b) else a for a, b in pairs)
        if name := _OPERATORS.get(type(node.op)):
            operands = _call("meter.matmul" if name == "matmul" else "meter.broadcast", node.left, node.right)
            node = _call(f"operator.{name}", ast.Starred(operands, ast.Load()))
        return _call("meter.seen", node)

    def visit_Call(self, node):
        function = ast.unparse(node.func)
        node = self.generic_visit(node)
        node.args = [each if isinstance(each, ast.Starred) else _call("meter.read", each) for each in node.args]
        if isinstance(node.func, ast.Attribute):
            node.func.value = _call("meter.read", node.func.value)
        name = getattr(node.func, "attr", None)
        if name in ("take", "at"):
            node.args[1] = _call("meter.gathered", *node.args[: 3 if name == "take" else 2])
        if function.startswith("np.linalg"):
            node.args = [ast.Starred(_call("meter.factored", *node.args), ast.Load())]
        if function == "np.cumsum" and len(node.args) == 1 and not node.keywords:
            node = _call("meter.running_total", *node.args)
        if function in _ORDERINGS:
            node.args = [ast.Starred(_call("meter.ordered", *node.args), ast.Load())]
        if name in _PRODUCTS:
            node.args = [ast.Starred(_call("meter.product", *node.args), ast.Load())]
        return _call("meter.seen", node)

    def visit_Subscript(self, node):
        node = self.generic_visit(node)
        if isinstance(node.value, ast.Name) and isinstance(node.slice, ast.Name):
            node.slice = _call("meter.gathered", node.value, node.slice)
        return node

    def visit_Assign(self, node):
        node = self.generic_visit(node)
        if getattr(node.targets[0], "id", None) in self.rounded:
            node.value = _call("meter.rounded", node.value)
        if isinstance(node.targets[0], ast.Subscript):  # NumPy misses the overlap of a row with a column
            node.value = _call("copy.copy", node.value)
        return node

    def visit_AugAssign(self, node):
        target = ast.parse(ast.unparse(node.target), mode="eval").body
        return [self.generic_visit(node), ast.Expr(_call("meter.seen", target))]

    def visit_For(self, node):
        node = self.generic_visit(node)
        node.body.insert(0, ast.Expr(_call("meter.seen", ast.Constant(0))))
        return node

    visit_While = visit_For


@functools.lru_cache(4)
def _code(source, rounded):
    tree = ast.fix_missing_locations(_Metering(rounded).visit(ast.parse(f"import copy, operator\n{source}")))
    return compile(tree, "<reference>", "exec")


def metered(source, scope, meter, rounded=frozenset()):
    """The function `f` of the source. `rounded` names the variables that need not be exact."""
    scope = {**scope, "np": np, "ops": Operators(), "meter": meter}
    exec(_code(source, rounded), scope)
    return np.errstate(all="ignore")(scope["f"])
