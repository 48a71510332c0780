"""What the operators' schemas say, and onnx's node tests do not try. The values follow from the schemas' texts."""

import numpy as np
import onnx
import pytest
from onnx import helper

import sdfg

F, ONES, LARGEST = np.float32, np.ones(2, np.float32), float(np.finfo(np.float32).max)
NO_AXES = np.zeros(0, np.int64)


def counting(*shape):
    return np.arange(np.prod(shape), dtype=F).reshape(shape)


def run(operator, opset, inputs, attributes, outputs=("y",), symbolic=False):
    """The first output of one node. An input that is None is left out."""
    names = ["" if value is None else f"x{number}" for number, value in enumerate(inputs)]
    arrays = {name: np.asarray(value) for name, value in zip(names, inputs, strict=True) if name}
    node = helper.make_node(operator, names, outputs)
    for name, value in attributes.items():
        node.attribute.append(
            helper.make_attribute(name, value, None, onnx.AttributeProto.INTS if value == [] else None)
        )
    declared = [
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(array.dtype), [None] * array.ndim if symbolic else array.shape
        )
        for name, array in arrays.items()
    ]
    graph = helper.make_graph([node], "g", declared, [helper.make_empty_tensor_value_info(outputs[0])])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])
    return sdfg.compile(sdfg.from_onnx(model), optimize=False)(**arrays)


# An operator, its opset, its inputs, its attributes, and the result.
CASES = {
    "a vector is not transposed": ("Gemm", 29, [counting(3), counting(3, 2)], {"transA": 1}, [10, 13]),
    "no axes are all axes": ("MeanVarianceNormalization", 13, [F([[1], [3]])], {"axes": []}, [[-1], [1]]),
    "no axes squeeze nothing": ("Squeeze", 13, [counting(1, 2), NO_AXES], {}, [[0, 1]]),
    "no axes squeezed all": ("Squeeze", 11, [counting(1, 2)], {"axes": []}, [0, 1]),
    "no axes pad nothing": ("Pad", 18, [counting(2), NO_AXES, None, NO_AXES], {}, [0, 1]),
    "bounds had defaults": ("Clip", 10, [F([np.inf, -1])], {"min": 0.0}, [LARGEST, 0]),
    "negative classes were none": ("OneHot", 9, [[-1, 1], [2], F([0, 1])], {}, [[0, 0], [0, 1]]),
    "VALID has no pads": (
        "MaxPool",
        22,
        [counting(1, 1, 3)],
        {"kernel_shape": [2], "pads": [1, 1], "auto_pad": "VALID"},
        [[[1, 2]]],
    ),
    "an empty index is the whole": (
        "ScatterND",
        18,
        [ONES, np.zeros((3, 0), np.int64), counting(3, 2)],
        {"reduction": "add"},
        [7, 10],
    ),
    "the last diagonal": ("Trilu", 14, [counting(2, 2), 2**63 - 1], {}, [[0, 0], [0, 0]]),
    "an odd power of a float": ("Pow", 15, [F([-1]), [2**24 + 1]], {}, [-1]),
    "an odd power of an integer": ("Pow", 15, [np.int32([-1, 1, -3]), [2**31 + 1, -5, 3]], {}, [-1, 1, -27]),
    "an exponent keeps its digits": ("Pow", 15, [F([1e30]), [1.1]], {}, [1e33]),
    "a mean square in float64": ("RMSNormalization", 23, [F([1e25, 1e25]), ONES], {"stash_type": 11}, [1, 1]),
    "a variance in float64": (
        "GroupNormalization",
        21,
        [F([[[1e25], [-1e25]]]), ONES, ONES],
        {"num_groups": 1, "stash_type": 11},
        [[[2], [0]]],
    ),
    "the count is not rounded": ("Range", 11, [F(0), F(0.3), F(0.1)], {}, [0, 0.1, 0.2, 0.3]),
    "no greatest of nothing": ("Hardmax", 13, [counting(2, 0)], {}, [[], []]),
    "a far point takes the border": (
        "GridSample",
        22,
        [counting(1, 1, 2, 2), F([[[[np.inf, 0], [1e20, 0], [-1e20, 0]]]])],
        {"padding_mode": "border"},
        [[[[2, 2, 1]]]],
    ),
    "each activation takes its own numbers": (
        "RNN",
        14,
        [F([[[-2]]]), np.ones((2, 1, 1), F), np.ones((2, 1, 1), F)],
        {
            "direction": "bidirectional",
            "activations": ["LeakyRelu", "Affine"],
            "activation_alpha": [0.25, 3.0],
            "activation_beta": [1.0],
        },
        [[[[-0.5]], [[-5]]]],
    ),
    "gates have activations": (
        "GRU",
        14,
        [F([[[2]]]), np.ones((1, 3, 1), F), np.ones((1, 3, 1), F)],
        {"activations": ["HardSigmoid", "ThresholdedRelu"], "activation_alpha": [0.125, 2.0]},
        [[[[0.5]]]],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_an_operator_does_what_its_schema_says(name):
    *node, expected = CASES[name]
    result = run(*node)
    np.testing.assert_allclose(result, np.asarray(expected, result.dtype), 5e-7, strict=True)


def test_outputs_without_names_do_not_ask_for_training():
    result = run("BatchNormalization", 9, [counting(2, 2), *[ONES] * 4], {"epsilon": 0.0}, ("y", "", "", "", ""))
    assert result.tolist() == [[0, 1], [2, 3]]


def test_statistics_that_are_not_spatial_are_those_of_the_batch():
    ones = np.ones((1, 2), F)
    result = run("BatchNormalization", 7, [F([[[0, 10]], [[2, 30]]]), *[ones] * 4], {"spatial": 0}, tuple("ymvst"))
    np.testing.assert_allclose(result, [[[0, 0]], [[2, 2]]], atol=1e-4)


def test_a_symbolic_slope_or_bias_broadcasts():
    assert run("PRelu", 16, [-counting(2, 2), F([[2, 3]])], {}, symbolic=True).tolist() == [[0, -3], [-4, -9]]
    result = run("Gemm", 13, [counting(2, 1), F([[1, 2]]), F([[5, 7]])], {}, symbolic=True)
    assert result.tolist() == [[5, 7], [6, 9]]


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (("Gelu", 20, [ONES], {"approximate": "exact"}), "'exact' is not one of the choices"),
        (("TensorScatter", 24, [counting(1, 2, 1)] * 2, {"mode": "ring"}), "'ring' is not one of the choices"),
        (("ConvTranspose", 22, [counting(1, 1, 2)] * 2, {"auto_pad": "FULL"}), "auto_pad must be"),
        (("Split", 18, [counting(6)], {"num_outputs": 3}, ("y", "z")), "3 parts, and has 2 outputs"),
    ],
)
def test_an_attribute_that_the_schema_forbids_is_refused(node, message):
    with pytest.raises(sdfg.GraphError, match=message):
        run(*node)
