"""Native functions on plain integers, which kernels `Call`.

They are the same for every program, so each group is generated once for a CPU, kept in the disk cache, and linked by
name. That keeps a sort's sorting networks out of its program's compile time.
"""

import functools
from collections.abc import Callable

from sdfg.codegen import cache
from sdfg.codegen.llvm import engine
from sdfg.codegen.llvm.cpu import Cpu
from sdfg.codegen.llvm.runtime import positions, quicksort
from sdfg.codegen.llvm.runtime.words import Module

Group = Callable[[Module, Cpu], None]

_SORTS: dict[int, Group] = {bits: functools.partial(quicksort.define, bits=bits) for bits in (32, 64)}
_GROUPS: dict[str, Group] = {
    "sdfg_positions": positions.define,
    **{f"sdfg_{routine}{bits}": group for routine in ("sort", "deal") for bits, group in _SORTS.items()},
}


def link(name: str, cpu: Cpu) -> None:
    """Let the libraries that are loaded from now on call a routine."""
    if name != "memcpy":  # the C library's
        engine.export(name, _library(_GROUPS[name], cpu).address(name))


def source(name: str, cpu: Cpu) -> str:
    """The LLVM IR of a routine's group."""
    module = Module()
    _GROUPS[name](module, cpu)
    return str(module)


@functools.cache
def _library(group: Group, cpu: Cpu) -> engine.Library:
    name = next(name for name in _GROUPS if _GROUPS[name] is group)
    passes = ("sroa", "simplify_cfg")
    code = cache.stored_or_made(cache.key(name, cpu), lambda: engine.object_code(source(name, cpu), cpu, passes))
    return engine.Library(code)
