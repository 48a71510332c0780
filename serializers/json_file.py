"""Graphs to and from JSON text and files. Reading evaluates nothing, and validates all that it reads."""

import itertools
import json
import os
import shutil
import uuid
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

from sdfg.errors import GraphError
from sdfg.ir.graph import Graph, demand_graph
from sdfg.ir.nodes import Statement
from sdfg.serializers.codecs import MAX_NESTING, Context, Fault, Json, quote
from sdfg.serializers.layout import FORMAT, GRAPH, VERSION
from sdfg.validation import validate
from sdfg.validation.statements import StatementError

MAX_BYTES = 4 * 2**30
LINE_WIDTH = 120


def dumps(graph: Graph, *, sources: bool = True) -> str:
    """The graph as JSON, in ASCII. `sources=False` leaves out the paths and lines of the code that made it."""
    return "".join(_text(graph, sources))


def save(graph: Graph, path: str | os.PathLike[str], *, sources: bool = True) -> None:
    """Write what `dumps` gives. The file appears whole or not at all, and a failure leaves an older one as it was."""
    pieces = _text(graph, sources)
    if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device must not be replaced
        Path(path).write_text("".join(pieces), "ascii")
        return
    target = Path(path).resolve()
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("x", encoding="ascii", newline="") as file:
            if target.exists():
                shutil.copymode(target, partial)
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as fault:
        raise OSError(fault.errno, fault.strerror or str(fault), os.fspath(path)) from None
    finally:
        partial.unlink(missing_ok=True)


def _text(graph: Graph, sources: bool) -> list[str]:
    demand_graph(graph)
    try:
        pieces = [*_pieces(GRAPH.write(graph, Context(sources)), "\n"), "\n"]
    except Fault as fault:
        raise fault.error() from None
    _check_size(sum(map(len, pieces)))
    return pieces


def _pieces(data: Json, newline: str) -> Iterator[str]:
    """As `json.dumps` with an indent, except that what fits on a line stays on one."""
    if not isinstance(data, dict | list) or not data or _room(data, LINE_WIDTH - len(newline)) >= 0:
        yield json.dumps(data)
        return
    opening, closing = "{}" if isinstance(data, dict) else "[]"
    parts = [(f"{json.dumps(key)}: ", data[key]) for key in data] if isinstance(data, dict) else [("", x) for x in data]
    for label, part in parts:
        yield f"{opening}{newline}  {label}"
        yield from _pieces(part, newline + "  ")
        opening = ","
    yield newline + closing


def _room(data: Json, width: int) -> int:
    """About how much of the width is left after the data. Stops counting once none is."""
    if not isinstance(data, dict | list):
        return width - len(str(data)) - len('"", ')
    for part in itertools.chain(*data.items()) if isinstance(data, dict) else data:
        if width < 0:
            break
        width = _room(part, width)
    return width - len("[]")


def load(path: str | os.PathLike[str]) -> Graph:
    """The graph in a file that `save` wrote."""
    try:
        _check_size(os.stat(path).st_size)
        return _read(parse(Path(path).read_bytes()))
    except GraphError as error:
        advice = "\nFor an ONNX model, use sdfg.from_onnx" if Path(path).suffix.lower() == ".onnx" else ""
        raise GraphError(f"{os.fspath(path)}: {error}{advice}") from error.__cause__


def loads(text: str | bytes) -> Graph:
    """The graph in a text that `dumps` gave."""
    if not isinstance(text, str | bytes | bytearray):
        raise TypeError(f"expected JSON as str or bytes; got {type(text).__name__}. For a file, use sdfg.load")
    _check_size(len(text))
    return _read(parse(text.removeprefix("\N{BYTE ORDER MARK}") if isinstance(text, str) else text))


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise GraphError(
            f"a saved graph may take at most {MAX_BYTES} bytes; got {size}. Pass large arrays as arguments"
        )


def parse(text: str | bytes) -> Json:
    try:
        return json.loads(text, object_pairs_hook=_object, parse_constant=_refuse)
    except json.JSONDecodeError as fault:
        cut = " The text ends too soon: is it truncated?" if _ends_too_soon(fault) else ""
        raise GraphError(f"line {fault.lineno}, column {fault.colno}: not valid JSON ({fault.msg}).{cut}") from None
    except ValueError as fault:
        raise GraphError(f"not valid JSON: {fault}") from None
    except RecursionError:
        raise GraphError(f"the JSON nests too deeply; statements may nest at most {MAX_NESTING} deep") from None


def _ends_too_soon(fault: json.JSONDecodeError) -> bool:
    rest = fault.doc[fault.pos :].strip()
    return fault.msg.startswith("Unterminated") or (len(rest) <= len("false") and not rest.endswith(("]", "}")))


def _object(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    data = dict(pairs)
    if len(data) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"an object has the key {quote(key)} twice")
    return data


def _refuse(word: str) -> NoReturn:
    raise ValueError(f"{word} is not a JSON number")


def _read(data: Json) -> Graph:
    try:
        _check_header(data)
        graph, declared = GRAPH.read(data, Context())
        try:
            validate(graph)
        except StatementError as error:
            raise Fault(error, *_path_to(error.statement, {"body": graph.body})) from error.__cause__
        for name in sorted(set(graph.symbol_names).difference(declared)):
            raise Fault(f"the symbol {name!r} is used, but undeclared. Add it to this list", "symbols")
    except Fault as fault:
        raise fault.error() from fault.__cause__
    assert isinstance(graph, Graph)
    return graph


def _check_header(data: Json) -> None:
    """Before all else, since a newer version may differ in anything."""
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise Fault(f'this is not a saved graph: expected an object with "format": "{FORMAT}"')
    version = data.get("version")
    if type(version) is not int or version < 1:
        raise Fault(f"expected a version from 1 to {VERSION}; got {quote(version)}", "version")
    if version > VERSION:
        raise Fault(f"the version {quote(version)} is newer than this sdfg reads ({VERSION}). Upgrade sdfg", "version")


def _path_to(wanted: Statement, fields: dict[str, Any]) -> tuple[str | int, ...]:
    for key in ("body", "otherwise"):
        for position, statement in enumerate(fields.get(key, ())):
            inner = () if statement is wanted else _path_to(wanted, vars(statement))
            if statement is wanted or inner:
                return (key, position, *inner)
    return ()
