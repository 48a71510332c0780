"""Gives a flag to each variable that may be read before it is assigned, so that the read can raise as in Python.

    if c:                has_y = False
        y = 1            if c:
    return y      ->         y = 1
                             has_y = True
                         return hooks.flow.bound(y, has_y, "y")

The flag is a variable like any other, so paths merge it, and it costs nothing where tracing knows its value.
"""

import ast
from typing import Any

from sdfg.capture.control.liveness import Liveness, Names, assigned, own_nodes
from sdfg.capture.hooks import hook


def flag_bindings(function: ast.FunctionDef) -> None:
    if names := _doubtful(function):
        body = _Flags(names).visit(ast.Module(function.body, [])).body
        function.body = [*_set(names, False, function), *body]


def _doubtful(function: ast.FunctionDef) -> Names:
    """The locals that are live at the start, of those that only assignments and loops bind."""
    names = Liveness(function.body).at_start & assigned(function.body)
    if not names:
        return names
    nodes = list(own_nodes(function.body))
    targets = [target for node in nodes for target in _targets(node)]
    plain = {part for target in targets for part in ast.walk(target)}
    for node in ast.walk(function):
        match node:
            case ast.Name(name, ast.Store() | ast.Del()) if node not in plain:
                names -= {name}
            case ast.arg(name):
                names -= {name}
            case ast.Global(shared) | ast.Nonlocal(shared):
                names -= set(shared)
            case ast.alias() | ast.pattern() | ast.FunctionDef() | ast.ClassDef() | ast.ExceptHandler():
                names -= assigned([node])
    return names


def _targets(node: ast.AST) -> list[ast.expr]:
    match node:
        case ast.Assign(targets):
            return targets
        case ast.AugAssign(target) | ast.For(target):
            return [target]
    return []


def _flag(name: str) -> str:
    return f"__sdfg_has_{name}__"


def _set(names: Names, value: bool, at: ast.AST) -> list[ast.stmt]:
    flags = (ast.Name(_flag(name), ast.Store()) for name in sorted(names))
    return [ast.copy_location(ast.Assign([flag], ast.Constant(value)), at) for flag in flags]


class _Flags(ast.NodeTransformer):
    def __init__(self, names: Names) -> None:
        self.names = names

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id not in self.names or not isinstance(node.ctx, ast.Load):
            return node
        return hook("flow.bound", node, ast.Name(_flag(node.id), ast.Load()), ast.Constant(node.id), at=node)

    def visit_Assign(self, node: ast.Assign) -> list[Any]:
        return [self.generic_visit(node), *_set(assigned(node.targets) & self.names, True, node)]

    def visit_AugAssign(self, node: ast.AugAssign) -> list[Any]:
        reads = (ast.copy_location(ast.Name(name, ast.Load()), node) for name in assigned([node.target]) & self.names)
        return [*(ast.Expr(self.visit_Name(read)) for read in reads), self.generic_visit(node)]

    def visit_For(self, node: ast.For) -> ast.AST:
        self.generic_visit(node)
        node.body[:0] = _set(assigned([node.target]) & self.names, True, node)
        return node
