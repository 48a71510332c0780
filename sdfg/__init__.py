"""A compiler for array programs: dataflow graphs and plain NumPy to fused, vectorised, threaded code."""

import importlib
from typing import TYPE_CHECKING, Any

from sdfg.codegen.llvm.runtime.process import get_num_threads, set_num_threads, set_pool_bytes
from sdfg.codegen.opencl.transfers import device_zeros, to_device
from sdfg.codegen.program import Program
from sdfg.codegen.targets import compile
from sdfg.device_array import DeviceArray
from sdfg.errors import Error, GraphError, UnsupportedError
from sdfg.frontend.builder import Builder
from sdfg.frontend.constant import constant
from sdfg.ir.expr import Memlet
from sdfg.ir.graph import Container, Graph
from sdfg.ir.index import Index
from sdfg.ir.nodes import Block, Break, Check, For, IfElse, Let, LibraryNode, Map, Tasklet, While
from sdfg.ir.symbolic import symbols
from sdfg.ir.types import Array, Pointer, Scalar
from sdfg.jitted import jit
from sdfg.kernels.decorator import kernel
from sdfg.library import Implementation, Operator, register
from sdfg.library.decorator import operator
from sdfg.passes.expand import expand
from sdfg.passes.pipeline import optimize

if TYPE_CHECKING:
    from sdfg.serializers import dumps, load, loads, save
    from sdfg.serializers.dot import draw, to_dot
    from sdfg.serializers.onnx import from_onnx

# What is imported on first use, which keeps `import sdfg` quick: modules, and names with the modules that hold them.
_MODULES = ("ops", "serializers", "testing", "transforms")
_HOLDERS = {
    **dict.fromkeys(("dumps", "load", "loads", "save"), "sdfg.serializers"),
    **dict.fromkeys(("draw", "to_dot"), "sdfg.serializers.dot"),
    "from_onnx": "sdfg.serializers.onnx",
}

__all__ = [
    "Array",
    "Block",
    "Break",
    "Builder",
    "Check",
    "Container",
    "DeviceArray",
    "Error",
    "For",
    "Graph",
    "GraphError",
    "IfElse",
    "Implementation",
    "Index",
    "Let",
    "LibraryNode",
    "Map",
    "Memlet",
    "Operator",
    "Pointer",
    "Program",
    "Scalar",
    "Tasklet",
    "UnsupportedError",
    "While",
    "compile",
    "constant",
    "device_zeros",
    "draw",
    "dumps",
    "expand",
    "from_onnx",
    "get_num_threads",
    "jit",
    "kernel",
    "load",
    "loads",
    "operator",
    "optimize",
    "register",
    "save",
    "set_num_threads",
    "set_pool_bytes",
    "symbols",
    "to_device",
    "to_dot",
]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"sdfg.{name}")
    if name in _HOLDERS:
        return getattr(importlib.import_module(_HOLDERS[name]), name)
    raise AttributeError(f"module 'sdfg' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *_MODULES, *_HOLDERS})
