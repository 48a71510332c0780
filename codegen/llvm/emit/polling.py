"""Where compiled code looks for Ctrl-C.

A function has one allowance of fuel. Each iteration of a loop that may be long burns some, and when none is left the
function polls and fills up. So many short runs of an inner loop count as much as one long run.
"""

from sdfg.codegen.llvm.emit.function import Function
from sdfg.codegen.llvm.writer import UNLIKELY
from sdfg.codegen.loops import Lanes, Threads
from sdfg.codegen.lowered import INTERRUPTED
from sdfg.ir.cost import likely, work
from sdfg.ir.nodes import For, IfElse, Let, Loop, While, walk

FUEL = 1 << 16  # iterations of an innermost loop
FEW = 64  # iterations of a loop with loops inside, which together burn it all
LONG_WORK = 1 << 32  # operations; they take from a tenth of a second to a few seconds


class Polling:
    """The fuel of one function."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self._tank: str | None = None

    def consumption(self, loop: Loop) -> int:
        """What each iteration burns. The function stands in front of the loop."""
        facts = self.function.facts
        # Each question about work is a guard on every call, so only a program that is long asks them of its loops.
        measured = self.function.module.long and likely(work((loop,), facts), LONG_WORK, facts)
        if not measured and not _is_open_ended(loop):
            return 0
        if measured and _is_steady(loop) and likely(work(loop.children, facts.within(loop)), FUEL, facts):
            return FUEL
        if any(isinstance(statement, Threads) for statement in walk(loop.children)):
            return FUEL
        return FUEL // FEW if loop.has_loops else 1

    def burn(self, amount: int) -> None:
        if not amount:
            return
        function, writer = self.function, self.function.writer
        if self._tank is None:
            self._tank = "%fuel"
            writer.lines[:0] = (f"  {self._tank} = alloca i64", f"  store i64 {FUEL}, ptr {self._tank}")
        left = writer.assign(f"sub i64 {writer.assign(f'load i64, ptr {self._tank}')}, {amount}")
        writer.line(f"store i64 {left}, ptr {self._tank}")
        with function.when(writer.assign(f"icmp sle i64 {left}, 0"), UNLIKELY):
            writer.line(f"store i64 {FUEL}, ptr {self._tank}")
            stop = writer.call("i32", "sdfg_poll", ["ptr %frame"])
            function.fail_if(writer.assign(f"icmp ne i32 {stop}, 0"), INTERRUPTED)


def _is_steady(loop: Loop) -> bool:
    """Does every iteration do the work that is estimated? A poll after each would swamp those that do little."""
    inner = walk(loop.children)
    return not any(isinstance(each, IfElse | While) or (isinstance(each, Let) and each.loads) for each in inner)


def _is_open_ended(loop: Loop) -> bool:
    """Is it a sequential loop of more than a few steps? Those poll whatever the sizes are."""
    if isinstance(loop, For) and not isinstance(loop, Lanes | Threads):
        length = loop.stop - loop.start
        is_short = isinstance(length, int) and abs(length) <= (FEW if loop.has_loops else FUEL // FEW)
        return not is_short and not _walks_an_array(loop)
    return isinstance(loop, While)


def _walks_an_array(loop: For) -> bool:
    """Such an innermost loop is no longer than a map over that array."""
    memlets = (memlet for statement in loop.body for memlet in statement.loads + statement.stores)
    return not loop.has_loops and any(loop.name in memlet.symbols for memlet in memlets if memlet.view.shape)
