"""The operators that library nodes hold: the core ones as classes, and any one by name through `node`."""

from sdfg.library.elementwise import Elementwise, Iota
from sdfg.library.errors import DeclinedError
from sdfg.library.indexing import Gather, Scatter
from sdfg.library.kernel import Kernel
from sdfg.library.operator import Implementation, Operator, check_node
from sdfg.library.reductions import Contract, Matmul, Reduce, Scan
from sdfg.library.registry import create, node, register
from sdfg.library.repeating import Offsets, Repeat
from sdfg.library.searching import Search
from sdfg.library.sorting import Sort

__all__ = [
    "Contract",
    "DeclinedError",
    "Elementwise",
    "Gather",
    "Implementation",
    "Iota",
    "Kernel",
    "Matmul",
    "Offsets",
    "Operator",
    "Reduce",
    "Repeat",
    "Scan",
    "Scatter",
    "Search",
    "Sort",
    "check_node",
    "create",
    "node",
    "register",
]
