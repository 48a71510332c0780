"""Which of a function's variables may still be read at each place where paths meet."""

import ast
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeAlias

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
            waiting += ast.iter_child_nodes(node)


def assigned(nodes: Iterable[ast.AST]) -> Names:
    names: set[str | None] = set()
    for node in own_nodes(nodes):
        match node:
            case ast.Name(name, ast.Store() | ast.Del()):
                names.add(name)
            case ast.alias(name, alias):
                names.add(alias or name.partition(".")[0])
            case ast.MatchMapping():
                names.add(node.rest)
            case ast.FunctionDef() | ast.ClassDef() | ast.ExceptHandler() | ast.MatchAs() | ast.MatchStar():
                names.add(node.name)
    return frozenset(filter(None, names))


def used(node: ast.AST) -> Names:
    match node:
        case ast.Name(name, context):
            return _NONE if isinstance(context, ast.Store) else frozenset((name,))
        case ast.AugAssign(ast.Name(name), _, value):
            return used(value) | {name}
    names = _NONE.union(*map(used, ast.iter_child_nodes(node)))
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
        # A closure may be called anywhere, and a handler may be reached from anywhere.
        self.always = _NONE.union(*(used(node) for node in own_nodes(body) if isinstance(node, (*_SCOPES, ast.Try))))
        self.at_start = self._block(body, _NONE, LoopLiveness(_NONE, _NONE, _NONE))

    def _block(self, body: list[ast.stmt], live: Names, loop: LoopLiveness) -> Names:
        for statement in reversed(body):
            live = self._statement(statement, live, loop)
        return live

    def _statement(self, node: ast.stmt, after: Names, loop: LoopLiveness) -> Names:
        match node:
            case ast.If(test, body, otherwise):
                self.after[node] = after
                return used(test) | self._block(body, after, loop) | self._block(otherwise, after, loop)
            case ast.For() | ast.While():
                return self._loop(node, after, loop)
            case ast.Break():
                return loop.after
            case ast.Continue():
                return loop.head
            case ast.Return():
                return used(node)
            case ast.Assign(targets):
                return after - assigned(targets) | used(node)
            case ast.With(items, body):
                return self._block(body, after, loop).union(*map(used, items))
            case ast.Try() | ast.Match():
                self.always |= after if isinstance(node, ast.Try) else _NONE
                parts = (node, *getattr(node, "handlers", ()), *getattr(node, "cases", ()))
                bodies = (getattr(part, name, []) for part in parts for name in ("body", "orelse", "finalbody"))
                return after.union(used(node), *(self._block(body, after, loop) for body in bodies))
        return after | used(node)

    def _loop(self, node: ast.For | ast.While, after: Names, outer: LoopLiveness) -> Names:
        done = self._block(node.orelse, after, outer)
        first = self._block(node.body, _NONE, LoopLiveness(_NONE, done, after))
        if isinstance(node, ast.For):
            head = done | first - assigned([node.target]) | used(node.target)
        else:
            is_endless = isinstance(node.test, ast.Constant) and node.test.value
            head = first | used(node.test) | (_NONE if is_endless else done)
        self.loops[node] = LoopLiveness(head, done, after)
        self._block(node.body, head, self.loops[node])
        return head | used(node.iter) if isinstance(node, ast.For) else head
