"""The walk of those passes that leave alone what stands in a map, where lanes and threads are at work already."""

from sdfg.ir.facts import Facts
from sdfg.ir.nodes import Body, Loop, Map, Statement
from sdfg.passes.scope import LoopPass


class OutsideMaps(LoopPass):
    def loop(self, loop: Statement, facts: Facts) -> Statement | None:
        """What stands for a loop, or None to look inside it."""
        raise NotImplementedError

    def statement(self, statement: Statement, before: list[Statement], facts: Facts) -> Body:
        changed = self.loop(statement, facts) if isinstance(statement, Loop) else None
        return (changed or (statement if isinstance(statement, Map) else self.inside(statement, facts)),)
