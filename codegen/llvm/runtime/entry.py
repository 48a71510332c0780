"""`sdfg_entry`, the `METH_FASTCALL | METH_KEYWORDS` function behind every call.

It puts the arguments in order and tries each of a dispatcher's routes on them. A route is a short program for a
register machine, which checks the arguments and computes a launch from them. Interpreting it takes a few nanoseconds
an instruction, where compiling it would take milliseconds for each route.
"""

import contextlib
from collections.abc import Iterator
from enum import IntEnum

from sdfg.codegen.llvm.runtime.objects import BYTES_DATA, LENGTH, TUPLE_ITEMS
from sdfg.codegen.llvm.runtime.words import WORD_BYTES, Code, Module, Word


class Table(IntEnum):
    """The items of the tuple that `sdfg_entry` gets as `self`."""

    ROUTES = 0  # a list of tuples, each of which starts with a route's bytes
    FALLBACK = 1
    KEYWORDS = 2  # a tuple, as long as the arguments can be that come by name
    POSITIONS = 3  # a dict from keyword to position
    ABSENT = 4  # what stands for an argument that was not passed
    WRAPPERS = 5  # a list of callables, which are tried after the routes
    MISS = 6  # what one of those returns for a call that it does not take


class Header(IntEnum):
    """The first words of a route. The registers' first values follow, and then the instructions."""

    REGISTERS = 0  # how many
    FINISH = 1  # a callable that gets the result and the arguments; ~i to return argument i; or null


class Input(IntEnum):
    """The first registers. The launch follows them."""

    REGISTERS = 0  # their own address
    ARGUMENTS = 1  # the address of the arguments, in order
    COUNT = 2
    POSITIONAL = 3


class Operation(IntEnum):
    """An instruction is an operation and four registers, t, a, b and c. One that fails rejects the call."""

    LOAD = 0  # t = a[b]
    EXPECT = 1  # fails unless a[b] & c == t
    EQUAL = 2  # fails unless a == b
    AT_LEAST = 3  # fails unless a >= b
    MULTIPLY_ADD = 4  # t = a * b + c; fails on overflow
    FLOORDIV = 5  # t = a // b, as `sdfg.ir.index` defines it, like the next three
    MOD = 6
    MIN = 7
    MAX = 8
    CALL = 9  # t = t(a, b, c)
    LAUNCH = 10


INSTRUCTION_WORDS = 5
MOST_ARGUMENTS = 4096  # they are put in order on the stack, so a call with more takes no route
_REJECTED = -1


def define(module: Module) -> None:
    with module.function("sdfg_disjoint", 3) as (code, spans, written, count):
        _disjoint(code, spans, written, count)
    with module.function("sdfg_follow", 4) as (code, route, *inputs):
        _follow(code, route, *inputs)
    with module.function("sdfg_entry", 4) as (code, *parameters):
        _entry(code, *parameters)


def _entry(code: Code, self: Word, values: Word, positional: Word, names: Word) -> None:
    table, fallback = self.at(TUPLE_ITEMS), code.label()
    named = code.variable(0)
    with code.if_(names):
        named.set(names[LENGTH])
    count = positional + named
    places = count.at_least(table[Table.KEYWORDS][LENGTH])
    code.goto_if(places > MOST_ARGUMENTS, fallback)
    arguments = code.stack(places)
    with code.range(0, places) as place:
        arguments[place] = (place < positional).choose(values.at(place), table.at(Table.ABSENT))[0]
    with code.range(0, named) as index:
        position = code.call("PyDict_GetItem", table[Table.POSITIONS], names[index + TUPLE_ITEMS])
        code.goto_if(position.equals(0), fallback)
        place = code.call("PyLong_AsSsize_t", position)
        code.goto_if(place < positional, fallback)
        arguments[place] = values[positional + index]

    with _each(code, table[Table.ROUTES]) as owner:
        route = owner[TUPLE_ITEMS].at(BYTES_DATA)
        result = code.variable(code.call("sdfg_follow", route, arguments, count, positional))
        has_run = result.differs(_REJECTED) & result.differs(0)
        with code.if_(has_run & (route[Header.FINISH] < 0)):
            code.call("Py_DecRef", result)
            result.set(arguments[route[Header.FINISH] ^ -1])
            code.call("Py_IncRef", result)
        with code.if_(has_run & (route[Header.FINISH] > 0)):
            finish = code.call("PyMethod_New", route[Header.FINISH], result)
            code.call("Py_DecRef", result)
            result.set(0)
            with code.if_(finish):
                result.set(code.call("PyObject_Vectorcall", finish, values, positional, names))
                code.call("Py_DecRef", finish)
        code.call("Py_DecRef", owner)
        with code.if_(result.differs(_REJECTED)):
            code.return_(result)
    code.place(fallback)
    with _each(code, table[Table.WRAPPERS]) as wrapper:
        answer = code.call("PyObject_Vectorcall", wrapper, values, positional, names)
        code.call("Py_DecRef", wrapper)
        with code.if_(answer.differs(table[Table.MISS])):
            code.return_(answer)
        code.call("Py_DecRef", answer)
    code.return_(code.call("PyObject_Vectorcall", table[Table.FALLBACK], values, positional, names))


@contextlib.contextmanager
def _each(code: Code, items: Word) -> Iterator[Word]:
    """Other threads may change the list while the body runs: it is read afresh, and the body must release the item."""
    turn = code.variable(0)
    with code.loop() as end:
        code.goto_if(turn >= items[LENGTH], end)
        item = code.call("PySequence_GetItem", items, turn)
        with code.if_(item.equals(0)):  # without a GIL, the list may have shrunk even since its length was read
            code.call("PyErr_Clear")
            code.goto(end)
        yield item
        turn.set(turn + 1)


def _follow(code: Code, route: Word, arguments: Word, count: Word, positional: Word) -> None:
    size = route[Header.REGISTERS]
    registers = code.stack(size)
    code.call("memcpy", registers, route.at(len(Header)), size * WORD_BYTES)
    for register, value in zip(Input, (registers, arguments, count, positional), strict=True):
        registers[register] = value
    position = code.variable(route.at(size + len(Header)))
    rejected = code.label()

    step = code.place(code.label())
    operation, target, a, b = position[0], registers.at(position[1]), registers[position[2]], registers[position[3]]
    c = registers[position[4]]
    position.set(position.at(INSTRUCTION_WORDS))
    for case, label in zip(Operation, code.switch(operation, len(Operation)), strict=True):
        code.place(label)
        match case:
            case Operation.LOAD:
                target[0] = a[b]
            case Operation.EXPECT:
                code.goto_if((a[b] & c).differs(target[0]), rejected)
            case Operation.EQUAL:
                code.goto_if(a.differs(b), rejected)
            case Operation.AT_LEAST:
                code.goto_if(a < b, rejected)
            case Operation.MULTIPLY_ADD:
                product, product_overflows = a.checked("smul", b)
                target[0], sum_overflows = product.checked("sadd", c)
                code.goto_if(product_overflows | sum_overflows, rejected)
            case Operation.FLOORDIV | Operation.MOD:
                code.goto_if(a.equals(-1 << 63), rejected)
                quotient = _floordiv(a, b)
                target[0] = quotient if case == Operation.FLOORDIV else a - quotient * b
            case Operation.MIN:
                target[0] = a.at_most(b)
            case Operation.MAX:
                target[0] = a.at_least(b)
            case Operation.CALL:
                target[0] = target[0](a, b, c)
            case Operation.LAUNCH:
                code.return_(code.call("sdfg_launch", registers.at(len(Input))))
                continue
        code.goto(step)
    code.place(rejected)
    code.call("PyErr_Clear")  # a conversion may have failed; the fallback will say why
    code.return_(_REJECTED)


def _floordiv(dividend: Word, divisor: Word) -> Word:
    safe = divisor.choose(divisor, 1)
    remainder = dividend % safe
    rounded_up = remainder.differs(0) & ((remainder ^ safe) < 0)
    return divisor.choose(dividend // safe - rounded_up.choose(1, 0), 0)


def _disjoint(code: Code, spans: Word, written: Word, count: Word) -> None:
    """Whether each of the first `written` spans, pairs of a first and an end address, is clear of all the others."""
    with code.range(0, written) as first, code.range(first + 1, count) as second:
        one, other = spans.at(first * 2), spans.at(second * 2)
        with code.if_(one[0].at_least(other[0]) < one[1].at_most(other[1])):
            code.return_(0)
    code.return_(1)
