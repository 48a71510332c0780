"""Runs an expanded graph one statement at a time, as docs/graphs.md describes it."""

import functools

import numpy as np

from sdfg.ir.expr import Apply, Constant, Expr, IndexValue, Read, identity
from sdfg.ir.functions import FUNCTIONS
from sdfg.ir.index import name_of, substitute
from sdfg.ir.nodes import ERRORS, Break, Check, For, IfElse, Let, Map, Tasklet, While, walk

from .buffers import too_large
from .outcomes import Discard, Outcome

MOST_STEPS = 12_000


class _Leave(BaseException):
    pass


def interpret(graph, arguments):
    """Writes to the arguments."""
    state = _Interpreter(graph, arguments)
    private = frozenset().union(*(statement.private for statement in graph.body))
    state.allocate(graph.containers.keys() - private - set(graph.arguments))
    try:
        state.run(graph.body)
    except tuple(ERRORS.values()) as error:
        return Outcome(error=type(error))
    results = [state.memory[name].reshape(state.shape(name)) for name in graph.results]
    return Outcome(results, [0] * len(results))


@functools.cache
def _code(index):
    """Python syntax, unless it holds the length of a pointer."""
    return None if "len(" in str(index) else compile(str(index), "index", "eval")


class _Interpreter:
    def __init__(self, graph, arguments):
        self.graph, self.steps = graph, 0
        self.memory = {name: arguments[name].reshape(-1) for name in graph.arguments}
        self.symbols = {name: arguments[name] for name in graph.symbol_names}
        self.symbols |= {name_of(graph.containers[name].length): len(array) for name, array in self.memory.items()}
        memlets = [memlet for statement in walk(graph.body) for memlet in statement.loads + statement.stores]
        self.starts = {memlet.container: memlet.combine or "add" for memlet in reversed(memlets)}

    def index(self, index):
        if isinstance(index, int):
            return index
        try:
            return eval(_code(index), {}, self.symbols)
        except (TypeError, ZeroDivisionError):
            return substitute(index, self.symbols)

    def shape(self, name):
        return [max(self.index(size), 0) for size in self.graph.containers[name].view.shape]

    def allocate(self, names):
        for name in names:
            start = identity(self.starts.get(name, "add"), self.graph.containers[name].dtype)
            self.memory[name] = np.full(self.shape(name), start.value).reshape(-1)

    def position(self, memlet):
        position = self.index(memlet.view.offset)
        for at, size, stride in zip(memlet.index, memlet.view.shape, memlet.view.strides, strict=True):
            at = int(self.value(at)) if isinstance(at, Expr) else self.index(at)
            if not 0 <= at < self.index(size):
                raise IndexError
            position += at * self.index(stride)
        if not 0 <= position < len(self.memory[memlet.container]):
            raise IndexError
        return position

    def value(self, node):
        match node:
            case Read():
                return self.memory[node.memlet.container][self.position(node.memlet)]
            case Constant():
                return node.value
            case IndexValue():
                return np.int64(self.index(node.index))
        assert isinstance(node, Apply)
        operands = [self.value(operand) for operand in node.operands]
        if node.function == "cast":
            if not np.isfinite(operands[0]):
                raise Discard
            return operands[0].astype(node.dtype)
        if node.function == "select":
            return operands[1] if operands[0] else operands[2]
        return FUNCTIONS[node.function].reference(*operands)

    def iterate(self, loop, ranges):
        if not ranges:
            self.allocate(self.starts.keys() & loop.locals)
            self.run(loop.body)
            return
        (name, values), *inner = ranges
        for self.symbols[name] in values:
            self.iterate(loop, inner)

    def run(self, body):
        self.steps += 1
        if self.steps > MOST_STEPS:
            raise Discard
        for statement in body:
            match statement:
                case Tasklet(output, value):
                    new, memory, at = self.value(value), self.memory[output.container], self.position(output)
                    memory[at] = FUNCTIONS[output.combine].reference(memory[at], new) if output.combine else new
                    if 1000 < abs(float(memory[at])) < np.inf and too_large(memory[at]):
                        raise Discard
                case Map(axes):
                    self.iterate(statement, [(name, range(self.index(extent))) for name, extent in axes])
                case For() | While():
                    self.loop(statement)
                case IfElse(condition, then, otherwise):
                    self.run(then if self.value(condition) else otherwise)
                case Let(name, value, inner):
                    self.symbols[name] = int(self.value(value))
                    self.run(inner)
                case Check(condition, error) if not self.value(condition):
                    raise ERRORS[error]
                case Break():
                    raise _Leave

    def loop(self, loop):
        try:
            if isinstance(loop, For):
                self.iterate(loop, [(loop.name, range(self.index(loop.start), self.index(loop.stop), loop.step))])
            while isinstance(loop, While) and self.value(loop.condition):
                self.iterate(loop, [])
        except _Leave:
            pass
