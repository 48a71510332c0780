"""The graph of a model whose shapes depend on its inputs' values. It holds the model, to import it for each call."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from sdfg.errors import GraphError
from sdfg.frontend.builder import Builder
from sdfg.frontend.constant import array_of, snapshot_of
from sdfg.frontend.numpy.primitives import emit
from sdfg.ir.graph import Graph, Snapshot
from sdfg.ir.types import Array
from sdfg.library.registry import built_in
from sdfg.library.template import Template

if TYPE_CHECKING:
    from sdfg.serializers.onnx.files import Model


@built_in
class OnnxModel(Template):
    """The graph's constants are the model's weights, but for `structure`, which has the bytes of the rest."""

    name = "onnx"

    structure: str

    def instance(self, graph: Graph, values: Mapping[str, Any]) -> Graph:
        from sdfg.serializers.onnx.files import parsed

        weights = {name: array_of(each.value) for name, each in graph.containers.items() if each.value}
        structure = weights.pop(self.structure, np.empty(0)).tobytes()
        model = parsed(graph.name, structure, weights).fixing(values)
        try:
            return graph_of(model)
        except GraphError as fault:  # the model made sense until it met these values
            given = ", ".join(f"{name} = {value}" for name, value in values.items())
            raise ValueError(f"with {given}, {fault}") from None


def graph_of(model: Model) -> Graph:
    from sdfg.serializers.onnx.importer import Importer

    importer = Importer(model)
    if graph := importer.run():
        return graph
    builder = Builder(model.name)
    operands = [
        builder.add_container(name, each.type, "argument")
        for name, each in importer.builder.containers.items()
        if each.role == "argument"
    ]
    for name, array in model.weights.items():
        if snapshot := snapshot_of(array):
            operands.append(builder.add_container(name, Array(array.dtype, array.shape), "constant", snapshot))
    results = [
        builder.add_container(result_name(builder, name), Array(dtype, (0,)), "result") for name, dtype in model.outputs
    ]
    text = Snapshot(np.frombuffer(model.structure.SerializeToString(), np.uint8))
    operands.append(builder.add_constant(text))
    node = OnnxModel(tuple(sorted(importer.undecided)), operands[-1].name)
    reads = node.input_connectors.by_name(list(map(builder.tensor, operands)))
    emit(node, reads, node.output_connectors.by_name(list(map(builder.tensor, results))))
    return builder.finish()


def result_name(builder: Builder, name: str) -> str:
    """An input may be an output too, and an output may be listed twice."""
    return builder.names.fresh(name) if name in builder.containers else name
