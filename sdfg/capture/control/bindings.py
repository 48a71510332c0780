"""Gives a flag to each variable that may be read before it is assigned, so that the read can raise as in Python.

    if c:                has_y = False
        y = 1            if c:
    return y      ->         y = 1
                             has_y = True
                         return (hooks.flow.demand_bound(has_y, "y"), y)[1]

The flag is a variable like any other, so paths merge it, and it costs nothing where tracing knows its value.
"""

import ast
from collections.abc import Sequence
from typing import Any, TypeAlias

from sdfg.capture.control.liveness import Liveness, Names, assigned, own_nodes, own_statements
from sdfg.capture.hooks import hook

_Scope: TypeAlias = ast.FunctionDef | ast.Lambda | ast.ClassDef


def flag_bindings(function: ast.FunctionDef) -> Liveness:
    """Gives the liveness of the result. The doubtful locals are those that are live at the start, or are deleted."""
    parameters, liveness = _parameters(function), Liveness(function.body)
    nodes = own_statements(function.body)
    deleted = assigned(target for node in nodes if isinstance(node, ast.Delete) for target in node.targets)
    own = (liveness.assigned(function.body) | parameters) - _shared(function.body)
    if not (names := (liveness.at_start - parameters | deleted) & own):
        return liveness
    body = _Flags(names).statements(function.body)
    function.body = [*_set(names - parameters, False, function), *_set(names & parameters, True, function), *body]
    return Liveness(function.body)


def _parameters(scope: _Scope) -> Names:
    nodes = () if isinstance(scope, ast.ClassDef) else own_nodes([scope.args])
    return frozenset(node.arg for node in nodes if isinstance(node, ast.arg))


def _locals(scope: _Scope) -> Names:
    body: Sequence[ast.AST] = [scope.body] if isinstance(scope, ast.Lambda) else scope.body
    return (assigned(body) | _parameters(scope)) - _shared(body)


def _shared(body: Sequence[ast.AST]) -> set[str]:
    return {name for node in own_statements(body) if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names}


def _flag(name: str) -> str:
    return f"__sdfg_has_{name}__"


def _set(names: Names, value: bool, at: ast.AST) -> list[ast.stmt]:
    flags = (ast.Name(_flag(name), ast.Store()) for name in sorted(names))
    return [ast.copy_location(ast.Assign([flag], ast.Constant(value)), at) for flag in flags]


def _setting(names: Names, at: ast.AST) -> list[ast.expr]:
    """`_set`, where only expressions may stand."""
    flags = (ast.Name(_flag(name), ast.Store()) for name in sorted(names))
    return [ast.copy_location(ast.NamedExpr(flag, ast.Constant(True)), at) for flag in flags]


def _item(items: list[ast.expr], place: int, at: ast.AST) -> ast.expr:
    """Works out all of them in order, and gives one."""
    return ast.copy_location(ast.Subscript(ast.Tuple(items, ast.Load()), ast.Constant(place), ast.Load()), at)


class _Flags(ast.NodeTransformer):
    def __init__(self, names: Names) -> None:
        self.names = names

    def statements(self, body: list[ast.stmt]) -> list[ast.stmt]:
        module: ast.Module = self.visit(ast.Module(body, []))
        return module.body

    def _among(self, *binders: ast.AST | None) -> Names:
        return assigned(filter(None, binders)) & self.names

    def _reads(self, names: Names, at: ast.AST) -> list[ast.stmt]:
        return [ast.Expr(self.visit_Name(ast.copy_location(ast.Name(name, ast.Load()), at))) for name in sorted(names)]

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id not in self.names or not isinstance(node.ctx, ast.Load):
            return node
        check = hook("flow.demand_bound", ast.Name(_flag(node.id), ast.Load()), ast.Constant(node.id), at=node)
        return _item([check, node], 1, node)

    def visit_Assign(self, node: ast.Assign) -> list[Any]:
        return [self.generic_visit(node), *_set(self._among(*node.targets), True, node)]

    def visit_AugAssign(self, node: ast.AugAssign) -> list[Any]:
        return [*self._reads(self._among(node.target), node), self.generic_visit(node)]

    def visit_Delete(self, node: ast.Delete) -> list[Any]:
        names = self._among(*node.targets)
        return [*self._reads(names, node), self.generic_visit(node), *_set(names, False, node)]

    def visit_Import(self, node: ast.Import | ast.ImportFrom) -> list[Any]:
        return [node, *_set(self._among(node), True, node)]

    visit_ImportFrom = visit_Import

    def visit_NamedExpr(self, node: ast.NamedExpr) -> ast.expr:
        self.generic_visit(node)
        return _item([node, *_setting(self._among(node.target), node)], 0, node)

    def visit_For(self, node: ast.For) -> ast.AST:
        self.generic_visit(node)
        node.body[:0] = _set(self._among(node.target), True, node)
        return node

    def visit_With(self, node: ast.With) -> ast.AST:
        first, *rest = node.items
        if rest:  # which may read what the first binds
            node.items, node.body = [first], [ast.copy_location(ast.With(rest, node.body), node)]
        self.generic_visit(node)
        node.body[:0] = _set(self._among(first.optional_vars), True, node)
        return node

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> ast.AST:
        self.generic_visit(node)
        names = self.names & {node.name}
        node.body = [*_set(names, True, node), *node.body, *_set(names, False, node)]
        return node

    def visit_match_case(self, node: ast.match_case) -> ast.AST:
        """A pattern binds before its guard is tested. Its own dotted names are not expressions."""
        node.guard, node.body = node.guard and self.visit(node.guard), self.statements(node.body)
        if flags := _setting(self._among(node.pattern), node.pattern):
            node.guard = _item([*flags, node.guard or ast.Constant(True)], -1, node.pattern)
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.ClassDef) -> list[Any]:
        body, node.body = node.body, []
        self.generic_visit(node)
        node.body = body
        hidden = {name for part in own_nodes(body) if isinstance(part, ast.Global) for name in part.names}
        node.body = _Flags(self.names - _locals(node) - hidden).statements(body)
        return [node, *_set(self._among(node), True, node)]

    visit_ClassDef = visit_FunctionDef

    def visit_Nonlocal(self, node: ast.Nonlocal) -> ast.AST:
        node.names += [_flag(name) for name in node.names if name in self.names]
        return node

    def visit_Lambda(self, node: ast.Lambda) -> ast.AST:
        node.args, node.body = self.visit(node.args), _Flags(self.names - _locals(node)).visit(node.body)
        return node

    def visit_ListComp(self, node: ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp) -> ast.AST:
        """Its targets hide the function's variables, except in the first iterable."""
        first = node.generators[0]
        items, first.iter = self.visit(first.iter), ast.Constant(None)
        _Flags(self.names - assigned(part.target for part in node.generators)).generic_visit(node)
        first.iter = items
        return node

    visit_SetComp = visit_DictComp = visit_GeneratorExp = visit_ListComp
