"""ONNX models, from onnx's own node tests, and changes to them that follow protobuf's structure."""

import copy
import functools

import numpy as np
import onnx
from google.protobuf.message import Message
from onnx import numpy_helper

from sdfg.serializers.onnx.importer import OPERATORS
from tools.onnx_node_tests import load_cases, to_array

MOST_NODES = 12
MOST_HELD = 200  # elements of an input that becomes an initializer
NUMBERS = (-100, -3, -2, -1, 0, 1, 2, 3, 4, 5, 7, 9, 16, 1000, 2**31 - 1, 2**32 + 1, 2**62, 2**63 - 1, -(2**63))
FLOATS = (0.0, -1.0, 0.5, 3.0, 1e-30, 1e10, 1e38, float("inf"), float("nan"))
TEXTS = ("", "\0", "N", "SAME_UPPER", "VALID", "reflect", "wrap", "cubic", "add", "ij,jk", "ii->i", "...i->...")


@functools.cache
def _cases():
    """By operator, so that one with many cases is not chosen more often."""
    groups = {}
    for case in load_cases():
        graph = case.model.graph
        if len(graph.node) <= MOST_NODES and all(each.type.HasField("tensor_type") for each in graph.input):
            groups.setdefault(graph.node[-1].op_type, []).append(case)
    return [
        cases
        for name, cases in groups.items()
        if name in OPERATORS or (onnx.defs.has(name) and onnx.defs.get_schema(name).has_function)
    ]


def original(random):
    """Some of its small inputs become initializers, and some of its sizes get names."""
    case = random.choice(random.choice(_cases()))
    model = copy.deepcopy(case.model)
    for position, (declared, value) in enumerate(zip(model.graph.input, case.data_sets[0][0], strict=False)):
        array = to_array(value)
        if array.size <= MOST_HELD and random.random() < (0.8 if position and array.dtype.kind == "i" else 0.2):
            model.graph.initializer.append(numpy_helper.from_array(array, declared.name))
        for dimension in declared.type.tensor_type.shape.dim:
            if random.random() < 0.1:
                dimension.dim_param = f"size{dimension.dim_value}"
    return model


def mutant(random):
    model = original(random)
    for _ in range(random.choice((1, 1, 2, 3))):
        random.choice(CHANGES)(random, model)
    return model.SerializeToString()


def _fields(message):
    """Each field that is set, at any depth, with its message."""
    for field, value in message.ListFields():
        yield message, field.name
        if field.message_type:
            for part in (value,) if isinstance(value, Message) else value:
                yield from _fields(part)


def _another(random, value, model):
    match value:
        case int():
            return random.choice((value + 1, value - 1, -value, random.choice(NUMBERS), random.choice(NUMBERS)))
        case float():
            return random.choice(FLOATS)
        case bytes():
            return random.choice((random.choice(TEXTS).encode(), value[:-1], random.randbytes(len(value))))
    return random.choice((*TEXTS[:3], *(name for node in model.graph.node for name in (*node.input, *node.output))))


def _change_field(random, model, among=None):
    fields = list(_fields(model))
    message, name = random.choice([each for each in fields if among and each[1] in among] or fields)
    value = getattr(message, name)
    try:
        if isinstance(value, int | float | str | bytes):
            setattr(message, name, _another(random, value, model))
        elif isinstance(value, Message):
            message.ClearField(name)
        elif random.random() < 0.2:
            del value[random.randrange(len(value))]
        elif isinstance(value[0], Message) or random.random() < 0.2:
            value.append(random.choice(value))
        else:
            position = random.randrange(len(value))
            value[position] = _another(random, value[position], model)
    except ValueError:  # the number does not fit the field
        message.ClearField(name)


def _change_weight(random, model):
    if not model.graph.initializer:
        return _change_field(random, model, {"dim_value"})
    tensor = random.choice(model.graph.initializer)
    try:
        array = numpy_helper.to_array(tensor).copy()
        array.flat[random.randrange(array.size)] = random.choice(NUMBERS if array.dtype.kind in "iu" else FLOATS)
        tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))
    except (ValueError, TypeError, KeyError, OverflowError, AttributeError, NotImplementedError):
        tensor.dims.append(random.choice(NUMBERS))  # it is empty or damaged already, or the number does not fit


def _add_attribute(random, model):
    for node in random.sample(list(model.graph.node), min(len(model.graph.node), 1)):
        known = onnx.defs.get_schema(node.op_type).attributes if onnx.defs.has(node.op_type) else {}
        for name in random.sample(sorted(known), min(len(known), 1)):
            kind = known[name].type.name
            choices = {"FLOAT": FLOATS, "STRING": TEXTS}.get(kind.removesuffix("S"), NUMBERS)
            value = (
                random.choices(choices, k=random.choice((1, 2, 4))) if kind.endswith("S") else random.choice(choices)
            )
            others = [each for each in node.attribute if each.name != name]
            del node.attribute[:]
            node.attribute.extend([*others, onnx.helper.make_attribute(name, value)])


def _change_operator(random, model):
    for node in random.sample(list(model.graph.node), min(len(model.graph.node), 1)):
        node.op_type = random.choice(sorted(OPERATORS))


CHANGES = (
    _change_field,
    _change_field,
    functools.partial(_change_field, among={"i", "ints", "f", "s", "dim_value", "dim"}),
    functools.partial(_change_field, among={"input", "output", "version", "elem_type"}),
    np.errstate(all="ignore")(_change_weight),
    _add_attribute,
    _change_operator,
)
