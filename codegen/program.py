"""A compiled graph: the part that is the same on every target."""

from __future__ import annotations

import functools
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from sdfg.codegen.arguments import made_plain
from sdfg.codegen.call import Call
from sdfg.codegen.layout import Placement, placements
from sdfg.codegen.locks import COMPILING
from sdfg.codegen.lowered import Lowered
from sdfg.codegen.relocate import relocate
from sdfg.codegen.reports import KernelTime, Profile, Timings, explanation
from sdfg.codegen.signature import bind, by_name
from sdfg.device_array import DeviceArray
from sdfg.ir.graph import Graph
from sdfg.ir.index import name_of
from sdfg.ir.sizes import Sizes

# What `source()` and `explain()` assume when they have no call to go by.
_TYPICAL_SIZE = 256
_TYPICAL_LENGTH = 2**56

REMEMBERED = 16  # how many unpickled programs a process keeps, and how many jitted functions


class Program(ABC):
    """A callable that runs a graph. Make one with `sdfg.compile`.

    It takes the graph's arguments by position or name, and by name the symbols that no shape gives. It returns None,
    the one result, or a tuple. Code is compiled when a call first needs it.
    """

    __call__: Callable[..., Any]
    on_device = False  # it takes device arrays

    def __init__(self, graph: Graph, optimize: bool) -> None:
        self.graph = graph
        self.optimize = optimize
        self._identity = os.urandom(16)  # by which another process knows it again
        self._relocated = functools.lru_cache(functools.partial(relocate, graph))
        self._latest: tuple[tuple[Placement, ...], Mapping[str, int]] | None = None

    def __repr__(self) -> str:
        return f"<sdfg.Program {self.graph.name}({', '.join(self.graph.arguments)})>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _received, (self._identity, *self._recipe())

    def _recipe(self) -> tuple[Any, ...]:
        """A function that makes the program anew, for the machine that it is called on, and its arguments."""
        return type(self), self.graph, self.optimize

    def accepts(self, /, *arguments: Any, **named: Any) -> bool:
        """Do these arguments have the graph's dtypes and shapes, and meet its requirements?"""
        try:
            with COMPILING, made_plain(by_name(self.graph, arguments, named), written=()) as values:
                bind(self.graph, values)
        except (TypeError, ValueError, OverflowError):
            return False
        return True

    def source(self, /, *arguments: Any, **named: Any) -> str:
        """The code for these arguments. Without any, that for the latest new kind of call, or else for usual sizes."""
        return self._lower_for(arguments, named).source

    def explain(self, /, *arguments: Any, **named: Any) -> str:
        """The kernels, what was fused into each, and what was not and why. Takes arguments as `source` does."""
        return explanation(self.graph.name, self._lower_for(arguments, named).kernels)

    def profile(self, /, *arguments: Any, **named: Any) -> Profile:
        """Run one call, and time each of its kernels."""
        with made_plain(by_name(self.graph, arguments, named), self.graph.writes) as values:
            timed = self._profile(values)
            with COMPILING:
                call, _ = self.prepare(values)
        return Profile(KernelTime.of(kernel, seconds, call.sizes) for kernel, seconds in timed)

    def submit(self, /, *arguments: Any, **named: Any) -> Future[Any]:
        """Start a call and return at once. Submitted calls run one after another."""
        return submit(self, *arguments, **named)

    def prepare(self, values: Mapping[str, Any]) -> tuple[Call, tuple[Placement, ...]]:
        """Check plain arguments, and find how they lie in memory. The caller holds `COMPILING`."""
        for name, value in values.items():
            if isinstance(value, DeviceArray) and not self.on_device:
                raise TypeError(
                    f"the argument {name!r} is on the device, and the program is for the CPU. Compile it with "
                    "target='opencl', or pass np.asarray of it"
                )
        call = bind(self.graph, values)
        layout = placements(self.graph, call)
        self._latest = (layout, call.values)
        return call, layout

    @abstractmethod
    def _lower(self, graph: Graph, sizes: Sizes) -> Lowered: ...

    @abstractmethod
    def _profile(self, values: Mapping[str, Any]) -> Timings: ...

    def _lower_for(self, arguments: tuple[Any, ...], named: Mapping[str, Any]) -> Lowered:
        with COMPILING:
            if arguments or named:
                with made_plain(by_name(self.graph, arguments, named), written=()) as values:
                    self.prepare(values)
            layout, sizes = self._latest or ((), self._typical_sizes())
            return self._lower(self._relocated(layout), Sizes(sizes))

    def _typical_sizes(self) -> dict[str, int]:
        values = dict.fromkeys(self.graph.symbol_names, _TYPICAL_SIZE)
        values |= {str(name_of(self.graph.containers[name].length)): _TYPICAL_LENGTH for name in self.graph.arguments}
        if any(Sizes(values).peek(margin) < 0 for margin, _ in self.graph.requirements):
            raise ValueError(f"the code of {self.graph.name} depends on its sizes; pass the arguments of a call")
        return values


def _received(identity: bytes, make: Callable[..., Program], *arguments: Any) -> Program:
    """A program that is sent with every task of a worker is made there once, and keeps its code."""
    with COMPILING:
        known = _place_of(identity)
        if not known:
            known.append(make(*arguments))
        return known[0]


@functools.lru_cache(REMEMBERED)
def _place_of(identity: bytes) -> list[Program]:
    return []


def submit(function: Callable[..., Any], /, *arguments: Any, **named: Any) -> Future[Any]:
    """Call `function` on the one background thread. A single call uses all cores, so more would gain nothing."""
    return _executor(os.getpid()).submit(function, *arguments, **named)


@functools.cache
def _executor(process: int) -> ThreadPoolExecutor:
    """One for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(1, "sdfg")
