"""Makes the traced twin of a function: rewritten code, over globals, cells and defaults that are adopted."""

from __future__ import annotations

import builtins
import dis
from collections.abc import Callable, Iterator
from types import CellType, CodeType, FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from sdfg.capture.hooks import HOOKS
from sdfg.capture.origins import Origin, origin
from sdfg.capture.paths import Path
from sdfg.capture.source import nested
from sdfg.capture.standins import MISSING, Subject, is_proxy
from sdfg.capture.syntax import rewritten
from sdfg.errors import UnsupportedError

if TYPE_CHECKING:
    from sdfg.capture.tracer import Tracer


def contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


class Globals(dict[str, Any]):
    """Adopts each of a module's globals when it is first read. Python asks a subclass of dict through `[]`."""

    def __init__(self, tracer: Tracer, real: dict[str, Any], prepare: Callable[[Any], Any]) -> None:
        self.tracer, self.real, self.prepare = tracer, real, prepare
        own = {name: real.get(name) for name in ("__name__", "__package__", "__spec__")}
        self.adopted = {**own, HOOKS: tracer.calls, "__builtins__": {**vars(builtins), "__import__": self._import}}
        super().__init__(self.adopted)

    def __missing__(self, name: str) -> Any:
        outside, path = self.tracer.outside, Path.held(self.real)
        if name in self.real:
            value = outside.adopt(self.real[name], path.item(name))
        else:
            value = vars(builtins)[name]
            outside.guard(path, "lacks item", name)
        self[name] = self.adopted[name] = self.prepare(value)
        return self[name]

    def _import(self, *args: Any) -> Any:
        module = builtins.__import__(*args)
        return self.prepare(self.tracer.outside.adopt(module, Path.held(module)))


class _Library:
    """A library's module, for code without source: its functions go through the tracer all the same."""

    def __init__(self, module: ModuleType, prepare: Callable[[Any], Any]) -> None:
        self.__module, self.__prepare = module, prepare

    def __getattr__(self, name: str) -> Any:
        return self.__prepare(getattr(self.__module, name))


class Functions:
    def __init__(self, tracer: Tracer) -> None:
        self.tracer = tracer
        self._twins: dict[Path, Callable[..., Any]] = {}
        self._globals: dict[tuple[int, bool], Globals] = {}
        self._cells: list[tuple[CodeType, str, CellType, Any]] = []
        self._codes: list[tuple[CodeType, Globals]] = []

    def twin(self, function: FunctionType, path: Path) -> Callable[..., Any]:
        if path not in self._twins:
            self._twins[path] = self._make(function, path)
        return self._twins[path]

    def _make(self, function: FunctionType, path: Path) -> Callable[..., Any]:
        outside, original = self.tracer.outside, function.__code__
        code = rewritten(original, original.co_filename)
        prepare = (lambda value: value) if code else self._intercepted

        def part(name: str) -> tuple[Any, Path]:
            value = getattr(function, name)
            return value, Path.held(value) if path.step == "held" else path.attribute(name)

        outside.guard(part("__globals__")[1], "is", function.__globals__)
        # IPython's autoreload assigns to these. Defaults where there were none change no call that has worked.
        for name in ("__code__", "__defaults__", "__kwdefaults__") if path.step == "held" else ("__code__",):
            if getattr(function, name):
                outside.guard(path.attribute(name), "is", getattr(function, name))
        key = id(function.__globals__), code is None
        if key not in self._globals:
            self._globals[key] = Globals(self.tracer, function.__globals__, prepare)
        self._codes.append((original, self._globals[key]))
        cells = dict(self._closure(original, *part("__closure__"), prepare))
        code = code or original
        closure = tuple(cells.get(name) or CellType() for name in code.co_freevars)
        defaults, keyword_defaults = (outside.adopt(*part(name)) for name in ("__defaults__", "__kwdefaults__"))
        twin = FunctionType(code, self._globals[key], function.__name__, defaults, closure)
        twin.__kwdefaults__ = keyword_defaults and dict(keyword_defaults)
        if code is not original:
            return twin
        return lambda *args, **kwargs: twin(*map(self._routed, args), **kwargs)

    def _closure(
        self, code: CodeType, cells: tuple[CellType, ...] | None, path: Path, prepare: Callable[[Any], Any]
    ) -> Iterator[tuple[str, CellType]]:
        for position, (name, cell) in enumerate(zip(code.co_freevars, cells or (), strict=True)):
            if contents(cell) is not MISSING:
                where = Path.held(cell) if path.step == "held" else path.item(position)
                value = self.tracer.outside.adopt(cell.cell_contents, where.cell(name))
                copy = CellType(value if name == "__class__" else prepare(value))
                self._cells.append((code, name, copy, copy.cell_contents))
                yield name, copy

    def _routed(self, value: Any) -> Any:
        return _Library(value, self._intercepted) if type(value) is ModuleType else value

    def _intercepted(self, value: Any) -> Any:
        """Code without source has no hooks, so the values that it is given must call the tracer themselves."""
        if is_proxy(value) or isinstance(value, np.ufunc) or value is type:
            return value
        if isinstance(value, ModuleType):
            return self._routed(value)
        if isinstance(value, type):
            is_plain = origin(value) is Origin.PURE or issubclass(value, BaseException)
            return value if is_plain else Subject(self.tracer, value, Path.held(value)).proxy
        return self.tracer.calls.callee(value) if callable(value) else value

    def refuse_rebinding(self) -> None:
        """No hook sees an assignment to a global or a cell, so look for them once the function has run."""
        for code, name, cell, value in self._cells:
            if contents(cell) is not value:
                _refuse_store(code, "DEREF", name)
        for code, scope in self._codes:
            for name in [name for name, value in scope.items() if scope.adopted.get(name, MISSING) is not value]:
                _refuse_store(code, "GLOBAL", name)


def _refuse_store(code: CodeType, kind: str, name: str) -> None:
    for step in (step for part in nested(code) for step in dis.get_instructions(part)):
        if step.opname in (f"STORE_{kind}", f"DELETE_{kind}") and step.argval == name:
            raise UnsupportedError(
                f"{code.co_filename}:{step.positions and step.positions.lineno}: assigning to {name!r}, a variable "
                "outside the function, cannot be compiled. Return the new value, or write into an array"
            )
