"""One trial: a random program, compiled in several ways for one machine and called with several sizes."""

import contextlib
import dataclasses
import functools
import math
import random as randomness
from unittest import mock

import sdfg
from sdfg.codegen.llvm import engine
from sdfg.codegen.variants import Variants

from .array_programs import array_program
from .devices import on_opencl
from .loop_programs import loop_program
from .machines import CPUS, FOREIGN, machine
from .outcomes import SYMBOLS, Discard, assert_same

MOST_COMPILATIONS = 3  # for one trial: new programs find more than new variants do
TINY = (0, 1, 1, 2, 2, 3, 4, 5)
USUAL = (1, 2, 3, 4, 5, 7, 8, 9, 12, 15, 16, 17, 18, 23, 24, 31, 32, 33, 40, 48, 63, 64, 65, 67, 96, 130)
LARGE = (1, 2, 3, 8, 17, 33, 64, 100, 128, 129, 257, 384, 513, 700, 1024, 1100, 4099)
WAYS = {
    "optimised": sdfg.compile,
    "plain": functools.partial(sdfg.compile, optimize=False),
    "saved": lambda graph: sdfg.compile(sdfg.loads(sdfg.dumps(sdfg.optimize(graph)))),
}


@dataclasses.dataclass(frozen=True)
class Trial:
    program: object
    cpu: str
    small: bool  # with `machines.SMALL_TUNING`
    whim: int
    ways: tuple
    calls: tuple  # sizes, and the seed of the data
    foreign: str | None
    target: str = "cpu"

    def __str__(self):
        head = f"# {self.cpu}, small tuning: {self.small}, whim: {self.whim}, {', '.join(self.ways)}, with the sizes"
        return "\n".join((head, *(f"#   {sizes}" for sizes, _ in self.calls), str(self.program)))

    def smaller(self):
        parts = (("ways", self.ways), ("calls", self.calls))
        yield from (dataclasses.replace(self, **{name: (one,)}) for name, all in parts if len(all) > 1 for one in all)
        yield from (dataclasses.replace(self, program=program) for program in self.program.smaller())

    def run(self):
        """Gives the number of calls that were compared."""
        compared, compiled = 0, {}
        target = on_opencl(self.small) if self.target == "opencl" else contextlib.nullcontext()
        with machine(self.cpu, self.small, self.whim), target, _rationed(MOST_COMPILATIONS):
            for sizes, seed in self.calls:
                try:
                    arguments = self.program.arguments(sizes, seed)
                    expected = self.program.expected(arguments)
                except (Discard, MemoryError):
                    continue
                for way in self.ways:
                    if way == "saved" and self.program.overlapping:
                        continue  # a graph that was fused beforehand may refuse them
                    key = (way, *(sizes.values() if self.program.front == "fixed" else ()))

                    def call(given, key=key, sizes=sizes):
                        compiled[key] = compiled.get(key) or self.compile(key[0], sizes)
                        return compiled[key](**given)

                    compared += self.compare(call, self.program.arguments(sizes, seed), arguments, expected, way)
                if self.foreign and not expected.error and sizes is self.calls[0][0]:
                    self.emit_foreign(sizes, arguments)
        return compared

    def compile(self, way, sizes):
        return self.program.jitted() if self.program.is_jitted else WAYS[way](self.program.graph(sizes))

    def compare(self, call, given, written, expected, way):
        try:
            results = call(given)
        except Discard:
            return False
        except (IndexError, ValueError) as error:
            if isinstance(error, sdfg.Error) or not (expected.error or self.may_refuse(error)):
                raise
            return bool(expected.error)
        if expected.error:
            # `sdfg.optimize` may drop a read whose value nothing uses, before any index is checked.
            assert way == "saved", f"expected {expected.error.__name__}"
            return False
        results = results if isinstance(results, tuple) else () if results is None else (results,)
        for number, parts in enumerate(zip(results, expected.results, expected.tolerances, strict=True)):
            assert_same(*parts, f"result {number}")
        for name in given:
            assert_same(given[name], written[name], 0, name)
        return True

    def may_refuse(self, error):
        """A view must fit as a whole, and a Builder does not broadcast a symbolic size that turns out to be 1."""
        if self.program.front == "loops":
            return "too short" in str(error) and self.program.has_shifted_views
        return self.program.front == "symbolic" and "must be equal" in str(error)

    def emit_foreign(self, sizes, arguments):
        with machine(self.foreign, self.small) as cpu, contextlib.suppress(ValueError, Discard):
            assert engine.object_code(self.compile("optimised", sizes).source(**arguments), cpu)


@contextlib.contextmanager
def _rationed(count):
    """Once so many variants are compiled, only the calls that pass their guards still run."""
    compile, tickets = Variants._stored_or_compiled, iter(range(count))

    def rationed(*arguments):
        if next(tickets, None) is None:
            raise Discard
        return compile(*arguments)

    with mock.patch.object(Variants, "_stored_or_compiled", rationed):
        yield


def _sizes(random, choices, most):
    while True:
        sizes = {name: random.choice(choices) for name in SYMBOLS}
        if math.prod(sorted(sizes.values())[1:]) <= most:
            return sizes


def trial(seed, target="cpu"):
    """A third of the seeds give loops, and the others NumPy code."""
    random = randomness.Random(seed)
    made = array_program(random) if seed % 3 else loop_program(random)
    small = not seed % 3 or random.random() < 0.7
    largest = (USUAL, 40_000 if seed % 3 else 8_000) if small else (LARGE, 3_000_000)
    sizes = [_sizes(random, *kind) for kind in (largest, random.choice((largest, (TINY, 125))), (TINY, 125))]
    if made.front in ("symbolic", "dynamic", "loops"):
        for old in random.choices(sizes, (3, 2, 1), k=8):
            steps = (-8, -3, -1, -1, 0, 0, 1, 1, 2, 5, 16)
            sizes.append({name: max(size + random.choice(steps), 0) for name, size in old.items()})
    ways = ("optimised",) if made.is_jitted else ("optimised", *random.choice(((), (), ("plain",), ("saved",))))
    calls = tuple((each, random.getrandbits(32)) for each in sizes[: 2 if made.front in ("fixed", "jit") else None])
    foreign = random.choice(FOREIGN) if random.random() < 0.04 and target == "cpu" else None
    return Trial(made, random.choice(("host", *CPUS)), small, random.choice((0, seed)), ways, calls, foreign, target)
