"""Where transients live: in registers, on the stack, in a thread's scratch, or in a block from the pool."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence

from sdfg.codegen.llvm.emit.function import Function, Place, integer
from sdfg.codegen.llvm.emit.memory import stored_dtype
from sdfg.codegen.llvm.writer import Value, llvm_type
from sdfg.codegen.lowered import OUT_OF_MEMORY
from sdfg.ir.expr import constant
from sdfg.ir.facts import Facts
from sdfg.ir.index import Index, maximum, name_of, product, symbols_of, terms_of
from sdfg.ir.types import FLOAT64, INT64, Shape
from sdfg.passes.overflow import LIMIT

ALIGNMENT = 64
STACK_BYTES = 16 << 10  # of all the arrays in one function
LARGEST = 1 << 28  # bytes of scratch; a bound beyond this may be far from the need, which the pool then meets exactly


class Storage:
    """The transients of one function. `entry` is what holds where it is called, or None if nothing gives it scratch."""

    def __init__(self, function: Function, entry: Facts | None) -> None:
        self.function, self.entry = function, entry
        self.stack = 0
        self.slots: dict[str, int] = {}  # in %blocks, of the pool's blocks that are held now
        self.slot_count = 0

    @contextlib.contextmanager
    def holding(self, names: Iterable[str]) -> Iterator[None]:
        outer = {name: self.function.places.get(name) for name in names}
        for name in outer:
            self.allocate(name)
        yield
        for name, place in outer.items():
            self.release(name)
            if place is not None:
                self.function.places[name] = place

    @contextlib.contextmanager
    def making(self, results: Sequence[str]) -> Iterator[None]:
        """Take results from the pool, and describe them to the caller as `Lowered` says."""
        function, writer = self.function, self.function.writer
        for name in results:
            container, record = function.module.containers[name], function.place(name).pointer
            view, element = container.view, container.dtype.itemsize
            block = writer.call("ptr", "sdfg_allocate", [f"i64 {self._bytes(view.shape, element)}"])
            function.fail_if(writer.assign(f"icmp eq ptr {block}, null"), OUT_OF_MEMORY)
            layout = (*(maximum(size, 0) for size in view.shape), *(stride * element for stride in view.strides))
            for position, word in enumerate((f"ptr {block}", *map(function.index, layout))):
                writer.line(f"store {word}, ptr {writer.assign(f'getelementptr i64, ptr {record}, i64 {position}')}")
            function.places[name] = Place(block)
        yield
        for name in results:
            del function.places[name]

    @contextlib.contextmanager
    def swapping(self, names: Sequence[str]) -> Iterator[None]:
        """Hold arrays behind pointers that may change. Each block is released as it was taken, whoever has it then."""
        function, writer = self.function, self.function.writer
        with self.holding(names):
            for name in names:
                pointer, function.buffers[name] = function.place(name).pointer, writer.alloca("ptr", 8)
                writer.line(f"store ptr {pointer}, ptr {function.buffers[name]}")
            yield
            for name in names:
                del function.buffers[name]

    def swap(self, first: str, second: str) -> None:
        function = self.function
        for name, place in ((first, function.place(second)), (second, function.place(first))):
            function.writer.line(f"store ptr {place.pointer}, ptr {function.buffers[name]}")

    def allocate(self, name: str) -> None:
        function = self.function
        container, lanes = function.module.containers[name], function.vector.width if function.vector else 1
        shape, element = container.view.shape, container.dtype.itemsize * lanes
        size = product(shape) * element
        if not shape:
            pointer = self._on_stack(llvm_type(stored_dtype(container.dtype), lanes), element, min(element, ALIGNMENT))
        elif isinstance(size, int) and 0 <= size <= STACK_BYTES - self.stack:
            self.stack += size
            pointer = self._on_stack(f"[{size} x i8]", size, ALIGNMENT)
        elif (largest := self._largest(shape, element)) is not None:
            pointer = f"%scratch{len(function.scratch)}"
            function.scratch.append(largest)
        else:
            pointer = self._from_pool(name, shape, element)
        function.places[name] = Place(pointer, lanes, function.vector.depth if function.vector else 0)

    def _on_stack(self, type: str, size: int, alignment: int) -> str:
        module, writer = self.function.module, self.function.writer
        pointer = writer.alloca(type, alignment)
        if module.clears_stack:  # once, where the function starts
            writer.call("void", "llvm.memset.p0.i64", [f"ptr {pointer}", "i8 0", f"i64 {size}", "i1 false"])
            writer.lines.insert(0, writer.lines.pop())
        return pointer

    def release(self, name: str) -> None:
        del self.function.places[name]
        if name in self.slots:
            self._release_slot(integer(self.slots.pop(name)))

    def _largest(self, shape: Shape, element: int) -> Index | None:
        """The most bytes that it needs in one call of the function, if that is known beforehand and cannot overflow."""
        facts = self.function.facts
        if self.entry is None:
            return None
        inside = facts.ranges.keys() - self.entry.ranges.keys()
        bounds = [bound for size in shape if (bound := facts.highest(size, inside)) is not None]
        if len(bounds) < len(shape) or not symbols_of(*bounds).isdisjoint(inside):
            return None
        size = product(bounds) * element
        sure = all(map(self.entry.nonnegative, bounds)) and self.entry.nonnegative(LARGEST - size)
        return size if sure else None

    def _bytes(self, shape: Shape, element: int) -> str:
        """For the pool, which refuses a size that has overflowed."""
        function, writer = self.function, self.function.writer
        size, empty = integer(element), "false"
        overflow = "false"
        for extent in map(self._saturated, shape):
            empty = writer.assign(f"or i1 {empty}, {function.operate('icmp sle', extent, integer(0)).text}")
            pair = writer.call("{i64, i1}", "llvm.smul.with.overflow.i64", [str(size), str(extent)])
            size = writer.value(f"extractvalue {{i64, i1}} {pair}, 0", INT64, 1)
            overflow = writer.assign(f"or i1 {overflow}, {writer.assign(f'extractvalue {{i64, i1}} {pair}, 1')}")
        wanted = writer.assign(f"select i1 {overflow}, i64 {LIMIT}, {size}")
        return writer.assign(f"select i1 {empty}, i64 1, i64 {wanted}")

    def _saturated(self, extent: Index) -> Value:
        """A schedule may multiply sizes into one extent, which must not wrap round to a small one."""
        function, writer = self.function, self.function.writer
        if isinstance(extent, int) or name_of(extent):
            return function.index(min(extent, LIMIT) if isinstance(extent, int) else extent)
        total = "0.0"
        for monomial, scale in terms_of(extent):
            term = writer.constant(constant(float(scale), FLOAT64)).text
            for atom in monomial:
                factor = writer.assign(f"sitofp {function.index(atom.poly)} to double")
                term = writer.assign(f"fmul double {term}, {factor}")
            total = writer.assign(f"fadd double {total}, {term}")
        is_large = writer.assign(f"fcmp oge double {total}, {LIMIT}.0")
        return writer.value(f"select i1 {is_large}, i64 {LIMIT}, {function.index(extent)}", INT64, 1)

    def _from_pool(self, name: str, shape: Shape, element: int) -> str:
        function, writer, needed = self.function, self.function.writer, self._bytes(shape, element)
        if self.entry is not None:  # in a kernel, whose next iteration will want it again
            pointer = writer.call("ptr", "sdfg_reserve", [f"ptr {function.holder(name)}", f"i64 {needed}"])
        else:
            pointer = writer.call("ptr", "sdfg_allocate", [f"i64 {needed}"])
        function.fail_if(writer.assign(f"icmp eq ptr {pointer}, null"), OUT_OF_MEMORY)
        if self.entry is not None:
            return pointer
        self.slots[name] = min(set(range(len(self.slots) + 1)).difference(self.slots.values()))
        self.slot_count = max(self.slot_count, len(self.slots))
        writer.line(f"store ptr {pointer}, ptr {self._slot(integer(self.slots[name]))}")
        return pointer

    def _slot(self, number: Value) -> str:
        return self.function.writer.assign(f"getelementptr ptr, ptr %blocks, {number}")

    def _release_slot(self, number: Value) -> None:
        writer, slot = self.function.writer, self._slot(number)
        writer.call("void", "sdfg_release", [f"ptr {writer.assign(f'load ptr, ptr {slot}')}"])
        writer.line(f"store ptr null, ptr {slot}")

    def exit(self) -> None:
        """Open the function's last block, which releases whatever a failure has left."""
        writer = self.function.writer
        self.function.jump("exit")
        self.function.forget()
        for holder in self.function.holders.values():
            writer.call("void", "sdfg_release", [f"ptr {writer.assign(f'load ptr, ptr {holder}')}"])
        if self.slot_count:
            blocks = f"[{self.slot_count} x ptr]"
            writer.lines[:0] = (f"  %blocks = alloca {blocks}", f"  store {blocks} zeroinitializer, ptr %blocks")
            with self.function.loop(integer(0), integer(self.slot_count), 1) as (slot, _):
                self._release_slot(slot)
