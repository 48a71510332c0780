"""Rewrites a function so that what operator overloading cannot see goes through the tracer.

    f(x)       ->  hooks.callee(f)(x)
    a.b        ->  hooks.holder(a).b
    a[i]       ->  hooks.item(a, i)
    a is b     ->  hooks.same(a, b)

`control.blocks` does the same for control flow, and Python runs the rest. Nodes keep their positions, so tracebacks
show the user's lines.
"""

import __future__

import ast
import functools
import pickle
from types import CodeType
from typing import Any

from sdfg.capture.control.blocks import Conditions
from sdfg.capture.control.patterns import as_branches
from sdfg.capture.hooks import BLOCK, hook, last_name, position
from sdfg.capture.source import Definition, agree, definitions, nested
from sdfg.capture.trees import Transformer, place

_NAME = "__sdfg_function__"
_COMPARISONS = {ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge"}


class _Expressions(Transformer):
    def __init__(self) -> None:
        self.receiver: str | None = None  # the first parameter of the innermost function
        self.in_message = self.in_class = False
        self.named: set[ast.expr] = set()  # the values that are assigned

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        outer, self.in_class = (self.receiver, self.in_class), False
        self.receiver = next((parameter.arg for parameter in node.args.posonlyargs + node.args.args), None)
        self.generic_visit(node)
        self.receiver, self.in_class = outer
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        makers = ("list", "deque", "copy", "sorted") if node in self.named else () if node.args else ("list", "deque")
        is_list = last_name(node.func) in makers
        self.generic_visit(node)
        match node:
            case ast.Call(ast.Name("super"), []) if self.receiver:
                node.args = [ast.Name("__class__", ast.Load()), ast.Name(self.receiver, ast.Load())]
        node.func = hook("callee", node.func, at=node)
        return hook("lists.made", position(node), node, at=node) if is_list else node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        node.value = hook("holder", node.value, at=node)
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        is_list = node in self.named and isinstance(node.slice, ast.Slice)
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Load):
            item = hook("item", node.value, node.slice, at=node)
            return hook("lists.made", position(node), item, at=node) if is_list else item
        return ast.copy_location(ast.Attribute(hook("store", node.value, node.slice, at=node), "value", node.ctx), node)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        match node:
            case ast.Compare(left, [ast.Is() | ast.IsNot() as operator], [right]):
                same = hook("same", left, right, at=node)
                return same if isinstance(operator, ast.Is) else ast.copy_location(ast.UnaryOp(ast.Not(), same), node)
            case ast.Compare(left, [ast.In() | ast.NotIn() as operator], [right]):
                among = hook("among", left, right, at=node)
                return among if isinstance(operator, ast.In) else ast.copy_location(ast.UnaryOp(ast.Not(), among), node)
            case ast.Compare(left, [operator], [right]) if isinstance(left, ast.Tuple) or isinstance(right, ast.Tuple):
                return hook("compare", ast.Constant(_COMPARISONS[type(operator)]), left, right, at=node)
        return node

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        """A list that gets a name may have to grow in a loop."""
        self.named.update(node.value.elts if isinstance(node.value, ast.Tuple) else [node.value])
        return self.generic_visit(node)

    def visit_List(self, node: ast.List) -> ast.AST:
        """So may an empty one, wherever it is kept."""
        self.generic_visit(node)
        is_new = isinstance(node.ctx, ast.Load) and (node in self.named or not node.elts)
        return hook("lists.made", position(node), node, at=node) if is_new else node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.op, ast.Mult) and isinstance(node.left, ast.List):
            return hook("lists.repeated", position(node), node.left, node.right, at=node)
        return node

    def visit_Match(self, node: ast.Match) -> Any:
        branches = None if self.in_class else as_branches(node)
        return self.generic_visit(node) if branches is None else self.visit(ast.Module(branches, [])).body

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        """A block may not annotate a variable of the function around it."""
        if self.in_class:
            return self.generic_visit(node)
        return self.visit(ast.copy_location(ast.Assign([node.target], node.value) if node.value else ast.Pass(), node))

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        outer, self.in_class = self.in_class, True
        self.generic_visit(node)
        self.in_class = outer
        return node

    def visit_FormattedValue(self, node: ast.FormattedValue) -> ast.AST:
        self.generic_visit(node)
        node.value = hook("in_message" if self.in_message else "in_text", node.value, at=node)
        return node

    def visit_Raise(self, node: ast.Raise) -> ast.AST:
        self.in_message = True
        self.generic_visit(node)
        self.in_message = False
        node.exc = node.exc and hook("flow.raised.note", node.exc, at=node)
        return node

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        error = ast.Call(ast.Name("AssertionError", ast.Load()), [node.msg] if node.msg else [], [])
        fail = ast.copy_location(ast.Raise(ast.copy_location(error, node)), node)
        test = ast.copy_location(ast.UnaryOp(ast.Not(), node.test), node)
        return self.generic_visit(ast.copy_location(ast.If(test, [fail], []), node))

    def visit_Try(self, node: ast.Try) -> ast.AST:
        self.generic_visit(node)
        if node.handlers:
            caught = [handler.type or ast.Name("BaseException", ast.Load()) for handler in node.handlers]
            node.body = [ast.copy_location(ast.With([ast.withitem(hook("trying", *caught, at=node))], node.body), node)]
        return node

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> ast.AST:
        self.generic_visit(node)
        node.body.insert(0, ast.Expr(hook("caught", at=node)))
        return node

    def visit_match_case(self, node: ast.match_case) -> ast.AST:
        """A pattern's dotted names are not expressions."""
        pattern, node.pattern = node.pattern, ast.MatchAs()
        self.generic_visit(node)
        node.pattern = pattern
        return node


def _compile(definition: Definition, original: CodeType) -> CodeType:
    """Compile a definition among the original's free variables, and in its class, which mangles private names."""
    *scopes, _ = original.co_qualname.split(".")
    classes = [name for name, after in zip(scopes, [*scopes, ""][1:], strict=True) if after != "<locals>"]
    owner = next((name for name in reversed(classes) if name.isidentifier()), "_")
    module: Any = ast.parse(f"class {owner}:\n def outer({', '.join(original.co_freevars)}): pass")
    module.body[0].body[0].body = [
        ast.copy_location(ast.Expr(definition), definition) if isinstance(definition, ast.Lambda) else definition
    ]
    flags = original.co_flags & __future__.annotations.compiler_flag
    compiled = compile(module, original.co_filename, "exec", flags, dont_inherit=True)
    code = next(code for code in nested(compiled) if code.co_name in (_NAME, "<lambda>"))
    return _named(code, original.co_name).replace(co_qualname=original.co_qualname)


def _named(code: CodeType, name: str) -> CodeType:
    """In tracebacks, blocks go by the name of their function."""

    def inner(constant: Any) -> Any:
        if not isinstance(constant, CodeType):
            return constant
        return _named(constant, name if constant.co_name.startswith(BLOCK) else constant.co_name)

    return code.replace(co_name=name, co_consts=tuple(map(inner, code.co_consts)))


def _bare(definition: Definition) -> Any:
    """A copy without what is evaluated when the function is defined."""
    definition = pickle.loads(pickle.dumps(definition))  # several times quicker than deepcopy
    definition.args.defaults, definition.args.kw_defaults = [], [None] * len(definition.args.kwonlyargs)
    if isinstance(definition, ast.FunctionDef):
        definition.name, definition.decorator_list = _NAME, []
    return definition


@functools.lru_cache(maxsize=1024)
def rewritten(code: CodeType, file: str) -> CodeType | None:
    """The code with its hooks, or None if its source is lost. Equal code objects may come from different files."""
    for definition in map(_bare, definitions(code)):
        if agree(code, _compile(definition, code), definition):
            hooked = Conditions().visit(_Expressions().visit(definition))
            place(hooked, definition)
            return _compile(hooked, code)
    return None
