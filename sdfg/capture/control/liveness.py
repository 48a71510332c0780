"""Which of a function's variables may still be read at each place where paths meet."""

import ast
import functools
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeAlias

from sdfg.capture.trees import children

Names: TypeAlias = frozenset[str]

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_NONE: Names = frozenset()


def own_nodes(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Every node, except those inside nested functions and classes."""
    waiting = list(nodes)
    while waiting:
        node = waiting.pop()
        yield node
        if isinstance(node, ast.comprehension):
            waiting += (node.iter, *node.ifs)  # its target is its own
        elif not isinstance(node, _SCOPES):
            waiting += children(node)


def own_statements(body: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Those of `own_nodes` that are not part of an expression."""
    for node in body:
        if not isinstance(node, ast.expr):
            yield node
            yield from () if isinstance(node, _SCOPES) else own_statements(children(node))


def assigned(nodes: Iterable[ast.AST]) -> Names:
    return frozenset(filter(None, map(_bound, own_nodes(nodes))))


def _bound(node: ast.AST) -> str | None:
    if isinstance(node, ast.expr):
        return node.id if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load) else None
    match node:
        case ast.alias(name, alias):
            return alias or name.partition(".")[0]
        case ast.MatchMapping():
            return node.rest
        case ast.FunctionDef() | ast.ClassDef() | ast.ExceptHandler() | ast.MatchAs() | ast.MatchStar():
            return node.name
    return None


def used(node: ast.AST) -> Names:
    if isinstance(node, ast.Name):
        return _NONE if isinstance(node.ctx, ast.Store) else frozenset((node.id,))
    if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
        return used(node.value) | {node.target.id}
    names = _NONE.union(*map(used, children(node)))
    if isinstance(node, _COMPREHENSIONS):
        return names - assigned(part.target for part in node.generators) | used(node.generators[0].iter)
    if isinstance(node, ast.FunctionDef | ast.Lambda):
        own = {parameter.arg for parameter in ast.walk(node.args) if isinstance(parameter, ast.arg)}
        shared = _NONE.union(*(inner.names for inner in ast.walk(node) if isinstance(inner, ast.Nonlocal)))
        return names - own - assigned(node.body if isinstance(node.body, list) else ()) | shared | used(node.args)
    return names


class LoopLiveness(NamedTuple):
    head: Names  # at the start of each iteration
    done: Names  # at its `else`
    after: Names


class Liveness:
    def __init__(self, body: list[ast.stmt]) -> None:
        self.after: dict[ast.If, Names] = {}
        self.loops: dict[ast.For | ast.While, LoopLiveness] = {}
        self._is_final = True  # no loop around is still looking for what is live at its head
        # Each loop around a statement asks about it again.
        self._used, self._assigned = functools.cache(used), functools.cache(self._assigned_by)
        # A closure may be called anywhere, and a handler may be reached from anywhere.
        self.always = _NONE.union(*(used(node) for node in own_nodes(body) if isinstance(node, (*_SCOPES, ast.Try))))
        self.at_start = self._block(body, _NONE, LoopLiveness(_NONE, _NONE, _NONE))

    def assigned(self, body: Iterable[ast.AST]) -> Names:
        return _NONE.union(*map(self._assigned, body))

    def _assigned_by(self, node: ast.AST) -> Names:
        return self.assigned(children(node)) if isinstance(node, ast.If | ast.For | ast.While) else assigned([node])

    def _block(self, body: list[ast.stmt], live: Names, loop: LoopLiveness) -> Names:
        for statement in reversed(body):
            live = self._statement(statement, live, loop)
        return live

    def _statement(self, node: ast.stmt, after: Names, loop: LoopLiveness) -> Names:
        match node:
            case ast.If(test, body, otherwise):
                self.after[node] = after
                return self._used(test) | self._block(body, after, loop) | self._block(otherwise, after, loop)
            case ast.For() | ast.While():
                return self._loop(node, after, loop)
            case ast.Break():
                return loop.after
            case ast.Continue():
                return loop.head
            case ast.Return():
                return self._used(node)
            case ast.Assign(targets):
                return after - self.assigned(targets) | self._used(node)
            case ast.With(items, body):
                return self._block(body, after, loop).union(*map(self._used, items))
            case ast.Try() | ast.Match():
                self.always |= after if isinstance(node, ast.Try) else _NONE
                parts = (node, *getattr(node, "handlers", ()), *getattr(node, "cases", ()))
                bodies = (getattr(part, name, []) for part in parts for name in ("body", "orelse", "finalbody"))
                return after.union(self._used(node), *(self._block(body, after, loop) for body in bodies))
        return after | self._used(node)

    def _loop(self, node: ast.For | ast.While, after: Names, outer: LoopLiveness) -> Names:
        done = self._block(node.orelse, after, outer)
        is_final, self._is_final = self._is_final, False
        first = self._block(node.body, _NONE, LoopLiveness(_NONE, done, after))
        self._is_final = is_final
        if isinstance(node, ast.For):
            head = done | first - self.assigned([node.target]) | self._used(node.target)
        else:
            is_endless = isinstance(node.test, ast.Constant) and node.test.value
            head = first | self._used(node.test) | (_NONE if is_endless else done)
        self.loops[node] = LoopLiveness(head, done, after)
        if is_final:  # or each loop of a nest would double the work
            self._block(node.body, head, self.loops[node])
        return head | self._used(node.iter) if isinstance(node, ast.For) else head
