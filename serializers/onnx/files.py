"""Reads a model, and parts its structure from its weights."""

import copy
import itertools
import mmap
import operator
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from numpy.typing import NDArray
from onnx import external_data_helper, numpy_helper

from sdfg.errors import GraphError, UnsupportedError
from sdfg.frontend.constant import constant
from sdfg.ir.rewrite import Names
from sdfg.ir.types import DTYPES, FLOAT32, DType
from sdfg.serializers.onnx import wire

# What onnx and NumPy raise for contents that make no sense.
FAULTS = (onnx.checker.ValidationError, DecodeError, ValueError, TypeError, LookupError, ArithmeticError)

_DTYPES: dict[int, DType] = {onnx.helper.np_dtype_to_tensor_dtype(dtype): dtype for dtype in DTYPES.values()}


@dataclass(frozen=True)
class Model:
    name: str
    structure: onnx.ModelProto  # without the main graph's initializers, so it is cheap to copy and to keep
    weights: Mapping[str, NDArray[Any]]

    @property
    def outputs(self) -> list[tuple[str, DType]]:
        """As they are declared, which ONNX does not insist on."""
        outputs = self.structure.graph.output
        return [(each.name, _DTYPES.get(each.type.tensor_type.elem_type, FLOAT32)) for each in outputs]

    def fixing(self, values: Mapping[str, Any]) -> "Model":
        """The model with these inputs as weights, and these named dimensions as numbers."""
        if not values:
            return self
        structure, weights, unused = copy.deepcopy(self.structure), dict(self.weights), set(values)
        for declared in list(structure.graph.input):
            for dimension in declared.type.tensor_type.shape.dim:
                if (name := dimension.dim_param) in values:
                    dimension.dim_value = _size(name, values[name])
                    unused.discard(name)
            if declared.name in values:
                weights[declared.name] = constant(_fitted(declared, values[declared.name]))
                structure.graph.input.remove(declared)
                unused.discard(declared.name)
        if unused:
            raise TypeError(f"{self.name} has no input or named dimension {min(unused)!r}")
        return Model(self.name, structure, weights)


def _size(name: str, value: Any) -> int:
    if operator.index(value) < 0:
        raise ValueError(f"the dimension {name!r} must not be negative; got {value}")
    return operator.index(value)


def _fitted(declared: onnx.ValueInfoProto, value: Any) -> NDArray[Any]:
    tensor = declared.type.tensor_type
    array, dtype = np.asarray(value), to_dtype(tensor.elem_type)
    if not np.can_cast(array.dtype, dtype, "same_kind"):
        raise TypeError(f"the input {declared.name!r} must have the dtype {dtype}; got {array.dtype}")
    shape = [dimension.dim_param or dimension.dim_value for dimension in tensor.shape.dim]
    pairs = itertools.zip_longest(shape, array.shape)
    if tensor.HasField("shape") and not all(
        size == got or (isinstance(size, str) and got is not None) for size, got in pairs
    ):
        raise ValueError(f"the input {declared.name!r} must have the shape {shape}; got {array.shape}")
    return array.astype(dtype)


def parsed(name: str, structure: bytes, weights: Mapping[str, NDArray[Any]]) -> Model:
    try:
        return Model(name, onnx.ModelProto.FromString(structure), weights)
    except DecodeError as fault:
        raise GraphError(f"{name} does not hold a valid ONNX model: {fault}") from None


def read(source: str | os.PathLike[str] | onnx.ModelProto) -> Model:
    if not isinstance(source, str | os.PathLike | onnx.ModelProto):
        raise TypeError(f"expected a path or an onnx.ModelProto; got {type(source).__name__}")
    try:
        if isinstance(source, onnx.ModelProto):
            weights = {tensor.name: to_array(tensor) for tensor in source.graph.initializer}
            return Model(str(source.graph.name).replace("\0", "") or "model", _structure(source, weights), weights)
        return _from_file(Path(source))
    except FAULTS as fault:
        what = "this" if isinstance(source, onnx.ModelProto) else os.fspath(source)
        raise GraphError(f"{what} is not a valid ONNX model: {fault}") from None


def _from_file(path: Path) -> Model:
    with path.open("rb") as file:
        proto, tensors = wire.parse(memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)))
    folder = str(path.absolute().parent)
    weights = {tensor.name: to_array(tensor, folder, contents) for tensor, contents in tensors}
    structure = _structure(proto, weights)
    external_data_helper.load_external_data_for_model(structure, folder)
    return Model(path.name, structure, weights)


def _structure(proto: onnx.ModelProto, weights: Mapping[str, Any]) -> onnx.ModelProto:
    graph = proto.graph
    if not graph.output or not proto.opset_import:
        raise ValueError("it has no graph with outputs, or names no opset")
    if graph.sparse_initializer:
        raise UnsupportedError("the model has sparse initializers, which sdfg cannot read. Store them as dense ones")
    inputs = [each for each in graph.input if each.name not in weights]
    structure = onnx.ModelProto(
        ir_version=proto.ir_version,
        opset_import=proto.opset_import,
        functions=proto.functions,
        graph=onnx.GraphProto(node=graph.node, input=inputs, output=graph.output),
    )
    _name_dimensions(structure.graph, Names([*weights, *(each.name for each in (*inputs, *graph.output))]))
    return structure


def _name_dimensions(graph: onnx.GraphProto, names: Names) -> None:
    """Give each of the inputs' dimensions either a size, or a name that nothing else has."""
    chosen: dict[str, str] = {}
    for declared in graph.input:
        for axis, dimension in enumerate(declared.type.tensor_type.shape.dim):
            if not dimension.HasField("dim_value") or dimension.dim_value < 0:
                name = dimension.dim_param if dimension.dim_param not in ("", "?") else f"{declared.name}_{axis}"
                dimension.dim_param = chosen[name] = chosen.get(name) or names.fresh(name)


def to_array(tensor: onnx.TensorProto, folder: str | None = None, contents: memoryview | None = None) -> NDArray[Any]:
    """As a result of `sdfg.constant`, so that its views share one container. onnx keeps paths inside the folder."""
    if folder is None and external_data_helper.uses_external_data(tensor):
        raise ValueError(f"the values of {tensor.name!r} are in another file. Pass the model's path instead")
    if any(size < 0 for size in tensor.dims):
        raise ValueError(f"the tensor {tensor.name!r} has the shape {list(tensor.dims)}")
    if tensor.data_type not in _DTYPES:  # whatever uses it is refused, by its dtype
        return np.empty(0, onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type))
    if contents is None or external_data_helper.uses_external_data(tensor):
        array = numpy_helper.to_array(tensor, folder or "")
    else:
        array = np.frombuffer(contents, _DTYPES[tensor.data_type]).reshape(tuple(tensor.dims))
    # The compiled code takes a bool to be 0 or 1.
    return constant(array.view(np.uint8) != 0 if array.dtype == bool else array)


def to_dtype(code: int) -> DType:
    if code == onnx.TensorProto.UNDEFINED:
        raise ValueError("a tensor has no element type")
    if code not in _DTYPES:
        raise UnsupportedError(f"the dtype {onnx.TensorProto.DataType.Name(code).lower()}")
    return _DTYPES[code]


def to_code(dtype: np.dtype[Any]) -> int:
    return onnx.helper.np_dtype_to_tensor_dtype(dtype)


def attribute_value(attribute: onnx.AttributeProto) -> Any:
    match onnx.helper.get_attribute_value(attribute):
        case bytes(text):
            return text.decode()
        case [bytes(), *_] as texts:
            return [text.decode() for text in texts]
        case onnx.TensorProto() as tensor:
            return to_array(tensor)
        case value:
            return value
