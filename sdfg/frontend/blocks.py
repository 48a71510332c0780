"""Blocks under construction."""

from sdfg.ir.nodes import Body, Source


class OpenBlock:
    source: Source | None

    def freeze(self) -> Body:
        return ()
