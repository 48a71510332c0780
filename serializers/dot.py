"""Pictures of graphs: DOT text, and what Graphviz draws of it.

A container is an oval for each time that it is written, a tasklet or library node a box, and a loop or branch a frame
around its body. An arrow is a memlet.
"""

import itertools
import os
import subprocess
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

from sdfg.errors import Error
from sdfg.ir.expr import Memlet
from sdfg.ir.graph import Graph, demand_graph
from sdfg.ir.index import format_name
from sdfg.ir.nodes import Block, Body, Compound, IfElse, LibraryNode, Loop, Map, Statement, Tasklet, walk
from sdfg.ir.printer import format_header, format_operator
from sdfg.ir.rewrite import MapMemlets
from sdfg.ir.threads import Grid
from sdfg.ir.types import View

FORMATS = ("svg", "png", "pdf")
LONGEST_LINE, MOST_LINES = 72, 12  # of a label
MOST_IN_NOTEBOOK = 300  # statements; a larger graph shows as text, since its layout would take long

_ROLES = {"argument": "#cfe5fb", "result": "#cdeed3", "transient": "#fde3c0", "constant": "#e5dcf7"}
_LOCAL = "#ffffff"
_MAP = {"fillcolor": "#4a7fc118", "color": "#2f62a3"}  # translucent, so that depth shows
_SEQUENTIAL = {"fillcolor": "#b5883018", "color": "#8f6512"}
_TITLE = {"shape": "plaintext", "style": "", "fontname": "Helvetica-Bold", "height": "0.2"}
_PREAMBLE = (
    'graph [fontname="Helvetica", fontsize=12, labelloc=t, ranksep=0.12, nodesep=0.3, newrank=true]',
    'node [fontname="Helvetica", fontsize=11, style=filled, color="#555555", height=0.3, margin="0.08,0.03"]',
    'edge [fontname="Helvetica", fontsize=10, color="#555555", fontcolor="#333333", arrowsize=0.6]',
)

Connections: TypeAlias = Sequence[tuple[str, Memlet]]  # each with its connector, if it has one
Frame: TypeAlias = "list[str | Frame]"  # its opening line, and then its lines and the frames inside it


def to_dot(graph: Graph) -> str:
    """The graph in Graphviz's DOT language. This needs no Graphviz."""
    demand_graph(graph)
    return _Drawing(graph).text()


def draw(graph: Graph, path: str | os.PathLike[str]) -> None:
    """Write a picture: .svg, .png or .pdf, which need Graphviz's program `dot`, or else .dot."""
    kind = Path(path).suffix.lower().removeprefix(".")
    if kind not in (*FORMATS, "dot"):
        raise ValueError(f"a picture's name must end in .{', .'.join(FORMATS)} or .dot; got {os.fspath(path)!r}")
    Path(path).write_bytes(to_dot(graph).encode() if kind == "dot" else render(graph, kind))


def render(graph: Graph, kind: str) -> bytes:
    try:
        finished = subprocess.run(["dot", f"-T{kind}"], input=to_dot(graph).encode(), capture_output=True)
    except FileNotFoundError:
        raise Error("drawing needs the program 'dot'. Install Graphviz, or write a .dot file") from None
    if finished.returncode:
        raise Error(f"Graphviz failed to draw the graph: {finished.stderr.decode(errors='replace').strip()}")
    return finished.stdout


def for_notebook(graph: Graph) -> str | None:
    """SVG, or None to have the notebook show the graph as text."""
    if sum(1 for _ in walk(graph.body)) > MOST_IN_NOTEBOOK:
        return None
    try:
        return render(graph, "svg").decode()
    except Error:
        return None


class _Drawing:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.numbers = itertools.count()
        self.outermost: Frame = []
        self.lines = self.outermost  # of the open frame
        self.title = ""  # the node that heads it
        self.homes: dict[str, Frame] = {}  # of the locals
        self.edges: list[str] = []
        self.latest: dict[str, list[str]] = {}  # the ovals that may hold a container's contents: several after a branch

    def text(self) -> str:
        self.body(self.graph.body)
        for name in self.graph.arguments + self.graph.results:  # also those that no statement touches
            self.contents(name)
        title = f"label={_quoted(format_name(self.graph.name))}"
        return "\n".join(_flat(["digraph {", *_PREAMBLE, title, *self.outermost, *self.edges], "")) + "\n"

    def body(self, body: Body) -> None:
        for statement in body:
            match statement:
                case Block():
                    self.body(statement.body)
                case IfElse():
                    self.branch(statement)
                case Compound():
                    self.compound(statement)
                case LibraryNode(operator, inputs, outputs):
                    self.box(statement, format_operator(operator), inputs, outputs, fillcolor="#e3e6ea", penwidth="1.6")
                case _:
                    inputs, outputs = (tuple(("", m) for m in side) for side in (statement.loads, statement.stores))
                    if isinstance(statement, Tasklet):
                        self.box(statement, _formula(statement), inputs, outputs, fillcolor="#fffbe3")
                    else:
                        self.box(statement, format_header(statement), inputs, outputs, fillcolor="#fbdcdc")

    def compound(self, statement: Compound) -> None:
        with self.frame(statement, format_header(statement), statement.loads):
            for name in statement.locals if isinstance(statement, Loop) else ():
                self.homes[name] = self.lines
                self.latest.pop(name, None)
            self.body(statement.children)

    def branch(self, branch: IfElse) -> None:
        with self.frame(branch, format_header(branch), branch.loads):
            before = dict(self.latest)
            self.body(branch.body)
        taken, self.latest = (
            self.latest,
            {n: ovals for n, ovals in self.latest.items() if n not in branch.writes} | before,
        )
        if branch.otherwise:
            with self.frame(branch, "else"):
                self.body(branch.otherwise)
        for name, ovals in taken.items():
            self.latest[name] = list(dict.fromkeys((*ovals, *self.latest.get(name, ()))))

    @contextmanager
    def frame(self, statement: Statement, title: str, loads: Iterable[Memlet] = ()) -> Iterator[None]:
        """Its title is a node, since arrows go around those, and a condition's memlets have somewhere to end."""
        colours = _MAP if isinstance(statement, Map | Grid) else _SEQUENTIAL
        style = _attributes(label="", style="rounded,filled", tooltip=_line_of(statement), **colours)
        outer, outer_title = self.lines, self.title
        self.lines = [f"subgraph cluster{next(self.numbers)} {{", f"graph {style}"]
        outer.append(self.lines)
        self.title = self.box(
            statement, title, [("", memlet) for memlet in loads], (), **_TITLE, fontcolor=colours["color"]
        )
        yield
        self.lines, self.title = outer, outer_title

    def box(self, statement: Statement, label: str, inputs: Connections, outputs: Connections, **style: str) -> str:
        box = self.node(self.lines, label=label, tooltip=_line_of(statement), **{"shape": "box", **style})
        if self.title:  # keeps the title just above the boxes, and lets frames inside lie where their own boxes do
            self.edge(self.title, box, style="invis", weight="0" if isinstance(statement, Compound) else "2")
        for connector, memlet in inputs:
            for oval in self.contents(memlet.container):
                self.edge(oval, box, label=_memlet(memlet, connector))
        for connector, memlet in outputs:
            earlier, oval = self.latest.get(memlet.container, ()), self.oval(memlet.container)
            if all(memlet.container != read.container for _, read in inputs):
                for old in earlier:  # what this write combines with, or leaves of them
                    self.edge(old, box, style="dashed")
            self.edge(box, oval, label=_memlet(memlet, connector))
            self.latest[memlet.container] = [oval]
        return box

    def contents(self, name: str) -> list[str]:
        if name not in self.latest:
            self.latest[name] = [self.oval(name)]
        return self.latest[name]

    def oval(self, name: str) -> str:
        container = self.graph.containers[name]
        return self.node(
            self.homes.get(name, self.outermost),
            label=f"{format_name(name)}: {container.type}",
            tooltip="local" if name in self.homes else container.role,
            fillcolor=_LOCAL if name in self.homes else _ROLES[container.role],
        )

    def node(self, lines: Frame, **attributes: str) -> str:
        name = f"n{next(self.numbers)}"
        lines.append(f"{name} {_attributes(**attributes)}")
        return name

    def edge(self, tail: str, head: str, **attributes: str) -> None:
        self.edges.append(f"{tail} -> {head} {_attributes(**attributes)}")


def _formula(tasklet: Tasklet) -> str:
    """Without the indices that its arrows make plain: those of containers that it touches at only one place."""
    places = Counter(memlet.container for memlet in {replace(m, combine=None) for m in tasklet.loads + tasklet.stores})
    once = (name for name, count in places.items() if count == 1)
    return str(MapMemlets(once, lambda memlet: replace(memlet, view=View(), index=())).statement(tasklet))


def _memlet(memlet: Memlet, connector: str) -> str:
    """The index or view, without the container's name."""
    text = str(memlet).removeprefix(format_name(memlet.container))
    parts = (connector and format_name(connector), text, memlet.combine and f"({memlet.combine})")
    return "".join(f" {part}" for part in parts if part)


def _line_of(statement: Statement) -> str:
    return str(statement.source or "no source line")


def _attributes(**attributes: str) -> str:
    return f"[{', '.join(f'{name}={_quoted(value)}' for name, value in attributes.items())}]"


def _quoted(text: str) -> str:
    """A DOT string that shows as this very text. Graphviz gives meanings to backslashes and to HTML's entities."""
    lines = [line if len(line) <= LONGEST_LINE else line[: LONGEST_LINE - 3] + "..." for line in text.split("\n")]
    if len(lines) > MOST_LINES:
        lines[MOST_LINES - 2 : -1] = ["..."]
    printable = ("".join(c if c.isprintable() else repr(c)[1:-1] for c in line) for line in lines)
    escaped = [line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in printable]
    return '"' + (escaped[0] if len(escaped) == 1 else "".join(f"{line}\\l" for line in escaped)) + '"'


def _flat(frame: Frame, indent: str) -> Iterator[str]:
    yield f"{indent}{frame[0]}"
    for line in frame[1:]:
        yield from _flat(line, indent + "  ") if isinstance(line, list) else (f"{indent}  {line}",)
    yield indent + "}"
