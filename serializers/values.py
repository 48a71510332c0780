"""The saved forms of indices, numbers, operators' attributes and constants' data."""

import base64
import binascii
import contextlib
import math
import re
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from sdfg.ir import index as algebra
from sdfg.ir.expr import Constant, constant
from sdfg.ir.graph import Snapshot
from sdfg.ir.index import LENGTH_SUFFIX, Atom, Index, Monomial, Poly
from sdfg.ir.nodes import Source
from sdfg.ir.types import BOOL, DTYPES, DType, Shape, kind
from sdfg.serializers.codecs import (
    TEXT,
    Codec,
    Context,
    Fault,
    Json,
    at,
    converted,
    expect,
    named,
    one_of,
    quote,
    record,
    reference,
    sequence,
)

# A few bytes of a file can stand for a product that is too large to multiply out.
MAX_TERMS = 4096
MAX_FACTORS = 128
MAX_AXES = 128
MAX_INTEGER = 2**100

EXACT_IN_JSON = 2**53  # other programs read larger integers as the nearest float

DTYPE = named("dtype", "An element type.", converted(one_of(DTYPES), lambda dtype: dtype.name, DTYPES.__getitem__))


def _check_product(factors: Iterable[Index]) -> None:
    terms = [algebra.terms_of(factor) or (((), 0),) for factor in factors]
    degree = sum(max(len(monomial) for monomial, _ in factor) for factor in terms)
    if math.prod(map(len, terms)) > MAX_TERMS or degree > MAX_FACTORS:
        raise Fault(f"a product of sizes may have at most {MAX_TERMS} terms, of {MAX_FACTORS} factors each")


def _check_integer(value: int) -> int:
    if abs(value) > MAX_INTEGER:
        raise Fault(f"an index may hold no integer past 2**{MAX_INTEGER.bit_length() - 1}")
    return value


def _multiply(left: Index, right: Index) -> Index:
    _check_product((left, right))
    return left * right


_BINARY = {"//": "floordiv", "%": "mod", "min": "min", "max": "max"}
_SIGNS = {function: sign for sign, function in _BINARY.items()}


def _write_index(index: Index, context: Context) -> Json:
    def joined(sign: str, write: Callable[[Any], Json], parts: list[Any]) -> Json:
        if len(parts) == 1:
            return write(parts[0])
        with context.deeper("an index"):
            return [sign, *map(write, parts)]

    def factor(atom: Atom | int) -> Json:
        if isinstance(atom, int):
            return _check_integer(atom)
        if atom.function:
            return joined(_SIGNS[atom.function], lambda part: _write_index(part, context), list(atom.operands))
        return {"length": atom.name.removesuffix(LENGTH_SUFFIX)} if atom.name.endswith(LENGTH_SUFFIX) else atom.name

    def term(pair: tuple[Monomial, int]) -> Json:
        monomial, coefficient = pair
        return joined("*", factor, [*monomial] if monomial and coefficient == 1 else [coefficient, *monomial])

    return joined("+", term, list(reversed(algebra.terms_of(index))) or [((), 0)])


def _read_index(data: Json, context: Context) -> Index:
    match data:
        case int() if not isinstance(data, bool):
            return _check_integer(data)
        case str() if "\0" not in data:
            return algebra.symbol(data)
        case {"length": str(pointer), **others} if not others:
            return algebra.symbol(pointer + LENGTH_SUFFIX)
        case [str(sign), _, _, *more] if sign in ("+", "*") or (sign in _BINARY and not more):
            with context.deeper("an index"):
                operands = [at(key, _read_index, data[key], context) for key in range(1, len(data))]
            if sign == "+":
                return algebra.total(operands)
            index: Index = operands[0]
            for operand in operands[1:]:
                index = _multiply(index, operand) if sign == "*" else algebra.FUNCTIONS[_BINARY[sign]](index, operand)
                for _, coefficient in algebra.terms_of(index):
                    _check_integer(coefficient)
            return index
    signs = ", ".join(("+", "*", *_BINARY))
    raise Fault(f"expected an integer, a symbol's name, or [sign, left, right] with one of {signs}; got {quote(data)}")


def _operation(signs: Iterable[str], **limits: int) -> Json:
    return {"type": "array", "prefixItems": [{"enum": list(signs)}], "items": reference("index"), **limits}


def _only(key: str, schema: Json) -> Json:
    return {"type": "object", "properties": {key: schema}, "required": [key], "additionalProperties": False}


_INDEX_FORMS = [
    {"type": ["integer", "string"]},
    _operation("+*", minItems=3),
    _operation(_BINARY, minItems=3, maxItems=3),
    _only("length", TEXT.schema),
]
INDEX = named(
    "index",
    "An integer, a symbol's name, a sign with its operands, or the number of elements behind a pointer.",
    Codec(_write_index, _read_index, {"anyOf": _INDEX_FORMS}),
)


def _check_shape(shape: Shape) -> Shape:
    if len(shape) > MAX_AXES:
        raise Fault(f"a shape may have at most {MAX_AXES} axes; got {len(shape)}")
    _check_product(shape)
    return shape


SHAPE = converted(sequence(INDEX), _check_shape, _check_shape)


def _read_source(text: str) -> Source:
    file, _, line = text.rpartition(":")
    if not re.fullmatch("[0-9]{1,18}", line):
        raise Fault(f"expected file:line; got {quote(text)}")
    return Source(file, int(line))


_LINE = converted(TEXT, str, _read_source)
_EXPANDED = record(
    lambda line, operation: line._replace(operation=operation),
    lambda source: {"line": source, "operation": source.operation},
    line=_LINE,
    operation=TEXT,
)
SOURCE = named(
    "source",
    "The line of the user's code that made a statement, as file:line, and the operation that it was expanded from.",
    Codec(
        lambda source, context: (_EXPANDED if source.operation else _LINE).write(source, context),
        lambda data, context: (_EXPANDED if isinstance(data, dict) else _LINE).read(data, context),
        {"anyOf": [_LINE.schema, _EXPANDED.schema]},
    ),
)


def write_number(number: Constant) -> Json:
    """A JSON number where any reader keeps that exact, and else the bits in hexadecimal."""
    value = number.value
    if kind(number.dtype) == "f":
        short = [float(text) for text in (str(value), float(value)) if constant(float(text), number.dtype) is number]
        if short and math.isfinite(short[0]) and (short[0] or not number.bits):
            return short[0]
    elif abs(value.item()) <= EXACT_IN_JSON:
        return value.item()
    return f"0x{number.bits:0{2 * number.dtype.itemsize}x}"


def read_number(dtype: DType, value: Json) -> Constant:
    if isinstance(value, str) and dtype != BOOL and re.fullmatch(f"0x[0-9a-f]{{{2 * dtype.itemsize}}}", value):
        return Constant(dtype, int(value, 16))
    if type(value) in {"b": (bool,), "f": (int, float)}.get(kind(dtype), (int,)):
        with contextlib.suppress(OverflowError):
            return constant(float(value) if kind(dtype) == "f" else value, dtype)
    raise Fault(f"expected a value of the dtype {dtype.name}; got {quote(value)}", "value")


def _write_attribute(value: Any, context: Context) -> Json:
    match value:
        case tuple():
            with context.deeper("an attribute"):
                return sequence(ATTRIBUTE).write(value, context)
        case Poly():
            return {"size": INDEX.write(value, context)}
        case np.dtype():
            return {"dtype": DTYPE.write(value, context)}
        case float() if not math.isfinite(value):
            return {"float": str(value)}
        case None | int() | float() | str():
            return value
    raise Fault(f"an attribute of the type {type(value).__name__} cannot be saved")


_WRAPPED = {"size": INDEX, "dtype": DTYPE, "float": converted(one_of(("nan", "inf", "-inf")), str, float)}


def _read_attribute(data: Json, context: Context) -> Any:
    if isinstance(data, list):
        with context.deeper("an attribute"):
            values = sequence(ATTRIBUTE).read(data, context)
        _check_product(value for value in values if isinstance(value, Poly))
        return values
    if not isinstance(data, dict):
        return data
    if len(data) != 1 or not data.keys() <= _WRAPPED.keys():
        raise Fault(f"expected an object with one of the keys {', '.join(_WRAPPED)}")
    [(key, value)] = data.items()
    return at(key, _WRAPPED[key].read, value, context)


_ATTRIBUTE_FORMS = [
    {"type": ["null", "boolean", "number", "string"]},
    {"type": "array", "items": reference("attribute")},
    *(_only(key, codec.schema) for key, codec in _WRAPPED.items()),
]
ATTRIBUTE = named(
    "attribute",
    "A value of an operator's attribute. A list is a tuple, and an object wraps what JSON lacks.",
    Codec(_write_attribute, _read_attribute, {"anyOf": _ATTRIBUTE_FORMS}),
)
ATTRIBUTES = Codec(
    lambda values, context: {key: at(key, ATTRIBUTE.write, value, context) for key, value in values.items()},
    lambda data, context: {
        key: at(key, ATTRIBUTE.read, value, context) for key, value in expect(data, dict, "an object").items()
    },
    {"type": "object", "additionalProperties": ATTRIBUTE.schema},
)


def write_data(snapshot: Snapshot) -> str:
    words = snapshot.array.reshape(-1).view(f"u{snapshot.array.itemsize}")
    return base64.b64encode(words.astype(words.dtype.newbyteorder("<"), copy=False).data).decode("ascii")


def read_data(text: str, dtype: DType, shape: Shape) -> Snapshot:
    sizes = [size for size in shape if isinstance(size, int)]
    if len(sizes) < len(shape):
        raise Fault(f"a constant's sizes must be integers; got {shape}", "type", "shape")
    try:
        words = np.frombuffer(binascii.a2b_base64(text, strict_mode=True), f"<u{dtype.itemsize}").reshape(sizes)
    except ValueError as fault:
        raise Fault(f"expected {math.prod(sizes) * dtype.itemsize} bytes in base64: {fault}", "data") from None
    if dtype == BOOL and words.max(initial=0) > 1:
        raise Fault("the byte of a bool must be 0 or 1", "data")
    return Snapshot(words.astype(words.dtype.newbyteorder("="), copy=False).view(dtype))
