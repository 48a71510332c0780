"""A thin layer over llvmlite's builder, for writing the runtime. Every value, pointers too, is a 64-bit word.

    with module.function("twice_first", 1) as (code, array):
        code.return_(array[0] * 2)

On the 64-bit C ABIs, words, pointers and narrower integers travel in the same registers, so any C function without
floating-point parameters can be called this way. A function that returns a C `int` leaves its upper half undefined.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import ir

WORD_BYTES = 8
LINE_WORDS = 16  # two cache lines, since CPUs fetch them in pairs

_WORD = ir.IntType(64)


def _arithmetic(instruction: str) -> Callable[[Word, Word | int], Word]:
    def apply(left: Word, right: Word | int) -> Word:
        return Word(left.builder, getattr(left.builder, instruction)(left.read(), _read(right)))

    return apply


def _comparison(operator: str) -> Callable[[Word, Word | int], Word]:
    def apply(left: Word, right: Word | int) -> Word:
        return Word(left.builder, left.builder.icmp_signed(operator, left.read(), _read(right)))

    return apply


def _read(word: Word | int) -> ir.Value:
    return word.read() if isinstance(word, Word) else _WORD(int(word))


class Word:
    """A signed word, or the truth value of a comparison. Subscripts treat it as the address of an array of words."""

    def __init__(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        self.builder = builder
        self._value = value

    def read(self) -> ir.Value:
        return self._value

    __add__ = _arithmetic("add")
    __sub__ = _arithmetic("sub")
    __mul__ = _arithmetic("mul")
    __floordiv__ = _arithmetic("sdiv")  # as in C: the quotient is truncated
    __mod__ = _arithmetic("srem")
    __lshift__ = _arithmetic("shl")
    __rshift__ = _arithmetic("ashr")
    __and__ = _arithmetic("and_")
    __or__ = _arithmetic("or_")
    __xor__ = _arithmetic("xor")
    __lt__ = _comparison("<")
    __le__ = _comparison("<=")
    __gt__ = _comparison(">")
    __ge__ = _comparison(">=")
    equals = _comparison("==")
    differs = _comparison("!=")

    def truth(self) -> ir.Value:
        value = self.read()
        return self.builder.icmp_signed("!=", value, _WORD(0)) if value.type == _WORD else value

    def choose(self, if_true: Word | int, if_false: Word | int) -> Word:
        return Word(self.builder, self.builder.select(self.truth(), _read(if_true), _read(if_false)))

    def at_most(self, other: Word | int) -> Word:
        return (self < other).choose(self, other)

    def at_least(self, other: Word | int) -> Word:
        return (self > other).choose(self, other)

    def bit_length(self) -> Word:
        zeros = self.builder.ctlz(self.read(), ir.IntType(1)(0))
        return Word(self.builder, self.builder.sub(_WORD(64), zeros))

    def checked(self, operation: str, other: Word) -> tuple[Word, Word]:
        """The result of `sadd` or `smul`, and whether it overflowed."""
        pair = getattr(self.builder, f"{operation}_with_overflow")(self.read(), other.read())
        result, overflow = (Word(self.builder, self.builder.extract_value(pair, index)) for index in range(2))
        return result, overflow

    def at(self, index: Word | int) -> Word:
        """The address of word `index`."""
        return self + index * WORD_BYTES if isinstance(index, Word) or index else self

    def __getitem__(self, index: Word | int) -> Word:
        return Word(self.builder, self.builder.load(self.pointer(index)))

    def __setitem__(self, index: Word | int, value: Word | int) -> None:
        self.builder.store(_read(value), self.pointer(index))

    def load_atomic(self, index: int) -> Word:
        return Word(self.builder, self.builder.load_atomic(self.pointer(index), "seq_cst", WORD_BYTES))

    def publish(self, index: int, value: Word | int) -> None:
        """Store `value`; a thread that sees it also sees all that was written before it."""
        self.builder.store_atomic(_read(value), self.pointer(index), "release", WORD_BYTES)

    def update(self, index: int, operation: str, value: Word | int) -> Word:
        """An atomic `add`, `sub` or `xchg`. Gives the old value."""
        return Word(self.builder, self.builder.atomic_rmw(operation, self.pointer(index), _read(value), "seq_cst"))

    def __call__(self, *arguments: Word | int) -> Word:
        """Call the function at this address."""
        function = self.builder.inttoptr(self.read(), _signature(len(arguments)).as_pointer())
        return Word(self.builder, self.builder.call(function, [_read(argument) for argument in arguments]))

    def pointer(self, index: Word | int) -> ir.Value:
        return self.builder.inttoptr(self.at(index).read(), _WORD.as_pointer())


class Variable(Word):
    """A word that can be assigned. Each use reads its value at that point."""

    def read(self) -> ir.Value:
        return self.builder.load(self._value)

    def set(self, value: Word | int) -> None:
        self.builder.store(_read(value), self._value)


class Code:
    """The body of one function."""

    def __init__(self, module: Module, function: ir.Function) -> None:
        self._module = module
        self.builder = ir.IRBuilder(function.append_basic_block())

    def variable(self, value: Word | int) -> Variable:
        with self.builder.goto_entry_block():
            variable = Variable(self.builder, self.builder.alloca(_WORD))
        variable.set(value)
        return variable

    def stack(self, words: Word | int) -> Word:
        """The address of `words` words that last until the function returns."""
        return self._address(self.builder.alloca(_WORD, _read(words)))

    def data(self, name: str) -> Word:
        """The address of the module's array `name`."""
        return self._address(self._module.ir.get_global(name))

    def function(self, name: str, parameters: int) -> Word:
        """The address of a function."""
        return self._address(self._module.declare(name, parameters))

    def call(self, name: str, *arguments: Word | int) -> Word:
        function = self._module.declare(name, len(arguments))
        return Word(self.builder, self.builder.call(function, [_read(argument) for argument in arguments]))

    def intrinsic(self, name: str, *arguments: Word | int) -> None:
        """Call an intrinsic that takes addresses or 32-bit constants, and returns nothing."""
        values = [each.pointer(0) if isinstance(each, Word) else ir.IntType(32)(each) for each in arguments]
        signature = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        self.builder.call(self._module.ir.declare_intrinsic(name, fnty=signature), values)

    def fence(self) -> None:
        self.builder.fence("seq_cst")

    def return_(self, value: Word | int = 0) -> None:
        self.builder.ret(_read(value))

    def label(self) -> ir.Block:
        return self.builder.append_basic_block()

    def goto(self, label: ir.Block) -> None:
        self.builder.branch(label)

    def goto_if(self, condition: Word, label: ir.Block) -> None:
        otherwise = self.label()
        self.builder.cbranch(condition.truth(), label, otherwise)
        self.builder.position_at_end(otherwise)

    def place(self, label: ir.Block) -> ir.Block:
        """Go on at `label`, falling through to it."""
        if not self.builder.block.is_terminated:
            self.goto(label)
        self.builder.position_at_end(label)
        return label

    def switch(self, value: Word, count: int) -> list[ir.Block]:
        """Jump to the label with index `value`, which is below `count`."""
        impossible, *labels = (self.label() for _ in range(count + 1))
        switch = self.builder.switch(value.read(), impossible)
        for case, label in enumerate(labels):
            switch.add_case(_WORD(case), label)
        self.place(impossible)
        self.builder.unreachable()
        return labels

    @contextlib.contextmanager
    def if_(self, condition: Word) -> Iterator[None]:
        with self.builder.if_then(condition.truth()):
            yield

    @contextlib.contextmanager
    def loop(self) -> Iterator[ir.Block]:
        """Repeat the body until it jumps to the label that this gives."""
        start, end = self.place(self.label()), self.label()
        yield end
        self.goto(start)
        self.place(end)

    @contextlib.contextmanager
    def range(self, start: Word | int, stop: Word | int) -> Iterator[Word]:
        counter = self.variable(start)
        with self.loop() as end:
            index = Word(self.builder, counter.read())
            self.goto_if(index >= stop, end)
            yield index
            counter.set(index + 1)

    def _address(self, pointer: ir.Value) -> Word:
        return Word(self.builder, self.builder.ptrtoint(pointer, _WORD))


class Module:
    """Functions and arrays of words. `str` gives its LLVM IR."""

    def __init__(self) -> None:
        self.ir = ir.Module()

    def __str__(self) -> str:
        return str(self.ir)

    def data(self, name: str, words: int) -> None:
        """Define an array of zeros."""
        array = ir.GlobalVariable(self.ir, ir.ArrayType(_WORD, words), name)
        array.initializer = array.value_type(None)
        array.align = LINE_WORDS * WORD_BYTES

    def declare(self, name: str, parameters: int) -> ir.Function:
        return self.ir.globals.get(name) or ir.Function(self.ir, _signature(parameters), name)

    @contextlib.contextmanager
    def function(self, name: str, parameters: int) -> Iterator[tuple[Code, *tuple[Any, ...]]]:
        """Define a function. Gives its body and a word for each parameter."""
        function = self.declare(name, parameters)
        function.attributes.add("nounwind")
        code = Code(self, function)
        yield code, *(Word(code.builder, argument) for argument in function.args)
        if not code.builder.block.is_terminated:
            code.return_()


def _signature(parameters: int) -> ir.FunctionType:
    return ir.FunctionType(_WORD, [_WORD] * parameters)
