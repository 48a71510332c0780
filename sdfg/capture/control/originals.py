"""The arguments among the items of a list that lies in arrays. It has copies, where the caller is owed the originals.

That can be made good for the items that the list opens with, as in `path = [x]`, as long as they keep their places.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from sdfg.capture.builder import Place
from sdfg.capture.control.appends import is_kept
from sdfg.errors import UnsupportedError
from sdfg.frontend.source import user_source
from sdfg.frontend.tensor import Tensor
from sdfg.ir.nodes import Source

Entries = tuple[tuple[Place, Source | None], ...]  # where arguments were put in


@dataclass(frozen=True)
class Originals:
    opening: tuple[Any, ...] = ()  # the list's first items, with None for each that holds no argument
    is_opening: bool = True  # it has no other items so far
    placed: Entries = ()  # of those in the opening
    lost: Entries = ()  # of those whose positions only a run knows

    def after(self, item: Any, leaves: list[Any], place: Place, is_next: bool) -> Originals:
        """The list has taken an item. One that `is_next` was appended outside all loops and branches."""
        arrays = (leaf for leaf in leaves if isinstance(leaf, Tensor) and not leaf.scalar)
        entries = ((place, user_source()),) if any(array.container.role == "argument" for array in arrays) else ()
        if self.is_opening and is_next:
            return replace(self, opening=(*self.opening, item if entries else None), placed=self.placed + entries)
        return replace(self, is_opening=False, lost=self.lost + entries)

    def rearranged(self) -> Originals:
        is_shared = any(item is not None for item in self.opening)
        return Originals(is_opening=False, lost=self.lost + self.placed if is_shared else self.lost)

    def taken(self, key: Any) -> Originals:
        """Of a new list of some of the items. Only a slice that counts from the start leaves their places known."""
        steps = (key.start, key.step) if isinstance(key, slice) else (-1,)
        if all(each is None or (isinstance(each, int) and each >= 0) for each in steps):
            return replace(self, opening=self.opening[key.start :: key.step], is_opening=False)
        return self.rearranged()

    def returned(self) -> tuple[Any, ...]:
        for place, source in self.lost:
            if is_kept(place):
                raise UnsupportedError(
                    f"{source}: this line puts an argument, or a view of one, in a list that is filled when the "
                    "program runs and then returned, which would give back a copy. Put in a copy yourself, with .copy()"
                )
        return self.opening
