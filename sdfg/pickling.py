"""Sends jitted functions to other processes, where each is traced and compiled once however often it arrives.

One that can be imported goes by name. Any other goes by value, with its source, which `jit` needs on the other side.
"""

import functools
import io
import linecache
import marshal
import pickle
import pkgutil
import sys
from collections.abc import Callable
from types import CodeType
from typing import Any

import cloudpickle

from sdfg.codegen.program import REMEMBERED
from sdfg.frontend.dispatch import active_builder
from sdfg.jitted import Jitted

_STEADY_MARSHAL = 2  # the bytes of later versions depend on reference counts

Sources = tuple[tuple[str, str], ...]  # the names of files, with their text


def reduced(jitted: Jitted) -> str | tuple[Any, ...]:
    if _importable(jitted):
        return str(vars(jitted)["__qualname__"])
    stream = io.BytesIO()
    pickler = _Pickler(stream)
    pickler.dump(jitted)
    return _received, (stream.getvalue(), tuple((file, text) for file, text in pickler.sources.items() if text))


def _importable(value: Any) -> bool:
    """A decorator takes its function's name, under which pickle then finds it. `__main__` differs between processes."""
    name, module = getattr(value, "__qualname__", ""), sys.modules.get(value.__module__)
    found = functools.reduce(lambda scope, part: getattr(scope, part, None), name.split("."), module)
    return found is value and value.__module__ != "__main__"


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self.sources: dict[str, str] = {}

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Jitted) and not _importable(value):
            return _rebuilt, (type(value), value.__wrapped__, value.target, value.dynamic)
        if value is active_builder:  # a global of the closure that stands for a kernel
            return pkgutil.resolve_name, ("sdfg.frontend.dispatch:active_builder",)
        if isinstance(value, CodeType):  # cloudpickle would drop the name of its file
            self.sources[value.co_filename] = "".join(linecache.getlines(value.co_filename))
            bare = value.replace(co_consts=(None,) * len(value.co_consts))  # that version cannot hold a slice
            return _code, (marshal.dumps(bare, _STEADY_MARSHAL), value.co_consts)
        return super().reducer_override(value)


def _code(bare: bytes, constants: tuple[Any, ...]) -> Any:
    return marshal.loads(bare).replace(co_consts=constants)


def _rebuilt(cls: type[Jitted], function: Callable[..., Any], target: str | None, dynamic: bool) -> Jitted:
    jitted = cls.__new__(cls)
    Jitted.__init__(jitted, function, target, dynamic)
    return jitted


@functools.lru_cache(REMEMBERED)
def _received(pickled: bytes, sources: Sources) -> Any:
    """Known by its contents, so a function whose captured values have changed is another function."""
    for file, text in sources:
        linecache.cache[file] = (len(text), None, io.StringIO(text).readlines(), file)
    return pickle.loads(pickled)
