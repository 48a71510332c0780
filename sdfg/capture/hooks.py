"""The names by which rewritten code reaches the tracer."""

import ast

HOOKS = "__sdfg__"  # the global that holds a `calls.Calls`
BLOCK = "__sdfg_block_"  # how the names of the functions that are made of bodies start


def hook(name: str, *arguments: ast.expr, at: ast.AST) -> ast.expr:
    """A call of one of its attributes, reported at the first line of a node."""
    function: ast.expr = ast.Name(HOOKS, ast.Load())
    for part in name.split("."):
        function = ast.copy_location(ast.Attribute(function, part, ast.Load()), at)
        # Python reports a method call on the last line of its attribute.
        function.end_lineno, function.end_col_offset = function.lineno, function.col_offset
    return ast.copy_location(ast.Call(function, list(arguments), []), at)


def position(node: ast.expr) -> ast.expr:
    """Tells it apart from others on the user's line."""
    return ast.Constant((node.lineno, node.col_offset, node.end_col_offset))  # type: ignore[arg-type]


def last_name(node: ast.expr) -> str | None:
    """Of `name` or `module.name`."""
    return getattr(node, "id", getattr(node, "attr", None))
