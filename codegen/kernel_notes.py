"""Says what each kernel does, how it runs, and why it was not fused with those before it."""

from collections.abc import Callable, Iterator, Sequence

from sdfg.codegen.counts import bytes_moved, flops
from sdfg.codegen.loop_notes import sequential_loops
from sdfg.codegen.loops import Lanes, Threads
from sdfg.codegen.lowered import KernelReport
from sdfg.ir.expr import Apply, Expr
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Graph
from sdfg.ir.nodes import Body, LibraryNode, Map, Source, Statement, Tasklet, walk
from sdfg.passes.merge import Merger

_PLUMBING = ("cast", "bitcast", "iota", "copy")  # which the front end adds by itself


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
    """The library nodes that it came from, and the functions of the tasklets that came from none."""
    workers = _workers(statement)
    names: list[str] = []
    for worker in [each for each in workers if each.source] or workers:  # the passes' own have no source
        names += (source.operation for source in _sources(worker) if source.operation)
        if isinstance(worker, Tasklet) and not (worker.source and worker.source.operation):
            names += (*_functions(worker.value), *filter(None, (worker.output.combine,)))
    return tuple(dict.fromkeys(name for name in names if name not in _PLUMBING)) or ("copy",)


def _functions(value: Expr) -> list[str]:
    """Less those that only make an index."""
    wanted = {value}
    for node in reversed(value.nodes()):
        wanted.update(node.children if node in wanted and isinstance(node, Apply) else ())
    return [node.function for node in value.nodes() if node in wanted and isinstance(node, Apply)]


def _sources(worker: Tasklet | LibraryNode) -> Iterator[Source]:
    return filter(None, (*(worker.inlined if isinstance(worker, Tasklet) else ()), worker.source))


def _workers(statement: Statement) -> list[Tasklet | LibraryNode]:
    return [inner for inner in walk((statement,)) if isinstance(inner, Tasklet | LibraryNode)]


def _lines(statement: Statement) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(str, sorted(source for each in _workers(statement) for source in _sources(each)))))
