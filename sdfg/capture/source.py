"""Finds the syntax tree from which a code object was compiled."""

import ast
import dis
import functools
import linecache
from collections.abc import Iterator
from types import CodeType
from typing import TypeAlias

from sdfg.capture.trees import children

Definition: TypeAlias = ast.FunctionDef | ast.Lambda

_MEANINGFUL = frozenset((*dis.hasconst, *dis.hasname, *dis.haslocal, *dis.hasfree, *dis.hascompare))


@functools.lru_cache(maxsize=8)
def _parse(text: str) -> ast.Module | None:
    try:
        return ast.parse(text)
    except SyntaxError:
        return None


def _starting_at(node: ast.AST, line: int) -> Iterator[Definition]:
    """The functions whose first line, decorators included, is this one."""
    for child in children(node):
        if getattr(child, "end_lineno", line) < line:
            continue
        first = min(getattr(part, "lineno", 0) for part in (child, *getattr(child, "decorator_list", ())))
        if first <= line:
            if isinstance(child, Definition) and first == line:
                yield child
            yield from _starting_at(child, line)


def definitions(code: CodeType) -> list[Definition]:
    """What the source has at the place of this code. A line may hold several lambdas, and files get edited."""
    module = _parse("".join(linecache.getlines(code.co_filename)))
    found = _starting_at(module, code.co_firstlineno) if module else ()
    return [node for node in found if getattr(node, "name", "<lambda>") == code.co_name]


def nested(code: CodeType) -> Iterator[CodeType]:
    """The code, and that of the functions and comprehensions in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


def _fingerprint(code: CodeType, skipped: set[int]) -> list[str]:
    """The names, constants and operators in order, which do not depend on the code's surroundings as bytes do."""
    return [
        repr(step.argval)
        for part in nested(code)
        for step in dis.get_instructions(part)
        if step.opcode in _MEANINGFUL or step.opname == "BINARY_OP"
        if step.positions and step.positions.lineno not in skipped and not isinstance(step.argval, CodeType | None)
    ]


def agree(code: CodeType, compiled: CodeType, definition: Definition) -> bool:
    """Does the code do what the definition, compiled afresh, does? Test runners rewrite assertions."""
    if (code.co_code, code.co_names, code.co_consts) == (compiled.co_code, compiled.co_names, compiled.co_consts):
        return True
    assertions = (node for node in ast.walk(definition) if isinstance(node, ast.Assert))
    skipped = {line for node in assertions for line in range(node.lineno, (node.end_lineno or node.lineno) + 1)}
    return _fingerprint(code, skipped) == _fingerprint(compiled, skipped)
