"""Random graphs of maps, loops, branches and tasklets, for which `interpreter` is the reference."""

import dataclasses
import math

import numpy as np

import sdfg
from sdfg.ir import expr
from sdfg.ir.expr import Memlet, index_value, read
from sdfg.ir.graph import Container, Graph
from sdfg.ir.index import maximum, minimum, product, substitute, symbol
from sdfg.ir.nodes import Axis, Break, Check, For, IfElse, Let, Map, Tasklet, While
from sdfg.ir.types import INT64, Array, Pointer, Scalar, View, to_dtype
from sdfg.validation import validate

from .buffers import guarded, small_values
from .interpreter import interpret
from .outcomes import SYMBOLS, Discard

SIZES = tuple(map(symbol, SYMBOLS[:3]))
MOST_STEPS = 6_000


@dataclasses.dataclass(frozen=True)
class LoopProgram:
    whole: Graph
    lengths: dict  # of the pointers

    front, overlapping, takes_any_sizes = "loops", False, True

    def __str__(self):
        return str(self.whole)

    def may_refuse(self, message):
        """A view must fit as a whole."""
        return "too short" in message and self.has_shifted_views

    @property
    def has_shifted_views(self):
        return any(isinstance(part, Memlet) and part.view.offset for part in self.whole.walk())

    def compiled(self, sizes):
        return sdfg.compile(self.whole)

    def arguments(self, sizes, seed, place=guarded):
        random, values = np.random.default_rng(seed), {}
        for name in self.whole.arguments:
            container = self.whole.containers[name]
            shape = [substitute(size, sizes) for size in self.lengths.get(name, container.view.shape)]
            values[name] = place(small_values(random, shape, container.dtype), random.random() < 0.7)
        return values | {name: sizes[name] for name in self.whole.symbol_names}

    def expected(self, arguments, sizes):
        if _steps(self.whole.body, sizes) > MOST_STEPS:
            raise Discard
        return interpret(self.whole, arguments)

    def smaller(self):
        for body in _smaller(self.whole.body):
            graph = _finished(self.whole.declarations, body)
            if graph is not None:
                yield dataclasses.replace(self, whole=graph)


def _steps(body, sizes):
    """About how many statements run, if each loop with an unknown length takes the longest of the sizes."""

    def count(extent):
        value = substitute(extent, sizes)
        return abs(value) if isinstance(value, int) else max(sizes.values())

    def turns(statement):
        if isinstance(statement, For):
            return count(statement.stop - statement.start)
        return math.prod(map(count, statement.indices))

    return sum(1 + turns(statement) * _steps(statement.children, sizes) for statement in body)


def _smaller(body):
    for at, statement in enumerate(body):
        yield body[:at] + body[at + 1 :]
        for simpler in _simpler(statement):
            yield (*body[:at], simpler, *body[at + 1 :])


def _simpler(statement):
    if isinstance(statement, Tasklet):
        parts = (node for node in statement.value.children if node.dtype == statement.value.dtype)
        yield from (dataclasses.replace(statement, value=part) for part in parts)
    for side in {"body", "otherwise"} & vars(statement).keys():
        yield from (dataclasses.replace(statement, **{side: body}) for body in _smaller(vars(statement)[side]))


def _finished(containers, body):
    used = frozenset().union(*(statement.touches | statement.private for statement in body))
    graph = Graph("f", tuple(container for container in containers if container.name in used), body)
    try:
        validate(graph)
    except sdfg.GraphError:
        return None
    return graph


class Writer:
    """`loops` holds each open loop's symbol with the size that it stays below."""

    def __init__(self, random):
        self.random, self.chance = random, lambda probability: random.random() < probability
        self.dtype = to_dtype(random.choice(("int32", "int32", "float32", "float32", "float64", "int64", "int8")))
        self.wild = random.choice((0, 0, 0.03, 0.1))  # the chance of an index that may be out of range
        self.containers, self.lengths, self.views, self.written = [], {}, {}, []
        self.loops, self.count = [], 0
        # Inside `kernel`: what may not be written, the indices that some axes must have, and the reductions.
        self.frozen, self.pins, self.totals = set(self.views), {}, {}
        for _ in range(random.randint(2, 4)):
            self.written.append(self.declare("argument", self.shape()))
        for _ in range(random.randint(1, 3)):
            self.declare(random.choice(("result", "transient", "transient")), self.shape())

    def fresh(self, stem):
        self.count += 1
        return f"{stem}{self.count}"

    def size(self):
        return self.random.choice((*SIZES, *SIZES[:2] * 3, 1, 3, 20))

    def shape(self):
        return tuple(self.size() for _ in range(self.random.choice((0, 1, 1, 1, 2, 2, 2, 2, 3))))

    def declare(self, role, shape):
        name, type = self.fresh(role[0]), Array(self.dtype, shape) if shape else Scalar(self.dtype)
        if role == "argument" and shape and self.chance(0.2):
            type, self.lengths[name] = Pointer(self.dtype), (product(shape),)
        self.containers.append(Container(name, type, role))
        self.views[name] = View.dense(shape)
        return name

    def index(self, size):
        choice = self.random.choice
        fitting = [at for at, limit in self.loops if limit == size]
        one, other = (choice([at for at, _ in self.loops] or [0]) for _ in range(2))
        if self.chance(self.wild):
            return choice((one, one + 1, one - 1, one + other, 2 * one, one * other, size - one))
        if fitting and self.chance(0.75):
            return choice(fitting)
        if fitting and self.chance(0.8):
            at = choice(fitting)
            return choice((size - 1 - at, at // 2, (at + 1) % size, maximum(at - 1, 0), minimum(at + 1, size - 1)))
        if self.chance(0.2):
            return expr.apply("mod", expr.cast(self.load(), INT64), index_value(size))
        return choice((0, size - 1, one % size, (one + 2 * other) % size))

    def memlet(self, names, combine=None):
        """Mostly of a container that the loops around it run over."""

        def fit(name):
            return len({limit for _, limit in self.loops}.intersection(self.views[name].shape))

        name = max(self.random.choices(names, k=2), key=fit)
        view = self.views[name]
        index = tuple(self.pins.get((name, axis)) or self.index(size) for axis, size in enumerate(view.shape))
        if len(view.shape) > 1 and self.chance(0.1):
            view, index = View(view.shape[::-1], view.strides[::-1]), index[::-1]
        if view.shape and self.chance(self.wild):
            view = dataclasses.replace(view, offset=self.random.choice((-1, 1, view.strides[0])))
        memlet = Memlet(name, self.dtype, view, index, self.totals.get(name, combine))
        if name in self.lengths and not memlet.indirections and self.chance(0.6):
            return Container(name, Pointer(self.dtype)).at(memlet.linear, combine=combine)
        return memlet

    def operand(self, loops):
        """A read of a new argument, which has an axis for each of these loops."""
        loops = self.random.sample(loops, len(loops))
        name = self.declare("argument", tuple(size for _, size in loops))
        return read(Memlet(name, self.dtype, self.views.pop(name), tuple(at for at, _ in loops)))

    def load(self):
        if self.chance(0.25):
            return self.operand([loop for loop in self.loops if self.chance(0.7)])
        return read(self.memlet(self.written + self.written[-2:]))

    def value(self, depth=2):
        roll = self.random.random()
        if depth == 0 or roll < 0.35:
            return self.load()
        if roll < 0.42:
            return expr.constant(self.random.randint(-2, 2), self.dtype)
        if roll < 0.5:
            return expr.cast(index_value(self.index_operand()), self.dtype)
        if roll < 0.56:
            return expr.select(self.condition(), self.value(depth - 1), self.value(depth - 1))
        function = self.random.choice(("add", "add", "sub", "mul", "mul", "max", "min"))
        return expr.apply(function, self.value(depth - 1), self.value(depth - 1))

    def index_operand(self):
        return self.random.choice([at for at, _ in self.loops] * 2 + [self.size()]) + self.random.choice((0, 0, 1, -1))

    def condition(self):
        comparison = self.random.choice(("lt", "le", "gt", "ge", "eq", "ne"))
        if self.chance(0.15):
            return expr.apply(self.random.choice(("and", "or")), self.condition(), ~self.condition())
        if self.chance(0.5):
            return expr.apply(comparison, self.load(), self.random.randint(-1, 2))
        return expr.apply(comparison, index_value(self.index_operand()), index_value(self.index_operand()))

    def store(self, value, combine=None):
        names = [name for name in self.views if name not in self.frozen]
        output = self.memlet(names + names[-2:], combine)
        if combine and output.container in self.written and self.chance(0.3):
            output, value = dataclasses.replace(output, combine=None), expr.apply(combine, read(output), value)
        self.written += [] if output.container in self.totals else [output.container]
        return (Tasklet(output, value),)

    def tasklet(self):
        return self.store(self.value(), self.random.choice((None, None, None, "add", "add", "max", "min")))

    def kernel(self, depth):
        """A map whose iterations are independent by construction, so that it takes lanes and threads."""
        outer = self.frozen, self.pins, self.totals
        sizes = [self.extent()[1] for _ in range(self.random.choice((1, 1, 2)))]
        axes = tuple(Axis(self.fresh("i"), size) for size in sizes)
        self.frozen, self.pins, self.totals = set(self.views), {}, {}
        for _ in range(self.random.randint(1, 2)):
            places = [*((axis.extent, axis.at) for axis in axes), *[(self.size(), None)] * self.chance(0.4)]
            self.random.shuffle(places)
            name = self.declare(self.random.choice(("result", "argument")), tuple(size for size, _ in places))
            self.pins |= {(name, axis): at for axis, (_, at) in enumerate(places)}
        if self.chance(0.3):
            self.totals[self.declare("result", ())] = self.random.choice(("add", "max"))
        body, locals = self.inside([(axis.at, axis.extent) for axis in axes], lambda: self.body(depth + 1, False))
        self.frozen, self.pins, self.totals = outer
        return (Map(axes, body, locals=locals),)

    def body(self, depth, can_break):
        kinds = [self.tasklet] * (1 + 3 * len(self.loops))
        if depth < 4 and len(self.loops) < 3:
            kinds += (
                [lambda: self.map(depth)] * 4
                + [lambda: self.for_loop(depth)] * 3
                + [lambda: self.fold(depth)] * (1 + 3 * len(self.loops))
            )
        if depth < 2 and len(self.loops) < 2 and not self.pins:
            kinds += [lambda: self.kernel(depth)] * (4 if depth else 12)
        if 0 < depth < 4:
            kinds += [lambda: self.control(depth, can_break)] * 4
        count = self.random.choice((1, 1, 1, 2, 2, 3)) + (depth == 0)
        return tuple(statement for _ in range(count) for statement in self.random.choice(kinds)())

    def inside(self, loops, make, with_locals=True):
        """A body with more loops around it, and its locals."""
        outer, self.loops = self.loops, self.loops + loops
        shapes = ((), (), (self.size(),), (loops[0][0] + 1,) if loops else ())
        count = self.random.choice((0, 0, 1, 2)) if with_locals else 0
        locals = tuple(self.declare("transient", self.random.choice(shapes)) for _ in range(count))
        body = make()
        self.loops, self.written = outer, [name for name in self.written if name not in locals]
        for name in locals:
            del self.views[name]
        return body, locals

    def extent(self):
        """A number of iterations, and a size that it does not exceed."""
        sizes = (size for view in self.views.values() for size in view.shape)
        size = self.random.choice([size for size in sizes if isinstance(size, int) or size in SIZES] or SIZES)
        shorter = [size - 1, size - 2, size // 2, *[at + 1 for at, limit in self.loops if limit == size] * 3]
        return size if self.chance(0.75) else self.random.choice(shorter), size

    def map(self, depth):
        extents = [self.extent() for _ in range(self.random.randint(1, min(3 - len(self.loops), 2)))]
        axes = tuple(Axis(self.fresh("i"), extent) for extent, _ in extents)
        loops = [(axis.at, size) for axis, (_, size) in zip(axes, extents, strict=True)]
        body, locals = self.inside(loops, lambda: self.body(depth + 1, False))
        return (Map(axes, body, locals=locals),)

    def for_loop(self, depth):
        name, (extent, size) = self.fresh("k"), self.extent()
        ranges = ((0, extent, 1),) * 4 + ((1, extent, 1), (extent - 1, -1, -1), (0, extent, 2), (extent - 1, 0, -3))
        ranges += tuple((at, size, 1) for at, limit in self.loops if limit == size) * 2
        body, locals = self.inside([(symbol(name), size)], lambda: self.body(depth + 1, True))
        return (For(name, *self.random.choice(ranges), body, locals=locals),)

    def fold(self, depth):
        """A reduction or a scan in a scalar, as the library's operators expand to."""
        total = Container(self.fresh("s"), Scalar(self.dtype))
        self.containers.append(total)
        name, (extent, size), scans = self.fresh("k"), self.extent(), self.chance(0.3)

        def step():
            *outer, depth = self.loops
            sides = ([*outer[:-1], depth], [*outer[:-2], *outer[-1:], depth])  # as in a matrix product
            value = self.value(1) if self.chance(0.5) else self.operand(sides[0]) * self.operand(sides[1])
            combine = Tasklet(total.at(combine=self.random.choice(("add", "add", "add", "max"))), value)
            return (combine, *(self.store(read(total.at())) if scans else ()))

        start, (body, _) = self.value(0), self.inside([(symbol(name), size)], step, with_locals=False)
        statements = (Tasklet(total.at(), start), For(name, 0, extent, 1, body), *self.store(read(total.at())))
        return (Map((Axis(self.fresh("once"), 1),), statements, locals=(total.name,)),)

    def control(self, depth, can_break):
        roll, condition = self.random.random(), self.condition()
        if roll < 0.25 and can_break:
            return (IfElse(condition, (Break(),)),)
        if 0.25 < roll < 0.28:
            return (Check(condition | self.condition() | self.condition(), "IndexError", "a random check"),)
        if roll < 0.6:
            body = self.body(depth + 1, can_break)
            return (IfElse(condition, body, self.body(depth + 1, can_break) if self.chance(0.4) else ()),)
        number = expr.cast(self.load(), INT64)
        if roll < 0.82:
            name, size = self.fresh("n"), self.extent()[1]
            body, _ = self.inside([(symbol(name), size)], lambda: self.body(depth + 1, can_break), with_locals=False)
            clipped = expr.apply("max", expr.apply("min", number, index_value(size - 1)), 0)
            values = (expr.apply("mod", number, index_value(size)), clipped, number if self.wild else clipped)
            return (Let(name, self.random.choice(values), body),)
        counter = Container(self.fresh("c"), Scalar(INT64))
        self.containers.append(counter)
        left = read(counter.at())
        body, locals = self.inside([], lambda: self.body(depth + 1, True))
        loop = While(left > 0, (Tasklet(counter.at(), left - 1), *body), locals=locals)
        statements = (Tasklet(counter.at(), expr.apply("min", number, 3)), loop)
        return (Map((Axis(self.fresh("once"), 1),), statements, locals=(counter.name,)),)


def loop_program(random):
    while True:
        writer = Writer(random)
        body = writer.body(0, False)
        if (graph := _finished(writer.containers, body)) is not None:
            return LoopProgram(graph, writer.lengths)
