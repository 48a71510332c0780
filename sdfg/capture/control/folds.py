"""`sum`, `min`, `max`, `any` and `all` over arrays and generators. They are plain loops, traced like a user's."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from sdfg.capture.builtins import overrides
from sdfg.capture.control.ranges import Counted
from sdfg.capture.paths import Path
from sdfg.frontend.complex import Complex
from sdfg.frontend.dispatch import Symbolic
from sdfg.frontend.tensor import Tensor

if TYPE_CHECKING:
    from sdfg.capture.tracer import Tracer


@dataclass
class Generated:
    """`term(item) for item in items if keep(item)`. With `spread`, the item is taken apart for the two."""

    items: Any
    term: Callable[..., Any] = lambda item: item
    keep: Callable[..., Any] = lambda item: True
    spread: bool = False

    def functions(self) -> list[Callable[[Any], Any]]:
        def of_item(function: Callable[..., Any]) -> Callable[[Any], Any]:
            return (lambda item: function(*item)) if self.spread else function

        return [of_item(self.term), of_item(self.keep)]

    def __iter__(self) -> Iterator[Any]:
        term, keep = self.functions()
        return map(term, filter(keep, self.items))


def _sum(items: Any, term: Any, keep: Any) -> Any:
    total = 0
    for item in items:
        if keep(item):
            total = total + term(item)
    return total


def _any(items: Any, term: Any, keep: Any) -> Any:
    for item in items:  # noqa: SIM110 - this is what `any` is traced as
        if keep(item) and term(item):
            return True
    return False


def _all(items: Any, term: Any, keep: Any) -> Any:
    for item in items:  # noqa: SIM110
        if keep(item) and not term(item):
            return False
    return True


def _best(items: Any, term: Any, keep: Any, better: Any) -> Any:
    best = None
    for item in items:
        if keep(item):
            best = term(item) if best is None else better(best, term(item))
    return better(()) if best is None else best


def _fold(builtin: Callable[..., Any], loop: Any, *more: Any) -> None:
    @overrides(builtin)
    def fold(tracer: Tracer, *args: Any, **kwargs: Any) -> Any:
        if len(args) != 1 or kwargs:
            return tracer.calls.compute(builtin, *args, **kwargs)
        (items,) = args
        if not isinstance(items, Generated | Tensor | Complex | Counted):
            items = list(items) if more else items
            if not isinstance(items, list | tuple) or not any(isinstance(item, Symbolic) for item in items):
                return builtin(items)
        generated = items if isinstance(items, Generated) else Generated(items)
        traced = tracer.calls.functions.twin(loop, Path.held(loop))
        with tracer.loops.called_from(generated.term.__code__):
            return traced(generated.items, *generated.functions(), *more)


_fold(sum, _sum)
_fold(any, _any)
_fold(all, _all)
_fold(min, _best, min)
_fold(max, _best, max)
