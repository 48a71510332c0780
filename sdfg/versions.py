"""The compiled versions of a jitted function, and the two ways in which a call reaches one.

The general way is a generated wrapper, which checks the guards, gathers the arrays and calls a native dispatcher.
A call whose guards native code can check takes a shortcut, on which no Python runs at all.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import FunctionType, ModuleType
from typing import Any, NamedTuple, NoReturn

import numpy as np

from sdfg.arrays import PARTS, as_pairs, from_pairs
from sdfg.capture.inputs import has_whole_strides
from sdfg.capture.paths import Feed, Guard, Path
from sdfg.capture.results import Built, Result, window
from sdfg.capture.structures import pack
from sdfg.capture.tracer import Trace
from sdfg.capture.wrapper import MISS, Wrapper, finisher
from sdfg.codegen.llvm.dispatcher import ABSENT, Dispatcher, Same, Watch
from sdfg.codegen.llvm.runtime.objects import FUNCTION_FIELDS
from sdfg.codegen.llvm.runtime.process import RUNTIME
from sdfg.device_array import DeviceArray
from sdfg.ir.types import View

# How often a wrapper tries to teach a shortcut. Calls that keep missing it have arguments that it cannot take.
SHORTCUT_ATTEMPTS = 64


# What the wrappers call in place of these.
_NATIVE = {id(function): RUNTIME.builtin(function.__name__, function) for function in (window, from_pairs)}


class Version(NamedTuple):
    """One trace's program, and the values that a call gives it."""

    program: Any
    values: dict[str, Any]
    paired: dict[str, Any]  # the complex arrays that some of those values are views of


class Compiled:
    """One trace's program, and what it calls the values that the wrapper gathers."""

    def __init__(self, program: Any, feeds: Sequence[Feed]) -> None:
        self.program, self.names = program, tuple(feed.name for feed in feeds)
        self.complex = [position for position, feed in enumerate(feeds) if feed.is_complex]

    def real(self, fed: Sequence[Any]) -> Sequence[Any] | None:
        if not self.complex:
            return fed
        if not all(getattr(fed[position], "dtype", None) in PARTS for position in self.complex):
            return None
        return [as_pairs(value) if position in self.complex else value for position, value in enumerate(fed)]

    def version(self, fed: Sequence[Any]) -> Version | None:
        if (real := self.real(fed)) is None:
            return None
        values = dict(zip(self.names, real, strict=True))
        if not self.program.accepts(**values) or not all(
            _lies_as_traced(self.program, *pair) for pair in values.items()
        ):
            return None
        return Version(self.program, values, {self.names[position]: fed[position] for position in self.complex})


class _Gathered(BaseException):
    """Ends a wrapper early, with what it would have passed on."""


def _gather(*fed: Any) -> NoReturn:
    raise _Gathered(*fed)


class Versions:
    """The traces that share a wrapper. They differ only in what a program checks: dtypes, shapes and strides."""

    def __init__(self, wrapper: Wrapper, traced: Trace) -> None:
        self.wrapper, self.traced = wrapper, traced
        self.programs: list[Compiled] = []  # newest first
        self._dispatcher = Dispatcher(self._learn)
        self.run = self.calling(self._dispatcher.call)
        self._gather = self.calling(_gather)
        self.attempts = 0 if traced.own_errors else SHORTCUT_ATTEMPTS

    def calling(self, call: Callable[..., Any]) -> Callable[..., Any]:
        return self.wrapper.compile(self.traced.graph.name, call, _NATIVE)

    def fed(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> tuple[Any, ...] | None:
        """What a call passes to a program, unless a guard fails."""
        try:
            self._gather(*args, **kwargs)
        except _Gathered as gathered:
            return gathered.args
        return None

    def find(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Version | None:
        """The version for a call, without running it."""
        fed = self.fed(args, kwargs)
        return None if fed is None else self._accepting(fed)

    def _accepting(self, fed: tuple[Any, ...]) -> Version | None:
        return next(filter(None, (compiled.version(fed) for compiled in self.programs)), None)

    def _learn(self, *fed: Any) -> Any:
        for compiled in self.programs:
            real = compiled.real(fed) if compiled.program.on_device else None
            if real is not None and (call := compiled.program.recall(compiled.names, real)):
                return call()
        if (version := self._accepting(fed)) is None:
            return MISS
        program, values, paired = version
        if program.on_device:
            return program(**values)
        return self._dispatcher.learn(program, values, list(values), paired=paired)

    def shortcut(
        self, dispatcher: Dispatcher, args: tuple[Any, ...], kwargs: Mapping[str, Any], signature: inspect.Signature
    ) -> Any:
        """Run the call and teach it to the function's own dispatcher, or else return MISS."""
        if (version := self.find(args, kwargs)) is None:
            return MISS
        self.attempts -= 1
        (program, values, paired), bound = version, signature.bind(*args, **kwargs)
        names = {feed.path: name for feed, name in zip(self.traced.feeds, values, strict=True)}
        passed = dict(_positions(bound))
        sources = [ABSENT if value is ABSENT else names.get(path, Same(value)) for path, value in passed.items()]
        checks = _NativeChecks(passed, bound)
        if not all(map(checks.can_feed, self.traced.feeds)) or not all(map(checks.cover, self.traced.guards)):
            self.attempts = 0
            return MISS
        if self.attempts <= 0:  # its routes would only delay the calls that miss them
            dispatcher.forget()
            return MISS
        watches, finish = list(checks.watches.values()), self._finish(passed, signature)
        return self.calling(lambda *_: dispatcher.learn(program, values, sources, watches, finish, paired))(
            *args, **kwargs
        )

    def _finish(self, passed: dict[Path, Any], signature: inspect.Signature) -> Callable[..., Any] | int | None:
        """How a route gets from the program's results to what the function returns."""
        recipe = self.traced.recipe
        if isinstance(recipe, Path) and passed.get(recipe, ABSENT) is not ABSENT:
            return list(passed).index(recipe)
        if _returns_results(self.traced):
            return None
        return finisher(self.traced, signature).compile(self.traced.graph.name, quicker=_NATIVE)


def _lies_as_traced(program: Any, name: str, value: Any) -> bool:
    """A program takes any layout for a row-major array, but which of NumPy's results are views depends on it."""
    if not isinstance(value, np.ndarray | DeviceArray) or value.flags.c_contiguous or not has_whole_strides(value):
        return True
    view: View = program.graph.containers[name].view
    return view != View.dense(view.shape)


def _returns_results(traced: Trace) -> bool:
    """Does the function return just what its program does?"""
    results = tuple(map(Result, range(len(traced.graph.results))))
    if len(results) > 1:
        return isinstance(traced.recipe, Built) and traced.recipe.maker is pack and traced.recipe.parts == results
    return traced.recipe == (results[0] if results else Path.held(None))


def keywords(signature: inspect.Signature) -> tuple[list[str | None], int | None]:
    """For a dispatcher: the name under which each position may be passed, and how many are positional."""
    names: list[str | None] = []
    for parameter in signature.parameters.values():
        if parameter.kind is parameter.VAR_POSITIONAL:
            return names, None
        if parameter.kind is not parameter.VAR_KEYWORD:
            names.append(None if parameter.kind is parameter.POSITIONAL_ONLY else parameter.name)
    return names, sum(parameter.kind < parameter.VAR_POSITIONAL for parameter in signature.parameters.values())


def _positions(bound: inspect.BoundArguments) -> Iterator[tuple[Path, Any]]:
    """What a dispatcher with those `keywords` sees at each position."""
    for name, parameter in bound.signature.parameters.items():
        if parameter.kind is parameter.VAR_POSITIONAL:
            values = bound.arguments.get(name, ())
            yield from ((Path.argument(name).item(position), value) for position, value in enumerate(values))
            return
        if parameter.kind is not parameter.VAR_KEYWORD:
            yield Path.argument(name), bound.arguments.get(name, ABSENT)


class _NativeChecks:
    """Finds out whether guards follow from what a route checks: which objects are passed, and which are watched."""

    def __init__(self, passed: dict[Path, Any], bound: inspect.BoundArguments) -> None:
        self.watches: dict[Path, Watch] = {}
        self._values = {path: value for path, value in passed.items() if value is not ABSENT}
        self._passed = frozenset(self._values)
        self._counted: set[Path] = set()  # *args and **kwargs, whose lengths the count of arguments settles
        for name, parameter in bound.signature.parameters.items():
            if parameter.kind is parameter.VAR_POSITIONAL:
                self._counted.add(Path.argument(name))
            elif name not in bound.arguments:
                self._values[Path.argument(name)] = parameter.default
                if parameter.kind is parameter.VAR_KEYWORD:
                    self._counted.add(Path.argument(name))

    def can_feed(self, feed: Feed) -> bool:
        """Not from inside an argument, which a route would have to keep alive in order to know it again."""
        path = feed.path
        while path.parent is not None and path.parent not in self._passed:
            path = path.parent
        return path.parent is None and not feed.negated and self.reach(feed.path)

    def cover(self, guard: Guard) -> bool:
        path, test, operand = guard
        if path in self._counted:
            return True
        if test == "lacks item":
            self.watches[path.item(operand)] = Watch(path.key.value, operand, ABSENT)
            return True
        if test in ("is path", "is not path", "lacks attribute") or not self.reach(path):
            return False
        reads_contents = isinstance(self._values[path], list | dict | set) or isinstance(operand, np.ndarray)
        return test == "is" or not reads_contents

    def reach(self, path: Path) -> bool:
        """Will the route find the same object at this path, or one that it checks?"""
        if path not in self._values:
            if path.step == "held":
                self._values[path] = path.key.value
            elif path.parent is not None and self.reach(path.parent):
                self._step(self._values[path.parent], path)
        return path in self._values

    def _step(self, parent: Any, path: Path) -> None:
        if path.step == "attribute" and isinstance(parent, ModuleType) and path.key in vars(parent):
            parent = vars(parent)
        elif path.step == "attribute":
            if isinstance(parent, FunctionType) and path.key in FUNCTION_FIELDS and getattr(parent, path.key):
                self._values[path] = getattr(parent, path.key)
                self.watches[path] = Watch(parent, path.key, self._values[path])
            return
        if path.step == "cell":
            self._values[path] = parent.cell_contents
            self.watches[path] = Watch(parent, None, parent.cell_contents)
        elif type(parent) in (dict, tuple):
            self._values[path] = parent[path.key]
            if type(parent) is dict:
                self.watches[path] = Watch(parent, path.key, parent[path.key])
