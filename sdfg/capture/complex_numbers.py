"""The `cmath` module, on numbers that are known only when the program runs."""

import cmath
import functools
from typing import Any

import numpy as np

from sdfg.frontend.complex import Complex
from sdfg.frontend.dispatch import at_user_line, implements_for_all, traced
from sdfg.frontend.numpy.extents import check
from sdfg.frontend.numpy.primitives import any_array, weakened

# NumPy's function behind each, and what Python raises where a finite number has no finite value.
FUNCTIONS: dict[str, tuple[np.ufunc, type[Exception]]] = {
    **{
        name: (getattr(np, name), OverflowError)
        for name in ("exp", "sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh")
    },
    **{f"a{name}": (getattr(np, f"arc{name}"), ValueError) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "log10": (np.log10, ValueError),
}


def _number(value: Any) -> Any:
    number = any_array(value, complex)
    if number.ndim:
        raise TypeError(at_user_line("only 0-dimensional arrays can be converted to Python scalars"))
    return number


def _applied(ufunc: np.ufunc, error: type[Exception], z: Any, /) -> Complex:
    number = _number(z)
    result = ufunc(number)
    message = "math domain error" if error is ValueError else "math range error"
    check((np.isfinite(result) | ~np.isfinite(number)).expression, error, message)
    return Complex(*map(weakened, result.parts))


@implements_for_all(cmath.log)
def log(z: Any, base: Any = None, /) -> Any:
    return _applied(np.log, ValueError, z) if base is None else log(z) / log(base)


for _name, _row in FUNCTIONS.items():
    implements_for_all(getattr(cmath, _name))(functools.partial(_applied, *_row))

implements_for_all(cmath.phase)(lambda z, /: weakened(np.angle(_number(z))))
implements_for_all(cmath.polar)(lambda z, /: (weakened(abs(_number(z))), traced(cmath.phase, z)))
implements_for_all(cmath.rect)(lambda r, phi, /: traced(complex, r * np.cos(phi), r * np.sin(phi)))
implements_for_all(cmath.isnan)(lambda z, /: weakened(np.isnan(_number(z))))
implements_for_all(cmath.isinf)(lambda z, /: weakened(np.isinf(_number(z))))
implements_for_all(cmath.isfinite)(lambda z, /: weakened(np.isfinite(_number(z))))
