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

_NAMING = frozenset((*dis.hasname, *dis.haslocal, *dis.hasfree))
_OPERATORS = (
    "UNARY_",
    "BINARY_",
    "BUILD_",
    "COMPARE_OP",
    "IS_OP",
    "CONTAINS_OP",
    "CALL",
    "STORE_SUBSCR",
    "LOAD_SMALL_INT",
)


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


def _meaning(step: dis.Instruction, with_tests: bool) -> str:
    """What an instruction says wherever its code stands. Bytes depend on more, such as which names were imported."""
    if step.opcode in dis.hasconst:
        # A class holds its own qualified name.
        return "" if isinstance(step.argval, CodeType | None) else repr(step.argval).rpartition("<locals>")[2]
    if step.opcode in _NAMING:
        return f"name {step.argval}"
    if "_IF_" in step.opname:
        return step.opname.partition("_IF_")[2] * with_tests
    return f"{step.opname} {step.argval}" if step.opname.startswith(_OPERATORS) else ""


def _fingerprint(code: CodeType, skipped: set[int]) -> list[str]:
    steps = (step for part in nested(code) for step in dis.get_instructions(part))
    kept = (step for step in steps if step.positions and step.positions.lineno not in skipped)
    return [meaning for step in kept if (meaning := _meaning(step, with_tests=not skipped))]


def agree(code: CodeType, compiled: CodeType, definition: Definition) -> bool:
    """Does the code do what the definition, compiled afresh, does? Test runners rewrite assertions."""
    if (code.co_code, code.co_names, code.co_consts) == (compiled.co_code, compiled.co_names, compiled.co_consts):
        return True
    assertions = (node for node in ast.walk(definition) if isinstance(node, ast.Assert))
    skipped = {line for node in assertions for line in range(node.lineno, (node.end_lineno or node.lineno) + 1)}
    return _fingerprint(code, skipped) == _fingerprint(compiled, skipped)
