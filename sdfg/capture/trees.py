"""Quicker ways through syntax trees than those of `ast`, which spend most of their time on contexts and operators."""

import ast
from typing import Any

from sdfg.ir.interning import remembered

_POSITION = ("lineno", "col_offset", "end_lineno", "end_col_offset")


@remembered
def _branches(kind: type[ast.AST]) -> tuple[str, ...]:
    if kind in (ast.Name, ast.Constant):
        return ()
    return tuple(field for field in kind._fields if field not in ("ctx", "op", "ops", "attr", "type_comment"))


def children(node: ast.AST) -> list[ast.AST]:
    """As `ast.iter_child_nodes`, without contexts and operators."""
    found: list[ast.AST] = []
    for field in _branches(type(node)):
        value = getattr(node, field, None)
        if isinstance(value, ast.AST):
            found.append(value)
        elif isinstance(value, list):
            found += [item for item in value if isinstance(item, ast.AST)]
    return found


def place(node: ast.AST, around: ast.AST) -> None:
    """Give each node that has no position that of the node around it."""
    if node._attributes:
        if not hasattr(node, "lineno"):
            vars(node).update({name: getattr(around, name) for name in _POSITION})
        around = node
    for child in children(node):
        place(child, around)


class Transformer(ast.NodeTransformer):
    def _leaf(self, node: Any) -> Any:
        return node

    visit_Name = visit_Constant = visit_Load = _leaf
