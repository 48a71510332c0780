"""`sdfg_positions(flags, count, positions)` lists the bytes that are not zero, as int32, and gives their number.

Both arrays need `SLACK` more elements.
"""

from sdfg.codegen.llvm.cpu import Cpu
from sdfg.codegen.llvm.runtime.vectors import Vectors, set_bits_first
from sdfg.codegen.llvm.runtime.words import Module

SLACK = STEP = 32  # flags that are passed over together if none is set
LANES = 8


def define(module: Module, cpu: Cpu) -> None:
    table = [set_bits_first(mask, LANES) for mask in range(1 << LANES)]
    with module.function("sdfg_positions", 3) as (code, flags, count, positions):
        bytes, places = Vectors(code, cpu, 8, STEP), Vectors(code, cpu, 32, LANES)
        builder, found = code.builder, code.variable(0)
        with code.range(0, (count + (STEP - 1)) // STEP) as step:
            start = step * STEP
            is_set = builder.icmp_signed("!=", bytes.load(flags + start), bytes.constant([0] * STEP))
            mask = bytes.as_word(is_set) & (code.variable(1) << (count - start).at_most(STEP)) - 1
            with code.if_(mask):
                base = places.splat(start)
                for offset in range(0, STEP, LANES):
                    part, first = (
                        mask >> offset & (1 << LANES) - 1,
                        builder.add(base, places.constant([offset] * LANES)),
                    )
                    places.store(places.at(positions, found), builder.add(first, places.row_of("set", table, part)))
                    found.set(found + places.count(part))
        code.return_(found)
