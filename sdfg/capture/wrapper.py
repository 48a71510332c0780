"""Generates the one Python function that stands between a call and a trace's program.

    def run(model, x):
        try:
            if type(model) is not c0: return miss
            v1 = model.weight
            ...
        except Exception:
            return miss
        result = call(v1, x)
        ...

Only parameters' and attributes' names, which are identifiers, enter its text. All else is passed in by reference.
"""

from __future__ import annotations

import inspect
import keyword
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from sdfg.arrays import as_pairs
from sdfg.capture.outside import array_or_none
from sdfg.capture.paths import Held, Path, Test, equal
from sdfg.capture.raising import with_own_errors
from sdfg.capture.results import Built, Recipe, Result, first
from sdfg.capture.structures import collection, mapping, pack
from sdfg.capture.tracer import Trace

MISS: Any = object()  # what `run` returns when a guard fails, and what `call` may return to the same end

# When each test fails, for a value {0} and an operand {1}. {_} keeps our names apart from the parameters.
FAILURES: dict[Test, str] = {
    "is": "{0} is not {1}",
    "equals": "{0} is not {1} and not {_}equal({0}, {1})",
    "type": "{_}type({0}) is not {1}",
    "array": "{_}type({0}) is not {_}ndarray and ({0} := {_}array_or_none({0})) is None",
    "length": "{_}len({0}) != {1}",
    "keys": "[*{0}] != {1}",
    "lacks item": "{1} in {0}",
    "lacks attribute": "{_}hasattr({0}, {1})",
    "sign": "{_}type({0}) is not {_}int or ({0} < 0) is not {1} or not -2**63 < {0} < 2**63",
    "is path": "{0} is not {1}",
    "is not path": "{0} is {1}",
}
_HELPERS = {each.__name__: each for each in (equal, type, np.ndarray, array_or_none, len, hasattr, int, Exception)}
_PREFIX = "_sdfg_"


@dataclass(frozen=True, eq=False)
class Wrapper:
    text: str
    constants: tuple[Any, ...]
    by_value: frozenset[int]  # the constants whose identity does not matter

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Wrapper) or self.text != other.text:
            return False
        pairs = enumerate(zip(self.constants, other.constants, strict=True))
        return all(equal(a, b) if position in self.by_value else a is b for position, (a, b) in pairs)

    def compile(self, name: str, call: Any = None, quicker: Mapping[int, Any] = {}) -> Callable[..., Any]:
        """`quicker` has stand-ins for some of its constants, by their ids."""
        values = {f"c{position}": quicker.get(id(each), each) for position, each in enumerate(self.constants)}
        scope = {_PREFIX + name: value for name, value in (_HELPERS | values | {"miss": MISS, "call": call}).items()}
        exec(compile(self.text, f"<guards of {name}>", "exec"), scope)
        function: Any = scope.pop("run")  # or a cycle would keep `call` alive
        function.__qualname__ = name  # for the message of a call that does not fit the signature
        return function  # type: ignore[no-any-return]


class _Name(str):
    """A default value, as a signature prints it."""

    __repr__ = str.__str__


class _Writer:
    def __init__(self, results: int) -> None:
        self.results = results
        self.lines: list[str] = []
        self.constants: list[Any] = []
        self.by_value: set[int] = set()
        self.variables: dict[Path | Built, str] = {}

    def constant(self, value: Any, by_value: bool = False) -> str:
        if by_value:
            self.by_value.add(len(self.constants))
        self.constants.append(value)
        return f"{_PREFIX}c{len(self.constants) - 1}"

    def value(self, recipe: Recipe) -> str:
        """A name for it, assigned on first use."""
        match recipe:
            case Result(position):
                return f"{_PREFIX}result" + (f"[{position}]" if self.results > 1 else "")
            case Path(None, "argument", name):
                return str(name)
            case Path(None, "held", Held(value)) if recipe not in self.variables:
                self.variables[recipe] = self.constant(value)
        if recipe not in self.variables:
            expression = self._built(recipe) if isinstance(recipe, Built) else self._step(recipe)
            self.variables[recipe] = f"{_PREFIX}v{len(self.variables)}"
            self.lines.append(f"{self.variables[recipe]} = {expression}")
        return self.variables[recipe]

    def _built(self, recipe: Built) -> str:
        """Common containers are written out."""
        match recipe.parts:
            case (Path(key=Held(cls)), Built(parts=keys), *values) if recipe.maker is mapping and cls is dict:
                items = (f"{self.value(key)}: {self.value(value)}" for key, value in zip(keys, values, strict=True))
                return f"{{{', '.join(items)}}}"
        parts = list(map(self.value, recipe.parts))
        if recipe.maker is first:
            return parts[0]
        if recipe.maker is pack:
            return f"({''.join(f'{part}, ' for part in parts)})"
        if recipe.maker is collection and recipe.parts[0] == Path.held(list):
            return f"[{', '.join(parts[1:])}]"
        return f"{self.constant(recipe.maker)}({', '.join(parts)})"

    def _step(self, recipe: Path) -> str:
        assert recipe.parent is not None
        parent = self.value(recipe.parent)
        if recipe.step == "pairs":
            return f"{self.constant(as_pairs)}({parent})"
        if recipe.step == "item":
            return f"{parent}[{self.constant(recipe.key, by_value=True)}]"
        name = "cell_contents" if recipe.step == "cell" else recipe.key
        if name.isascii() and name.isidentifier() and not keyword.iskeyword(name):
            return f"{parent}.{name}"
        return f"{self.constant(getattr)}({parent}, {self.constant(name, by_value=True)})"

    def parameters(self, signature: inspect.Signature, *leading: str) -> str:
        parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in leading]
        for parameter in signature.parameters.values():
            has_default = parameter.default is not parameter.empty
            default = _Name(self.constant(parameter.default)) if has_default else parameter.empty
            parameters.append(parameter.replace(default=default, annotation=parameter.empty))
        return str(inspect.Signature(parameters))

    def take(self, depth: int) -> list[str]:
        lines, self.lines = self.lines, []
        return ["    " * depth + line for line in lines]


def finisher(traced: Trace, signature: inspect.Signature) -> Wrapper:
    """The last part alone, for calls that native code has checked and run. Its first argument is the result."""
    writer = _Writer(len(traced.graph.results))
    writer.lines.append(f"return {writer.value(traced.recipe)}")
    lines = [f"def run{writer.parameters(signature, f'{_PREFIX}result')}:", *writer.take(1)]
    return Wrapper("\n".join(lines), tuple(writer.constants), frozenset(writer.by_value))


def wrapper(traced: Trace, signature: inspect.Signature) -> Wrapper:
    writer = _Writer(len(traced.graph.results))
    miss = f"return {_PREFIX}miss"
    lines = [f"def run{writer.parameters(signature)}:", "    try:", "        pass"]
    for path, test, operand in traced.guards:
        is_path = test in ("is path", "is not path")
        other = writer.value(operand) if is_path else writer.constant(operand, by_value=test not in ("is", "type"))
        writer.lines.append(f"if {FAILURES[test].format(writer.value(path), other, _=_PREFIX)}: {miss}")
    feeds = ", ".join("-" * feed.negated + writer.value(feed.path) for feed in traced.feeds)
    lines += [*writer.take(2), f"    except {_PREFIX}Exception:", f"        {miss}"]
    call = f"{_PREFIX}call({feeds})"
    if traced.own_errors:
        call = f"{writer.constant(with_own_errors)}({writer.constant(traced.own_errors)}, {_PREFIX}call, {feeds})"
    writer.lines += [f"{_PREFIX}result = {call}", f"if {_PREFIX}result is {_PREFIX}miss: {miss}"]
    writer.lines.append(f"return {writer.value(traced.recipe)}")
    return Wrapper("\n".join(lines + writer.take(1)), tuple(writer.constants), frozenset(writer.by_value))
