"""A native function that learns: a call like one that it has seen goes straight to compiled code."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from sdfg.codegen.arguments import is_plain, made_plain
from sdfg.codegen.llvm.route import ABSENT, Route, Same, Source, Watch, build
from sdfg.codegen.llvm.runtime.process import RUNTIME
from sdfg.codegen.locks import COMPILING

if TYPE_CHECKING:
    from sdfg.codegen.llvm.program import CpuProgram

__all__ = ["ABSENT", "Dispatcher", "Same", "Watch"]

MOST_ROUTES = 64  # the oldest are forgotten


class Dispatcher:
    """`call` tries the routes that were learnt, newest first, and then the `wrappers`, which may return `miss`.
    It passes any other call to `fallback` unchanged.

    `keywords[i]` is the name under which position `i` may be passed, or None. If `positional` is given, no route takes
    more arguments than that by position.
    """

    def __init__(
        self,
        fallback: Callable[..., Any],
        keywords: Sequence[str | None] = (),
        positional: int | None = None,
        miss: object = ABSENT,
    ) -> None:
        self._routes: list[Route] = []
        self.wrappers: list[Callable[..., Any]] = []
        self._positional = positional
        positions = {name: position for position, name in enumerate(keywords) if name is not None}
        self.call = RUNTIME.builtin(
            "entry", (self._routes, fallback, tuple(keywords), positions, ABSENT, self.wrappers, miss)
        )

    def learn(
        self,
        program: CpuProgram,
        values: Mapping[str, Any],
        sources: Sequence[Source],
        watches: Sequence[Watch] = (),
        finish: Callable[..., Any] | int | None = None,
        paired: Mapping[str, Any] | None = None,
    ) -> Any:
        """Return `program(**values)`, and make `call` do the same for calls like this one.

        `sources` says what each position of the call is: the name of the value that it feeds, `Same(object)` or
        `ABSENT`. Values that no position feeds are kept and passed again. The route lasts while its `watches` hold.
        With `finish`, the route (not this method) returns `finish(result, *arguments, **keywords)`, or if that
        is a number, the argument at that position. `paired` has the complex arrays that are passed in place of
        their `as_pairs` among the values.
        """
        if not all(map(is_plain, values.values())):
            with made_plain(values, program.graph.writes) as plain:
                return program(**plain)
        with COMPILING:
            call, layout = program.prepare(values)
            executable = program.executable(call, layout)
            with contextlib.suppress(OverflowError):  # a guard that needs more than 64 bits stays in Python
                passed = {**values, **(paired or {})}
                self._add(build(executable, call, passed, sources, watches, finish, self._positional))
            launch = executable.launch(call)
        return executable.run(launch)

    def forget(self) -> None:
        self._routes.clear()

    def _add(self, route: Route) -> None:
        # A route whose watches have failed would keep their old values alive for nothing.
        others = [old for old in self._routes if old.code != route.code and all(map(Watch.holds, old.watches))]
        self._routes[:] = [route, *others][:MOST_ROUTES]
