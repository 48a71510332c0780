"""Random NumPy functions, for which NumPy is the reference.

The data are small integers, so most floats are exact and must be equal to NumPy's. A line is kept if NumPy runs it at
two sets of sizes, which is also how shapes are tracked.
"""

import dataclasses
import linecache
import math
import re
import textwrap
from typing import NamedTuple

import numpy as np

import sdfg

from . import templates
from .buffers import LAYOUTS, guarded, laid_out, small_values, too_large
from .outcomes import SYMBOLS, Discard, Outcome

PROBES = ({"A": 5, "B": 7, "C": 4, "D": 6}, {"A": 7, "B": 4, "C": 6, "D": 5})
DTYPES = ("float32",) * 6 + ("float64", "float64", "float16", "int32", "int64", "int16", "int8", "uint8", "bool")
SLICES = (":", ":", ":", "1:", ":-1", "::2", "::-1", "1::3", "-2::-2", "1:-1", ":2", "0", "-1")
MOST_ELEMENTS = 1 << 21


class Input(NamedTuple):
    dtype: str
    shape: tuple
    limit: str | int | None = None  # it indexes an axis of this size

    def values(self, sizes, random):
        shape = [sizes.get(size, size) for size in self.shape]
        if math.prod(shape) > MOST_ELEMENTS:
            raise Discard
        if self.limit is None:
            return small_values(random, shape, self.dtype)
        limit = max(sizes.get(self.limit, self.limit), 1)
        return np.asarray(random.integers(-limit, limit, shape), self.dtype)


@dataclasses.dataclass(frozen=True)
class ArrayProgram:
    inputs: dict
    lines: tuple
    results: tuple
    rounded: frozenset
    front: str  # "symbolic" and "fixed" use a Builder, "jit" and "dynamic" use sdfg.jit
    overlapping: bool

    def __str__(self):
        body = textwrap.indent("\n".join((*self.lines, f"return {', '.join(self.results)},")), "    ")
        types = "".join(f"# {name}: {given.dtype}{list(given.shape)}\n" for name, given in self.inputs.items())
        return f"# {self.front}\n{types}def f({', '.join(self.inputs)}):\n{body}\n"

    def function(self):
        file, scope = f"<random {hash(str(self))}>", {"np": np, "__name__": "random_program"}
        linecache.cache[file] = (0, None, str(self).splitlines(keepends=True), file)
        exec(compile(str(self), file, "exec"), scope)
        return scope["f"]

    def arguments(self, sizes, seed):
        random, arrays, shared = np.random.default_rng(seed), {}, {}
        plain = random.random() < 0.6
        for name, given in self.inputs.items():
            values = given.values(sizes, random)
            if given.limit is not None and values.size and random.random() < 0.05:
                values.flat[random.integers(values.size)] = sizes.get(given.limit, given.limit)
            arrays[name] = laid_out(values, "rows" if plain else random.choice(LAYOUTS), random.random() < 0.7)
            if self.overlapping and given.limit is None:
                memory = shared.setdefault(given, guarded(np.resize(values, values.size + 2)))
                arrays[name] = memory[random.integers(3) :][: values.size].reshape(values.shape)
        return arrays

    def expected(self, arguments):
        scope, scale, precision = {"np": np, **arguments}, 1, 0
        for line in self.lines:
            try:
                exec(line, scope)
            except (IndexError, ValueError) as error:
                if "broadcast" in str(error) or "mismatch" in str(error):
                    raise Discard from None  # a Builder says so for the whole call, which may come before other errors
                if isinstance(error, IndexError) and not all(array.size for array in arguments.values()):
                    raise Discard from None  # NumPy checks even those indices through which nothing is read
                return Outcome(error=type(error))
            for name in set(re.findall(r"\b[av]\d+\b", line)):
                value = scope[name]
                if value.size > MOST_ELEMENTS or too_large(value):
                    raise Discard
                if name in self.rounded:
                    scale = max(scale, np.abs(value[np.isfinite(value)]).max(initial=0))
                    precision = max(precision, np.finfo(value.dtype).eps)
        tolerances = [500 * scale * precision * (name in self.rounded) for name in self.results]
        return Outcome([scope[name] for name in self.results], tolerances)

    @property
    def is_jitted(self):
        return self.front in ("jit", "dynamic")

    def jitted(self):
        return sdfg.jit(self.function(), dynamic=self.front == "dynamic")

    def graph(self, sizes):
        """One for all sizes if the front is "symbolic"."""
        builder, known = sdfg.Builder("f"), {} if self.front == "symbolic" else sizes
        shapes = {name: [known.get(size, size) for size in given.shape] for name, given in self.inputs.items()}
        tensors = [builder.input(name, given.dtype, shapes[name]) for name, given in self.inputs.items()]
        for number, result in enumerate(self.function()(*tensors)):
            builder.output(f"result{number}", result)
        return builder.finish()

    def smaller(self):
        names = [line.split(" = ")[0] for line in self.lines]
        for name in (*self.results, *filter(str.isidentifier, names)):
            if (name,) != self.results and (name in self.results or names.index(name) < len(names) - 1):
                yield self._with(self.lines, (name,))
        for at in reversed(range(len(self.lines))):
            yield self._with(self.lines[:at] + self.lines[at + 1 :], self.results)

    def _with(self, lines, results):
        """Less the lines and inputs that nothing uses."""
        used, kept = set(results), []
        for line in reversed(lines):
            if not re.match(r"v\d+ = ", line) or line.split()[0] in used:
                used.update(re.findall(r"\w+", line))
                kept.insert(0, line)
        inputs = {name: given for name, given in self.inputs.items() if name in used}
        return dataclasses.replace(self, inputs=inputs, lines=tuple(kept), results=results)


class Blanks(dict):
    """Fills a template around the variable `x`. A blank that is used twice has one value."""

    def __init__(self, writer, x):
        super().__init__(x=x)
        self.writer, self.random, self.shape, self.dtype_of_x = writer, writer.random, writer.shape(x), writer.dtype(x)

    def __missing__(self, key):
        return self.setdefault(key, getattr(self, key)())

    def axis(self):
        return self.random.randrange(-len(self.shape), len(self.shape))

    def axes(self):
        return tuple(axis for axis in range(len(self.shape)) if self.random.random() < 0.6) or None

    def small(self):
        return self.random.randint(-2, 3)

    def slices(self):
        return ", ".join(self.random.choice(SLICES) for _ in self.shape) or "..."

    def dtype(self):
        dtype = self.random.choice(DTYPES)
        return dtype if self.dtype_of_x[0] != "f" or dtype[0] in "fb" else "int64"  # other casts may overflow

    def y(self):
        """It broadcasts with x."""
        shape = tuple(size if self.random.random() < 0.7 and not isinstance(size, tuple) else 1 for size in self.shape)
        dtype = self.dtype_of_x if self.random.random() < 0.8 else self.random.choice(DTYPES)
        return (
            self.same() if self.random.random() < 0.4 else self.writer.operand(dtype, shape[self.random.randrange(2) :])
        )

    def same(self):
        return self.writer.operand(self.dtype_of_x, self.shape)

    def right(self):
        batch = self.shape[:-2] if self.random.random() < 0.5 else ()
        return self.writer.operand(self.dtype_of_x, (*batch, self.shape[-1], self.writer.size()))

    def right_t(self):
        return self.writer.operand(self.dtype_of_x, (self.writer.size(), self.shape[-1]))

    def vector(self):
        return self.writer.operand(self.dtype_of_x, self.shape[-1:])

    def filters(self):
        return self.writer.operand(self.dtype_of_x, (self.shape[-1], 3, self.writer.size()))

    def index(self):
        return self.writer.input(Input("int64", (self.writer.size(),), self.shape[self["axis"]]))

    def first_index(self):
        return self.writer.input(Input("int32", (self.writer.size(),), self.shape[0]))

    def indices(self):
        return self.writer.input(Input("int64", self.shape, self.shape[self["axis"]]))


class Writer:
    """Writes a program line by line, and runs each line at the sizes of `PROBES`."""

    def __init__(self, random):
        self.random, self.data = random, np.random.default_rng(0)
        self.inputs, self.lines, self.variables, self.rounded = {}, [], [], set()
        self.scopes = [{"np": np} for _ in PROBES]

    def size(self):
        return self.random.choice((*SYMBOLS * 4, 1, 2, 3, 8, 17))

    def dtype(self, name):
        return self.scopes[0][name].dtype.name

    def shape(self, name):
        """Each size as a number, a symbol, or else its values in the probes."""
        symbols = {tuple(probe[symbol] for probe in PROBES): symbol for symbol in SYMBOLS}
        sizes = zip(*(scope[name].shape for scope in self.scopes), strict=True)
        return tuple(pair[0] if pair[0] == pair[1] else symbols.get(pair, pair) for pair in sizes)

    def input(self, given):
        if any(isinstance(size, tuple) for size in (*given.shape, given.limit)):
            raise ValueError("no symbol stands for this size")
        name = f"a{len(self.inputs)}"
        self.inputs[name] = given
        for scope, sizes in zip(self.scopes, PROBES, strict=True):
            scope[name] = given.values(sizes, self.data)
        self.variables += [name] if given.limit is None else []
        return name

    def operand(self, dtype, shape):
        fitting = [name for name in self.variables if (self.dtype(name), self.shape(name)) == (dtype, shape)]
        if fitting and (self.random.random() < 0.6 or any(isinstance(size, tuple) for size in shape)):
            return self.random.choice(fitting)
        return self.input(Input(dtype, shape))

    def attempt(self, table, x):
        """Add a line from a table, if it suits x."""
        name, known = f"v{len(self.lines)}", len(self.variables)
        writes, rounds = table in (templates.WRITES, templates.CONTROL), table is templates.ROUNDING
        try:
            line = self.random.choice(table).format_map(Blanks(self, x))
            inherited = not self.rounded.isdisjoint(re.findall(r"\w+", line))
            if inherited and (writes or table is templates.DISCRETE):
                raise ValueError("this would magnify a rounding error")
            line = line if writes else f"{name} = {line}"
            for scope in self.scopes:
                exec(line, scope)
            value = self.scopes[0][x if writes else name]
            if value.ndim > 4 or not 0 < value.size < 20_000 or too_large(value) or (writes and not value.ndim):
                raise ValueError("out of hand")
            if (rounds or inherited) and not {value.dtype.name, self.dtype(x)} <= {"float32", "float64"}:
                raise ValueError("too coarse")
        except (ValueError, TypeError, IndexError, AttributeError, OverflowError):
            del self.variables[known:]
            return
        self.lines.append(line)
        self.variables += [] if writes else [name]
        self.rounded |= {name} if rounds or inherited else set()


def array_program(random):
    writer, front = Writer(random), random.choice(("symbolic", "symbolic", "fixed", "jit", "dynamic"))
    tables = [templates.VIEWS, templates.MOVES, templates.DISCRETE, templates.ROUNDING]
    tables += [templates.POINTWISE, templates.REDUCTIONS, templates.PRODUCTS] * 2
    if mutating := random.random() < (0.7 if front in ("jit", "dynamic") else 0.4):
        tables += [templates.WRITES] * 4 + [templates.CONTROL] * (10 if front in ("jit", "dynamic") else 0)
    writer.input(
        Input(random.choice(DTYPES), tuple(writer.size() for _ in range(random.choice((1, 2, 2, 2, 3, 3, 4)))))
    )
    length = random.randint(1, 7)
    while len(writer.lines) < length:
        writer.attempt(random.choice(tables), random.choice(writer.variables + writer.variables[-1:] * 4))
    results = tuple(dict.fromkeys((writer.variables[-1], *random.choices(writer.variables, k=random.randrange(3)))))
    overlapping = mutating and random.random() < 0.3
    program = ArrayProgram(writer.inputs, (), (), frozenset(writer.rounded), front, overlapping)
    return program._with(writer.lines, results)
