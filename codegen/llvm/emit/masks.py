"""The masks of branches and uneven loops, kept as wide as the values that they choose between.

Before AVX-512, LLVM packs a vector of bools into one register whenever two are combined or one passes between blocks,
and unpacks it at each use. That takes as long as the work of a small loop. So masks are combined and stored as integers
of which LLVM knows nothing, and the bools are only the signs of those.
"""

from sdfg.codegen.llvm.arithmetic import emit_apply
from sdfg.codegen.llvm.schedule.choice import native_lanes
from sdfg.codegen.llvm.writer import Value, Writer, llvm_type
from sdfg.codegen.loops import Lanes
from sdfg.codegen.math.primitives import integer_dtype
from sdfg.ir.nodes import Tasklet
from sdfg.ir.types import BOOL, FLOAT32, FLOAT64

LOGIC = {"and": "and", "or": "or", "xor": "xor", "not": "not", "ne": "xor"}  # as functions on bits


class Masks:
    def __init__(self, writer: Writer) -> None:
        self.writer = writer
        self.dtype = BOOL  # of the floats whose width they have, in the lanes at hand
        self._wide: dict[Value, Value] = {}

    def fit(self, loop: Lanes) -> None:
        cpu, self.dtype = self.writer.cpu, BOOL
        if cpu.x86 and not cpu.avx512 and not all(isinstance(each, Tasklet) for each in loop.body):
            self.dtype = {4: FLOAT32, 8: FLOAT64}.get(cpu.vector_bytes // native_lanes(loop.body, cpu), BOOL)

    def held(self, mask: Value) -> Value:
        """The form in which it is combined and stored."""
        if self.dtype == BOOL or mask.lanes == 1:
            return mask
        if mask in self._wide:
            return self._wide[mask]
        writer, dtype = self.writer, integer_dtype(self.dtype)
        bits = writer.value(f"sext {mask} to {llvm_type(dtype, mask.lanes)}", dtype, mask.lanes)
        hidden = emit_apply(writer, "fence", self.dtype, (emit_apply(writer, "bitcast", self.dtype, (bits,)),))
        return emit_apply(writer, "bitcast", dtype, (hidden,))

    def bools(self, held: Value) -> Value:
        if held.dtype == BOOL:
            return held
        mask = self.writer.value(f"icmp slt {held}, zeroinitializer", BOOL, held.lanes)
        self._wide[mask] = held
        return mask

    def apply(self, function: str, *masks: Value) -> Value:
        """A function of `LOGIC`. LLVM turns a single comparison round by itself."""
        if function == "not" and masks[0] not in self._wide:
            return emit_apply(self.writer, function, BOOL, masks)
        lanes = max(mask.lanes for mask in masks)
        operands = [self.held(self.writer.splat(mask, lanes)) for mask in masks]
        return self.bools(emit_apply(self.writer, LOGIC[function], operands[0].dtype, operands))

    def any(self, mask: Value) -> str:
        return self.writer.any(mask, self.dtype)
