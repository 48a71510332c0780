"""Any scalar function as LLVM IR, at any vector width.

`codegen.math` rewrites a function into primitives, and this module prints them. No lane's value makes the code trap
or give poison, and a lane's result does not depend on the width or on the other lanes.
"""

from collections.abc import Sequence

from sdfg.codegen.llvm.writer import UNLIKELY, Value, Writer, llvm_type, type_suffix
from sdfg.codegen.math.definitions import lower
from sdfg.codegen.math.primitives import Variable, convert, rarely, signed, unsigned
from sdfg.codegen.math.vectors import ONE_BY_ONE, for_vectors
from sdfg.ir.expr import Apply, Constant, Expr, apply
from sdfg.ir.types import BOOL, FLOAT32, FLOAT64, INT64, DType, kind

# For each function, what it is for bool, signed, unsigned and float operands. A leading @ marks an intrinsic.
_KINDS = "biuf"
_INSTRUCTIONS = {
    "add": ("or", "add", "add", "fadd"),
    "sub": ("", "sub", "sub", "fsub"),
    "mul": ("and", "mul", "mul", "fmul"),
    "div": ("", "", "", "fdiv"),
    "quotient": ("", "sdiv", "udiv", ""),
    "min": ("and", "@smin", "@umin", "@minimum"),
    "max": ("or", "@smax", "@umax", "@maximum"),
    "eq": ("icmp eq", "icmp eq", "icmp eq", "fcmp oeq"),
    "ne": ("icmp ne", "icmp ne", "icmp ne", "fcmp une"),
    "lt": ("icmp ult", "icmp slt", "icmp ult", "fcmp olt"),
    "le": ("icmp ule", "icmp sle", "icmp ule", "fcmp ole"),
    "gt": ("icmp ugt", "icmp sgt", "icmp ugt", "fcmp ogt"),
    "ge": ("icmp uge", "icmp sge", "icmp uge", "fcmp oge"),
    "left": ("", "shl", "shl", ""),
    "right": ("", "ashr", "lshr", ""),
    "ones": ("", "@ctpop", "@ctpop", ""),
    "muladd": ("", "", "", "@fma"),
    "fence": ("", "", "", "@arithmetic.fence"),
    "neg": ("", "", "", "fneg"),
    "abs": ("", "", "", "@fabs"),
    **{name: (name, name, name, "") for name in ("and", "or", "xor")},
    **{name: ("", "", "", f"@{name}") for name in ("sqrt", "floor", "ceil", "trunc", "rint", "copysign")},
}


def emit_apply(writer: Writer, function: str, dtype: DType, operands: Sequence[Value]) -> Value:
    """A row of `FUNCTIONS`, `select`, `cast`, `bitcast` or `muladd`, with a result of `dtype`.

    Operands may mix scalars with vectors of one width, which the result then has. It may open new blocks.
    """
    known: dict[Expr, Value] = {}
    leaves: list[Expr] = []
    for position, operand in enumerate(operands):
        variable = Variable(operand.dtype, f"operand{position}")
        known[variable] = operand
        leaves.append(writer.literals.get(operand, variable))
    lanes = max(operand.lanes for operand in operands)
    if lanes == 1 and function == "select" and dtype == FLOAT64 and all(o in writer.literals for o in operands[1:]):
        # x86 would branch, and mispredict. It can choose between integers, if LLVM does not see what they are for.
        sides = (writer.constant(Constant(INT64, writer.literals[side].bits)) for side in operands[1:])
        bits = writer.opaque(emit_apply(writer, "select", INT64, (operands[0], *sides)))
        return emit_apply(writer, "bitcast", dtype, (bits,))
    node = Apply(dtype, function, tuple(leaves))
    result = _Printer(writer, lanes, known).emit(lower(_for_one_lane(node) if lanes == 1 else node, writer.cpu))
    return writer.splat(result, lanes)


def _for_one_lane(node: Apply) -> Expr:
    """A scalar has instructions that vectors lack, and the next step often waits for it, so a branch pays."""
    match node.function, node.operands:
        case "cast", (x,) if {node.dtype, x.dtype} == {INT64, FLOAT64}:
            return convert(x, node.dtype)
        case "floordiv" | "mod", (a, b) if kind(node.dtype) == "i":
            plain = signed(apply(node.function, unsigned(a), unsigned(b)))
            return rarely((a | b) < 0, node, plain)
    return node


class _Printer:
    """Prints primitives. What depends on scalars alone stays scalar."""

    def __init__(self, writer: Writer, lanes: int, known: dict[Expr, Value]) -> None:
        self.writer = writer
        self.lanes = lanes
        self.known = known

    def emit(self, node: Expr) -> Value:
        if node not in self.known:
            self.known[node] = self._compute(node)
        return self.known[node]

    def _compute(self, node: Expr) -> Value:
        if isinstance(node, Constant):
            return self.writer.constant(node)
        assert isinstance(node, Apply)
        if node.function == "rarely":
            return self._rarely(*node.operands)
        if node.function == "iterate":
            return self._iterate(*node.operands)
        operands = [self.emit(operand) for operand in node.operands]
        lanes = max(operand.lanes for operand in operands)
        if lanes > 1 and (vectorised := for_vectors(node, self.writer.cpu)) is not None:
            return self.emit(lower(vectorised, self.writer.cpu))
        function = node.function.removeprefix(ONE_BY_ONE)
        return _primitive(self.writer, function, node.dtype, [self.writer.splat(x, lanes) for x in operands])

    def _wide(self, node: Expr) -> Value:
        return self.writer.splat(self.emit(node), self.lanes)

    def _rarely(self, condition: Expr, slow: Expr, fast: Expr) -> Value:
        writer = self.writer
        usual, mask = self._wide(fast), self._wide(condition)
        rare, after = writer.label("rare"), writer.label("after")
        before = writer.block
        writer.line(f"br i1 {writer.any(mask, fast.dtype)}, label %{rare}, label %{after}, {UNLIKELY}")
        writer.start(rare)
        unusual = _Printer(writer, self.lanes, dict(self.known))._wide(slow)
        mixed = writer.assign(f"select {mask}, {unusual}, {usual}")
        sources = f"[{usual.text}, %{before}], [{mixed}, %{writer.block}]"
        writer.line(f"br label %{after}")
        writer.start(after)
        return writer.value(f"phi {usual.type} {sources}", usual.dtype, usual.lanes)

    def _iterate(self, condition: Expr, *parts: Expr) -> Value:
        writer, count = self.writer, len(parts) // 3
        variables, initial, steps = (parts[start : start + count] for start in (0, count, 2 * count))
        firsts = [self._wide(value) for value in initial]
        nexts = [writer.register() for _ in variables]
        before, (head, body, latch, after) = writer.block, map(writer.label, ("iterate", "step", "again", "after"))
        writer.line(f"br label %{head}")
        writer.start(head)
        state = [
            writer.value(
                f"phi {first.type} [{first.text}, %{before}], [{following}, %{latch}]", first.dtype, self.lanes
            )
            for first, following in zip(firsts, nexts, strict=True)
        ]
        inner = _Printer(writer, self.lanes, dict(zip(variables, state, strict=True)))
        active = inner._wide(condition)
        writer.line(f"br i1 {writer.any(active, state[0].dtype)}, label %{body}, label %{after}")
        writer.start(body)
        for following, step, old in zip(nexts, steps, state, strict=True):
            writer.line(f"{following} = select {active}, {inner._wide(step)}, {old}")
        writer.line(f"br label %{latch}")
        writer.start(latch)
        writer.line(f"br label %{head}")
        writer.start(after)
        return state[0]


def _primitive(writer: Writer, function: str, dtype: DType, operands: Sequence[Value]) -> Value:
    """One primitive, on operands of one width."""
    x = operands[0]
    result = llvm_type(dtype, x.lanes)
    half = "half" if x.lanes == 1 else f"<{x.lanes} x half>"
    match function:
        case "select":
            text = f"select {x}, {operands[1]}, {operands[2]}"
        case "bitcast":
            text = f"bitcast {x} to {result}"
        case "convert":
            text = _conversion(writer, x, dtype)
        case "from_half":
            text = f"fpext {half} {writer.assign(f'bitcast {x} to {half}')} to {result}"
        case "to_half":
            text = f"bitcast {half} {writer.assign(f'fptrunc {x} to {half}')} to {result}"
        case "scale":
            return _scaled(writer, *operands)
        case _ if function.startswith("libm."):
            return _lane_by_lane(writer, function.removeprefix("libm."), operands)
        case _:
            instruction = _INSTRUCTIONS[function][_KINDS.index(kind(x.dtype))]
            if instruction.startswith("@"):
                name = f"llvm.{instruction[1:]}.{type_suffix(x.dtype, x.lanes)}"
                return Value(writer.call(result, name, [str(operand) for operand in operands]), dtype, x.lanes)
            text = f"{instruction} {x.type} {', '.join(operand.text for operand in operands)}"
    return writer.value(text, dtype, x.lanes)


def _conversion(writer: Writer, x: Value, dtype: DType) -> str:
    result = llvm_type(dtype, x.lanes)
    wider = dtype.itemsize > x.dtype.itemsize or x.dtype == BOOL
    match kind(x.dtype), kind(dtype):
        case "f", "f":
            instruction = "fpext" if wider else "fptrunc"
        case "f", _:
            return f"freeze {result} {writer.assign(f'fptosi {x} to {result}')}"  # a misfit would be poison
        case source, "f":
            instruction = "sitofp" if source == "i" else "uitofp"
        case source, _ if wider:
            instruction = "sext" if source == "i" else "zext"
        case _:
            instruction = "bitcast" if result == x.type else "trunc"
    return f"{instruction} {x} to {result}"


def _scaled(writer: Writer, x: Value, exponent: Value) -> Value:
    """AVX-512's scalef, which LLVM offers only for whole registers."""
    lanes = writer.cpu.vector_bytes // x.dtype.itemsize
    name = f"llvm.x86.avx512.mask.scalef.{'ps' if x.dtype == FLOAT32 else 'pd'}.512"
    parts = []
    for start in range(0, x.lanes, lanes):
        picks = [(start + lane) % x.lanes for lane in range(lanes)]
        left, right = (writer.shuffle(value, None, picks) for value in (x, exponent))
        arguments = [str(left), str(right), str(left), f"i{lanes} -1", "i32 4"]  # all lanes, rounded as usual
        parts.append(left._replace(text=writer.call(left.type, name, arguments)))
    return writer.shuffle(writer.joined(parts), None, range(x.lanes))


def _lane_by_lane(writer: Writer, name: str, operands: Sequence[Value]) -> Value:
    """Call the C library in a loop, so that the code is the same size at every width."""
    x = operands[0]
    element = llvm_type(x.dtype)
    name += "f" if x.dtype == FLOAT32 else ""
    if x.lanes == 1:
        return Value(writer.call(element, name, [str(operand) for operand in operands]), x.dtype, 1)
    slots = [writer.alloca(x.type, 16) for _ in operands]
    for operand, slot in zip(operands, slots, strict=True):
        writer.line(f"store {operand}, ptr {slot}, align 16")
    before, loop, after, following = writer.block, writer.label("lane"), writer.label("after"), writer.register()
    writer.line(f"br label %{loop}")
    writer.start(loop)
    lane = writer.assign(f"phi i64 [0, %{before}], [{following}, %{loop}]")
    places = [writer.assign(f"getelementptr {element}, ptr {slot}, i64 {lane}") for slot in slots]
    arguments = [str(writer.value(f"load {element}, ptr {place}", x.dtype, 1)) for place in places]
    writer.line(f"store {element} {writer.call(element, name, arguments)}, ptr {places[0]}")
    writer.line(f"{following} = add i64 {lane}, 1")
    writer.line(f"br i1 {writer.assign(f'icmp eq i64 {following}, {x.lanes}')}, label %{after}, label %{loop}")
    writer.start(after)
    return writer.value(f"load {x.type}, ptr {slots[0]}, align 16", x.dtype, x.lanes)
