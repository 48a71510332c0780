"""What onnx itself knows of an operator: its versions, the dtypes that it takes and gives, and its function body."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import onnx
from onnx import defs

from sdfg.errors import UnsupportedError
from sdfg.ir.types import DTYPES, DType
from sdfg.serializers.onnx.files import to_code

OLDEST_OPSET = 11
# Older versions work too, where all that changed is that attributes became inputs: from this opset on, by default.
_COMPATIBLE_SINCE = 7
_REDEFINED_IN = {"Resize": 11, "Scan": 9}
_DTYPES = {f"tensor({onnx.TensorProto.DataType.Name(to_code(dtype)).lower()})": dtype for dtype in DTYPES.values()}


@dataclass(frozen=True)
class Schema:
    """One version of an operator. Reading the fields of onnx's own object is slow, so they are kept here."""

    definition: defs.OpSchema
    opset: int
    inputs: tuple[tuple[str, frozenset[DType]], ...]  # a type variable and what it allows; the last may repeat
    outputs: tuple[str, ...]
    has_body: bool

    def variables(self, inputs: Sequence[Any]) -> dict[str, DType]:
        """The dtype of each type variable. Raises TypeError for inputs that the operator does not take."""
        found: dict[str, DType] = {}
        for position, value in enumerate(inputs):
            variable, allowed = self.inputs[min(position, len(self.inputs) - 1)]
            if value is None:
                continue
            if value.dtype not in allowed:
                raise TypeError(f"input {position} cannot have the dtype {value.dtype}")
            if variable and found.setdefault(variable, value.dtype) != value.dtype:
                raise TypeError(f"the inputs must have one dtype; got {found[variable]} and {value.dtype}")
        return found

    def count_outputs(self, names: Sequence[str]) -> int:
        """Optional ones at the end that have no name are as good as left out."""
        count = len(names)
        while 1 < count <= len(self.outputs) and not names[count - 1]:
            count -= 1
        return count

    def body(self, node: onnx.NodeProto, inputs: Sequence[Any]) -> onnx.FunctionProto:
        """The operator in terms of simpler ones."""
        definition: Any = self.definition
        dependent = definition.has_context_dependent_function
        versions = definition.context_dependent_function_opset_versions or definition.function_opset_versions
        version = max((each for each in versions if each <= self.opset), default=min(versions))
        if dependent:
            types = [_type_of(value).SerializeToString() for value in inputs]
            text = definition.get_context_dependent_function_with_opset_version(
                version, node.SerializeToString(), types
            )
        else:
            text = definition.get_function_with_opset_version(version)
        function: onnx.FunctionProto = onnx.FunctionProto.FromString(text)
        if not function.node:
            raise ValueError("its attributes do not suit its inputs")
        defaults = (attribute.default_value for attribute in definition.attributes.values())
        function.attribute_proto.extend(default for default in defaults if default.type)
        return function


@functools.cache
def schema_of(domain: str, name: str, opset: int) -> Schema:
    label = f"the operator {domain}.{name}" if domain else f"the operator {name}"
    if not domain and opset > defs.onnx_opset_version():
        raise UnsupportedError(f"opset {opset}, where the installed onnx knows up to {defs.onnx_opset_version()}")
    if not defs.has(name, opset, domain):
        raise UnsupportedError(label)
    definition: Any = defs.get_schema(name, opset, domain)
    changed = not domain and definition.since_version != defs.get_schema(name, max(opset, OLDEST_OPSET)).since_version
    if changed and opset < _REDEFINED_IN.get(name, _COMPATIBLE_SINCE):
        raise UnsupportedError(f"{label} of opset {opset} (convert the model to opset {OLDEST_OPSET} or later)")
    inputs = tuple(
        (_variable(each), frozenset(_DTYPES[text] for text in each.types if text in _DTYPES))
        for each in definition.inputs
    )
    outputs = tuple(map(_variable, definition.outputs))
    return Schema(
        definition, opset, inputs, outputs, definition.has_function or definition.has_context_dependent_function
    )


def check(node: onnx.NodeProto, schema: Schema, opsets: Mapping[str, int]) -> None:
    """Checks the numbers of inputs and outputs, and the attributes. onnx cannot check a subgraph out of context."""
    if not schema.definition.deprecated and not any(each.HasField("g") for each in node.attribute):
        context = onnx.checker.C.CheckerContext()
        context.ir_version, context.opset_imports = onnx.IR_VERSION, dict(opsets)
        onnx.checker.check_node(node, context)


def _variable(parameter: defs.OpSchema.FormalParameter) -> str:
    """Empty where each value has a dtype of its own."""
    return parameter.type_str if parameter.is_homogeneous else ""


def _type_of(value: Any) -> onnx.TypeProto:
    if value is None:
        return onnx.TypeProto()
    shape = [size if isinstance(size, int) else None for size in value.shape]
    return onnx.helper.make_tensor_type_proto(to_code(value.dtype), shape)
