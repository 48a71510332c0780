"""Makes functions of the bodies of branches and loops, so that the tracer can run them as it needs.

    if c:                       def body():
        x = 1                       nonlocal x
        break         ->            x = 1
                                    return hooks.Exit("break")
                                if exit := hooks.branch(c, body, None, dead_variables):
                                    return exit

`and`, `or`, `not`, chained comparisons and conditional expressions become calls in the same way.
"""

import ast
from collections.abc import Callable
from typing import Any

from sdfg.capture.control.bindings import flag_bindings
from sdfg.capture.control.liveness import Liveness, Names, own_nodes, own_statements
from sdfg.capture.hooks import BLOCK, hook, last_name, position
from sdfg.capture.trees import Transformer

_EXIT, _ITEM = "__sdfg_exit__", "__sdfg_item__"
_EXITS = (ast.Return, ast.Break, ast.Continue)
_FOLDS = ("sum", "fsum", "prod", "min", "max", "any", "all", "next", "sorted", "list", "fromiter")


def _load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def _parameters(*names: str) -> ast.arguments:
    return ast.arguments([], [ast.arg(name) for name in names], None, [], [], None, [])


def _lambda(body: ast.expr, *parameters: str) -> ast.expr:
    return ast.copy_location(ast.Lambda(_parameters(*parameters), body), body)


def _constant(value: Any) -> ast.Constant:
    value = tuple(sorted(value)) if isinstance(value, frozenset) else value
    return ast.Constant(value)


def _can_wait(*nodes: ast.AST) -> bool:
    """Do they mean the same inside a lambda?"""
    parts = (part for node in nodes for part in ast.walk(node))
    return not any(isinstance(part, ast.NamedExpr | ast.Yield | ast.YieldFrom | ast.Await) for part in parts)


def _callee(node: ast.Call) -> str | None:
    """The last name of what it calls, which stands in a hook by now."""
    return last_name(node.func.args[0]) if isinstance(node.func, ast.Call) and node.func.args else None


def _is_plain(node: ast.ListComp | ast.GeneratorExp) -> bool:
    """Does it mean the same if each item has variables of its own? A lambda would share them with later items."""
    parts = list(ast.walk(node.elt))
    calls = (part for part in parts if isinstance(part, ast.Call) and _callee(part) in (*_FOLDS, "reduce"))
    used_up = {each for call in calls for each in (*call.args, *(keyword.value for keyword in call.keywords))}
    lambdas = (part for part in parts if isinstance(part, ast.Lambda) and part not in used_up)
    has_closure = isinstance(node.elt, ast.GeneratorExp) or any(lambdas)
    return _can_wait(node) and not has_closure and not any(part.is_async for part in node.generators)


def _taking(target: ast.expr, body: ast.expr) -> ast.expr:
    """A function of an item, which is assigned to the target."""
    if isinstance(target, ast.Name):
        return _lambda(body, target.id)
    once = ast.comprehension(target, ast.Tuple([_load(_ITEM)], ast.Load()), [], 0)
    return _lambda(ast.copy_location(ast.Subscript(ast.ListComp(body, [once]), _constant(0), ast.Load()), body), _ITEM)


def _has_blocks(function: ast.FunctionDef) -> bool:
    """Generators keep Python's own control flow, and so do functions that leave through a `finally`."""
    statements = list(own_statements(function.body))
    guarded = own_statements(node for node in statements if getattr(node, "finalbody", None))
    return (
        any(isinstance(node, ast.If | ast.For | ast.While) for node in statements)
        and not any(isinstance(part, _EXITS) for part in guarded)
        and {ast.Yield, ast.YieldFrom, ast.TryStar}.isdisjoint(map(type, own_nodes(function.body)))
    )


class Conditions(Transformer):
    """Rewrites expressions, and each function's statements through `_Statements`."""

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        if _has_blocks(node):
            return _Statements(node, flag_bindings(node)).function(node)
        return Conditions().generic_visit(node)

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        """A lambda would not see the class's variables."""
        node.body = [Conditions().visit(part) if isinstance(part, ast.FunctionDef) else part for part in node.body]
        return node

    def test(self, node: ast.expr) -> ast.expr:
        """An expression of which only the truth matters."""
        match node:
            case ast.UnaryOp(ast.Not(), operand):
                return hook("flow.negate", self.test(operand), at=node)
            case ast.BoolOp(operator, values) if _can_wait(*values[1:]):
                name = "flow.both" if isinstance(operator, ast.And) else "flow.either"
                return self._chain(name, list(map(self.test, values)), node)
            case ast.Compare(_, [_, _, *_]) if _can_wait(node):
                return self._comparisons(node, self.test)
        result: ast.expr = self.visit(node)
        return result

    def _chain(self, name: str, values: list[ast.expr], node: ast.expr) -> ast.expr:
        first, *rest = values
        return hook(name, first, _lambda(self._chain(name, rest, node)), at=node) if rest else first

    def _comparisons(self, node: ast.Compare, convert: Callable[[ast.expr], ast.expr]) -> ast.expr:
        """`a < b < c` is `a < b and b < c`, with `b` worked out once."""
        middle = f"__sdfg_middle{len(node.ops)}__"
        first = ast.Compare(node.left, node.ops[:1], [_load(middle)])
        rest = ast.Compare(_load(middle), node.ops[1:], node.comparators[1:])
        both = ast.copy_location(ast.BoolOp(ast.And(), [ast.copy_location(part, node) for part in (first, rest)]), node)
        return ast.copy_location(ast.Call(_lambda(convert(both), middle), [self.visit(node.comparators[0])], []), node)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        is_chain = len(node.ops) > 1 and _can_wait(node)
        return self._comparisons(node, self.visit) if is_chain else self.generic_visit(node)

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        if not _can_wait(*node.values[1:]):
            return self.generic_visit(node)
        name = "flow.and_" if isinstance(node.op, ast.And) else "flow.or_"
        return self._chain(name, list(map(self.visit, node.values)), node)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        is_not = isinstance(node.op, ast.Not)
        return hook("flow.boolean", self.test(node), at=node) if is_not else self.generic_visit(node)

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        if not _can_wait(node.body, node.orelse):
            return self.generic_visit(node)
        sides = (_lambda(self.visit(side)) for side in (node.body, node.orelse))
        return hook("flow.choose", self.test(node.test), *sides, at=node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        """The generator in `sum(... for ...)` becomes something that can be looped over without unrolling."""
        match node:
            case ast.Call(_, [ast.GeneratorExp() as generator, *others]):
                if _callee(node) in _FOLDS and _is_plain(generator):
                    node.args = [self._generated(generator, generator.generators), *map(self.visit, others)]
                    node.keywords = list(map(self.visit, node.keywords))
                    return node
        return self.generic_visit(node)

    def visit_ListComp(self, node: ast.ListComp) -> ast.AST:
        if not _is_plain(node):
            return self.generic_visit(node)
        return hook("lists.comprehended", self._generated(node, node.generators), at=node)

    def _generated(self, node: ast.ListComp | ast.GeneratorExp, parts: list[ast.comprehension]) -> ast.expr:
        first, *rest = parts
        term = self._generated(node, rest) if rest else self.visit(node.elt)
        tests = ast.copy_location(ast.BoolOp(ast.And(), [*first.ifs, ast.Constant(True)]), node)
        keep = _taking(first.target, self.test(tests)) if first.ifs else _constant(None)
        facts = _constant(bool(rest)), position(node)
        return hook("Generated", self.visit(first.iter), _taking(first.target, term), keep, *facts, at=node)


class _Statements(Conditions):
    def __init__(self, function: ast.FunctionDef, liveness: Liveness) -> None:
        self.liveness = liveness
        nodes = list(own_statements(function.body))
        self.globals = frozenset(name for node in nodes if isinstance(node, ast.Global) for name in node.names)
        nonlocals = {name for node in nodes if isinstance(node, ast.Nonlocal) for name in node.names}
        parameters = {node.arg for node in own_nodes([function.args]) if isinstance(node, ast.arg)}
        self.locals = (liveness.assigned(function.body) | parameters) - self.globals - nonlocals

    def function(self, node: ast.FunctionDef) -> ast.AST:
        # An annotation alone makes a name local, and leaves it unbound.
        declared = [ast.AnnAssign(ast.Name(name, ast.Store()), _constant(0), None, 1) for name in sorted(self.locals)]
        body = self._block("function", node.body, node)
        run = hook("flow.function", _load(body.name), _constant(self.locals), at=node)
        node.body = [*declared, body, ast.copy_location(ast.Return(run), run)]
        return node

    def _block(self, role: str, body: list[ast.stmt], at: ast.AST, *parameters: str) -> ast.FunctionDef:
        names = self.liveness.assigned(body)
        kinds = ((ast.Global, names & self.globals), (ast.Nonlocal, names - self.globals))
        declarations: list[ast.stmt] = [kind(sorted(some)) for kind, some in kinds if some]
        converted: Any = self.generic_visit(ast.Module(body, []))
        function = ast.FunctionDef(f"{BLOCK}{role}__", _parameters(*parameters), [], [], None)
        function.body = [*declarations, *converted.body] or [ast.Pass()]
        return ast.copy_location(function, at)

    def _dead(self, live: Names) -> ast.expr:
        return _constant(self.locals - live - self.liveness.always)

    def _construct(self, name: str, first: ast.expr, body: ast.FunctionDef, node: Any, *facts: ast.expr) -> list[Any]:
        blocks = [body, self._block("else", node.orelse, node)] if node.orelse else [body]
        otherwise = _load(blocks[1].name) if node.orelse else _constant(None)
        header = node.iter if isinstance(node, ast.For) else node.test
        call = hook(name, first, _load(body.name), otherwise, *facts, at=header)
        leave = ast.If(ast.NamedExpr(ast.Name(_EXIT, ast.Store()), call), [ast.Return(_load(_EXIT))], [])
        return [*blocks, ast.copy_location(leave, header)]

    def _loop_facts(self, node: ast.For | ast.While) -> list[ast.expr]:
        return [_constant(self.liveness.assigned([node])), *map(self._dead, self.liveness.loops[node])]

    def visit_If(self, node: ast.If) -> list[ast.stmt]:
        body, dead = self._block("body", node.body, node), self._dead(self.liveness.after[node])
        return self._construct("flow.branch", self.test(node.test), body, node, dead)

    def visit_For(self, node: ast.For) -> list[ast.stmt]:
        facts = self._loop_facts(node)
        take = ast.copy_location(ast.Assign([node.target], _load(_ITEM)), node.target)
        body = self._block("body", [take, *node.body], node, _ITEM)
        return self._construct("for_", self.visit(node.iter), body, node, *facts)

    def visit_While(self, node: ast.While) -> list[ast.stmt]:
        facts = self._loop_facts(node)
        test = self._block("test", [ast.copy_location(_Test(node.test), node.test)], node)
        body = self._block("body", node.body, node)
        return [test, *self._construct("while_", _load(test.name), body, node, *facts)]

    def visit__Test(self, node: ast.Expr) -> ast.AST:
        return ast.copy_location(ast.Return(self.test(node.value)), node)

    def _leave(self, node: ast.Return | ast.Break | ast.Continue) -> ast.AST:
        value = self.visit(node.value) if isinstance(node, ast.Return) and node.value else _constant(None)
        return ast.copy_location(ast.Return(hook("Exit", _constant(type(node).__name__.lower()), value, at=node)), node)

    visit_Return = visit_Break = visit_Continue = _leave

    def visit_Global(self, node: ast.Global | ast.Nonlocal) -> ast.AST:
        """Each block declares the names that it assigns."""
        return ast.copy_location(ast.Pass(), node)

    visit_Nonlocal = visit_Global


class _Test(ast.Expr):
    """A loop's condition, as the body of a block."""
