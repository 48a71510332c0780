"""Walks a model's nodes in order, and builds the graph.

A node that cannot be converted does not end the walk. Its outputs are `MISSING`, and so are those of the nodes that
use them, so that one walk finds all that the model lacks and all that it must be specialised on.
"""

from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import onnx

from sdfg.errors import GraphError, UnsupportedError
from sdfg.frontend.dispatch import active_builder
from sdfg.ir.graph import Graph
from sdfg.ir.nodes import Source
from sdfg.serializers.onnx import operators as operators  # fills the table
from sdfg.serializers.onnx.files import FAULTS, Model, attribute_value, to_array, to_code, to_dtype
from sdfg.serializers.onnx.schemas import Schema, check, schema_of
from sdfg.serializers.onnx.sizes import on_sizes
from sdfg.serializers.onnx.table import OPERATORS, apply, cast
from sdfg.serializers.onnx.template import result_name
from sdfg.serializers.onnx.values import ModelBuilder, Undecided, to_tensor

MISSING: Any = object()


@dataclass(frozen=True)
class Scope:
    values: ChainMap[str, Any]
    opsets: Mapping[str, int]
    attributes: Mapping[str, onnx.AttributeProto] = field(default_factory=dict)  # of the function that it is in
    callers: tuple[tuple[str, str, str], ...] = ()

    def __getitem__(self, name: str) -> Any:
        if name and name not in self.values:
            raise ValueError(f"{name!r} is used before anything gives it a value")
        return self.values[name] if name else None

    def outputs(self, graph: onnx.GraphProto) -> list[Any]:
        results = [self[each.name] for each in graph.output]
        if any(result is None for result in results):
            raise ValueError("an output has no name or no value")
        return results


@dataclass(frozen=True)
class Subgraph:
    """What an operator gets for a graph attribute: a function from its inputs to its outputs."""

    importer: "Importer"
    graph: onnx.GraphProto
    scope: Scope

    def __call__(self, *inputs: Any) -> list[Any]:
        values = {tensor.name: to_array(tensor) for tensor in self.graph.initializer}
        values |= zip((each.name for each in self.graph.input), inputs, strict=True)
        scope = replace(self.scope, values=self.scope.values.new_child(values))
        for node in self.graph.node:
            self.importer.add(node, scope)
        results = scope.outputs(self.graph)
        if any(result is MISSING for result in results):
            raise Undecided((), ())  # the reason is on record already
        return results


class Importer:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.builder = ModelBuilder(model.name)
        self.functions = {(each.domain, each.name, each.overload): each for each in model.structure.functions}
        self.lacking: dict[str, list[str]] = {}  # the places that need each thing
        self.symbols: set[str] = set()
        self.undecided: set[str] = set()

    def run(self) -> Graph | None:
        """None if it takes the values of inputs or symbols, which are then in `undecided`."""
        token = active_builder.set(self.builder)
        try:
            with np.errstate(all="ignore"):
                return self._build()
        except FAULTS as fault:
            reason = f"{fault} is not one of the choices" if isinstance(fault, KeyError) else fault
            raise GraphError(f"{self.model.name} cannot be imported: {self.builder.located(reason)}") from None
        except MemoryError:
            raise UnsupportedError(self.builder.located("its constants do not fit in memory")) from None
        finally:
            active_builder.reset(token)

    def _build(self) -> Graph | None:
        graph, builder = self.model.structure.graph, self.builder
        builder.names.taken.update(each.name for each in (*graph.input, *graph.output))
        inputs = {each.name: self._input(each) for each in graph.input}
        builder.names.taken.update(self.symbols)
        scope = Scope(ChainMap({**self.model.weights, **inputs}), _opsets(self.model.structure.opset_import))
        for number, node in enumerate(graph.node):
            builder.source = Source(self.model.name, number)
            builder.place = f"node {number} ({node.op_type}{f' {node.name!r}' if node.name else ''})"
            self.add(node, scope)
        builder.place = "the outputs"
        results = list(map(self._usable, scope.outputs(graph)))
        if self.lacking:
            raise UnsupportedError(self._shortfall())
        if self.undecided:
            return None
        for each, result in zip(graph.output, results, strict=True):
            builder.output(result_name(builder, each.name), to_tensor(result))
        return builder.finish()

    def _input(self, declared: onnx.ValueInfoProto) -> Any:
        self.builder.place, tensor = f"the input {declared.name!r}", declared.type.tensor_type
        try:
            if not declared.type.HasField("tensor_type"):
                raise UnsupportedError(f"values of {declared.type.WhichOneof('value') or 'no type'}".replace("_", " "))
            dtype = to_dtype(tensor.elem_type)
            if not tensor.HasField("shape"):
                raise UnsupportedError("an input with no declared rank")
        except UnsupportedError as lack:
            return self._lack(lack)
        shape = [each.dim_param or each.dim_value for each in tensor.shape.dim]
        self.symbols.update(size for size in shape if isinstance(size, str))
        return self.builder.input(declared.name, dtype, shape)

    def add(self, node: onnx.NodeProto, scope: Scope) -> None:
        """Convert a node, and give its outputs their values."""
        inputs = [self._usable(scope[name]) for name in node.input]
        try:
            results = self._results(_bound(node, scope.attributes), inputs, scope)
        except UnsupportedError as lack:
            self._lack(lack)
            results = None
        except Undecided as question:
            self._postpone(question)
            results = None
        if results is None:
            results = [MISSING] * len(node.output)
            self._survey(node, scope)
        for position, name in enumerate(node.output):
            if name:
                if position >= len(results) or results[position] is None:
                    raise ValueError(f"it has no output {position}")
                scope.values[name] = results[position]

    def _results(self, node: onnx.NodeProto, inputs: list[Any], scope: Scope) -> Sequence[Any] | None:
        domain = "" if node.domain == "ai.onnx" else node.domain
        if function := self.functions.get((node.domain, node.op_type, node.overload)):
            return self._call(function, node, inputs, scope)
        if domain not in scope.opsets:
            raise ValueError(f"the model does not import the domain {domain!r}")
        schema = schema_of(domain, node.op_type, scope.opsets[domain])
        converter = None if domain else OPERATORS.get(node.op_type)
        if converter is None and not schema.has_body:
            raise UnsupportedError(f"the operator {domain}{'.' * bool(domain)}{node.op_type}")
        if "to" in (codes := {each.name: each.i for each in node.attribute}):
            to_dtype(codes["to"])
        if any(value is MISSING for value in inputs):
            return None
        if node.op_type != "Constant":  # checking would copy its value
            check(node, schema, scope.opsets)
        if converter is None:
            return self._call(schema.body(node, inputs), node, inputs, scope)
        return self._converted(node, schema, inputs, scope)

    def _converted(self, node: onnx.NodeProto, schema: Schema, inputs: list[Any], scope: Scope) -> list[Any]:
        dtypes = schema.variables(inputs)
        attributes = {
            each.name: Subgraph(self, each.g, scope) if each.HasField("g") else attribute_value(each)
            for each in node.attribute
        }
        if (folded := on_sizes(node.op_type, inputs, attributes)) is not None:
            return [folded]
        outputs = schema.count_outputs(node.output)
        results = apply(OPERATORS[node.op_type], inputs, attributes, opset=schema.opset, outputs=outputs)
        wanted = [dtypes.get(variable) for variable in schema.outputs] + [None] * len(results)
        return [each if dtype is None else cast(each, dtype) for each, dtype in zip(results, wanted, strict=False)]

    def _call(self, function: onnx.FunctionProto, node: onnx.NodeProto, inputs: list[Any], scope: Scope) -> list[Any]:
        key = (node.domain, node.op_type, node.overload)
        if key in scope.callers:
            raise ValueError(f"the function {node.op_type} calls itself")
        inner = Scope(
            ChainMap(dict.fromkeys(function.input) | dict(zip(function.input, inputs, strict=False))),
            {**scope.opsets, **_opsets(function.opset_import)},
            {each.name: each for each in (*function.attribute_proto, *node.attribute)},
            (*scope.callers, key),
        )
        for step in function.node:
            self.add(step, inner)
        return [inner.values.get(name) for name in function.output]

    def _survey(self, node: onnx.NodeProto, scope: Scope) -> None:
        """Find what the subgraphs of a node that was not converted lack."""
        for graph in (each.g for each in node.attribute if each.HasField("g")):
            for inner in graph.node:
                blind = ChainMap(dict.fromkeys(inner.input, MISSING), *scope.values.maps)
                if inner.input:
                    self.add(inner, replace(scope, values=blind))

    def _usable(self, value: Any) -> Any:
        try:
            if isinstance(value, np.ndarray):
                to_dtype(to_code(value.dtype))
        except UnsupportedError as lack:
            return self._lack(lack)
        return value

    def _postpone(self, question: Undecided) -> None:
        for name in filter(self.builder.is_data, sorted(question.inputs)):
            self._lack(f"a shape that depends on the data in the input {name!r}")
        self.undecided |= question.inputs | (question.symbols & self.symbols)
        if not self.undecided and not self.lacking:
            self._lack("a shape that depends on values that only the compiled program computes")

    def _lack(self, what: object) -> Any:
        places = self.lacking.setdefault(self.builder.plain(what), [])
        if places[-1:] != [self.builder.place]:
            places.append(self.builder.place)
        return MISSING

    def _shortfall(self) -> str:
        lines = [
            f"  {what}, at {places[0]}" + (f" and {len(places) - 1} more" if len(places) > 1 else "")
            for what, places in self.lacking.items()
        ]
        return "\n".join([f"{self.model.name} needs what sdfg lacks (docs/onnx.md lists what it has):", *lines])


def _opsets(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    return {"" if each.domain == "ai.onnx" else each.domain: each.version for each in imports}


def _bound(node: onnx.NodeProto, given: Mapping[str, onnx.AttributeProto]) -> onnx.NodeProto:
    """A node of a function's body, with the caller's attributes in place of the references to them."""
    if not any(each.ref_attr_name for each in node.attribute):
        return node
    bound = onnx.NodeProto()
    bound.CopyFrom(node)
    del bound.attribute[:]
    for each in node.attribute:
        if source := given.get(each.ref_attr_name) if each.ref_attr_name else each:
            bound.attribute.append(source)
            bound.attribute[-1].name = each.name
    return bound
