"""The passes, in order. `SDFG_DEBUG=1` prints the graph and the time after each; `SDFG_DEBUG=time` just the time."""

import functools
import os
import sys
import time
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from dataclasses import replace

from sdfg.ir.facts import Facts
from sdfg.ir.graph import Graph, Requirement, demand_graph
from sdfg.ir.index import symbol
from sdfg.ir.nodes import Block, Body, For, IfElse, LibraryNode, Map, Statement, While, walk
from sdfg.ir.rewrite import splice, without_blocks
from sdfg.ir.sizes import Sizes
from sdfg.library.sorting import Sort
from sdfg.passes.bounds import check_bounds
from sdfg.passes.coalesce import coalesce_scalars
from sdfg.passes.counters import follow_counters
from sdfg.passes.dead_code import remove_dead_code
from sdfg.passes.delays import recompute_delays
from sdfg.passes.expand import expand
from sdfg.passes.extents import follow_extents
from sdfg.passes.fences import place_fences
from sdfg.passes.in_place import update_in_place
from sdfg.passes.induction import follow_inductions
from sdfg.passes.initialize import initialize, vouch_for_unwritten
from sdfg.passes.inline import inline
from sdfg.passes.invariants import hoist_invariants
from sdfg.passes.local_sizes import fix_local_sizes
from sdfg.passes.merge import merge_maps
from sdfg.passes.overflow import check_overflow
from sdfg.passes.parallelize import parallelize
from sdfg.passes.pieces import inline_pieces
from sdfg.passes.privatize import privatize_scratch
from sdfg.passes.promote import promote_elements
from sdfg.passes.redundancy import forward_results, merge_duplicates
from sdfg.passes.scope import without_unused
from sdfg.passes.selects import make_selects
from sdfg.passes.shortcuts import follow_shortcuts
from sdfg.passes.shrink import shrink_transients
from sdfg.passes.simplify import simplify
from sdfg.passes.sorts import restore_sorts
from sdfg.passes.speculate import speculate
from sdfg.passes.steps import tabulate_steps, unroll_steps

Pass = Callable[[Graph, Facts], Graph]

# Is told the name of each stage of a compilation, for a progress bar.
stage_finished: ContextVar[Callable[[str], None] | None] = ContextVar("stage_finished", default=None)


def expand_all(graph: Graph, facts: Facts, target: str = "cpu", keep: tuple[type, ...] = ()) -> Graph:
    expanded = expand(graph, target=target, sizes=facts.sizes, keep=keep)
    for margin, message in expanded.requirements[len(graph.requirements) :]:
        if facts.sizes is not None and not facts.sizes.at_least(margin, 0):
            raise ValueError(message)
    return without_unused(replace(expanded, body=without_blocks(expanded.body)))


def expand_around_sorts(graph: Graph, facts: Facts, target: str = "cpu") -> Graph:
    """The targets have schedules for a whole sort that its loops cannot match."""
    return expand_all(restore_sorts(graph), facts, target, (Sort,))


def refit_sorts(graph: Graph, facts: Facts) -> Graph:
    """Passes keep a node's views up to date, and not its attributes."""

    def refit(statement: Statement) -> Body:
        if isinstance(statement, LibraryNode) and isinstance(statement.operator, Sort):
            return (replace(statement, operator=statement.operator.fitted(statement.memlets)),)
        return (statement,)

    return graph.with_body(splice(graph.body, refit))


def _tidied(step: Pass, graph: Graph, facts: Facts) -> Graph:
    """The graph after a step that may lay values bare, or the very same one if the step changes nothing."""
    changed = step(graph, facts)
    if changed.body == graph.body:
        return graph
    return remove_dead_code(simplify(inline(simplify(changed, facts), facts), facts), facts)


def unroll(graph: Graph, facts: Facts) -> Graph:
    return _tidied(unroll_steps, graph, facts)


def dissolve_pieces(graph: Graph, facts: Facts) -> Graph:
    chosen = inline_pieces(graph, facts)
    return graph if chosen.body == graph.body else inline(remove_dead_code(chosen, facts), facts)


def ease_control_flow(graph: Graph, facts: Facts) -> Graph:
    """Selects nest, so they are made for as long as any appear."""
    if not any(isinstance(statement, For | While | IfElse) for statement in walk(graph.body)):
        return graph
    graph = simplify(graph, facts)
    for steps in (
        (follow_shortcuts, coalesce_scalars, follow_inductions, follow_extents, recompute_delays),
        (speculate, privatize_scratch),
    ):
        while (chosen := _tidied(make_selects, graph, facts)) is not graph:
            graph = chosen
        for step in steps:
            graph = _tidied(step, graph, facts)
    return graph


MERGING: tuple[Pass, ...] = (parallelize, simplify, merge_maps, shrink_transients, inline, remove_dead_code)


def turn_sweeps(graph: Graph, facts: Facts) -> Graph:
    """A loop that merging has left with one map may go inside it, and that map then merges with its neighbours."""
    while (count := _sweeps(graph)) and _sweeps(turned := parallelize(graph, facts)) < count:
        graph = turned
        for step in MERGING[1:]:
            graph = step(graph, facts)
    return graph


def _sweeps(graph: Graph) -> int:
    loops = (statement for statement in walk(graph.body) if isinstance(statement, For) and not statement.locals)
    return sum([type(child) for child in loop.body] == [Map] for loop in loops)


# After these an expanded graph is safe to run as it stands.
SAFETY: tuple[Pass, ...] = (initialize, place_fences, check_bounds, check_overflow)
PLAIN: tuple[Pass, ...] = (expand_all, *SAFETY)

FUSION: tuple[Pass, ...] = (
    fix_local_sizes,
    follow_counters,
    simplify,
    merge_duplicates,
    inline,
    remove_dead_code,
    unroll,
    dissolve_pieces,
    ease_control_flow,
    hoist_invariants,
    update_in_place,
    promote_elements,
    forward_results,
    fix_local_sizes,  # again, for the loops that have lost their breaks
    tabulate_steps,
    *MERGING,
    turn_sweeps,
    make_selects,  # again, for the branches that now follow a store to their element
)


def optimize(graph: Graph) -> Graph:
    """The fused graph, with all but its sorts expanded. It holds for all sizes; compiling may fuse more."""
    demand_graph(graph)
    passes = (expand_around_sorts, initialize, place_fences, *FUSION, simplify, refit_sorts, vouch_for_unwritten)
    fused = run_passes(graph, passes)
    # A call still passes the symbols that only dead code used.
    unused = (name for name in graph.symbol_names if name not in fused.symbol_names)
    kept = (Requirement(symbol(name), f"{name} must not be negative") for name in unused)
    disjoint = graph.disjoint or not all(map(_writes_arguments_last, (graph, fused)))
    return replace(fused, requirements=(*fused.requirements, *kept), disjoint=disjoint)


def _writes_arguments_last(graph: Graph) -> bool:
    """Fusion reorders accesses to different containers. Overlap cannot show that if one write follows all the reads."""
    written = graph.writes.intersection(graph.arguments)
    *earlier, last = without_blocks(graph.body) or (Block(()),)
    return not written or (
        len(written) == 1
        and all(written.isdisjoint(statement.writes) for statement in earlier)
        and (isinstance(last, LibraryNode) or sum(m.container in written for s in walk((last,)) for m in s.stores) == 1)
        and not any(isinstance(statement, For | While) and written & statement.writes for statement in walk((last,)))
    )


def run_passes(graph: Graph, passes: Iterable[Pass], sizes: Sizes | None = None) -> Graph:
    facts = functools.cache(lambda requirements: graph_facts(graph, sizes))  # passes share what they have proved
    for step in passes:
        started = time.perf_counter()
        graph = step(graph, facts(graph.requirements))
        debug(step.__name__, started, graph)
    return graph


def graph_facts(graph: Graph, sizes: Sizes | None) -> Facts:
    return Facts((requirement.margin for requirement in graph.requirements), sizes)


def debugging() -> bool:
    return os.environ.get("SDFG_DEBUG", "") not in ("", "0")


def debug(stage: str, started: float, result: object) -> None:
    if listener := stage_finished.get():
        listener(stage)
    if debugging():
        print(f"sdfg: {stage} took {1000 * (time.perf_counter() - started):.2f} ms", file=sys.stderr)
        if os.environ["SDFG_DEBUG"] != "time":
            print(result, file=sys.stderr)
