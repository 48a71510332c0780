"""The special functions of `scipy.special`, as array code in float64."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sdfg.frontend.dispatch import FOREIGN_UFUNCS
from sdfg.frontend.numpy.primitives import any_array, array, deliver, elementwise
from sdfg.ir.types import FLOAT32, FLOAT64


def _ufunc(formula: Callable[..., Any], *args: Any, out: Any = None) -> Any:
    """SciPy has them for float32 and float64."""
    dtype = np.result_type(*(array(each).dtype for each in args))
    dtype = FLOAT32 if np.can_cast(dtype, FLOAT32) and dtype.kind == "f" else FLOAT64
    return deliver(any_array(formula(*(array(each, FLOAT64) for each in args)), dtype), out)


FORMULAS: dict[str, Callable[..., Any]] = {
    **{name: functools.partial(elementwise, name) for name in ("erf", "erfc", "gamma")},
    "gammaln": functools.partial(elementwise, "lgamma"),
    "expit": functools.partial(elementwise, "sigmoid"),
    "ndtr": lambda x: elementwise("erfc", any_array(x * -math.sqrt(0.5))) / 2,
    "logit": lambda x: np.where(abs(x - 0.5) < 0.25, 2 * np.arctanh(2 * x - 1), np.log(x / (1 - x))),
    "xlogy": lambda x, y: np.where((x == 0) & (y == y), 0, x * np.log(y)),
}
for _name, _formula in FORMULAS.items():
    FOREIGN_UFUNCS[_name] = functools.partial(_ufunc, _formula)
