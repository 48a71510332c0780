"""ONNX import: symbolic sizes, folding, specialisation, and bad models. onnx's reference evaluator is the judge."""

import pickle
import random
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator

import sdfg
from sdfg.serializers.onnx.importer import OPERATORS


def model_of(text, opset=21, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "own": 1]> {text}')
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(value), name) for name, value in weights.items())
    return model


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def check(program, model, *arrays):
    expected = ReferenceEvaluator(model).run(None, dict(zip(program.graph.arguments, arrays, strict=True)))
    results = program(*arrays)
    for result, wanted in zip(results if len(expected) > 1 else [results], expected, strict=True):
        np.testing.assert_allclose(result, wanted, 1e-4, 1e-5, strict=True)


def operators_of(graph):
    return [part.operator.name for part in graph.walk() if isinstance(part, sdfg.LibraryNode)]


def ints(*values):
    return np.array(values, np.int64)


HEADS = """g (float[B, S, 6] x) => (float[] y) {
    h = MatMul(x, w)
    shape = Shape(h)
    b = Gather(shape, zero)
    b1 = Unsqueeze(b, first)
    s1 = Slice(shape, second, third)
    target = Concat <axis = 0> (b1, s1, tail)
    heads = Reshape(h, target)
    y = Transpose <perm = [0, 2, 1, 3]> (heads)
}"""
HEADS_WEIGHTS = {"w": normal(6, 8), "zero": 0, "first": [0], "second": [1], "third": [2], "tail": [2, 4]}
CONSTANTS = {"zero": 0, "one": 1, "two": 2, "zeros": [0], "ones": [1], "twos": [2], "last": [-1], "end": [2**63 - 1]}

# Each is the body of a model of x: float[B, 3, S].
SYMBOLIC = {
    "zero and -1 in a reshape": "t = Concat <axis=0> (zeros, last) y = Reshape(x, t)",
    "a product of sizes": "s = Shape(x) n = ReduceProd(s) y = Reshape(x, n)",
    "sizes through int32": "s = Shape(x) i = Cast <to=6> (s) t = Cast <to=7> (i) y = Reshape(x, t)",
    "half of an axis": "s = Shape <start=2> (x) h = Div(s, twos) y = Slice(x, h, end, twos)",
    "all but the last": "y = Slice(x, zeros, last, twos)",
    "reversed": "n = Neg(end) y = Slice(x, last, n, twos, last)",
    "PyTorch's expand": """s = Shape <end=1> (x) t = Concat <axis=0> (s, last, last, last) m = Equal(t, last)
        u = Where(m, ones, t) y = Expand(x, u)""",
    "a causal mask": """s = Shape(x) n = Gather(s, two) r = Range(zero, n, one) c = Unsqueeze(r, ones)
        m = Less(c, r) f = Cast <to=1> (m) y = MatMul(x, f)""",
    "a size as a number": "s = Size(x) f = Cast <to=1> (s) y = Div(x, f)",
    "a shape as the output": "y = Shape(x)",
    "a filled tensor": "s = Shape(x) y = ConstantOfShape <value = int32[1] {7}> (s)",
    "joined and tiled": "c = Concat <axis=2> (x, x) r = Concat <axis=0> (twos, ones, twos) y = Tile(c, r)",
    "split": "a, y = Split <axis=2, num_outputs=2> (x)",
    "padded": 'p = Concat <axis=0> (ones, twos) y = Pad <mode="edge"> (x, p, , last)',
    "a pool with ceil_mode": "y = AveragePool <kernel_shape=[2], strides=[2], ceil_mode=1> (x)",
    "a pool's indices": "v, y = MaxPool <kernel_shape=[2], strides=[2]> (x)",
    "convolutions": """c = Conv <auto_pad="SAME_UPPER", strides=[2]> (x, w)
        y = ConvTranspose <strides=[2], pads=[1, 0]> (c, w)""",
    "the greatest": "v, y = TopK(x, twos)",
    "an exclusive sum": "y = CumSum <exclusive=1, reverse=1> (x, two)",
    "attention": """q = Unsqueeze(x, ones) t = Transpose <perm=[0, 1, 3, 2]> (q)
        y = Attention <is_causal=1> (t, t, t)""",
    "a scan": """z = ReduceSum <keepdims=0> (x, zeros) f, y = Scan <num_scan_inputs=1,
        body = b (float[] s, float[] r) => (float[] t, float[] o) { t = Add(s, r) o = Mul(t, r) }> (z, x)""",
    "a branch on data": """m = ReduceMean <keepdims=0> (x) f = Cast <to=1> (zero) c = Less(m, f) y = If <
        then_branch = a () => (float[] p) { p = Neg(x) }, else_branch = b () => (float[] q) { q = Exp(x) }> (c)""",
}


@pytest.mark.parametrize("name", SYMBOLIC)
def test_one_graph_serves_all_sizes(name):
    model = model_of(f"g (float[B, 3, S] x) => (float[] y) {{ {SYMBOLIC[name]} }}", 23, w=normal(3, 3, 3), **CONSTANTS)
    graph = sdfg.from_onnx(model)
    assert "onnx" not in operators_of(graph)
    program = sdfg.compile(graph)
    for x in (normal(2, 3, 7) + 1, normal(1, 3, 4) - 1):
        check(program, model, x)


@pytest.mark.parametrize("target", ["cpu", "opencl"])
def test_a_shape_chain_leaves_no_nodes_and_the_graph_saves(target):
    model = model_of(HEADS, **HEADS_WEIGHTS)
    graph = sdfg.loads(sdfg.dumps(sdfg.from_onnx(model)))
    assert graph == sdfg.from_onnx(model)
    assert (graph.symbol_names, len(operators_of(graph))) == (("B", "S"), 2)
    check(sdfg.compile(graph, target), model, normal(2, 5, 6))


def test_constants_fold_and_a_transposed_weight_is_a_view():
    text = "g (float[2, 3] x) => (float[] y) { t = Transpose(w) s = Sqrt(v) m = MatMul(x, t) y = Add(m, s) }"
    model = model_of(text, w=normal(4, 3), v=normal(4) ** 2)
    graph = sdfg.from_onnx(model)
    assert [each.view.shape for each in graph.containers.values() if each.role == "constant"] == [(4, 3), (4,)]
    assert len(operators_of(graph)) == 3
    check(sdfg.compile(graph), model, normal(2, 3))


def test_a_large_mask_is_not_folded():
    text = "g () => (bool[] y) { r = Range(zero, n, one) c = Unsqueeze(r, ones) y = Less(c, r) }"
    assert len(sdfg.dumps(sdfg.from_onnx(model_of(text, n=5000, **CONSTANTS)))) < 200_000


@pytest.mark.parametrize(
    ("opset", "body", "expected"),
    [
        (11, "y = Softmax(x)", lambda x: np.exp(x) / np.exp(x).sum((1, 2), keepdims=True)),
        (13, "y = Softmax <axis=1> (x)", lambda x: np.exp(x) / np.exp(x).sum(1, keepdims=True)),
        (11, "s = ReduceSum <axes=[1]> (x) y = Squeeze <axes=[1]> (s)", lambda x: x.sum(1)),
        (11, "a, y = Split <axis=2, split=[1, 3]> (x)", lambda x: x[..., 1:]),
        (10, "y = Clip <min=0.0> (x)", lambda x: np.maximum(x, 0)),
        (11, "y = ThresholdedRelu(x)", lambda x: x * (x > 1)),
    ],
)
def test_older_opsets(opset, body, expected):
    program = sdfg.compile(sdfg.from_onnx(model_of(f"g (float[2, 3, 4] x) => (float[] y) {{ {body} }}", opset)))
    np.testing.assert_allclose(program(normal(2, 3, 4)), expected(normal(2, 3, 4)), 1e-5, 1e-6)


def test_a_backward_slice_from_before_the_start_takes_the_first_element():
    model = model_of("g (float[N] x) => (float[] y) { y = Slice(x, s, e, zeros, last) }", s=[-5], e=[-99], **CONSTANTS)
    program = sdfg.compile(sdfg.from_onnx(model))
    assert [program(np.arange(size, dtype=np.float32)).tolist() for size in (0, 3, 6)] == [[], [0], [1, 0]]


def test_integers_truncate():
    model = model_of("g (int64[4] a, int64[4] b) => (int64[] q, int64[] p) { q = Div(a, b) p = Pow(b, a) }")
    quotients, powers = sdfg.compile(sdfg.from_onnx(model))(b=ints(2, -2, -1, 2), a=ints(-7, 7, -3, 3))
    assert (quotients.tolist(), powers.tolist()) == ([-3, -3, 3, 1], [0, -128, -1, 8])


def test_layer_normalization_does_not_cancel():
    model = model_of("g (float[3] x) => (float[] y) { y = LayerNormalization(x, w) }", w=np.ones(3, np.float32))
    result = sdfg.compile(sdfg.from_onnx(model))(np.float32([10000, 10001, 10002]))
    np.testing.assert_allclose(result, [-1.2247, 0, 1.2247], atol=1e-3)


def test_a_residual_block_with_batch_normalization():
    text = """g (float[N, 4, H, W] x) => (float[] y) {
        c = Conv <pads=[1, 1, 1, 1], group=2> (x, w) n = BatchNormalization(c, s, s, s, v) r = Relu(n) a = Add(r, x)
        p = MaxPool <kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1]> (a) m = GlobalAveragePool(p) y = Flatten(m)
    }"""
    model = model_of(text, w=normal(4, 2, 3, 3), s=normal(4), v=normal(4) ** 2)
    check(sdfg.compile(sdfg.from_onnx(model)), model, normal(2, 4, 7, 6))


def test_the_models_own_functions():
    model = model_of("""g (float[3] x) => (float[] y) { y = own.Twice <slope = 0.5> (x) }
        <domain: "own", opset_import: ["": 21]>
        Twice <slope> (a) => (c) { b = LeakyRelu <alpha: float = @slope> (a) c = Add(b, b) }""")
    assert sdfg.compile(sdfg.from_onnx(model))(np.float32([-2, 0, 2])).tolist() == [-2, 0, 4]


def test_any_names_work():
    model = model_of("g (float[x, ?] x) => (float[] x, float[] y, float[] y) { y = Neg(x) }")
    model.graph.input[0].name = model.graph.output[0].name = model.graph.node[0].input[0] = "a/b:0"
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "a/b:0"
    results = sdfg.compile(sdfg.from_onnx(model))(**{"a/b:0": normal(2, 3)})
    np.testing.assert_array_equal(results, [normal(2, 3), -normal(2, 3), -normal(2, 3)])


RESHAPE = "g (float[N, 6] x, int64[2] shape) => (float[] y) { a = Mul(x, w) t = Abs(shape) y = Reshape(a, t) }"


@pytest.mark.parametrize("target", ["cpu", "opencl"])
def test_an_input_that_decides_a_shape_is_specialised_on(target):
    model = model_of(RESHAPE, w=normal(6))
    graph = sdfg.loads(sdfg.dumps(sdfg.from_onnx(model)))
    assert (graph.arguments, graph.results) == (("x", "shape"), ("y",))
    program = pickle.loads(pickle.dumps(sdfg.compile(graph, target)))
    for shape in (ints(3, 4), ints(2, -6), ints(3, 4)):
        check(program, model, normal(2, 6), shape)
    assert program.profile(normal(2, 6), ints(3, 4)) and program.source() and program.explain()
    with pytest.raises(ValueError, match=r"node 2 \(Reshape\): cannot reshape"):
        program(normal(2, 6), ints(3, 2))
    with pytest.raises(TypeError, match="dtype int64"):
        program(normal(2, 6), normal(2))
    with pytest.raises(sdfg.UnsupportedError, match="depend on the values of 'shape'"):
        sdfg.expand(graph)


def test_a_value_that_fits_no_size_is_a_bad_call():
    program = sdfg.compile(sdfg.from_onnx(model_of(RESHAPE.replace("N", "2"), w=normal(6))))
    with pytest.raises(ValueError, match="cannot reshape"):
        program(normal(2, 6), ints(5, 5))


@pytest.mark.parametrize(
    "body",
    [
        "y = Squeeze(x)",
        "s = Shape(x) f = Cast <to=1> (s) r = Sqrt(f) t = Cast <to=7> (r) y = ConstantOfShape(t)",
        """s = Shape <end=1> (x) c = Equal(s, ones) y = If <then_branch = a () => (float[] p) { p = Squeeze(x, zeros) },
            else_branch = b () => (float[] q) { q = Identity(x) }> (c)""",
    ],
)
def test_a_size_that_index_arithmetic_cannot_follow_is_specialised_on(body):
    model = model_of(f"g (float[N, 4] x) => (float[] y) {{ {body} }}", **CONSTANTS)
    program = sdfg.compile(sdfg.from_onnx(model))
    for rows in (1, 9):
        check(program, model, normal(rows, 4))


def test_fixed_values_give_a_plain_graph():
    model = model_of(RESHAPE, w=normal(6))
    graph = sdfg.from_onnx(model, {"shape": [3, 4], "N": 2})
    assert (graph.arguments, graph.symbols) == (("x",), ())
    assert sdfg.compile(sdfg.expand(graph))(normal(2, 6)).shape == (3, 4)
    with pytest.raises(TypeError, match="no input or named dimension 'M'"):
        sdfg.from_onnx(model, {"M": 2})
    with pytest.raises(ValueError, match=r"must have the shape \[2\]"):
        sdfg.from_onnx(model, {"shape": [12]})


def test_one_error_lists_all_that_is_lacking():
    text = """g (float[N] x, string[2] s, int64[N] i, bool c) => (float[] y) {
        a = Multinomial(x) b = Multinomial(a) d = RandomNormalLike(b) e = own.Thing(d) f = Cast <to=17> (e)
        m = ReduceMax(i) r = Unsqueeze(x, m)
        y = If <then_branch = t () => (float[] p) { p = Optional(f) },
            else_branch = u () => (float[] q) { q = Neg(f) }> (d)
    }"""
    with pytest.raises(sdfg.UnsupportedError) as refusal:
        sdfg.from_onnx(model_of(text))
    assert str(refusal.value).splitlines()[1:] == [
        "  the dtype string, at the input 's'",
        "  the operator Multinomial, at node 0 (Multinomial) and 1 more",
        "  the operator RandomNormalLike, at node 2 (RandomNormalLike)",
        "  the operator own.Thing, at node 3 (Thing)",
        "  the dtype float8e4m3fn, at node 4 (Cast)",
        "  a shape that depends on the data in the input 'i', at node 6 (Unsqueeze)",
        "  the operator Optional, at node 7 (If)",
    ]
    with pytest.raises(sdfg.UnsupportedError, match="the dtype string"):
        sdfg.from_onnx(model_of('g () => (string[1] y) { y = Constant <value = string[1] {"a"}> () }'))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = Neg(z)", "'z' is used before"),
        ("z = Neg(x)", "'y' is used before"),
        ("y = Add(x, one)", "one dtype"),
        ("y = Add(x)", "input size"),
        ("y = Neg <axis=1> (x)", "attribute"),
        ("y = MatMul(x, x)", r"node 0 \(MatMul\)"),
        ("y = Softmax <axis=5> (x)", "out of bounds"),
        ("y = Gather(x, two)", "out of bounds"),
        ('y = BitShift <direction="UP"> (bits, bits)', "'UP' is not one of the choices"),
    ],
)
def test_a_model_that_makes_no_sense(body, message):
    with pytest.raises(sdfg.GraphError, match=message):
        sdfg.from_onnx(model_of(f"g (float[2, 3] x) => (float[] y) {{ {body} }}", bits=np.uint8(1), **CONSTANTS))


def test_a_damaged_file_raises_only_our_errors(tmp_path):
    whole, path, chance = model_of(HEADS, **HEADS_WEIGHTS).SerializeToString(), tmp_path / "m.onnx", random.Random(0)
    for text in (b"", b"plain text", whole[:100], whole[:-30]):
        path.write_bytes(text)
        with pytest.raises(sdfg.GraphError, match=r"m\.onnx is not a valid ONNX model"):
            sdfg.from_onnx(path)
    refused = 0
    for _ in range(600):
        at = chance.randrange(len(whole))
        path.write_bytes(whole[:at] + chance.randbytes(1) + whole[at + 1 :])
        try:
            sdfg.from_onnx(path)
        except sdfg.Error:
            refused += 1
    assert refused > 100


@pytest.mark.parametrize("external", [False, True])
def test_weights_come_from_the_file_or_from_beside_it(external, tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(model_of(HEADS, **HEADS_WEIGHTS), path, save_as_external_data=external, size_threshold=0)
    graph = sdfg.from_onnx(path)
    for file in tmp_path.iterdir():
        file.write_bytes(b"")
    check(sdfg.compile(graph), model_of(HEADS, **HEADS_WEIGHTS), normal(2, 3, 6))


@pytest.mark.parametrize("location", ["../outside", "{folder}/outside", "link", "missing", "short"])
def test_weights_come_from_nowhere_else(location, tmp_path):
    model, inner = model_of(HEADS, **HEADS_WEIGHTS), tmp_path / "inner"
    inner.mkdir()
    (tmp_path / "outside").write_bytes(normal(6, 8).tobytes())
    (inner / "link").symlink_to(tmp_path / "outside")
    (inner / "short").write_bytes(bytes(8))
    weight = model.graph.initializer[0]
    weight.ClearField("raw_data")
    weight.data_location = onnx.TensorProto.EXTERNAL
    weight.external_data.add(key="location", value=location.format(folder=tmp_path))
    (inner / "model.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(sdfg.GraphError):
        sdfg.from_onnx(inner / "model.onnx")
    with pytest.raises(sdfg.GraphError, match="Pass the model's path"):
        sdfg.from_onnx(model)


def test_the_manual_lists_every_operator():
    page = (Path(__file__).parents[2] / "docs" / "onnx.md").read_text("utf-8")
    assert set(OPERATORS) - set(re.findall(r"\w+", page)) == set()


@pytest.mark.parametrize(
    "body",
    [
        "y = Add(x, z)",
        "s = Mul(x, z) t = Sub(s, z) m = Less(x, t) y = Where(m, x, t)",
        "s = Shape(z) y = Expand(x, s)",
        "a = Unsqueeze(x, twos) b = Unsqueeze(z, ones) y = MatMul(a, b)",
    ],
)
def test_a_symbolic_size_of_one_broadcasts(body, target):
    model = model_of(f"g (float[A, B] x, float[C, D] z) => (float[] y) {{ {body} }}", **CONSTANTS)
    program = sdfg.compile(sdfg.loads(sdfg.dumps(sdfg.from_onnx(model))), target)
    for shapes in [((3, 4), (3, 4)), ((1, 4), (3, 1)), ((5, 1), (1, 1)), ((0, 2), (1, 2))]:
        check(program, model, *(normal(*shape) for shape in shapes))
    with pytest.raises(ValueError, match="equal, or 1"):
        program(normal(2, 4), normal(3, 4))


def test_a_symbolic_size_broadcasts_against_a_number():
    model = model_of("g (float[N] x) => (float[] y) { y = Add(x, w) }", w=normal(5))
    program = sdfg.compile(sdfg.from_onnx(model))
    for length in (1, 5):
        check(program, model, normal(length))
    with pytest.raises(ValueError, match="equal, or 1"):
        program(normal(4))


DOUBLING = """g (float[N] x, int64 m) => (float[] last, float[] all) {{
    yes = Constant <value = bool {{1}}> ()
    last, all = Loop({trips}, yes, x) <body = b (int64 i, bool c, float[] v) => (bool d, float[] w, float[] out) {{
        step = Cast <to = 1> (i)
        twice = Add(v, v)
        w = Add(twice, step)
        top = ReduceMax <keepdims = 0> (w)
        d = Less(top, limit)
        out = Identity(w)
    }}>
}}"""


@pytest.mark.parametrize("trips", ["m", '""'])
def test_a_loop_that_data_ends(trips):
    program = sdfg.compile(sdfg.from_onnx(model_of(DOUBLING.format(trips=trips), limit=np.float32(100))))
    for most in (0, 3, 50):
        rows = [np.float32([1, 0.5, -2])]
        while (trips != "m" or len(rows) <= most) and rows[-1].max() < 100:
            rows.append(2 * rows[-1] + len(rows) - 1)
        np.testing.assert_equal(program(rows[0], most), (rows[-1], np.reshape(rows[1:], (-1, 3))))


@pytest.mark.parametrize(
    "body",
    [
        "y = NonZero(x)",
        "s = ReduceMax <keepdims=0> (x, last) c = Cast <to=9> (s) y = Compress <axis=0> (x, c)",
        "y = Unique(x)",
        "a, b, y = Unique <sorted=0> (x)",
        "y = Unique <axis=0> (x)",
        "a, b, c, y = Unique <axis=-1> (x)",
        "n = ReduceMax <keepdims=0> (x) y = Range(zero, n, one)",
        "n = ReduceMin(x) m = Squeeze(n, zeros) e = Sub(m, one) y = Slice(x, zeros, e)",
        "f = Flatten <axis=0> (x) n = ReduceMax <keepdims=0> (f, last) y, i = TopK(f, n)",
    ],
)
def test_an_output_whose_shape_follows_data(body):
    model = model_of(f"g (int64[M, N] x) => (int64[] y) {{ {body} }}", **CONSTANTS)
    program = sdfg.compile(sdfg.loads(sdfg.dumps(sdfg.from_onnx(model))))
    for shape in ((30, 2), (2, 25)):
        check(program, model, np.random.default_rng(0).integers(0, 4, shape))


RESIZES = [
    "y = Resize(x, , scales)",
    'y = Resize <mode="linear", coordinate_transformation_mode="pytorch_half_pixel"> (x, , scales)',
    's = Shape(x) t = Add(s, more) y = Resize <mode="cubic"> (x, , , t)',
    's = Shape(x) t = Add(s, more) y = Resize <mode="linear", coordinate_transformation_mode="align_corners"> (x,,, t)',
]


@pytest.mark.parametrize("body", RESIZES)
def test_one_graph_resizes_all_sizes(body):
    model = model_of(f"g (float[1, H, W] x) => (float[] y) {{ {body} }}", scales=np.float32([1, 2, 3]), more=[0, 2, -1])
    graph = sdfg.from_onnx(model)
    assert "onnx" not in operators_of(graph)
    for shape in ((1, 1, 3), (1, 4, 5)):
        check(sdfg.compile(graph), model, normal(*shape))


@pytest.mark.parametrize(
    "body",
    [
        'y = Resize <mode="linear", antialias=1, axes=[2]> (x, , , ones)',
        "y = Resize <axes=[0]> (x, , , huge)",
        "p = Concat <axis=0> (huge, huge) y = Pad(w, p, , last)",
        "y = ConvTranspose <strides=[2000000000]> (x, w)",
        "q = Cast <to=3> (w) y = DequantizeLinear <axis=2, block_size=2000000000> (q, w)",
    ],
)
def test_a_huge_result_takes_no_memory_at_import(body):
    model = model_of(
        f"g (float[1, 1, {2**31}] x) => (float[] y) {{ {body} }}", w=normal(1, 1, 1), huge=[2**31], **CONSTANTS
    )
    assert len(sdfg.dumps(sdfg.from_onnx(model))) < 100_000


def test_a_wide_filter_is_a_reduction():
    text = 'g (float[2, 60, 3] x) => (float[] y) { y = Resize <mode="cubic", antialias=1> (x, , , size) }'
    model = model_of(text, size=[2, 7, 3])
    check(sdfg.compile(sdfg.from_onnx(model)), model, normal(2, 60, 3))


@pytest.mark.parametrize(
    ("mode", "aligned", "padding"),
    [("nearest", 0, "reflection"), ("linear", 0, "border"), ("linear", 1, "reflection"), ("cubic", 1, "zeros")],
)
def test_points_are_sampled_in_and_around_an_image(mode, aligned, padding):
    node = f'GridSample <mode="{mode}", align_corners={aligned}, padding_mode="{padding}">'
    model = model_of(f"g (float[B, C, H, W] x, float[B, 3, K, 2] grid) => (float[] y) {{ y = {node} (x, grid) }}")
    check(sdfg.compile(sdfg.from_onnx(model)), model, normal(2, 2, 4, 5), normal(2, 3, 4, 2))


def test_boxes_are_chosen_for_each_image_and_class(target):
    text = "g (float[B, N, 4] b, float[B, C, N] s) => (int64[] y) { y = NonMaxSuppression(b, s, most, iou, least) }"
    model = model_of(text, most=[5], iou=np.float32([0.1]), least=np.float32([0.5]))
    check(sdfg.compile(sdfg.from_onnx(model), target), model, normal(2, 20, 4), normal(2, 3, 20))


@pytest.mark.parametrize(("operator", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_each_row_of_a_recurrence_stops_at_its_length(operator, gates):
    weights = {"w": normal(2, gates * 5, 3), "r": normal(2, gates * 5, 5), "b": normal(2, gates * 10)}
    text = f"""g (float[T, B, 3] x %s) => (float[] y, float[] h) {{
        y, h = {operator} <hidden_size = 5, direction = "bidirectional"> (x, w, r, b %s)
    }}"""
    x, lengths = normal(6, 3, 3), np.int32([6, 2, 4])
    y, h = sdfg.compile(sdfg.from_onnx(model_of(text % (", int32[B] n", ", n"), **weights)))(x, lengths)
    for row, length in enumerate(lengths):
        alone = ReferenceEvaluator(model_of(text % ("", ""), **weights)).run(None, {"x": x[:length, row : row + 1]})
        np.testing.assert_allclose(y[:length, :, row], alone[0][:, :, 0], atol=1e-5)
        np.testing.assert_allclose(h[:, row], alone[1][:, 0], atol=1e-5)
        assert not y[length:, :, row].any()


@pytest.mark.parametrize(
    "attributes",
    [
        "strides = [2, 3], pads = [1, 0, 0, 2], output_padding = [1, 2]",
        "strides = [2, 1], dilations = [2, 3]",
        'strides = [5, 2], auto_pad = "SAME_LOWER"',
    ],
)
def test_a_transposed_convolution_with_symbolic_sizes(attributes):
    text = f"g (float[B, 4, H, W] x) => (float[] y) {{ y = ConvTranspose <{attributes}> (x, w, b) }}"
    model = model_of(text, w=normal(4, 3, 5, 4), b=normal(3))
    check(sdfg.compile(sdfg.from_onnx(model)), model, normal(2, 4, 5, 6))
