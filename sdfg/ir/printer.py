"""The printed form of graphs, statements and expressions: Python-like text for people, never read back.

    graph add(a: float32*, b: float32*, y: float32*):
        symbols M, N
        map i in 0:M, j in 0:N:
            y[i*N + j] = a[i*N + j] + b[i*N + j]

A subexpression that is used twice, or nested too deeply to read, gets a line of its own (`%0 = ...`).
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from sdfg.ir.expr import Apply, Constant, Expr, IndexValue, Memlet, Read
from sdfg.ir.graph import Container, Graph
from sdfg.ir.index import Index, format_name, name_of
from sdfg.ir.nodes import (
    Axis,
    Block,
    Body,
    Break,
    Check,
    For,
    IfElse,
    Let,
    LibraryNode,
    Loop,
    Map,
    Operation,
    Schedule,
    Statement,
    Tasklet,
    While,
)
from sdfg.ir.threads import Atomic, Barrier, Discard, Grid, Print
from sdfg.ir.types import View

INDENT = "    "
LONGEST_OPERAND = 100  # characters

# Python's own binding strengths.
_COMPARISON, _SUM, _PRODUCT, _UNARY, _ATOM = 0, 5, 6, 7, 8
_INFIX = {
    "eq": ("==", _COMPARISON),
    "ne": ("!=", _COMPARISON),
    "lt": ("<", _COMPARISON),
    "le": ("<=", _COMPARISON),
    "gt": (">", _COMPARISON),
    "ge": (">=", _COMPARISON),
    "or": ("|", 1),
    "xor": ("^", 2),
    "and": ("&", 3),
    "shift_left": ("<<", 4),
    "shift_right": (">>", 4),
    "add": ("+", _SUM),
    "sub": ("-", _SUM),
    "mul": ("*", _PRODUCT),
    "div": ("/", _PRODUCT),
    "floordiv": ("//", _PRODUCT),
    "mod": ("%", _PRODUCT),
}
_CONVERSIONS = {"cast": "{}", "bitcast": "bitcast<{}>"}
_PREFIX = {"neg": "-", "not": "~"}


class _Text(NamedTuple):
    text: str
    strength: int = _ATOM

    def at_least(self, strength: int) -> str:
        return self.text if self.strength >= strength else f"({self.text})"


def _index(index: Index) -> _Text:
    return _Text(str(index), _ATOM if isinstance(index, int) or name_of(index) else _SUM)


class _Expressions:
    """The text of some expressions, and the `definitions` that must stand before it."""

    def __init__(self, roots: Iterable[Expr]) -> None:
        self.definitions: list[str] = []
        self._texts: dict[Expr, _Text] = {}
        nodes = dict.fromkeys(node for root in roots for node in root.nodes())
        uses = Counter(child for node in nodes for child in node.children)
        for node in nodes:
            text = self._format(node)
            if node.children and uses[node] and (uses[node] > 1 or len(text.text) > LONGEST_OPERAND):
                name = f"%{len(self.definitions)}"
                self.definitions.append(f"{name} = {text.text}")
                text = _Text(name)
            self._texts[node] = text

    def __getitem__(self, expression: Expr) -> str:
        return self._texts[expression].text

    def memlet(self, memlet: Memlet) -> str:
        name = format_name(memlet.container)
        if memlet.index is None:
            return name + _view(memlet.view)
        if memlet.view == View():
            return name
        terms = [str(memlet.linear)] if memlet.linear != 0 or not memlet.indirections else []
        for at, stride in zip(memlet.index, memlet.view.strides, strict=True):
            if isinstance(at, Expr):
                scale = "" if stride == 1 else f"*{_index(stride).at_least(_ATOM)}"
                terms.append(self._texts[at].at_least(_PRODUCT) + scale)
        return f"{name}[{' + '.join(terms)}]"

    def _format(self, node: Expr) -> _Text:
        operands = [self._texts[child] for child in node.children]
        match node:
            case Constant():
                return _Text(str(node.value))
            case IndexValue(index=index):
                return _index(index)
            case Read(memlet=memlet):
                return _Text(self.memlet(memlet))
            case Apply(function=function) if function in _INFIX and len(operands) == 2:
                sign, strength = _INFIX[function]
                left = operands[0].at_least(max(strength, _COMPARISON + 1))
                return _Text(f"{left} {sign} {operands[1].at_least(strength + 1)}", strength)
            case Apply(function=function) if function in _PREFIX:
                return _Text(_PREFIX[function] + operands[0].at_least(_ATOM), _UNARY)
            case Apply(function=function):
                name = _CONVERSIONS[function].format(node.dtype.name) if function in _CONVERSIONS else function
            case _:
                # Code generation adds leaves of its own.
                fields = (str(getattr(node, field)) for field in node.__dataclass_fields__ if field != "dtype")
                name = type(node).__name__ + ("" if operands else f"<{', '.join(fields)}>")
        return _Text(f"{name}({', '.join(operand.text for operand in operands)})")


def _view(view: View) -> str:
    parts = [f"0:{size}" for size in view.shape]
    if view.strides != View.dense(view.shape).strides:
        parts.append(f"strides={view.strides}")
    if view.offset != 0:
        parts.append(f"offset={view.offset}")
    return f"[{', '.join(parts)}]" if parts else ""


def format_expression(expression: Expr) -> str:
    texts = _Expressions((expression,))
    return "; ".join((*texts.definitions, texts[expression]))


def format_memlet(memlet: Memlet) -> str:
    texts = _Expressions(memlet.indirections)
    return "; ".join((*texts.definitions, texts.memlet(memlet)))


def format_operator(operator: Operation) -> str:
    plain = ((name, value) for name, value in operator.attributes.items() if not isinstance(value, Graph))
    attributes = ", ".join(f"{name}={value!r}" for name, value in plain)
    return f"{format_name(operator.name)}({attributes})"


def format_schedule(schedule: Schedule) -> str:
    parts = [f"tile {format_name(name)} by {size}" for name, size in schedule.tiles]
    roles = (("threads", schedule.threads), ("lanes", schedule.lanes))
    parts += (f"{role} {format_name(name)}" for role, name in roles if name is not None)
    return "; ".join(parts) or "in order"


def _axes(axes: Iterable[Axis]) -> str:
    return ", ".join(f"{format_name(name)} in 0:{extent}" for name, extent in axes)


def _assignment(output: Memlet) -> str:
    if output.combine is None:
        return "="
    return f"{_INFIX.get(output.combine, (output.combine,))[0]}="


def _header(statement: Statement, texts: _Expressions) -> str:
    match statement:
        case Tasklet(output, value):
            return f"{texts.memlet(output)} {_assignment(output)} {texts[value]}"
        case LibraryNode(operator, inputs, outputs):
            sources, targets = (
                ", ".join(f"{format_name(name)}: {texts.memlet(memlet)}" for name, memlet in side)
                for side in (inputs, outputs)
            )
            return f"{format_operator(operator)} {{{sources}}} -> {{{targets}}}"
        case Map(axes, schedule=schedule):
            steering = "" if schedule is None else f" [{format_schedule(schedule)}]"
            return f"{'independent ' * statement.independent}map {_axes(axes)}{steering}:"
        case Grid(axes, threads):
            return f"grid {_axes(axes)}{f' with threads {_axes(threads)}' if threads else ''}:"
        case Barrier(everything):
            return "global barrier" if everything else "barrier"
        case Atomic(target, operands, old):
            arguments = ", ".join((texts.memlet(target), *(texts[operand] for operand in operands)))
            return f"{texts.memlet(old)} = atomic_{target.combine}({arguments})"
        case Print((first, *rest), values):
            pairs = (f", {texts[value]}, {text!r}" for value, text in zip(values, rest, strict=True))
            return f"print({first!r}{''.join(pairs)})"
        case Discard(container):
            return f"discard {format_name(container)}"
        case For(name, start, stop, step):
            bounds = f"{start}:{stop}" if step == 1 else f"{start}:{stop}:{step}"
            return f"{type(statement).__name__.lower()} {format_name(name)} in {bounds}:"
        case While(condition):
            return f"while {texts[condition]}:"
        case IfElse(condition):
            return f"if {texts[condition]}:"
        case Let(name, value):
            return f"let {format_name(name)} = {texts[value]}:"
        case Check(condition, error, message):
            return f"check {texts[condition]} else {error}({message!r})"
        case Break():
            return "break"
        case Block():
            return "block:"
    return type(statement).__name__ + (":" if statement.children else "")


def format_header(statement: Statement) -> str:
    """The statement in one line, without its body."""
    return _header(statement, _Expressions(statement.expressions)).removesuffix(":")


def _declaration(container: Container) -> str:
    return f"{format_name(container.name)}: {container.type}"


class _Printer:
    def __init__(self, containers: Iterable[Container] = ()) -> None:
        self.declarations = {container.name: _declaration(container) for container in containers}

    def statement(self, statement: Statement, indent: str) -> Iterator[str]:
        if isinstance(statement, Block) and len(statement.body) == 1:
            yield from self.statement(statement.body[0], indent)
            return
        texts = _Expressions(statement.expressions)
        yield from (indent + line for line in (*texts.definitions, _header(statement, texts)))
        inner = indent + INDENT
        for name in statement.locals if isinstance(statement, Loop) else ():
            classes = "".join(f"{word} " for word in ("volatile", "shared") if name in getattr(statement, word, ()))
            yield f"{inner}{classes}local {self.declarations.get(name, format_name(name))}"
        for held in statement.operator.attributes.values() if isinstance(statement, LibraryNode) else ():
            yield from (inner + line for line in (format_graph(held).split("\n") if isinstance(held, Graph) else ()))
        if isinstance(statement, IfElse) and statement.otherwise:
            yield from self.body(statement.body, inner)
            yield indent + "else:"
            yield from self.body(statement.otherwise, inner)
        else:
            yield from self.body(statement.children, inner)

    def body(self, body: Body, indent: str) -> Iterator[str]:
        for statement in body:
            yield from self.statement(statement, indent)


def format_statement(statement: Statement) -> str:
    return "\n".join(_Printer().statement(statement, ""))


def format_signature(graph: Graph) -> str:
    arguments, results = (
        ", ".join(_declaration(graph.containers[name]) for name in names) for names in (graph.arguments, graph.results)
    )
    return f"{format_name(graph.name)}({arguments}){f' -> ({results})' if results else ''}"


def format_graph(graph: Graph) -> str:
    hidden = {*graph.arguments, *graph.results}
    hidden.update(name for node in graph.walk() if isinstance(node, Loop) for name in node.locals)
    preamble = [
        *([f"symbols {', '.join(map(format_name, graph.symbol_names))}"] if graph.symbol_names else []),
        *(f"require {margin} >= 0" for margin, _ in graph.requirements),
        *(f"{each.role} {_declaration(each)}" for each in graph.declarations if each.name not in hidden),
    ]
    title = f"graph {format_signature(graph)}:"
    body = _Printer(graph.declarations).body(graph.body, INDENT)
    return "\n".join((title, *(INDENT + line for line in preamble), *body))
