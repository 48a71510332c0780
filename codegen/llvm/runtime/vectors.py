"""Vectors of signed integers, beside the scalars of `runtime/words.py`. Addresses are words."""

from collections.abc import Iterable

from llvmlite import ir

from sdfg.codegen.llvm.cpu import Cpu
from sdfg.codegen.llvm.runtime.words import Code, Word

_INT8, _INT32, _INT64 = map(ir.IntType, (8, 32, 64))


def set_bits_first(mask: int, bits: int) -> list[int]:
    """The numbers of the bits that are set, upwards, and then of the others, downwards."""
    return sorted(range(bits), key=lambda bit: bit if mask >> bit & 1 else 2 * bits - bit)


class Vectors:
    """Writes instructions on `lanes` integers of `bits` bits into one function."""

    def __init__(self, code: Code, cpu: Cpu, bits: int, lanes: int | None = None) -> None:
        self.code, self.builder, self.cpu = code, code.builder, cpu
        self.bits, self.bytes, self.lanes = bits, bits // 8, lanes or 8 * cpu.vector_bytes // bits
        self.type = ir.VectorType(ir.IntType(bits), self.lanes)
        self.least, self.greatest = -(1 << bits - 1), (1 << bits - 1) - 1

    def at(self, array: Word, index: Word | int) -> Word:
        return array + index * self.bytes

    def element(self, array: Word, index: Word | int) -> Word:
        value = self.builder.load(self._pointer(self.at(array, index), self.type.element))
        return Word(self.builder, self.builder.sext(value, _INT64))

    def set_element(self, array: Word, index: Word | int, value: Word) -> None:
        self.builder.store(self._narrowed(value), self._pointer(self.at(array, index), self.type.element))

    def load(self, address: Word) -> ir.Value:
        return self.builder.load(self._pointer(address, self.type), align=self.bytes)

    def store(self, address: Word, vector: ir.Value) -> None:
        self.builder.store(vector, self._pointer(address, vector.type), align=self.bytes)

    def constant(self, values: Iterable[int]) -> ir.Value:
        return self.type(list(values))

    def splat(self, value: Word) -> ir.Value:
        first = self.builder.insert_element(self.type(ir.Undefined), self._narrowed(value), _INT32(0))
        return self.shuffle(first, first, [0] * self.lanes)

    def shuffle(self, first: ir.Value, second: ir.Value, picks: Iterable[int]) -> ir.Value:
        lanes = list(picks)
        return self.builder.shuffle_vector(first, second, ir.VectorType(_INT32, len(lanes))(lanes))

    def reversed(self, vector: ir.Value) -> ir.Value:
        return self.shuffle(vector, vector, reversed(range(self.lanes)))

    def less(self, left: ir.Value, right: ir.Value) -> ir.Value:
        return self.builder.icmp_signed("<", left, right)

    def ordered(self, first: ir.Value, second: ir.Value) -> tuple[ir.Value, ir.Value]:
        """The lesser and the greater of each pair of lanes."""
        swap = self.less(second, first)
        return self.builder.select(swap, second, first), self.builder.select(swap, first, second)

    def as_word(self, mask: ir.Value) -> Word:
        """A bit for each lane."""
        return Word(self.builder, self.builder.zext(self.builder.bitcast(mask, ir.IntType(self.lanes)), _INT64))

    def count(self, mask: Word) -> Word:
        return Word(self.builder, self.builder.ctpop(mask.read()))

    def row_of(self, name: str, rows: list[list[int]], row: Word) -> ir.Value:
        """A row of a constant table of bytes, as 32-bit lanes. It is `set_bits_first` in some form."""
        module, length = self.builder.module, len(rows[0])
        if name not in module.globals:
            content = bytearray(entry for entries in rows for entry in entries)
            table = ir.GlobalVariable(module, ir.ArrayType(_INT8, len(content)), name)
            table.initializer, table.global_constant, table.linkage = table.value_type(content), True, "internal"
        entries = self.builder.load(self._pointer(self.code.data(name) + row * length, ir.VectorType(_INT8, length)))
        entries.align = 1
        return self.builder.zext(entries, ir.VectorType(_INT32, length))

    def grouped(self, vector: ir.Value, mask: Word) -> ir.Value:
        """The lanes whose bits are set, and then the others backwards."""
        builder, every = self.builder, range(1 << self.lanes) if self.lanes <= 8 else ()
        if not every:  # too many masks for a table
            chosen = builder.bitcast(builder.trunc(mask.read(), ir.IntType(self.lanes)), self._masks)
            others = self._compressed(vector, builder.not_(chosen), self.type(None))
            return self._compressed(vector, chosen, self.reversed(others))
        parts = self.bits // 32 if self.cpu.vector_bytes == 32 else 1  # AVX2 moves only 32-bit lanes
        rows = [[parts * lane + part for lane in set_bits_first(m, self.lanes) for part in range(parts)] for m in every]
        picks = self.row_of("grouped", rows, mask)
        source = builder.bitcast(vector, ir.VectorType(ir.IntType(self.bits // parts), self.lanes * parts))
        result = source
        for lane in map(_INT32, range(self.lanes * parts)):  # LLVM makes one permutation of this
            picked = builder.extract_element(source, builder.extract_element(picks, lane))
            result = builder.insert_element(result, picked, lane)
        return builder.bitcast(result, self.type)

    @property
    def _masks(self) -> ir.Type:
        return ir.VectorType(ir.IntType(1), self.lanes)

    def _compressed(self, vector: ir.Value, mask: ir.Value, rest: ir.Value) -> ir.Value:
        name = f"llvm.experimental.vector.compress.v{self.lanes}i{self.bits}"
        signature = ir.FunctionType(self.type, [self.type, self._masks, self.type])
        return self.builder.call(self.builder.module.declare_intrinsic(name, fnty=signature), [vector, mask, rest])

    def _narrowed(self, value: Word) -> ir.Value:
        return self.builder.trunc(value.read(), self.type.element)

    def _pointer(self, address: Word, pointee: ir.Type) -> ir.Value:
        return self.builder.inttoptr(address.read(), pointee.as_pointer())
