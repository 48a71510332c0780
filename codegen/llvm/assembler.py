"""Writing programs for the register machine of `runtime/entry.py`."""

import array
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from sdfg.codegen.llvm.runtime.entry import Input, Operation
from sdfg.codegen.llvm.runtime.words import WORD_BYTES
from sdfg.ir.index import Atom, Index, Poly, constant_term, from_terms, terms_of

_FUNCTIONS = {"floordiv": Operation.FLOORDIV, "mod": Operation.MOD, "min": Operation.MIN, "max": Operation.MAX}


@dataclass(eq=False)
class Register:
    number: int
    movable: bool = False  # an instruction computes it, and may as well put it where it is needed


Value = Register | int


class Assembler:
    """`definitions` gives symbols by other symbols, and `measure` the registers of all the rest."""

    def __init__(self, definitions: Mapping[str, Index], measure: Callable[[str], Value]) -> None:
        self._definitions, self._measure = definitions, measure
        self._image = [0] * len(Input)
        self._instructions: list[tuple[Operation, list[Register]]] = []
        self._constants: dict[int, Register] = {}
        self._known: dict[Index | Atom, Value] = {}

    def finish(self, finish: int) -> bytes:
        """The route. Raises OverflowError if it needs a constant that no register can hold."""
        self._emit(Operation.LAUNCH)
        words = [len(self._image), finish, *self._image]
        for operation, registers in self._instructions:
            words += [operation, *(register.number for register in registers)]
        return array.array("q", words).tobytes()

    def reserve(self, count: int) -> int:
        """The number of the first of `count` new registers."""
        self._image += [0] * count
        return len(self._image) - count

    def fill(self, start: int, values: Iterable[Value]) -> None:
        """Put values in reserved registers."""
        for number, value in enumerate(values, start):
            if isinstance(value, int):
                self._image[number] = value
            elif value.movable:
                self._image[number] = self._image[value.number]
                value.number, value.movable = number, False
            else:
                self._emit(Operation.MULTIPLY_ADD, Register(number), value, 1, 0)

    def address(self, number: int) -> Register:
        return self.compute(Operation.MULTIPLY_ADD, Register(Input.REGISTERS), 1, number * WORD_BYTES)

    def compute(self, operation: Operation, *operands: Value) -> Register:
        target = Register(self.reserve(1), movable=True)
        self._emit(operation, target, *operands)
        return target

    def load(self, address: Value, index: int) -> Register:
        return self.compute(Operation.LOAD, address, index)

    def call(self, function: int, *arguments: Value) -> Register:
        result = self.compute(Operation.CALL, *arguments)
        self._image[result.number] = function
        return result

    def expect(self, address: Value, index: int, value: int, mask: int = -1) -> None:
        self._emit(Operation.EXPECT, value & mask, address, index, mask)

    def equal(self, left: Value, right: Value) -> None:
        self._emit(Operation.EQUAL, 0, left, right)

    def at_least(self, left: Value, right: Value) -> None:
        self._emit(Operation.AT_LEAST, 0, left, right)

    def require(self, margins: Sequence[Index]) -> None:
        """Reject the call if any of these is below zero."""
        waiting = dict.fromkeys(margins)
        for margin in margins:
            if margin in waiting:
                del waiting[margin]
                positive = from_terms({monomial: scale for monomial, scale in terms_of(margin) if scale > 0})
                sides = self.evaluate(positive), self.evaluate(positive - margin)
                if -margin in waiting:
                    del waiting[-margin]
                    self.equal(*sides)
                elif sides[0] is not sides[1]:
                    self.at_least(*sides)

    def evaluate(self, index: Index) -> Value:
        if isinstance(index, int):
            return index
        if index not in self._known:
            self._known[index] = self._polynomial(index)
        return self._known[index]

    def _polynomial(self, index: Poly) -> Value:
        result: Value = constant_term(index)
        for monomial, coefficient in index.terms:
            if not monomial:
                continue
            others = [self._atom(atom) for atom in monomial]
            last = others.pop() if coefficient == 1 else coefficient
            factor = others.pop() if others else 1
            for other in others:
                factor = self.compute(Operation.MULTIPLY_ADD, factor, other, 0)
            result = last if (factor, result) == (1, 0) else self.compute(Operation.MULTIPLY_ADD, factor, last, result)
        return result

    def _atom(self, atom: Atom) -> Value:
        if atom not in self._known:
            if atom.function:
                self._known[atom] = self.compute(_FUNCTIONS[atom.function], *map(self.evaluate, atom.operands))
            elif atom.name in self._definitions:
                self._known[atom] = self.evaluate(self._definitions[atom.name])
            else:
                self._known[atom] = self._measure(atom.name)
        return self._known[atom]

    def _emit(self, operation: Operation, *operands: Value) -> None:
        padded = (*operands, 0, 0, 0, 0)[:4]
        self._instructions.append((operation, [*map(self._register, padded)]))

    def _register(self, value: Value) -> Register:
        if isinstance(value, Register):
            return value
        if value not in self._constants:
            self._constants[value] = Register(self.reserve(1))
            self._image[-1] = value
        return self._constants[value]
