"""The file format, as tables. Files must stay readable: add kinds and optional keys, and never change a meaning."""

from typing import Any, get_args

from sdfg import library
from sdfg.ir.expr import Apply, Constant, Expr, IndexValue, Memlet, Read, index_value, read
from sdfg.ir.functions import COMBINERS
from sdfg.ir.graph import Container, Graph, Requirement, Role
from sdfg.ir.nodes import (
    ERRORS,
    Axis,
    Block,
    Break,
    Check,
    For,
    IfElse,
    Let,
    LibraryNode,
    Map,
    Schedule,
    Statement,
    Tasklet,
    While,
)
from sdfg.ir.threads import ATOMICS, Atomic, Barrier, Discard, Grid, Print
from sdfg.ir.types import Array, Pointer, Scalar, Shape, Type, View, row_major
from sdfg.serializers.codecs import (
    BOOLEAN,
    DEFINITIONS,
    INTEGER,
    TEXT,
    Codec,
    Context,
    Fault,
    Json,
    Optional,
    Schema,
    expect,
    named,
    one_of,
    quote,
    record,
    reference,
    sequence,
    tagged,
)
from sdfg.serializers.values import (
    ATTRIBUTES,
    DTYPE,
    INDEX,
    SHAPE,
    SOURCE,
    read_data,
    read_number,
    write_data,
    write_number,
)
from sdfg.validation.declarations import check_container

FORMAT = "sdfg"
VERSION = 1

# Containers


def _layout(view: View) -> dict[str, Any]:
    return {"shape": view.shape, "strides": None if view.strides == row_major(view.shape) else view.strides}


_STRIDES = Optional(sequence(INDEX), None)
_ARRAY = record(
    Array, lambda array: {"dtype": array.dtype, **_layout(array.view)}, dtype=DTYPE, shape=SHAPE, strides=_STRIDES
)
TYPES = {
    "scalar": (Scalar, record(Scalar, dtype=DTYPE)),
    "pointer": (Pointer, record(lambda dtype: Pointer(dtype), dtype=DTYPE)),
    "array": (Array, _ARRAY),
}


def _container(name: str, role: Role, type: Type, data: str | None) -> Container:
    value = None if data is None else read_data(data, type.dtype, Container(name, type).view.shape)
    container = Container(name, type, role, value)
    check_container(container)
    return container


_CONTAINER = record(
    _container,
    lambda container: {**vars(container), "data": container.value and write_data(container.value)},
    name=TEXT,
    role=one_of(get_args(Role)),
    type=named("type", "Strides count elements, and are row-major by default.", tagged("type", TYPES)),
    data=Optional(TEXT._replace(schema={"type": "string", "contentEncoding": "base64"}), None),
)
CONTAINER = named("container", "Only a constant has data: the little-endian bytes of its elements.", _CONTAINER)

# Expressions: a statement lists their nodes as its "steps", operands first, and refers to them by position.


def _step_at(data: Json, context: Context) -> Expr:
    if not 0 <= expect(data, int, "the number of a step") < len(context.steps):
        raise Fault(
            f"expected the number of an earlier step, of which there are {len(context.steps)}; got {quote(data)}"
        )
    return context.steps[data]


EXPRESSION = named(
    "expression",
    "The position of one of the statement's steps, counted from 0.",
    Codec(lambda value, context: context.numbers[value], _step_at, {"type": "integer", "minimum": 0}),
)

_INDIRECT = record(lambda step: step, lambda value: {"step": value}, step=EXPRESSION)
_SUBSCRIPT = Codec(
    lambda value, context: (_INDIRECT if isinstance(value, Expr) else INDEX).write(value, context),
    lambda data, context: (_INDIRECT if isinstance(data, dict) and "step" in data else INDEX).read(data, context),
    {"anyOf": [INDEX.schema, _INDIRECT.schema]},
)


def _memlet(shape: Shape, strides: Shape | None, offset: Any, index: Any = None, **others: Any) -> Memlet:
    view = View(shape, row_major(shape) if strides is None else strides, offset)
    if len(view.strides) != len(shape) or (index is not None and len(index) != len(shape)):
        raise Fault(f"expected a stride and an index for each of the {len(shape)} axes")
    return Memlet(view=view, index=index, **others)


def _memlet_parts(memlet: Memlet) -> dict[str, Any]:
    return {**vars(memlet), **_layout(memlet.view), "offset": memlet.view.offset}


_VIEW: dict[str, Codec | Optional] = {
    "container": TEXT,
    "dtype": DTYPE,
    "shape": Optional(SHAPE, ()),
    "strides": _STRIDES,
    "offset": Optional(INDEX, 0),
}
_ELEMENT = {**_VIEW, "index": Optional(sequence(_SUBSCRIPT), ())}
_COMBINE = Optional(one_of(COMBINERS), None)

CONNECTION = named(
    "connection",
    "A memlet on a library node's connector. It covers a whole view.",
    record(
        lambda connector, **parts: (connector, _memlet(**parts)),
        lambda pair: {"connector": pair[0], **_memlet_parts(pair[1])},
        connector=TEXT,
        **_VIEW,
        combine=_COMBINE,
    ),
)

_NUMBER = Codec(lambda value, _: value, lambda data, _: data, {"type": ["number", "boolean", "string"]})
_CONSTANT = record(
    read_number, lambda node: {"dtype": node.dtype, "value": write_number(node)}, dtype=DTYPE, value=_NUMBER
)
_APPLY = record(
    lambda function, dtype, operands: Apply(dtype, function, operands),
    function=TEXT,
    dtype=DTYPE,
    operands=sequence(EXPRESSION),
)
STEPS = {
    "constant": (Constant, _CONSTANT),
    "index": (IndexValue, record(index_value, index=INDEX)),
    "read": (Read, record(lambda **parts: read(_memlet(**parts)), lambda node: _memlet_parts(node.memlet), **_ELEMENT)),
    "apply": (Apply, _APPLY),
}
_STEP = named("step", "One node of an expression.", tagged("step", STEPS))


def _write_step(node: Expr, context: Context) -> Json:
    context.numbers[node] = len(context.numbers)
    return _STEP.write(node, context)


def _read_step(data: Json, context: Context) -> None:
    context.steps.append(_STEP.read(data, context))


_STEP_LIST = sequence(Codec(_write_step, _read_step, _STEP.schema))

# Statements


def _write_statement(statement: Statement, context: Context) -> Json:
    context.numbers = {}
    with context.deeper("statements"):
        return _STATEMENT.write(statement, context)


def _read_statement(data: Json, context: Context) -> Any:
    context.steps = []
    with context.deeper("statements"):
        return _STATEMENT.read(data, context)


BODY = sequence(Codec(_write_statement, _read_statement, reference("statement")))


def _plain(cls: type[Statement], **fields: Codec | Optional) -> tuple[type, Codec]:
    return cls, record(cls, source=Optional(SOURCE, None), **fields)


def _evaluating(cls: type[Statement], **fields: Codec | Optional) -> tuple[type, Codec]:
    """A statement with expressions. They must come before its bodies, whose statements have steps of their own."""

    def parts(statement: Statement) -> dict[str, Any]:
        steps = dict.fromkeys(node for expression in statement.expressions for node in expression.nodes())
        return {**vars(statement), "steps": steps}

    return cls, record(
        lambda steps, **rest: cls(**rest), parts, source=Optional(SOURCE, None), steps=_STEP_LIST, **fields
    )


def _library_node(operator: str, attributes: dict[str, Any], program: Graph | None, **rest: Any) -> LibraryNode:
    return LibraryNode(library.create(operator, attributes | ({"program": program} if program else {})), **rest)


def _library_node_parts(node: LibraryNode) -> dict[str, Any]:
    assert isinstance(node.operator, library.Operator)
    attributes = node.operator.attributes
    program = attributes.pop("program") if isinstance(node.operator, library.Kernel) else None
    return {**vars(node), "operator": node.operator.saved_name, "attributes": attributes, "program": program}


_PROGRAM = record(
    lambda name, containers, body: Graph(name, containers, body),
    lambda graph: {**vars(graph), "containers": graph.declarations},
    name=TEXT,
    containers=sequence(CONTAINER),
    body=BODY,
)


_LIBRARY_NODE = record(
    _library_node,
    _library_node_parts,
    source=Optional(SOURCE, None),
    operator=TEXT,
    attributes=ATTRIBUTES,
    inputs=sequence(CONNECTION),
    outputs=sequence(CONNECTION),
    program=Optional(_PROGRAM, None),  # of a work-item kernel
)
_OUTPUT = record(_memlet, _memlet_parts, **_ELEMENT, combine=_COMBINE)
_TARGET = record(_memlet, _memlet_parts, **_ELEMENT, combine=one_of(ATOMICS))
_LOCALS = Optional(sequence(TEXT), ())
_AXES = sequence(record(Axis, name=TEXT, extent=INDEX))
_FLAG = Optional(BOOLEAN, False)
_TILE = record(
    lambda axis, size: (axis, size), lambda tile: {"axis": tile[0], "size": tile[1]}, axis=TEXT, size=INTEGER
)
_AXIS = Optional(TEXT, None)
_SCHEDULE = Optional(record(Schedule, tiles=Optional(sequence(_TILE), ()), threads=_AXIS, lanes=_AXIS), None)

STATEMENTS = {
    "block": _plain(Block, body=BODY),
    "library_node": (LibraryNode, _LIBRARY_NODE),
    "tasklet": _evaluating(Tasklet, value=EXPRESSION, output=_OUTPUT, inlined=Optional(sequence(SOURCE), ())),
    "map": _plain(Map, axes=_AXES, locals=_LOCALS, schedule=_SCHEDULE, independent=_FLAG, body=BODY),
    "for": _plain(For, name=TEXT, start=INDEX, stop=INDEX, step=INTEGER, locals=_LOCALS, body=BODY),
    "while": _evaluating(While, condition=EXPRESSION, locals=_LOCALS, body=BODY),
    "if": _evaluating(IfElse, condition=EXPRESSION, body=BODY, otherwise=Optional(BODY, ())),
    "let": _evaluating(Let, name=TEXT, value=EXPRESSION, body=BODY),
    "break": _plain(Break),
    "check": _evaluating(
        Check, condition=EXPRESSION, error=one_of(ERRORS), message=TEXT, bounds=Optional(sequence(EXPRESSION), ())
    ),
    "grid": _plain(Grid, axes=_AXES, threads=_AXES, locals=_LOCALS, shared=_LOCALS, volatile=_LOCALS, body=BODY),
    "barrier": _plain(Barrier, everything=_FLAG),
    "atomic": _evaluating(Atomic, target=_TARGET, operands=sequence(EXPRESSION), old=_OUTPUT),
    "print": _evaluating(Print, texts=sequence(TEXT), values=sequence(EXPRESSION)),
    "discard": _plain(Discard, container=TEXT),
}
_STATEMENT = named("statement", "Statements run in order.", tagged("statement", STATEMENTS))

# The whole file


def _graph(
    name: str, containers: Any, body: Any, requirements: Any, disjoint: bool, symbols: Any, **header: Any
) -> Any:
    return Graph(name, containers, body, requirements, disjoint), symbols


def _graph_parts(graph: Graph) -> dict[str, Any]:
    header = {"format": FORMAT, "version": VERSION}
    return {**vars(graph), **header, "symbols": graph.symbol_names, "containers": graph.declarations}


# Reads as the graph, and the symbols that the file declares.
GRAPH = record(
    _graph,
    _graph_parts,
    format=one_of((FORMAT,)),
    version=INTEGER._replace(schema={"type": "integer", "minimum": 1, "maximum": VERSION}),
    name=TEXT,
    symbols=sequence(TEXT),
    containers=sequence(CONTAINER),
    requirements=Optional(sequence(record(Requirement, margin=INDEX, message=TEXT)), ()),
    disjoint=_FLAG,
    body=BODY,
)


def schema() -> Schema:
    """The JSON Schema of the format, which is published as schema.json."""
    header = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": f"An sdfg graph, version {VERSION}"}
    return {**header, **GRAPH.schema, "$defs": DEFINITIONS}
