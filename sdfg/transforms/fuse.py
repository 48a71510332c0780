"""Fusing two maps by hand: the compiler's own test of legality, without its test of profit."""

from dataclasses import dataclass, replace

from sdfg.ir.graph import Graph
from sdfg.ir.nodes import Map
from sdfg.ir.rewrite import Names, Substitute
from sdfg.ir.steering import why_not_reordered
from sdfg.passes.pairing import UNPAIRED, Pairs, links_of, make_way, merged, paired_axes
from sdfg.passes.pipeline import graph_facts
from sdfg.passes.shrink import shrink_transients
from sdfg.transforms.base import Refusal, Transform, site_of


@dataclass(frozen=True)
class Fuse(Transform):
    """Let two maps share all the axes that they can. Transients then shrink to what one iteration needs."""

    first: int
    second: int

    def _transformed(self, graph: Graph) -> Graph:
        first, second = site_of(graph, self.first), site_of(graph, self.second)
        if first.route != second.route or first.position >= second.position:
            raise Refusal("expected two maps of the same body, the earlier one first")
        for number, site in ((self.first, first), (self.second, second)):
            if site.nest.steered:
                raise Refusal(f"map {number} is steered. Fuse first, and then steer")
            if reason := why_not_reordered(site.nest, site.facts, graph.containers):
                raise Refusal(f"map {number} must keep its order: {reason}")
        body = first.siblings
        way = make_way(first.nest, body[first.position + 1 : second.position], second.nest)
        if way is None:
            raise Refusal("other work has to run between them")
        links = links_of(first.nest, second.nest, graph.containers)
        pairs = paired_axes(first.nest, second.nest, links, first.facts, graph.containers)
        if not pairs:
            alike = not set(first.nest.indices).isdisjoint(second.nest.indices)
            raise Refusal(f"{UNPAIRED} ({', '.join(map(repr, links))})" if alike else "they have no extent in common")
        (before, after), both = way, merged(first.nest, second.nest, pairs, Names.of(graph))
        fused = first.with_siblings(
            graph, (*body[: first.position], *before, both, *after, *body[second.position + 1 :])
        )
        fused = _with_renamed_sizes(fused, first.nest, second.nest, pairs, both)
        return shrink_transients(fused, graph_facts(fused, None))


def _with_renamed_sizes(graph: Graph, first: Map, second: Map, pairs: Pairs, both: Map) -> Graph:
    """The size of a local may use an index that the fused map has under another name."""
    paired = (name for name in first.bound if name in pairs.values())
    common = {name: axis.at for name, axis in zip(paired, both.axes, strict=True)}
    containers = dict(graph.containers)
    for nest, values in ((first, common), (second, {old: common[new] for old, new in pairs.items()})):
        containers |= {name: Substitute(values).container(containers[name]) for name in nest.private}
    return replace(graph, declarations=tuple(containers.values()))
