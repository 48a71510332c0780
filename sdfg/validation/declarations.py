"""What must hold of a graph's names, containers and symbols."""

from collections import Counter
from typing import Any, get_args

from sdfg.errors import GraphError
from sdfg.ir.graph import Container, Graph, Role
from sdfg.ir.index import Index, product, symbols_of
from sdfg.ir.types import Array, Pointer, Scalar, View


def check_name(name: Any, what: str) -> None:
    if not isinstance(name, str) or not name or "\0" in name:
        raise GraphError(f"the name of {what} must be a string that is not empty and holds no NUL; got {name!r}")


def check_container(container: Container) -> None:
    check_name(container.name, "a container")
    name, type, role, value = container.name, container.type, container.role, container.value
    if role not in get_args(Role):
        raise GraphError(f"the role of {name!r} must be one of {', '.join(get_args(Role))}; got {role!r}")
    if not isinstance(type, Scalar | Pointer | Array):
        raise GraphError(f"the type of {name!r} must be an sdfg.Scalar, Pointer or Array; got {type!r}")
    if (value is not None) != (role == "constant"):
        raise GraphError(f"a constant needs a value, and no other container takes one; {name!r} has the role {role}")
    if role == "argument":
        return
    if isinstance(type, Pointer):
        raise GraphError(f"the {role} {name!r} needs a size, and a Pointer has none. Make it an Array or a Scalar")
    if not _is_dense(container.view):
        raise GraphError(f"the strides of the {role} {name!r} must be row-major in some order of its axes; got {type}")
    if value is not None and (value.array.dtype != type.dtype or value.array.size != product(container.view.shape)):
        found = f"{value.array.dtype.name}{list(value.array.shape)}"
        raise GraphError(f"the constant {name!r} has the type {type}, but its value is {found}")


def _is_dense(view: View) -> bool:
    sizes = {stride: size for size, stride in zip(view.shape, view.strides, strict=True) if size != 1}
    covered: Index = 1
    for _ in range(len(view.shape) - view.shape.count(1)):
        if covered not in sizes:
            return 0 in view.shape
        covered = covered * sizes.pop(covered)
    return True


def check_declarations(graph: Graph) -> None:
    if not isinstance(graph.name, str) or "\0" in graph.name:
        raise GraphError(f"a graph's name must be a string that holds no NUL; got {graph.name!r}")
    for container in graph.declarations:
        check_container(container)
    if len(graph.containers) < len(graph.declarations):
        [(name, _)] = Counter(container.name for container in graph.declarations).most_common(1)
        raise GraphError(f"the container {name!r} is declared more than once")

    for name in graph.symbol_names:
        check_name(name, "a symbol")
    given = frozenset[str]().union(*(graph.containers[name].view.symbols for name in graph.arguments))
    for name in set(graph.arguments).intersection(graph.symbol_names) - given:
        raise GraphError(f"{name!r} names both an argument and a symbol that calls pass by name. Rename one of them")
    early = (name for name in (*graph.arguments, *graph.results) if name not in graph.late_results)
    outer = [graph.containers[name].view.symbols for name in early]
    for name in symbols_of(*(margin for margin, _ in graph.requirements)).union(*outer) - call_symbols(graph):
        raise GraphError(f"the symbol {name!r} is not the length of any pointer")


def call_symbols(graph: Graph) -> frozenset[str]:
    """The symbols that have a value all through a call."""
    pointers = (container.length for container in graph.declarations if isinstance(container.type, Pointer))
    return symbols_of(*pointers).union(graph.symbol_names)
