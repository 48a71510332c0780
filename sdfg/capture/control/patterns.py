"""Makes an `if` of a `match` whose patterns only compare, so that it can decide on data.

    match a, b:                     first, second = a, b
        case 0 | 1, y: ...    ->    y = second
                                    if first == 0 or first == 1: ...

Names are bound before their pattern is tested. Python leaves it open what a pattern that fails has bound.
"""

import ast

from sdfg.capture.trees import place

_WHOLE = ("bool", "int", "float", "str", "tuple", "list")  # as in `int(x)`, whose inner pattern gets the value itself

Subject = ast.expr | list[ast.expr]


class _Unsuited(Exception):
    """The pattern takes apart an object, which is Python's business."""


def _test(pattern: ast.pattern, subject: Subject, bindings: list[ast.stmt]) -> ast.expr:
    whole = ast.Tuple(list(subject), ast.Load()) if isinstance(subject, list) else subject
    match pattern:
        case ast.MatchValue(value):
            return ast.Compare(whole, [ast.Eq()], [value])
        case ast.MatchSingleton(constant):
            return ast.Compare(whole, [ast.Is()], [ast.Constant(constant)])
        case ast.MatchAs(inner, name):
            bindings += [ast.Assign([ast.Name(name, ast.Store())], whole)] if name else []
            return _test(inner, subject, bindings) if inner else ast.Constant(True)
        case ast.MatchOr(options):
            bound: list[ast.stmt] = []
            tests = [_test(option, subject, bound) for option in options]
            if not bound:
                return ast.BoolOp(ast.Or(), tests)
        case ast.MatchClass(cls, inner, []) if not inner or (len(inner) == 1 and getattr(cls, "id", "") in _WHOLE):
            is_instance = ast.Call(ast.Name("isinstance", ast.Load()), [whole, cls], [])
            return ast.BoolOp(ast.And(), [is_instance, _test(inner[0], subject, bindings)]) if inner else is_instance
        case ast.MatchSequence(parts) if isinstance(subject, list) and len(parts) == len(subject):
            tests = [_test(part, item, bindings) for part, item in zip(parts, subject, strict=True)]
            return ast.BoolOp(ast.And(), [*tests, ast.Constant(True)])
    raise _Unsuited


def as_branches(node: ast.Match) -> list[ast.stmt] | None:
    is_tuple = isinstance(node.subject, ast.Tuple) and not any(isinstance(x, ast.Starred) for x in node.subject.elts)
    values = node.subject.elts if is_tuple and isinstance(node.subject, ast.Tuple) else [node.subject]
    names = [f"__sdfg_subject{node.lineno}_{at}__" for at in range(len(values))]
    rest: list[ast.stmt] = []
    for case in reversed(node.cases):
        loads: list[ast.expr] = [ast.Name(name, ast.Load()) for name in names]
        bindings: list[ast.stmt] = []
        try:
            test = _test(case.pattern, loads if is_tuple else loads[0], bindings)
        except _Unsuited:
            return None
        rest = [*bindings, ast.If(ast.BoolOp(ast.And(), [test, case.guard]) if case.guard else test, case.body, rest)]
        place(ast.Module(rest, []), case.pattern)
    stores = [ast.Assign([ast.Name(name, ast.Store())], value) for name, value in zip(names, values, strict=True)]
    place(ast.Module([*stores], []), node.subject)
    return [*stores, *rest]
