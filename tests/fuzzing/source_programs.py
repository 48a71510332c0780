"""A random program that is Python source, for which NumPy is the reference."""

import ast
import copy
import dataclasses
import functools
import linecache
import math
import re
import textwrap
from typing import NamedTuple

import numpy as np

import sdfg

from .buffers import LAYOUTS, guarded, laid_out, small_values, special_values, wide_values
from .outcomes import ERRORS, Discard, Outcome, differences, is_float
from .reference import MOST_ELEMENTS, Meter, metered

MOST_STEPS = 14  # of a time loop

# What the source may hold decides which data have one right answer.
_SUMS = re.compile(
    r"linalg|fft|sum|prod|@|dot|mean|var|for |while |\.at\(|conv|count|hist|ops\.|exp\(|tanh|sqrt| / |complex|j\b"
)
_CHOICES = re.compile(r"max|min|sort|clip|partition|unique|%|//")  # these may keep either of 0.0 and -0.0
_FINITE_ONLY = re.compile(r"astype\('u?int|exp\(.*@|softmax|attention|conv|complex|\dj\b|hist|interp|linalg|fft")
_HALVES = re.compile(r"b?float16")

# Documented limits, which the reference lacks.
_REFUSALS = re.compile("which array .* is depends on a loop or a branch|of complex numbers cannot|k must be from 0")
_OVERLAP_REFUSAL = "overlap, but this graph is for arguments that do not"
_SYMBOLIC_REFUSALS = re.compile("must be equal|not (be )?broadcast|must be the longer|the slice bound")


class Input(NamedTuple):
    """Its role is one of data, constant, index, offsets (ascending indices) and steps (a Python integer)."""

    dtype: str
    shape: tuple
    role: str = "data"
    limit: str | int | None = None  # the size of the axis that it indexes

    def __str__(self):
        return f"{self.role} {self.dtype}{list(self.shape)}" + f" below {self.limit}" * (self.limit is not None)

    def values(self, sizes, random, draw=small_values):
        shape, limit = [sizes.get(size, size) for size in self.shape], sizes.get(self.limit, self.limit)
        if math.prod(shape) > MOST_ELEMENTS:
            raise Discard
        match self.role:
            case "steps":
                return limit % MOST_STEPS
            case "offsets":
                return np.sort(random.integers(0, limit + 1, shape)).astype(self.dtype)
            case "index":
                return np.asarray(random.integers(-max(limit, 1), max(limit, 1), shape), self.dtype)
        return draw(random, shape, self.dtype)


@dataclasses.dataclass(frozen=True)
class SourceProgram:
    inputs: dict
    lines: tuple  # statements, which may have several lines
    results: tuple
    front: str  # "symbolic" and "fixed" use a Builder, "jit" and "dynamic" use sdfg.jit
    overlapping: bool = False
    rounded: frozenset = frozenset()

    @functools.cached_property
    def source(self):
        body = textwrap.indent("\n".join((*self.lines, f"return {', '.join(self.results)},")), "    ")
        types = "".join(f"# {name}: {given}\n" for name, given in self.inputs.items())
        head = f"# {self.front}{', overlapping' * self.overlapping}\n{types}"
        return f"{head}def f({', '.join(self.parameters)}):\n{body}\n"

    def __str__(self):
        return self.source

    @property
    def parameters(self):
        return {name: given for name, given in self.inputs.items() if given.role != "constant"}

    @property
    def is_jitted(self):
        return self.front in ("jit", "dynamic")

    def may_refuse(self, message):
        if self.overlapping and _OVERLAP_REFUSAL in message:
            return True
        return bool(_REFUSALS.search(message) or (self.front == "symbolic" and _SYMBOLIC_REFUSALS.search(message)))

    def constants(self, sizes):
        random, given = np.random.default_rng(0), self.inputs.items()
        return {name: each.values(sizes, random) for name, each in given if each.role == "constant"}

    def compiled(self, sizes):
        """For all sizes, unless the front is "fixed" or there are constants."""
        file, scope = f"<random {hash(self.source)}>", {"np": np, "ops": sdfg.ops, "__name__": "random_program"}
        scope |= {"make_kernel": sdfg.kernel, "Array": sdfg.Array}
        scope |= {name: sdfg.constant(array) for name, array in self.constants(sizes).items()}
        linecache.cache[file] = (0, None, self.source.splitlines(keepends=True), file)
        exec(compile(self.source, file, "exec"), scope)
        if self.is_jitted:
            return sdfg.jit(scope["f"], dynamic=self.front == "dynamic")
        builder, known = sdfg.Builder("f"), {} if self.front == "symbolic" else sizes
        shapes = {name: [known.get(size, size) for size in given.shape] for name, given in self.inputs.items()}
        tensors = [builder.input(name, given.dtype, shapes[name]) for name, given in self.parameters.items()]
        for number, result in enumerate(scope["f"](*tensors)):
            builder.output(f"result{number}", result)
        return sdfg.compile(builder.finish())

    @property
    def takes_any_sizes(self):
        return self.front != "fixed" and self.parameters == self.inputs

    @functools.cached_property
    def _draws(self):
        has_floats = any(is_float(given.dtype) for given in self.inputs.values()) or "float" in self.source
        if has_floats and (_FINITE_ONLY.search(self.source) or self._uses_rounded_values):
            return (small_values,)
        if has_floats and _SUMS.search(self.source):
            return small_values, small_values, special_values
        return (small_values, special_values) if self.rounded else (small_values, wide_values)

    @property
    def _uses_rounded_values(self):
        return any(self.rounded.intersection(re.findall(r"\w+", line.partition("=")[2])) for line in self.lines)

    def arguments(self, sizes, seed, place=guarded):
        """The seed alone decides the layouts, so that calls with other sizes can run the same code."""
        choices, random, arrays, shared = np.random.default_rng(seed), np.random.default_rng(seed), {}, {}
        plain, draw = choices.random() < 0.6, choices.choice(self._draws)
        for name, given in self.parameters.items():
            arrays[name] = values = given.values(sizes, random, draw)
            if given.role == "steps":
                continue
            if given.role == "index" and values.size and random.random() < 0.03:
                values.flat[random.integers(values.size)] = sizes.get(given.limit, given.limit)
            at_edge = functools.partial(place, at_end=random.random() < 0.7)
            arrays[name] = laid_out(values, "rows" if plain else choices.choice(LAYOUTS), at_edge)
            if self.overlapping and given.role == "data":
                memory = shared.setdefault(given, place(np.resize(values, values.size + 2)))
                arrays[name] = memory[choices.integers(3) :][: values.size].reshape(values.shape)
        return arrays

    def expected(self, arguments, sizes):
        """Writes to the arguments."""
        has_sums = bool(_SUMS.search(self.source))
        if not has_sums or not _HALVES.search(self.source):
            return self._outcome(self.source, arguments, self.constants(sizes), has_sums)
        # NumPy's 16-bit sums may round at each step, so they count only where float32 agrees.
        if self.overlapping:
            raise Discard
        wide, constants = _widened(arguments), self.constants(sizes)
        judge = self._outcome(_HALVES.sub("float32", self.source), wide, _widened(constants), has_sums)
        outcome = self._outcome(self.source, arguments, constants, has_sums)
        pairs = zip((*outcome.results, *arguments.values()), (*judge.results, *wide.values()), strict=False)
        if judge.error != outcome.error or any(_differ(*map(np.asarray, pair)) for pair in pairs):
            raise Discard
        return outcome

    def _outcome(self, source, arguments, constants, has_sums):
        meter = Meter(exact=has_sums)
        try:
            results = metered(source, constants, meter, self.rounded)(**arguments)
        except ERRORS as error:
            if re.search("broadcast|mismatch|not aligned|sequence", str(error)):
                raise Discard from None  # a Builder says so for the whole call, which may come before other errors
            if isinstance(error, IndexError) and not all(map(np.size, arguments.values())):
                raise Discard from None  # NumPy checks even those indices through which nothing is read
            return Outcome(error=type(error))
        tolerances = [meter.tolerance * (name in self.rounded) for name in self.results]
        return Outcome(results, tolerances, signed_zeros=not has_sums and not _CHOICES.search(source))

    def smaller(self):
        names = [line.split(" = ")[0] for line in self.lines]
        for name in dict.fromkeys((*self.results, *filter(re.compile(r"v\d+").fullmatch, names))):
            if (name,) != self.results and (name in self.results or names.index(name) < len(names) - 1):
                yield self.pruned(self.lines, (name,))
        for at in reversed(range(len(self.lines))):
            yield self.pruned(self.lines[:at] + self.lines[at + 1 :], self.results)
        for at, line in enumerate(self.lines):
            for simpler in _simpler(ast.parse(line)):
                yield self.pruned((*self.lines[:at], ast.unparse(simpler), *self.lines[at + 1 :]), self.results)
        if self.overlapping:
            yield dataclasses.replace(self, overlapping=False)

    def pruned(self, lines, results):
        """With these lines and results, less the lines and inputs that nothing uses."""
        used, kept = set(results), []
        for line in reversed(lines):
            if not re.match(r"(v\d+|[A-D]) = ", line) or line.split()[0] in used:
                used.update(re.findall(r"\w+", line))
                kept.insert(0, line)
        inputs = {name: given for name, given in self.inputs.items() if name in used}
        return dataclasses.replace(self, inputs=inputs, lines=tuple(kept), results=results)


def _widened(values):
    def widened(array):
        return array.astype("float32" if _HALVES.search(array.dtype.name) else array.dtype)

    return {name: widened(value) if isinstance(value, np.ndarray) else value for name, value in values.items()}


def _differ(narrow, wide):
    return narrow.shape != wide.shape or differences(narrow.astype(wide.dtype), wide).any()


def _simpler(node):
    """Copies of a syntax tree with one statement dropped, or one operation replaced by an operand."""
    if isinstance(node, ast.BinOp):
        yield from (node.left, node.right)
    for field, value in ast.iter_fields(node):
        if isinstance(value, ast.AST):
            yield from (_with(node, field, simpler) for simpler in _simpler(value))
        elif field in ("body", "orelse"):
            for at, statement in enumerate(value):
                rest = [] if len(value) > 1 or field == "orelse" else None
                for simpler in (rest, getattr(statement, "body", None), *([each] for each in _simpler(statement))):
                    if simpler is not None:
                        yield _with(node, field, [*value[:at], *simpler, *value[at + 1 :]])


def _with(node, field, value):
    node = copy.copy(node)
    setattr(node, field, value)
    return node
