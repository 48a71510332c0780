"""Sorts the elements of a few vector registers with a sorting network.

Each bit of an element's place in the order is a bit of its register's number or of its lane's. Places that differ in
a register's bit are compared with no shuffle. So the low bits start as the registers', which sorts each lane by itself,
and a bitonic merge then exchanges a lane's bit for a register's only when it needs that one.
"""

from collections.abc import Iterator, Sequence

from llvmlite import ir

from sdfg.codegen.llvm.runtime.vectors import Vectors

SHUFFLE_BYTES = 16  # shuffles within this many bytes are the cheap ones


def sorted_vectors(vectors: Vectors, registers: Sequence[ir.Value]) -> list[ir.Value]:
    """The same elements, ascending along each register and from one to the next. There are 2, 4, 8, ... registers."""
    return _Network(vectors, registers).sorted()


def comparators(count: int) -> Iterator[tuple[int, int]]:
    """Batcher's merge exchange, for a power of two of elements."""
    for gap in (count >> halvings for halvings in range(1, count.bit_length())):
        yield from ((low, low + gap) for low in range(count) if not low & gap)
        for reach in (count >> halvings for halvings in range(1, count.bit_length()) if count >> halvings > gap):
            yield from ((low, low + reach - gap) for low in range(count - reach + gap) if low & gap)


class _Network:
    def __init__(self, vectors: Vectors, registers: Sequence[ir.Value]) -> None:
        self.vectors, self.registers = vectors, list(registers)
        count, width = len(registers).bit_length() - 1, vectors.lanes.bit_length() - 1
        # The bit of the place that each bit of a register's number stands for, and each bit of a lane's.
        self.register_bits, self.lane_bits = list(range(count)), list(range(count, count + width))

    def sorted(self) -> list[ir.Value]:
        for pair in comparators(len(self.registers)):
            self._compare(*pair)
        high_bits = list(range(len(self.lane_bits), len(self.lane_bits) + len(self.register_bits)))
        steps = [(level, bit) for level in self.lane_bits for bit in reversed(range(level + 1))]
        needs = [*(bit for _, bit in steps), *high_bits]
        for time, (level, bit) in enumerate(steps):
            self._bring(bit, needs[time:])
            if bit == level:
                self._mirror(bit)
            for pair in self._pairs(bit):
                self._compare(*pair)
        for bit in high_bits:
            self._bring(bit, high_bits)
        lanes = [_number(lane, self.lane_bits) for lane in range(self.vectors.lanes)]
        starts = range(0, len(self.registers) * len(lanes), len(lanes))
        in_order = (self.registers[_number(start, self.register_bits)] for start in starts)
        return [self.vectors.shuffle(register, register, lanes) for register in in_order]

    def _compare(self, low: int, high: int) -> None:
        self.registers[low], self.registers[high] = self.vectors.ordered(self.registers[low], self.registers[high])

    def _pairs(self, bit: int) -> list[tuple[int, int]]:
        gap = 1 << self.register_bits.index(bit)
        return [(low, low + gap) for low in range(len(self.registers)) if not low & gap]

    def _mirror(self, bit: int) -> None:
        """Reverse each run whose places have this bit, which makes a bitonic sequence of it and the run before."""
        old, below = list(self.registers), (1 << bit) - 1
        lanes = [lane ^ _number(below, self.lane_bits) for lane in range(self.vectors.lanes)]
        for _, high in self._pairs(bit):
            source = old[high ^ _number(below, self.register_bits)]
            self.registers[high] = self.vectors.shuffle(source, source, lanes)

    def _bring(self, bit: int, needs: list[int]) -> None:
        """Make it a register's bit, in exchange for the one that is needed last."""
        if bit in self.register_bits:
            return
        evicted = max(self.register_bits, key=[*needs, *self.register_bits].index)
        old, width = list(self.lane_bits), self.vectors.lanes
        # These positions are those for which each new register is one instruction.
        top_of_cheap = (SHUFFLE_BYTES // self.vectors.bytes).bit_length() - 2
        self.lane_bits.remove(bit)
        self.lane_bits.insert(max(old.index(bit), top_of_cheap), evicted)
        places = [_place(lane, self.lane_bits) for lane in range(width)]
        picks = [[_number(place | side << bit, [*old, evicted]) for place in places] for side in (0, 1)]
        for low, high in self._pairs(evicted):
            pair = self.registers[low], self.registers[high]
            self.registers[low], self.registers[high] = (self.vectors.shuffle(*pair, lanes) for lanes in picks)
        self.register_bits[self.register_bits.index(evicted)] = bit


def _number(place: int, bits: Sequence[int]) -> int:
    """Some bits of a place, side by side."""
    return sum((place >> bit & 1) << position for position, bit in enumerate(bits))


def _place(number: int, bits: Sequence[int]) -> int:
    return sum((number >> position & 1) << bit for position, bit in enumerate(bits))
