"""ONNX models as graphs. The `onnx` package is imported when the first model is."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from sdfg.ir.graph import Graph
from sdfg.serializers.onnx.template import graph_of

if TYPE_CHECKING:
    from onnx import ModelProto


def from_onnx(path_or_model: str | os.PathLike[str] | ModelProto, fixed: Mapping[str, Any] | None = None) -> Graph:
    """The graph of an ONNX file or `onnx.ModelProto`. Its arguments and results have the model's names and order.

    `fixed` gives values to inputs and named dimensions, which the graph then holds and no longer takes.

    Raises GraphError for a damaged model, and one UnsupportedError that lists all that it needs and sdfg lacks.
    """
    try:
        from sdfg.serializers.onnx.files import read
    except ModuleNotFoundError as fault:
        raise ModuleNotFoundError(f"{fault}. Reading ONNX models takes: pip install 'sdfg[onnx]'") from None
    return graph_of(read(path_or_model).fixing(fixed or {}))
