"""Parses a model's file but for its weights' bytes, which stay where they are.

protobuf would copy them once into the message and once out of it, which takes longer than all else in an import. A
message is a run of fields, and any selection of them is a message too, so the fields that hold weights are cut out.
"""

from collections.abc import Iterator

import onnx

_VARINT, _DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}  # by wire type
_LONGEST_VARINT = 10


def parse(file: memoryview) -> tuple[onnx.ModelProto, list[tuple[onnx.TensorProto, memoryview | None]]]:
    """The model without its main graph's initializers, and each of those with its `raw_data` apart."""
    rest, graphs = _split(file, onnx.ModelProto.GRAPH_FIELD_NUMBER)
    model, weights = onnx.ModelProto.FromString(rest), []
    for graph in graphs:
        rest, tensors = _split(graph, onnx.GraphProto.INITIALIZER_FIELD_NUMBER)
        model.graph.MergeFromString(rest)
        for tensor in tensors:
            rest, contents = _split(tensor, onnx.TensorProto.RAW_DATA_FIELD_NUMBER)
            weights.append((onnx.TensorProto.FromString(rest), contents[-1] if contents else None))
    return model, weights


def _split(message: memoryview, number: int) -> tuple[bytes, list[memoryview]]:
    """The message without the fields of this number, and their contents."""
    kept, taken = [], []
    for key, whole, contents in _fields(message):
        if key == (number, _DELIMITED):
            taken.append(contents)
        else:
            kept.append(whole)
    return b"".join(kept), taken


def _fields(message: memoryview) -> Iterator[tuple[tuple[int, int], memoryview, memoryview]]:
    """Each field's number and wire type, all its bytes, and its contents."""
    end = 0
    while (start := end) < len(message):
        tag, at = _varint(message, start)
        number, wire_type = divmod(tag, 8)
        if wire_type == _VARINT:
            _, end = _varint(message, at)
        elif wire_type == _DELIMITED:
            length, at = _varint(message, at)
            end = at + length
        elif wire_type in _FIXED_BYTES:
            end = at + _FIXED_BYTES[wire_type]
        else:
            raise ValueError("it is not in protobuf's binary format")
        if end > len(message):
            raise ValueError("it ends in the middle of a field")
        yield (number, wire_type), message[start:end], message[at:end]


def _varint(message: memoryview, at: int) -> tuple[int, int]:
    """The number, and where it ends."""
    value = 0
    for count, byte in enumerate(message[at : at + _LONGEST_VARINT]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, at + count + 1
    raise ValueError("it ends in the middle of a number")
