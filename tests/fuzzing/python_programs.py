"""Random Python functions with loops and branches, for `sdfg.jit`.

All values of a program have one dtype, so integers wrap around exactly as NumPy's do. An expression is written for
the `Extent`s that it must have, and a scalar is one without any.
"""

import contextlib
import itertools
import textwrap
from typing import NamedTuple

from .source_programs import Input, SourceProgram

SIZES = ("A", "A", "A", "B", "B", "C")
DEEPEST = 3  # loops, one inside another


class Extent(NamedTuple):
    """The length that each of the slices cuts from an axis of this size."""

    size: str
    slices: tuple = (":",)


def _trimmed(size, by):
    return Extent(size, tuple(f"{start or ''}:{start - by or ''}" for start in range(by + 1)))


class Counter(NamedTuple):
    """An integer variable that lies in an axis of this size. With a margin, so do its neighbours."""

    name: str
    size: str
    margin: bool = False


def _block(head, body):
    return f"{head}:\n{textwrap.indent(body, '    ')}"


class Expressions:
    """Knows the variables, and adds an argument when no array has the axes that a view needs."""

    def __init__(self, random):
        self.random, self.choice = random, random.choice
        self.dtype = random.choice(("int32", "int32", "int64", "float32", "float32", "float64"))
        self.wild = random.choice((0, 0, 0, 0.05))  # the chance of an index that may be out of range
        self.inputs, self.arrays, self.scalars, self.counters, self.integers = {}, {}, [], [], []
        self.numbers, self.favourite = itertools.count(), None  # the array last written, which makes dependences

    def chance(self, probability):
        return self.random.random() < probability

    def fresh(self, stem):
        return f"{stem}{next(self.numbers)}"

    def argument(self, given):
        self.inputs[name := self.fresh("a")] = given
        if given.role == "data":
            self.arrays[name] = given.shape
        return name

    def table(self, role, size, limit):
        given = Input("int64", (size,), role, limit)
        return next((name for name, known in self.inputs.items() if known == given), None) or self.argument(given)

    def size(self):
        return self.choice([size for shape in self.arrays.values() for size in shape])

    def index(self, size):
        fitting = [counter for counter in self.counters if counter.size == size]
        if fitting and self.chance(0.92):
            at, _, margin = self.choice(fitting + fitting[-1:])
            if self.chance(self.wild):
                return self.choice((f"{at} + 1", f"2 * {at}", f"{at} + {self.integer()}"))
            if self.chance(0.5 if margin else 0.75):
                return at
            near = (f"{at} - 1", f"{at} + 1") * 5 if margin else (f"{at} - 1",) * 3
            far = (f"{size} - 1 - {at}", f"{at} // 2", f"({at} + 1) % {size}", f"min({at} + 1, {size} - 1)")
            return self.choice((*near, *far, f"max({at} - 2, 0)"))
        if self.counters and self.chance(0.4):
            other = self.choice(self.counters)
            return f"{self.table('index', other.size, size)}[{other.name}]"
        return self.choice(("0", "-1", f"{size} // 2", f"({self.integer()}) % {size}"))

    def integer(self):
        return self.choice((*self.integers * 2, *(counter.name for counter in self.counters), self.size()))

    def extent(self):
        size = self.size()
        if (fitting := [counter for counter in self.counters if counter.size == size]) and self.chance(0.6):
            at = self.choice(fitting).name
            slices = ((f":{at}",), (f"{at}:",), (f"{at} + 1 :",), (f": {at} + 1", f"{at}::-1"), (f"{at} : {at} + 2",))
            return Extent(size, self.choice(slices))
        if self.counters and self.chance(0.06):
            row = self.choice(self.counters)
            offsets = self.table("offsets", row.size, size)
            return Extent(size, (f"{offsets}[{row.name} - 1] : {offsets}[{row.name}]",))
        rarer = (_trimmed(size, 1), _trimmed(size, 2), Extent(size, (":-1:2", "1::2")), Extent(size, (":", "::-1")))
        return Extent(size) if self.chance(0.6) else self.choice(rarer)

    def view(self, extents, written=False):
        """Mostly of an array that the loops around it run over."""
        sizes = tuple(extent.size for extent in extents)
        orders = itertools.combinations if written or len(sizes) > 2 else itertools.permutations
        places = [
            (name, axes)
            for name, shape in self.arrays.items()
            for axes in orders(range(len(shape)), len(sizes))
            if tuple(shape[axis] for axis in axes) == sizes
        ]
        if not places or self.chance(0.04):
            shape = (*(counter.size for counter in self.counters[-2:] if self.chance(0.7)), *sizes)[-3:] or ("A",)
            places = [(self.argument(Input(self.dtype, shape)), tuple(range(len(shape) - len(sizes), len(shape))))]

        def fit(place):
            rest = [size for axis, size in enumerate(self.arrays[place[0]]) if axis not in place[1]]
            looped = {counter.size for counter in self.counters}
            return sum(1 if size in looped else -1 for size in rest) + (sorted(place[1]) == list(place[1]))

        if self.chance(0.35):
            places = [place for place in places if place[0] == self.favourite] or places
        name, axes = max(self.random.choices(places, k=3), key=fit)
        self.favourite = name if written else self.favourite
        slices = {axis: self.choice(extent.slices) for axis, extent in zip(axes, extents, strict=True)}
        parts = (slices.get(axis) or self.index(size) for axis, size in enumerate(self.arrays[name]))
        return f"{name}[{', '.join(parts)}]" + ".T" * (sorted(axes) != list(axes))

    def operand(self, extents):
        """It broadcasts to these extents."""
        if self.chance(0.1):
            return self.choice((str(self.random.randint(1, 3)), self.integer()))
        if len(extents) > 1 and self.chance(0.15):
            return self.choice((f"{self.view(extents[:-1])}[..., None]", self.view(extents[1:])))
        return self.value(extents if self.chance(0.85) else (), 1)

    def value(self, extents, depth=2):
        roll, choice = self.random.random(), self.choice
        if not extents and self.scalars and self.chance(0.2):
            return choice(self.scalars)
        if depth == 0 or roll < 0.3:
            return self.view(extents)
        first = self.value(extents, depth - 1)
        if roll < 0.7:
            return f"({first} {choice('++--*')} {self.operand(extents)})"
        second = self.value(extents, depth - 1)
        if roll < 0.78:
            return f"{choice(('np.maximum', 'np.minimum') if extents else ('max', 'min'))}({first}, {second})"
        if roll < 0.82:
            if extents:
                return f"np.where({self.view(extents)} > 0, {first}, {second})"
            return f"({first} if {self.condition()} else {second})"
        if roll < 0.86:
            return choice((f"({first} % 5)", f"abs({first})", f"(-{first})"))
        return self.reduction(extents, depth) if len(extents) < 3 else first

    def reduction(self, extents, depth):
        inner = self.extent()
        if self.chance(0.4):
            return f"({self.view((*extents[:1], inner))} @ {self.view((inner, *extents[1:]))})"
        if extents and self.chance(0.2):
            scanned = self.value(extents, depth - 1)
            return self.choice((f"np.cumsum({scanned}, -1, np.{self.dtype})", f"np.sort({scanned})"))
        at = self.random.randint(0, len(extents))
        reduced = self.value((*extents[:at], inner, *extents[at:]), depth - 1)
        return reduced + self.choice((f".sum({at}, np.{self.dtype})",) * 2 + (f".max({at}, initial=-2)",))

    def condition(self):
        comparison = self.choice(("<", "<=", ">", ">=", "==", "!="))
        if self.chance(0.15):
            return f"({self.condition()} {self.choice(('and', 'or', 'and not'))} {self.condition()})"
        if self.chance(0.65) or not self.counters:
            return f"{self.value((), 1)} {comparison} {self.choice((self.value((), 0), 0, 1))}"
        at = self.choice(self.counters).name
        return f"{self.choice((at, at, f'{at} % 2', f'{at} + 1'))} {comparison} {self.choice((self.integer(), 0, 1))}"

    def stencil(self, name, extents):
        """A few neighbours of each element of an array, and perhaps of others."""

        def neighbour():
            source = name if self.chance(0.8) else self.twin(name)
            return f"{source}[{', '.join(self.choice(extent.slices) for extent in extents)}]"

        text = neighbour()
        for _ in range(self.random.randint(1, 3)):
            text += f" {self.choice('++-')} {self.choice(('', '', '', '2 * '))}{neighbour()}"
        return self.choice((text, text, f"({text}) % 7", f"np.minimum({text}, 3)"))

    def array(self, shape):
        fitting = [name for name, known in self.arrays.items() if known == shape]
        self.favourite = self.choice(fitting) if fitting else self.argument(Input(self.dtype, shape))
        return self.favourite

    def twin(self, name):
        """Another array of the same shape."""
        twins = [other for other, shape in self.arrays.items() if shape == self.arrays[name] and other != name]
        return (
            self.choice(twins) if twins and self.chance(0.85) else self.argument(Input(self.dtype, self.arrays[name]))
        )


class Statements(Expressions):
    def __init__(self, random):
        super().__init__(random)
        self.depth, self.loops, self.results = 0, 0, ()

    @contextlib.contextmanager
    def scope(self, *counters, is_loop=False):
        """The variables that a block makes end with it."""
        outer = set(self.arrays), self.scalars[:], self.counters[:], self.depth, self.loops
        self.counters += counters
        self.depth, self.loops = self.depth + 1, self.loops + is_loop
        yield
        known, self.scalars, self.counters, self.depth, self.loops = outer
        self.arrays = {name: shape for name, shape in self.arrays.items() if name in known or name in self.inputs}

    def statement(self):
        kinds = {self.write: 2 + 4 * len(self.counters), self.rebind: 1, self.new_variable: 1.5}
        if self.loops < DEEPEST and self.depth <= DEEPEST:
            kinds |= {self.for_loop: (14, 8, 2.5)[self.loops], self.time_loop: (8, 0.2, 0)[self.loops]}
            kinds |= {self.while_loop: 1, self.pointwise_loop: (3, 1, 0)[self.loops]}
        if self.loops:
            kinds |= {self.accumulate: 2 * self.loops, self.exchange: 0.3, self.leave: 0.7, self.count: 0.5}
        if self.counters:
            kinds |= {self.recurrence: 2.5, self.inner_product: 1.5 * self.loops, self.elimination: 1 / self.loops**3}
        if self.depth <= DEEPEST:
            kinds[self.branch] = 0.5 + self.loops
        return self.random.choices(list(kinds), list(kinds.values()))[0]()

    def body(self):
        return "\n".join(self.statement() for _ in range(self.choice((1, 1, 1, 1, 2, 2, 3))))

    def extents(self):
        return tuple(
            self.extent() for _ in range(self.choice(((1, 2), (0, 0, 1, 1, 2), (0, 0, 0, 1))[min(self.loops, 2)]))
        )

    def write(self):
        extents = self.extents()
        return (
            f"{self.view(extents, written=True)} {self.choice(('=', '=', '=', '+=', '+=', '-='))} {self.value(extents)}"
        )

    def recurrence(self):
        """An element follows from the one before it."""
        (at, size, _), outer = self.counters[-1], [counter.size for counter in self.counters[:-1]]
        shape = self.choice(((size,), (*outer[-1:], size), (size, *outer[-1:])))
        name, axis = self.array(shape), self.choice([axis for axis, each in enumerate(shape) if each == size])
        with self.hiding_innermost():
            index = [self.index(each) for each in shape]
        new, old = (f"{name}[{', '.join((*index[:axis], step, *index[axis + 1 :]))}]" for step in (at, f"{at} - 1"))
        value = self.value((), 1)
        return self.choice((f"{new} = {value} - {old}", f"{new} += {old}", f"{new} = max({old}, {value} // 3)"))

    def inner_product(self):
        """The innermost loop combines into an element that it does not move."""
        with self.hiding_innermost():
            target = self.view((), written=True)
        value = self.choice((f"{self.view(())} * {self.view(())}", self.value((), 1)))
        return self.choice((f"{target} += {value}", f"{target} -= {value}", f"{target} = min({target}, {value})"))

    def elimination(self):
        """A matrix is updated from its own row and column."""
        at, size, _ = self.counters[-1]
        name, rest = self.array((size, size)), self.choice((":", f"{at} + 1 :", f"{at}:"))
        whole, column, row = f"{name}[{rest}, {rest}]", f"{name}[{rest}, {at}, None]", f"{name}[{at}, {rest}]"
        return self.choice(
            (f"{whole} -= {column} * {row} % 3", f"{whole} = np.minimum({whole}, abs({column} + {row}))")
        )

    @contextlib.contextmanager
    def hiding_innermost(self):
        innermost = self.counters.pop()
        yield
        self.counters.append(innermost)

    def exchange(self):
        first, second = self.view(()), self.view(())
        return f"{first}, {second} = {second}, {first}"

    def accumulate(self):
        total, value, where = self.choice(self.scalars), self.value(()), self.choice(self.integers)
        return self.choice(
            (
                f"{total} += {value}",
                f"{total} += {value}",
                f"{total} = {value}",
                f"{total} = {self.choice(('max', 'min'))}({total}, {value})",
                f"{total} = {value} - {total}",
                _block(f"if {value} {self.choice(('>', '<', '>='))} {total}", f"{total} = {value}"),
                _block(f"if {value} > {total}", f"{total} = {value}\n{where} = {self.integer()}"),
            )
        )

    def count(self):
        name, size = self.choice(self.integers), self.size()
        with self.scope(Counter(name, size)):
            compaction = _block(f"if 0 <= {name} < {size} and {self.condition()}", f"{self.write()}\n{name} += 1")
        return self.choice((compaction, f"{name} += {self.choice((1, 2, self.integer()))}"))

    def new_variable(self):
        """A scalar, a view that shares an array's memory, or a new array."""
        shape = tuple(self.size() for _ in range(self.choice((0, 0, 1, 1, 2 if self.loops < 2 else 0))))
        value, name = self.value(tuple(map(Extent, shape))), self.fresh("u" if shape else "s")
        if not shape:
            self.scalars.append(name)
            return f"{name} = {value}"
        self.arrays[name] = shape
        zeros = f"np.zeros(({', '.join(shape)},), np.{self.dtype})"
        return f"{name} = {self.choice((value, value, f'{value}.copy()', zeros))}"

    def rebind(self):
        name = self.choice(list(self.arrays))
        twin, value = self.twin(name), self.value(tuple(map(Extent, self.arrays[name])), 1)
        forms = (f"{name} = {value} + 1", f"{name} = {twin}.copy()", f"{name}[...] = {twin}", f"{name} += {value}")
        return self.choice(forms)

    def leave(self):
        ways = (
            "break",
            "break",
            "continue",
            "continue",
            f"return {', '.join(self.results)},",
            "raise ValueError('no')",
        )
        way = self.choice(ways[: 6 if self.wild else 5])
        return _block(f"if {self.condition()}" + f" and {self.condition()}" * (way != "continue"), way)

    def branch(self):
        heads, blocks = (f"if {self.condition()}", "else")[: self.choice((1, 1, 2))], []
        for head in heads:
            with self.scope():
                blocks.append(_block(head, self.body()))
        return "\n".join(blocks)

    def for_loop(self):
        name, size = self.fresh("i"), self.size()
        ranges = [size] * 6 + [f"1, {size} - 1"] * 2 + [f"1, {size}", f"{size} - 1, -1, -1", f"{size} - 2, 0, -1"]
        ranges += [f"0, {size}, 2"]
        for outer in self.counters:
            if outer.size == size:
                ranges += [outer.name, f"{outer.name} + 1, {size}", f"{outer.name}, {size}", f"{outer.name} + 1"] * 2
                ranges += [f"max({outer.name} - 2, 0), min({outer.name} + 3, {size})", f"{outer.name} % 2, {size}, 2"]
        chosen = self.choice(ranges)
        if self.counters and self.chance(0.1):
            row = self.choice(self.counters)
            offsets = self.table("offsets", row.size, size)
            chosen = f"{offsets}[{row.name} - 1], {offsets}[{row.name}]"
        with self.scope(Counter(name, size, chosen in (f"1, {size} - 1", f"{size} - 2, 0, -1")), is_loop=True):
            return _block(f"for {name} in range({chosen})", self.body())

    def while_loop(self):
        """Its counter moves first, so that `continue` cannot keep it from ending."""
        name, size = self.fresh("j"), self.size()
        start = self.choice([counter.name for counter in self.counters if counter.size == size] or [f"{size} - 1"])
        with self.scope(Counter(name, size), is_loop=True):
            test, step = self.choice(
                ((f"{name} > 0", "-= 1"), (f"{name} > 0", "//= 2"), (f"{name} < {size} - 1", "+= 1"))
            )
            test += f" and {self.condition()}" * self.chance(0.6)
            loop = _block(f"while {test}", f"{name} {step}\n{self.body()}")
        return f"{name} = {start if step != '+= 1' else 0}\n{loop}"

    def time_loop(self):
        name = self.fresh("t")
        steps = self.choice((2, 3, 5, *[self.argument(Input("int64", (), "steps", "D"))] * 3))
        first = self.choice(list(self.arrays))
        second, margin = self.twin(first), self.choice((1, 2, 2, 2, 4))
        extents = [_trimmed(size, margin if self.chance(0.85) else 0) for size in self.arrays[first]]
        with self.scope(is_loop=True):
            steps_of_body = (self.time_step(*pair, extents, name) for pair in ((first, second), (second, first)) * 2)
            body = "\n".join(itertools.islice(steps_of_body, self.choice((1, 1, 2, 2, 3))))
        return _block(f"for {name} in range({steps})", body)

    def pointwise_loop(self):
        """Whole arrays from their own old values, and a little scalar work between them."""
        name, first = self.fresh("t"), self.choice(list(self.arrays))
        steps = self.choice((1, 2, 3, 6, 9, "5, 0, -2", "2, 5", self.argument(Input("int64", (), "steps", "D"))))
        arrays = (first, self.twin(first))

        def step():
            (own, other), given = self.random.sample(arrays, 2), self.value(tuple(map(Extent, self.arrays[first])), 0)
            forms = (
                f"{own} = ({own} * {self.choice(('s', name, other, given))} + 1) % 7",
                f"{own} = {own} + {self.choice(('s', name, other, given))}",
                f"{own} -= {other}",
                f"{own}, {other} = {other}, np.minimum({own}, {other} + {name})",
                f"s = (s + {name}) % 5",
                f"s = {self.value((), 1)} % 3",
            )
            return self.choice(forms) if self.chance(0.93) else self.statement()

        with self.scope(is_loop=True):
            return _block(f"for {name} in range({steps})", "\n".join(step() for _ in range(self.random.randint(1, 4))))

    def time_step(self, old, new, extents, time):
        usual = self.chance(0.7)
        inner = ", ".join(each.slices[len(each.slices) // 2] if usual else self.choice(each.slices) for each in extents)
        update, axis = self.stencil(old, extents), self.random.randrange(len(extents))
        saved, edge = self.fresh("u"), ":, " * axis
        forms = (
            *[f"{new}[{inner}] = {update}"] * 3,
            *[f"{new}[{inner}] = {update}\n{old}, {new} = {new}, {old}"] * 2,
            f"{new}[{inner}] -= {update}",
            f"{new}[{inner}] = {update}\n{old}[...] = {new}",
            f"{new}[{inner}] = {update}\n{old} = {new}.copy()",
            f"{new}[{inner}] = {update}\n{new}[{edge}0] = {new}[{edge}{self.choice((1, -2))}]",
            f"{old}[{inner}] {self.choice(('=', '+='))} {update}",
            f"{saved} = {old}.copy()\n{saved}[{inner}] = {update}\n{old} = {saved}",
            f"{saved} = {update}\ns += {saved}.sum(None, np.{self.dtype})\n{new}[{inner}] = {saved}",
            f"{old} = np.roll({old}, 1, {axis}) - np.roll({self.choice((old, new))}, -1, -1)",
            f"{old}, {new} = {new} - np.flip({old}, {axis}), {old}",
            f"{old}[{edge}{self.choice((0, -1))}] = {time}",
        )
        return self.choice(forms) if self.chance(0.85) else self.statement()


def python_program(random):
    writer = Statements(random)
    for _ in range(random.randint(1, 3)):
        writer.argument(Input(writer.dtype, tuple(random.choices(SIZES, k=random.choice((1, 1, 2, 2, 2, 2, 3))))))
    writer.scalars, writer.integers = ["s"], ["k"]
    lines = [f"s = np.{writer.dtype}({random.randint(-1, 1)})", "k = 0"]
    lines += [writer.new_variable() for _ in range(random.choice((0, 0, 1, 2)))]
    variables = [name for name in writer.arrays if name not in writer.inputs or writer.chance(0.3)] + writer.scalars
    writer.results = (*(name for name in variables if writer.chance(0.7)), "k")
    lines += [writer.statement() for _ in range(random.choice((1, 1, 2, 2, 3)))]
    shapes = [(name, given.shape) for name, given in writer.inputs.items() if given.role == "data"]
    sizes = {size: f"{size} = {name}.shape[{axis}]" for name, shape in shapes[::-1] for axis, size in enumerate(shape)}
    program = SourceProgram(writer.inputs, (), (), random.choice(("jit", "dynamic")), writer.chance(0.05))
    return program.pruned([*sizes.values(), *lines], writer.results)
