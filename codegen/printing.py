"""A kernel's `Print` as a call of printf, which C and OpenCL C both have."""

from sdfg.ir.expr import Expr, cast
from sdfg.ir.threads import Print
from sdfg.ir.types import DTYPES, FLOAT64, INT64, DType, kind


def printf_call(statement: Print, long: str, real: DType) -> tuple[bytes, list[Expr]]:
    """The format and the arguments. `long` is the modifier for 64 bits, and `real` the least dtype of a float."""
    text, arguments = "", []
    for before, value in zip(statement.texts, statement.values, strict=False):
        conversion, dtype = {
            "u": (f"{long}u", DTYPES["uint64"]),
            "f": (".16g", FLOAT64) if value.dtype == FLOAT64 else (".7g", real),
        }.get(kind(value.dtype), (f"{long}d", INT64))
        text += f"{before.replace('%', '%%')}%{conversion}"
        arguments.append(cast(value, dtype))
    return f"{text}{statement.texts[-1].replace('%', '%%')}\n".encode(errors="replace"), arguments
