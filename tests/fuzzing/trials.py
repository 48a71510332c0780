"""One trial: a random program, compiled in several ways and called with several sizes."""

import contextlib
import dataclasses
import math
import random as randomness
from collections import Counter
from typing import NamedTuple
from unittest import mock

import sdfg
from sdfg.codegen.llvm import engine
from sdfg.codegen.llvm.cpu import named_cpu
from sdfg.codegen.targets import TARGETS
from sdfg.codegen.variants import Variants

from .array_programs import array_program
from .buffers import unguarded
from .devices import on_opencl
from .kernel_programs import kernel_program
from .loop_programs import loop_program
from .machines import CPUS, FOREIGN, machine
from .outcomes import ERRORS, SYMBOLS, Discard, Outcome, assert_same
from .python_programs import python_program
from .random_steps import steered_at_random

KINDS = (loop_program, array_program, python_program, array_program, python_program)  # by the seed's last digit
KINDS += (*KINDS[:-1], kernel_program)
TINY = (0, 1, 1, 2, 2, 3, 4, 5)
USUAL = (1, 2, 3, 4, 5, 7, 8, 9, 12, 15, 16, 17, 18, 23, 24, 31, 32, 33, 40, 48, 63, 64, 65, 67, 96, 130)
LARGE = (1, 2, 3, 8, 17, 33, 64, 100, 128, 129, 257, 384, 513, 700, 1024, 1100, 4099, 9001, 70_001)
NUDGES = (-8, -3, -1, -1, 0, 0, 1, 1, 2, 5, 16)
NEIGHBOURS = 4  # calls with nearly the sizes of the first, which try the edges of its guards
SHRINKINGS = 8  # of sizes that are too much for the reference

# What becomes of a graph that is compiled, and whether the target optimises it.
FORMS = {
    "optimised": lambda graph: (graph, True),
    "plain": lambda graph: (graph, False),
    "fused beforehand": lambda graph: (through_json(sdfg.optimize(graph)), True),
    "steered": lambda graph: (steered_at_random(graph), True),
}
AS_WRITTEN = ("optimised", "plain")  # the others change the graph first, and may then refuse overlapping arguments


class Way(NamedTuple):
    form: str
    machine: str  # one of `CPUS` or `FOREIGN`, or "opencl"
    compilations: int = 1  # new programs find more than new variants do

    def __str__(self):
        return f"{self.form} on {self.machine}"


class Case(NamedTuple):
    """A call, and what it should do."""

    sizes: dict
    seed: int
    written: dict  # the arguments afterwards
    outcome: Outcome


@dataclasses.dataclass(frozen=True)
class Trial:
    program: object
    ways: tuple
    calls: tuple  # sizes, and the seed of the data
    small: bool  # with `machines.SMALL_TUNING`
    whim: int
    fenced: bool  # no array lies on the stack or in scratch, so that each has guard pages

    def __str__(self):
        ways = ", ".join(map(str, self.ways))
        return f"# {ways}; small tuning: {self.small}, whim: {self.whim}, fenced: {self.fenced}\n{self.program}"

    def smaller(self):
        parts = (("ways", self.ways), ("calls", self.calls))
        yield from (dataclasses.replace(self, **{name: (one,)}) for name, all in parts if len(all) > 1 for one in all)
        yield from (dataclasses.replace(self, program=program) for program in self.program.smaller())

    def run(self):
        """Gives the number of calls that were compared, for each way."""
        cases, compared = list(self.cases()), Counter()
        for way in self.ways:
            with self.taking(way):
                compiled = None
                for case in cases:
                    try:
                        if compiled is None or not self.program.takes_any_sizes:
                            compiled = self.compile(case)
                        if compiled is not None:
                            compared[str(way)] += self.compare(compiled, case, way)
                    except Exception as error:
                        if isinstance(error, sdfg.UnsupportedError) and self.program.may_refuse(str(error)):
                            break  # each further call would be traced and refused again
                        error.add_note(f"{way}, with {case.sizes} and the data of seed {case.seed}")
                        raise
        return +compared

    def cases(self):
        for number, (sizes, seed) in enumerate(self.calls):
            for _ in range(SHRINKINGS):
                if case := self.case(sizes, seed):
                    yield case
                    break
                sizes = {name: min(size, max(sizes.values()) // 3 + 2) for name, size in sizes.items()}
            random = randomness.Random(seed)
            if case and not number and self.program.takes_any_sizes and self.program.front != "jit":
                for _ in range(NEIGHBOURS):
                    nearby = {name: max(size + random.choice(NUDGES), 0) for name, size in sizes.items()}
                    yield from filter(None, [self.case(nearby, seed)])

    def case(self, sizes, seed):
        with contextlib.suppress(Discard):
            arguments = self.program.arguments(sizes, seed, unguarded)
            return Case(sizes, seed, arguments, self.program.expected(arguments, sizes))
        return None

    @contextlib.contextmanager
    def taking(self, way):
        """Whatever is compiled takes this way, after a trip through JSON."""
        on_device = way.machine == "opencl"
        with contextlib.ExitStack() as patches:
            patches.enter_context(machine("host" if on_device else way.machine, self.small, self.whim, self.fenced))
            patches.enter_context(on_opencl(self.small, soiled=True) if on_device else contextlib.nullcontext())
            patches.enter_context(_rationed(way.compilations))
            target, form = TARGETS["cpu"], FORMS[way.form]
            patches.enter_context(mock.patch.dict(TARGETS, cpu=lambda graph, _: target(*form(through_json(graph)))))
            yield

    def compile(self, case):
        try:
            return self.program.compiled(case.sizes)
        except ERRORS as error:  # a Builder with fixed sizes finds some at once
            if isinstance(error, sdfg.Error) or not (case.outcome.error or self.program.may_refuse(str(error))):
                raise
            return None

    def compare(self, compiled, case, way):
        given, expected = self.program.arguments(case.sizes, case.seed), case.outcome
        try:
            if way.machine in FOREIGN:
                return not expected.error and _emitted(compiled, given, way.machine)
            results = compiled(**given)
        except Discard:
            return False
        except ERRORS as error:
            if isinstance(error, sdfg.Error) or not (expected.error or self.program.may_refuse(str(error))):
                raise
            return bool(expected.error)
        if expected.error:
            # `sdfg.optimize` may drop a read whose value nothing uses, before any index is checked.
            assert way.form not in AS_WRITTEN, f"expected {expected.error.__name__}"
            return False
        results = results if isinstance(results, tuple) else () if results is None else (results,)
        for number, parts in enumerate(zip(results, expected.results, expected.tolerances, strict=True)):
            assert_same(*parts, f"result {number}", expected.signed_zeros)
        for name in given:
            assert_same(given[name], case.written[name], 0, name, expected.signed_zeros)
        return True


def through_json(graph):
    loaded = sdfg.loads(sdfg.dumps(graph))
    assert loaded == graph, f"this graph changed on its way through JSON:\n{graph}"
    return loaded


def _emitted(compiled, arguments, name):
    with contextlib.suppress(ValueError):
        return bool(engine.object_code(compiled.source(**arguments), named_cpu(name)))
    return False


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


def _ways(random, program, every):
    forms = [form for form in FORMS if form in AS_WRITTEN or not program.overlapping]
    first = Way("optimised", random.choice(("host", *CPUS)), random.choice((1, 1, 2)))
    others = [Way(form, first.machine) for form in forms[1:]]
    if every:
        return [first, *others, *(Way("optimised", name) for name in CPUS if name != first.machine)]
    return [first, *(way for way in others if random.random() < 0.1)]


def trial(seed, every_way=False, opencl=False):
    """Each program runs optimised on one CPU, and now and then in a second way. `opencl` adds the device."""
    random = randomness.Random(seed)
    program = KINDS[seed % len(KINDS)](random)
    small = program.front == "loops" or random.random() < 0.75
    largest = (USUAL, 8_000 if program.front == "loops" else 60_000) if small else (LARGE, 3_000_000)
    sizes = [_sizes(random, *kind) for kind in (largest, random.choice((largest, (TINY, 125))))]
    calls = [(each, random.getrandbits(32)) for each in sizes[:: -1 if random.random() < 0.1 else 1]]
    whim, fenced, foreign = random.choice((0, seed)), small and random.random() < 0.4, random.random() < 0.02
    ways = _ways(random, program, every_way) + [Way("optimised", random.choice(FOREIGN))] * foreign
    return Trial(program, (*ways, *[Way("optimised", "opencl")] * opencl), tuple(calls), small, whim, fenced)
