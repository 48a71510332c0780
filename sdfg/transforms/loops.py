"""The transformations that steer one map. Each leaves a `Schedule` on it, which the compiler then keeps to."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

from sdfg.ir.graph import Graph
from sdfg.ir.index import format_name
from sdfg.ir.nodes import LARGEST_TILE, Map, Schedule, walk
from sdfg.ir.steering import Containers, why_not_lanes, why_not_reordered, why_not_threads
from sdfg.transforms.base import Refusal, Transform, refuse_for, site_of
from sdfg.transforms.sites import Site


@dataclass(frozen=True)
class _Steering(Transform):
    map: int

    def _transformed(self, graph: Graph) -> Graph:
        site = site_of(graph, self.map)
        if any(_schedule(outer).lanes is not None for outer in site.outer_maps):
            raise Refusal("a map around it is vectorised, so each lane runs this one by itself")
        nest = self._steered(site, _schedule(site.nest), graph.containers)
        assert nest.schedule is not None
        if _threads_inside_lanes(nest, nest.schedule):
            raise Refusal("the axis for the threads would lie inside the one for the lanes. Interchange or tile it")
        return site.with_nest(graph, nest)

    @abstractmethod
    def _steered(self, site: Site, schedule: Schedule, containers: Containers) -> Map: ...


@dataclass(frozen=True)
class Interchange(_Steering):
    """Run the axes in this order, outermost first."""

    order: Sequence[str]

    def __post_init__(self) -> None:
        object.__setattr__(self, "order", tuple(self.order))

    def _steered(self, site: Site, schedule: Schedule, containers: Containers) -> Map:
        nest = site.nest
        if len(self.order) != len(nest.axes) or not all(name in self.order for name in nest.bound):
            raise Refusal(f"expected each of the axes {_axes(nest)} once; got {self.order}")
        if self.order != nest.bound:
            refuse_for(why_not_reordered(nest, site.facts, containers))
        axes = sorted(nest.axes, key=lambda axis: self.order.index(axis.name))
        return replace(nest, axes=tuple(axes), schedule=schedule)


@dataclass(frozen=True)
class Tile(_Steering):
    """Run an axis in tiles of this size. The loops over tiles go outside all of the map's axes."""

    axis: str
    size: int

    def _steered(self, site: Site, schedule: Schedule, containers: Containers) -> Map:
        _expect_axis(site.nest, self.axis)
        if type(self.size) is not int or not 1 <= self.size <= LARGEST_TILE:
            raise Refusal(f"expected a size from 1 to {LARGEST_TILE}; got {self.size!r}")
        refuse_for(why_not_reordered(site.nest, site.facts, containers))
        tiles = dict(schedule.tiles) | {self.axis: self.size}
        return replace(site.nest, schedule=replace(schedule, tiles=tuple(sorted(tiles.items()))))


@dataclass(frozen=True)
class Vectorize(_Steering):
    """Run neighbouring iterations of an axis side by side, in vector lanes."""

    axis: str

    def _steered(self, site: Site, schedule: Schedule, containers: Containers) -> Map:
        _expect_axis(site.nest, self.axis)
        refuse_for(why_not_lanes(site.nest, self.axis, site.facts, containers))
        return replace(site.nest, schedule=replace(schedule, lanes=self.axis))


@dataclass(frozen=True)
class Parallelize(_Steering):
    """Share an axis among the threads: its tiles, if it has any."""

    axis: str

    def _steered(self, site: Site, schedule: Schedule, containers: Containers) -> Map:
        _expect_axis(site.nest, self.axis)
        others = (*site.outer_maps, *(inner for inner in walk(site.nest.body) if isinstance(inner, Map)))
        if any(_schedule(other).threads is not None for other in others):
            raise Refusal("a map around it or inside it has the threads already")
        refuse_for(why_not_threads(site.nest, self.axis, site.facts, containers))
        return replace(site.nest, schedule=replace(schedule, threads=self.axis))


def _schedule(nest: Map) -> Schedule:
    return nest.schedule or Schedule()


def _threads_inside_lanes(nest: Map, schedule: Schedule) -> bool:
    if schedule.threads is None or schedule.lanes is None or schedule.threads in dict(schedule.tiles):
        return False
    return nest.bound.index(schedule.threads) > nest.bound.index(schedule.lanes)


def _expect_axis(nest: Map, name: str) -> None:
    if name not in nest.bound:
        raise Refusal(f"expected one of the axes {_axes(nest)}; got {name!r}")


def _axes(nest: Map) -> str:
    return ", ".join(map(format_name, nest.bound))
