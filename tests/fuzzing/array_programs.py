"""Random NumPy functions, made of the lines of `templates`.

A line is kept if NumPy runs it at two sets of sizes, which is also how shapes are tracked.
"""

import re
import textwrap

import numpy as np

from . import templates
from .outcomes import SYMBOLS, Discard, is_float
from .reference import Meter, metered
from .source_programs import Input, SourceProgram

PROBES = ({"A": 5, "B": 7, "C": 4, "D": 6}, {"A": 7, "B": 4, "C": 6, "D": 5})
DTYPES = ("float32",) * 10 + ("float64", "int32", "int64") * 2 + ("float16", "bfloat16", "bool")
DTYPES += ("int16", "int8", "uint8", "uint32", "uint64")
SLICES = (":", ":", ":", "1:", ":-1", "::2", "::-1", "1::3", "-2::-2", "1:-1", ":2", "0", "-1")
REAL_ONLY = re.compile(
    r"max|min|[<>]|sort|ops\.|abs|sliding|along|\.at\(|tanh|sign|int|bool|prod|any|all|zero|nan|part"
)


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

    def positive(self):
        return self.random.choice((1, 1, 2, 2, 3))

    def flag(self):
        return self.random.random() < 0.5

    def dtype(self):
        dtype = self.random.choice(DTYPES)
        is_integer = np.dtype(self.dtype_of_x).kind in "biu"
        return dtype if is_integer or dtype == "bool" or is_float(dtype) else "int64"  # other casts may overflow

    def f(self):
        """x, if it is of floats."""
        if not is_float(self.dtype_of_x):
            raise TypeError
        return self["x"]

    def image(self):
        """x, with four axes."""
        return self["f"] + f"[{'None, ' * (4 - len(self.shape))}...]" * (len(self.shape) < 4)

    def y(self):
        """It broadcasts with x."""
        shape = tuple(size if self.random.random() < 0.7 and not isinstance(size, tuple) else 1 for size in self.shape)
        dtype = self.dtype_of_x if self.random.random() < 0.8 else self.random.choice(DTYPES)
        if self.random.random() < 0.4:
            return self.same()
        return self.writer.operand(dtype, shape[self.random.randrange(2) :], may_be_constant=True)

    def same(self):
        return self.writer.operand(self.dtype_of_x, self.shape)

    def other(self):
        return self.same()

    def _weights(self, *shape):
        return self.writer.operand(self.dtype_of_x, shape, may_be_constant=True)

    def right(self):
        return self._weights(*self.shape[: -2 * self.flag()], self.shape[-1], self.writer.size())

    def right_t(self):
        return self._weights(self.writer.size(), self.shape[-1])

    def vector(self):
        return self._weights(self.shape[-1])

    def taps(self):
        return self._weights(self.random.choice((1, 3, 4, "D")))

    def keys(self):
        """For x as the queries, with a length of their own."""
        batch, heads, _, depth = (1, 1, 1, *self.shape)[-4:]
        return self.writer.operand(self.dtype_of_x, (batch, self.random.choice((heads, 1)), self.writer.size(), depth))

    def filters(self):
        return self._weights(self.shape[-1], 3, self.writer.size())

    def window(self):
        return self.random.choice(((1, 1), (3, 3), (3, 3), (2, 3), (1, 3), (5, 2)))

    def channels_first(self):
        return self._weights(self.writer.size(), (1, 1, *self.shape)[-3], *self.window())

    def channels_last(self):
        return self._weights(self.writer.size(), self.shape[-1], *self.window())

    def channels(self):
        if not isinstance(self.shape[-3], int):
            raise ValueError("the groups of a convolution are a number")
        return self.shape[-3]

    def depthwise(self):
        return self._weights(self["channels"], 1, *self.window())

    def geometry(self):
        choice = self.random.choice
        return f"stride={choice((1, 1, 2, (1, 2)))}, padding={choice((0, 1, 1, (2, 0)))}, dilation={choice((1, 1, 2))}"

    def layout(self):
        return self.random.choice(("NCHW", "NHWC"))

    def length(self):
        return self.random.choice((1, 2, 5, 16, 24, 131))

    def gram(self):
        return f"({self['x']} @ {self['x']}.mT.conj())"

    def definite(self):
        return self._near_identity(self.gram(), "")

    def regular(self):
        """Its elimination has to swap rows."""
        return self._near_identity(f"{self['x']} @ {self.same()}.mT", self.random.choice(("", "[::-1]", "[::-1]")))

    def _near_identity(self, product, order):
        """The condition number is below 3, so that rounding errors stay small."""
        norm = "np.abs(g).sum(-1, keepdims=True).max(-2, keepdims=True, initial=0)"
        return f"((g := {product}) / (1 + 2 * {norm}) + np.eye(g.shape[-1], dtype=g.dtype){order})"

    def index(self):
        return self.writer.input(Input("int64", (self.writer.size(),), "index", self.shape[self["axis"]]))

    def first_index(self):
        return self.writer.input(Input("int32", (self.writer.size(),), "index", self.shape[0]))

    def indices(self):
        return self.writer.input(Input("int64", self.shape, "index", self.shape[self["axis"]]))


class Writer:
    """Writes a program line by line, and runs each line at the sizes of `PROBES`."""

    def __init__(self, random, constants):
        self.random, self.data, self.constants = random, np.random.default_rng(0), constants
        self.inputs, self.lines, self.variables, self.rounded, self.selections = {}, [], [], set(), []
        self.scopes = [{} for _ in PROBES]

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
        self.variables += [name] if given.role == "data" else []
        return name

    def operand(self, dtype, shape, may_be_constant=False):
        fitting = [name for name in self.variables if (self.dtype(name), self.shape(name)) == (dtype, shape)]
        if fitting and (self.random.random() < 0.6 or any(isinstance(size, tuple) for size in shape)):
            return self.random.choice(fitting)
        is_constant = may_be_constant and self.constants and self.random.random() < 0.7
        return self.input(Input(dtype, shape, "constant" if is_constant else "data"))

    def attempt(self, table, x):
        """Add a line from a table, if it suits x."""
        name, known = f"v{len(self.lines)}", len(self.variables)
        try:
            line = self.random.choice(table.lines).format_map(Blanks(self, x))
            used = set(re.findall(r"\b[av]\d+\b", line))
            inherited = not self.rounded.isdisjoint(used)
            if inherited and not table.takes_rounded:
                raise ValueError("this would magnify a rounding error")
            if table.selects and not self.shape(x):
                raise ValueError("a single bool is no mask")
            if table.writes and not self.scopes[0][x].flags.writeable:
                raise ValueError("it is read-only, which NumPy's ufunc.at overlooks")
            takes_complex = table.rounds and table.selects
            if any("complex" in self.dtype(each) for each in used) and REAL_ONLY.search(line) and not takes_complex:
                raise ValueError("complex numbers lack this")
            value = self.run(line if table.writes else f"{name} = {line}", used, x if table.writes else name)
            if value.ndim > 4 or not 0 < value.size < 20_000 or (table.writes and not value.ndim):
                raise ValueError("out of hand")
            fine = ("float32", "float64", *("complex64", "complex128") * takes_complex)
            if (table.rounds or inherited) and not (value.dtype.name in fine and self.dtype(x) in fine):
                raise ValueError("too coarse")
        except (ValueError, TypeError, IndexError, AttributeError, OverflowError, Discard):
            del self.variables[known:]
            return
        self.lines.append(line if table.writes else f"{name} = {line}")
        if not table.writes:
            (self.selections if table.selects else self.variables).append(name)
        self.rounded |= {name} if table.rounds or inherited else set()

    def run(self, line, used, name):
        source = f"def f({', '.join(sorted(used))}):\n{textwrap.indent(line, ' ')}\n return {name}"
        for scope in self.scopes:
            scope[name] = metered(source, {}, Meter(exact=True))(*(scope[each] for each in sorted(used)))
        return self.scopes[0][name]


def array_program(random):
    front = random.choice(("symbolic", "symbolic", "fixed", "jit", "dynamic"))
    writer, is_jitted = Writer(random, front in ("fixed", "jit") and random.random() < 0.4), front in ("jit", "dynamic")
    mutating = random.random() < (0.6 if is_jitted else 0.35)
    tables = [table for table in templates.TABLES if (is_jitted or not table.needs_jit) and mutating >= table.writes]
    dtype = random.choice(DTYPES + ("complex64", "complex128") * is_jitted)
    writer.input(Input(dtype, tuple(writer.size() for _ in range(random.choice((1, 2, 2, 2, 3, 3, 4, 4))))))
    length = random.randint(1, 7)
    while len(writer.lines) < length:
        (table,) = random.choices(tables, [table.weight for table in tables])
        writer.attempt(table, random.choice(writer.variables + writer.variables[-1:] * 4))
    results = (writer.variables[-1], *writer.selections, *random.choices(writer.variables, k=random.randrange(3)))
    program = SourceProgram(writer.inputs, (), (), front, mutating and random.random() < 0.3, frozenset(writer.rounded))
    return program.pruned(writer.lines, tuple(dict.fromkeys(results)))
