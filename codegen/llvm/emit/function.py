"""One LLVM function while it is being written: its parameters, its indices, its loops and its way out."""

from __future__ import annotations

import contextlib
from collections import ChainMap
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

from sdfg.codegen.llvm.arithmetic import emit_apply
from sdfg.codegen.llvm.cpu import Cpu
from sdfg.codegen.llvm.emit.masks import Masks
from sdfg.codegen.llvm.writer import UNLIKELY, Value, Writer
from sdfg.codegen.lowered import FIRST_ERROR
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Container
from sdfg.ir.index import Atom, Index, Poly, constant_term, factor_out, from_terms, stride_of, symbol, symbols_of
from sdfg.ir.nodes import For
from sdfg.ir.types import BOOL, INT64, DType

LONG_SUM = 6  # terms

T = TypeVar("T")


@dataclass
class Module:
    cpu: Cpu
    containers: dict[str, Container]
    long: bool = False  # the program may run for so long that even its maps look for Ctrl-C
    clears_stack: bool = False  # a `Discard` may be a false promise, and LLVM lets an unwritten value pass any check
    declarations: set[str] = field(default_factory=set)
    tasks: dict[str, str] = field(default_factory=dict)  # names by text, so that equal kernels compile once
    errors: dict[tuple[str, str], int] = field(default_factory=dict)

    def error(self, kind: str, message: str, opening: str = "") -> int:
        """Only the `opening` may refer to the bounds."""
        template = opening + message.replace("{", "{{").replace("}", "}}")
        return self.errors.setdefault((kind, template), FIRST_ERROR + len(self.errors))


class Place(NamedTuple):
    """Where a container is. Inside vector lanes each of its elements is a vector."""

    pointer: str
    lanes: int = 1
    depth: int = 0  # see `Vector`


@dataclass(frozen=True)
class Vector:
    """The lanes that are running. The symbol `name` has the value of the first."""

    name: str
    width: int
    mask: Value | None = None
    depth: int = 0  # the branches and uneven loops that made the mask; locals from outside one matter in idle lanes too
    symbols: tuple[str, ...] = ()  # the others that have a value for each lane
    is_even: bool = False  # the function's facts hold in the idle lanes too


class Function:
    """What it uses and does not bind becomes a parameter, in the order of first use."""

    def __init__(self, module: Module, facts: Facts, is_task: bool = False) -> None:
        self.module, self.facts, self.is_task = module, facts, is_task
        self.writer = Writer(module.cpu, module.declarations)
        self.vector: Vector | None = None
        self.masks = Masks(self.writer)
        self.places: dict[str, Place] = {}
        self.partly_written: set[str] = set()  # the locals of lanes that have been written under a mask
        self.buffers: dict[str, str] = {}  # where the pointer is kept, of each container that may be swapped
        self.holders: dict[str, str] = {}  # of the blocks that it keeps until it returns: see `sdfg_reserve`
        self.way_out = "exit"  # the label for failures
        self.pointers: dict[str, str] = {}  # parameters, by container
        self.symbols: dict[Index, Value] = {}  # parameters: symbols, and long sums of them
        self.scratch: list[Index] = []  # the bytes behind each of the parameters %scratchN
        self.context = ("", 0)  # the array through which it passes words to tasks, and its length
        self.can_fail = self.streams = False
        self._indices: ChainMap[Index, Value] = ChainMap()
        self._known: ChainMap[Hashable, Any] = ChainMap()

    def holder(self, purpose: str) -> str:
        if purpose not in self.holders:
            name = self.holders[purpose] = f"%holder{len(self.holders)}"
            self.writer.lines[:0] = (f"  {name} = alloca [2 x i64]", f"  store [2 x i64] zeroinitializer, ptr {name}")
        return self.holders[purpose]

    def place(self, name: str) -> Place:
        if name in self.buffers:
            return Place(self.writer.assign(f"load ptr, ptr {self.buffers[name]}"))
        if name not in self.places:
            return Place(self.pointers.setdefault(name, f"%pointer{len(self.pointers)}"))
        return self.places[name]

    @contextlib.contextmanager
    def region(self, facts: Facts | None = None) -> Iterator[None]:
        """Code that does not dominate what follows it."""
        outer = self._indices, self._known, self.facts, self.vector
        self._indices, self._known = self._indices.new_child(), self._known.new_child()
        self.facts = facts or self.facts
        yield
        self._indices, self._known, self.facts, self.vector = outer

    def forget(self) -> None:
        """For code that may be reached from anywhere."""
        self._known = ChainMap()

    def once(self, key: Hashable, compute: Callable[[], T]) -> T:
        """What `compute` gives, whose code need not be written again where an earlier run of it dominates."""
        if key not in self._known:
            self._known[key] = compute()
        known: T = self._known[key]
        return known

    @property
    def width(self) -> int:
        return self.vector.width if self.vector else 1

    def differs(self, index: Index) -> bool:
        """May the lanes disagree on it?"""
        return (
            self.vector is not None
            and self.width > 1
            and not symbols_of(index).isdisjoint((self.vector.name, *self.vector.symbols))
        )

    def lane_stride(self, index: Index) -> Index | None:
        """What it grows by from each lane to the next, if that is the same for all."""
        if self.vector is None or not self.differs(index):
            return 0
        return stride_of(index, self.vector.name) if symbols_of(index).isdisjoint(self.vector.symbols) else None

    def bind(self, name: str, value: Value) -> None:
        if self.vector and value.lanes > 1:
            self.vector = replace(self.vector, symbols=(*self.vector.symbols, name), is_even=False)
        self._indices[symbol(name)] = value

    def index(self, index: Index) -> Value:
        """An int64. Inside lanes it is that of the first lane."""
        if isinstance(index, int):
            return integer(index)
        if index not in self._indices:
            if not (outer := self._long_outer_sum(index)):
                self._indices[index] = self._polynomial(index, self.index, self._scalar_atom)
            elif index == outer:
                self._indices[index] = self._parameter(outer)
            else:
                self._indices[index] = self.operate("add", self.index(outer), self.index(index - outer))
        return self._indices[index]

    def _long_outer_sum(self, index: Poly) -> Index:
        """Terms for a task's caller to add up. Each piece of a concatenation lies at the sum of all sizes before it."""
        if not self.is_task or len(index.terms) < LONG_SUM:
            return 0
        bound = {name for name in index.symbols if symbol(name) in self._indices and symbol(name) not in self.symbols}
        terms = {factors: scale for factors, scale in index.terms if all(bound.isdisjoint(f.symbols) for f in factors)}
        return from_terms(terms) if len(terms) >= LONG_SUM else 0

    def _parameter(self, index: Index) -> Value:
        return self.symbols.setdefault(index, Value(f"%symbol{len(self.symbols)}", INT64, 1))

    def compute_starts(self, loop: For) -> None:
        """Of the accesses in a loop's own statements. Short of registers, LLVM would leave their products inside."""
        for memlet in (memlet for statement in loop.body for memlet in statement.loads + statement.stores):
            _, start = factor_out(memlet.linear, Atom("", loop.name))
            if loop.name not in symbols_of(start):
                self.index(start - constant_term(start))

    def lane_index(self, index: Index) -> Value:
        """An int64 for each lane, or one for all if it does not depend on them."""
        vector = self.vector
        if vector is None or isinstance(index, int) or not self.differs(index):
            return self.index(index)

        def atom(atom: Atom) -> Value:
            if atom.function:
                return self._function(atom, *map(self.lane_index, atom.operands))
            value = self.index(atom.poly)
            return self.operate("add", value, steps(vector.width, INT64)) if atom.name == vector.name else value

        return self._polynomial(index, self.lane_index, atom)

    def _polynomial(self, index: Poly, part: Callable[[Index], Value], atom: Callable[[Atom], Value]) -> Value:
        """Splits off one term or factor at a time: the constant first, so that neighbouring accesses share the rest,
        and then the terms with the lanes' index, so that what is left is what `compute_starts` has computed.
        """
        if offset := constant_term(index):
            return self.operate("add", part(index - offset), integer(offset))
        lane = self.vector and Atom("", self.vector.name)
        *others, (monomial, coefficient) = sorted(index.terms, key=lambda term: lane in term[0])
        if others:
            return self.operate("add", part(from_terms(dict(others))), part(from_terms({monomial: coefficient})))
        if coefficient != 1:
            return self.operate("mul", part(from_terms({monomial: 1})), integer(coefficient))
        if len(monomial) > 1:
            return self.operate("mul", part(from_terms({monomial[:-1]: 1})), part(monomial[-1].poly))
        return atom(monomial[0])

    def _scalar_atom(self, atom: Atom) -> Value:
        if atom.function:
            return self._function(atom, *map(self.index, atom.operands))
        return self._parameter(atom.poly)

    def _function(self, atom: Atom, left: Value, right: Value) -> Value:
        if atom.function in ("min", "max"):
            return emit_apply(self.writer, atom.function, INT64, (left, right))
        dividend, divisor = atom.operands
        if isinstance(divisor, int) and divisor.bit_count() == 1:
            if atom.function == "mod":
                return self.operate("and", left, integer(divisor - 1))
            return self.operate("ashr", left, integer(divisor.bit_length() - 1))
        if right.lanes == 1 and self.facts.nonnegative(dividend) and self.facts.nonnegative(divisor - 1):
            return self.operate("urem" if atom.function == "mod" else "udiv", left, right)
        quotient = emit_apply(self.writer, "floordiv", INT64, (left, right))
        return (
            quotient if atom.function == "floordiv" else self.operate("sub", left, self.operate("mul", quotient, right))
        )

    def operate(self, instruction: str, left: Value, right: Value) -> Value:
        lanes = max(left.lanes, right.lanes)
        left, right = self.writer.splat(left, lanes), self.writer.splat(right, lanes)
        dtype = BOOL if instruction.startswith("icmp") else left.dtype
        text = f"{instruction} {left}, {right.text}"
        return self.once(text, lambda: self.writer.value(text, dtype, lanes))

    @contextlib.contextmanager
    def loop(self, start: Value, stop: Value, step: int) -> Iterator[tuple[Value, str]]:
        """Gives the counter, and the label after the loop. The distance to `stop` is known not to overflow."""
        writer = self.writer
        head, latch, after = map(writer.label, ("loop", "next", "done"))
        comparison = "icmp slt" if step > 0 else "icmp sgt"
        writer.line(f"br {self.operate(comparison, start, stop)}, label %{head}, label %{after}")
        before, following = writer.block, Value(writer.register(), INT64, 1)
        writer.start(head)
        counter = writer.value(f"phi i64 [{start.text}, %{before}], [{following.text}, %{latch}]", INT64, 1)
        with self.region():
            yield counter, after
        self.jump(latch)
        writer.line(f"{following.text} = add nsw {counter}, {step}")
        writer.line(f"br {self.operate(comparison, following, stop)}, label %{head}, label %{after}")
        writer.start(after)

    @contextlib.contextmanager
    def when(self, condition: str, hint: str = "") -> Iterator[None]:
        then, after = map(self.writer.label, ("then", "after"))
        self.writer.line(f"br i1 {condition}, label %{then}, label %{after}{hint and ', '}{hint}")
        self.writer.start(then)
        with self.region():
            yield
        self.jump(after)

    def jump(self, label: str) -> None:
        """Go on in a new block."""
        self.writer.line(f"br label %{label}")
        self.writer.start(label)

    def leave_for(self, label: str) -> None:
        self.writer.line(f"br label %{label}")
        self.writer.start(self.writer.label("unreachable"))

    def fail_if(self, condition: str, status: int | None = None) -> None:
        """Leave the function, after setting the status word unless that has been done."""
        self.can_fail = True
        with self.when(condition, UNLIKELY):
            if status is not None:
                self.writer.line(f"store atomic i64 {status}, ptr %frame monotonic, align 8")
            self.leave_for(self.way_out)

    def fail_outside(self, failed: Value, bounds: Callable[[], Sequence[Value]], axis: str, where: str) -> None:
        """Leave with an IndexError that shows an index and a size, of the first lane that has failed."""
        writer = self.writer
        status = self.module.error("IndexError", where, f"index {{0}} is out of bounds for {axis} with size {{1}}")
        self.can_fail = True
        with self.when(writer.any(failed, INT64), UNLIKELY):
            shown = (f"i64 {self._of_a_lane(value, failed)}" for value in bounds())
            writer.call("i64", "sdfg_fail_outside", ["ptr %frame", f"i64 {status}", *shown])
            self.leave_for(self.way_out)

    def _of_a_lane(self, value: Value, chosen: Value) -> str:
        if value.lanes == 1:
            return value.text
        writer, bits = self.writer, f"i{value.lanes}"
        mask = writer.assign(f"bitcast {writer.splat(chosen, value.lanes)} to {bits}")
        lane = writer.call(bits, f"llvm.cttz.{bits}", [f"{bits} {mask}", "i1 true"])
        return writer.assign(f"extractelement {value}, {bits} {lane}")

    def fail_if_failed(self) -> None:
        status = self.writer.assign("load atomic i64, ptr %frame monotonic, align 8")
        self.fail_if(self.writer.assign(f"icmp ne i64 {status}, 0"))

    def active(self, condition: Value) -> Value:
        """A condition in the lanes that are running."""
        mask = self.vector.mask if self.vector else None
        return condition if mask is None else self.masks.apply("and", condition, mask)


def integer(value: int) -> Value:
    return Value(str((value + 2**63) % 2**64 - 2**63), INT64, 1)


def steps(width: int, dtype: DType) -> Value:
    """0, 1, 2, ..."""
    return Value(f"<{', '.join(f'i{8 * dtype.itemsize} {lane}' for lane in range(width))}>", dtype, width)
