"""Makes a scalar transient local to a map that alone uses it, if each iteration writes it before reading it.

transient t                              map i:
map i:                          =>           local t
    t = a[i] * 2; y[i] = t + 1               t = a[i] * 2; y[i] = t + 1
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from sdfg.ir.nodes import Block, Body, IfElse, Let, Loop, Map, Statement
from sdfg.ir.rewrite import with_bodies


def localize(body: Body, scalars: frozenset[str]) -> Body:
    homes = dict(_homes(body, scalars))  # the innermost comes last, and wins
    moved: dict[int, list[str]] = {}
    for name, home in sorted(homes.items()):
        moved.setdefault(id(home), []).append(name)

    def rebuild(statement: Statement) -> Statement:
        new = with_bodies(statement, lambda inner: tuple(map(rebuild, inner)))
        if isinstance(new, Loop):
            kept = (name for name in new.locals if homes.get(name, statement) is statement)
            return replace(new, locals=tuple(dict.fromkeys((*kept, *moved.get(id(statement), ())))))
        return new

    return tuple(map(rebuild, body)) if homes else body


def _homes(body: Body, names: frozenset[str]) -> Iterator[tuple[str, Map]]:
    """The maps that could own each of `names`, which nothing outside the body uses."""
    users = Counter(name for statement in body for name in statement.touches & names)
    for statement in body:
        inside = frozenset(name for name in statement.touches & names if users[name] == 1)
        inside -= {memlet.container for memlet in statement.loads}
        if isinstance(statement, Map):
            yield from ((name, statement) for name in inside if _written_first(statement.body, name) is not False)
        if inside:
            yield from _homes(statement.children, inside)


def _written_first(body: Body, name: str) -> bool | None:
    """True if it is sure to be overwritten before any read, False if it may be read first, and else None."""
    for statement in body:
        if name not in statement.touches:
            continue
        if any(memlet.container == name for memlet in statement.loads):
            return False
        match statement:
            case Block(inner) | Let(_, _, inner):
                verdicts = {_written_first(inner, name)}
            case IfElse(_, then, otherwise):
                verdicts = {_written_first(then, name), _written_first(otherwise, name)}
            case Loop():
                verdicts = {_written_first(statement.children, name), None}  # it may not run at all
            case _:
                verdicts = {name not in statement.reads}
        if False in verdicts or verdicts == {True}:
            return False not in verdicts
    return None
