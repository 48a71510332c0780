"""Says what each kernel does, how it runs, and why it was not fused with those before it."""

from collections.abc import Callable, Sequence

from sdfg.codegen.counts import bytes_moved, flops
from sdfg.codegen.loop_notes import sequential_loops
from sdfg.codegen.loops import Lanes, Threads
from sdfg.codegen.lowered import KernelReport
from sdfg.ir.contraction import contractions
from sdfg.ir.expr import Apply
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Graph
from sdfg.ir.nodes import Body, LibraryNode, Map, Statement, Tasklet, walk
from sdfg.passes.merge import Merger

_REDUCTIONS = {"add": "sum", "mul": "product", "and": "all", "or": "any"}


def report_kernels(
    graph: Graph,
    scheduled: Sequence[Body],
    facts: Facts,
    describe: Callable[[Body], str] | None = None,
    remarks: Sequence[tuple[int, str]] = (),
) -> tuple[KernelReport, ...]:
    """There is a schedule for each statement with a body. `describe` puts one in words, if it is not the CPU's."""
    facts = Facts(facts.known, facts.sizes and facts.sizes.copy())  # words must not narrow the guards
    merger = Merger(graph)
    kernels = list(zip((statement for statement in graph.body if statement.children), scheduled, strict=True))
    writers: dict[str, int] = {}
    reports = []
    for number, (statement, body) in enumerate(kernels):
        notes = []
        for earlier in sorted({writers[name] for name in statement.touches if name in writers}):
            other = kernels[earlier][0]
            both = (
                merger.merge(other, statement, facts)
                if isinstance(other, Map) and isinstance(statement, Map)
                else "one of them runs in order"
            )
            reason = both if isinstance(both, str) else "other work has to run between them"
            notes.append(f"not fused with kernel {earlier + 1}: {reason}")
        notes += dict.fromkeys(sequential_loops((statement,), graph, facts))
        notes += (words for kernel, words in remarks if kernel == number)
        writers.update(dict.fromkeys(statement.writes, number))
        counts = bytes_moved(statement, graph), flops((statement,))
        reports.append(
            KernelReport((describe or _schedule)(body), _operations(statement), _lines(statement), tuple(notes), counts)
        )
    return tuple(reports)


def _schedule(body: Body) -> str:
    loops = list(walk(body))
    widths = [loop.widths[0] for loop in loops if isinstance(loop, Lanes)]
    parts = [
        "all threads" if any(isinstance(loop, Threads) for loop in loops) else "one thread",
        f"vectors of {max(widths)}" if widths else "scalar",
    ]
    if any(isinstance(loop, Lanes) and loop.streamed for loop in loops):
        parts.append("streaming stores")
    return ", ".join(parts)


def _operations(statement: Statement) -> tuple[str, ...]:
    names = ["matmul"] if isinstance(statement, Map) and any(contractions(statement)) else []
    sources = (source for inner in walk((statement,)) for source in (inner.source, *getattr(inner, "inlined", ())))
    names += (source.kernel for source in sources if source and source.kernel)
    for inner in walk((statement,)):
        names += [inner.operator.name.lower()] if isinstance(inner, LibraryNode) else []
        names += (node.function for value in inner.expressions for node in value.nodes() if isinstance(node, Apply))
        names += (
            _REDUCTIONS.get(memlet.combine, memlet.combine)
            for memlet in inner.stores
            if memlet.combine and memlet.index is not None
        )
    return tuple(dict.fromkeys(names)) or ("copy",)


def _lines(statement: Statement) -> tuple[str, ...]:
    workers = (inner for inner in walk((statement,)) if isinstance(inner, Tasklet | LibraryNode))
    sources = {source for inner in workers for source in (inner.source, *getattr(inner, "inlined", ())) if source}
    return tuple(map(str, sorted(sources)))
