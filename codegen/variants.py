"""The compiled variants of one graph: found in memory, or else on disk, or else compiled."""

import dataclasses
import pickle
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

from sdfg.codegen import cache
from sdfg.codegen.fingerprint import fingerprint
from sdfg.codegen.locks import uncollected
from sdfg.codegen.lowered import Lowered
from sdfg.errors import refusing_deep_graphs
from sdfg.ir.graph import Graph
from sdfg.ir.index import Index
from sdfg.ir.nodes import LibraryNode, Statement, walk
from sdfg.ir.sizes import Sizes
from sdfg.library.kernel import Kernel
from sdfg.library.operator import Operator
from sdfg.library.registry import BUILT_IN
from sdfg.passes.pipeline import Pass, debug, debugging, expand_all, graph_facts

MOST_VARIANTS = 64  # of one graph; the oldest are forgotten

Loaded = TypeVar("Loaded")


@dataclass(frozen=True)
class Variant:
    """Code that is right for every call in which no guard is below zero."""

    guards: tuple[Index, ...]
    lowered: Lowered  # without its source
    code: bytes

    def fits(self, values: Mapping[str, int]) -> bool:
        sizes = Sizes(values)
        return all(sizes.peek(guard) >= 0 for guard in self.guards)


class Variants(Generic[Loaded]):
    """`options` must hold all that `lower` and `assemble` depend on, but for the graph and the compiler's own code."""

    def __init__(
        self,
        graph: Graph,
        options: object,
        lower: Callable[[Graph, Sizes], Lowered],
        assemble: Callable[[str], bytes],
        load: Callable[[Graph, Variant], Loaded],
        expand: Pass = expand_all,
    ) -> None:
        self._graph, self._options, self._expand = graph, options, expand
        self._lower, self._assemble, self._load = lower, assemble, load
        self._loaded: list[tuple[Variant, Loaded]] = []

    @uncollected
    @refusing_deep_graphs()
    def get(self, values: Mapping[str, int]) -> Loaded:
        """The caller holds `COMPILING`."""
        for variant, loaded in self._loaded:
            if variant.fits(values):
                return loaded
        graph, sizes = self._graph, Sizes(values)
        if any(map(_is_users, walk(graph.body))):
            # Its code may have been edited since the cache last saw it, and may bring constants of its own.
            graph = self._expand(graph, graph_facts(graph, sizes))
        variant = self._stored_or_compiled(graph, sizes, values)
        loaded = self._load(graph, variant)
        self._loaded = [(variant, loaded), *self._loaded][:MOST_VARIANTS]
        return loaded

    def _stored_or_compiled(self, graph: Graph, sizes: Sizes, values: Mapping[str, int]) -> Variant:
        # A graph's variants share an entry. Of two processes that add to it at once, one's work is lost to the cache.
        key = cache.key(fingerprint(graph), self._options)
        entry = None if debugging() else cache.load(key)
        stored: list[Variant] = pickle.loads(entry) if entry else []  # as trusted as the machine code in it
        for variant in stored:
            if variant.fits(values):
                return variant
        lowered = self._lower(graph, sizes)
        started = time.perf_counter()
        variant = Variant(sizes.guards, dataclasses.replace(lowered, source=""), self._assemble(lowered.source))
        debug("machine code", started, f"{len(variant.code)} bytes")
        cache.store(key, pickle.dumps([variant, *stored][:MOST_VARIANTS]))
        return variant


def _is_users(statement: Statement) -> bool:
    operator = statement.operator if isinstance(statement, LibraryNode) else None
    return isinstance(operator, Kernel) or (
        isinstance(operator, Operator) and not operator.saved_name.startswith(BUILT_IN)
    )
