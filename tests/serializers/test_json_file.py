import dataclasses
import functools
import json
import os
import random
from importlib import resources
from pathlib import Path

import jsonschema
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sample_graphs import SAMPLES, M, declare, library_node

import sdfg
from sdfg import library
from sdfg.ir import index as algebra
from sdfg.ir import nodes
from sdfg.ir.expr import Constant, read
from sdfg.ir.types import BOOL, DTYPES
from sdfg.serializers import codecs, json_file, layout, values

SCHEMA = json.loads(resources.files("sdfg.serializers").joinpath("schema.json").read_text())
VALIDATOR = jsonschema.Draft202012Validator(SCHEMA)
VERSION_1 = Path(__file__).parent / "version1"  # never written again: these files must stay readable

PROPERTY = settings(derandomize=True, deadline=None, max_examples=150)


@functools.cache
def text_of(name):
    return sdfg.dumps(SAMPLES[name].graph())


def round_trip(graph):
    text = sdfg.dumps(graph)
    VALIDATOR.validate(json.loads(text))
    loaded = sdfg.loads(text)
    assert loaded == graph
    assert sdfg.dumps(loaded) == text
    return loaded


def test_the_published_schema_is_current():
    jsonschema.Draft202012Validator.check_schema(SCHEMA)
    assert layout.schema() == SCHEMA, "run: python -m sdfg.serializers > serializers/schema.json"


def test_every_field_of_every_statement_is_saved():
    classes = {cls for cls in vars(nodes).values() if isinstance(cls, type) and issubclass(cls, nodes.Statement)}
    saved = dict(layout.STATEMENTS.values())
    for cls in classes - {nodes.Statement, nodes.Compound, nodes.Loop}:
        derived = {"results"} if cls is nodes.Let else set()  # noted anew from the containers
        assert {field.name for field in dataclasses.fields(cls)} - derived <= saved[cls].schema["properties"].keys()


@pytest.mark.parametrize("form", ["built", "expand", "optimize"])
@pytest.mark.parametrize("name", SAMPLES)
def test_graphs_round_trip_with_their_lines(name, form):
    graph = SAMPLES[name].graph()
    graph = graph if form == "built" else getattr(sdfg, form)(graph)
    assert [node.source for node in nodes.walk(round_trip(graph).body)] == [n.source for n in nodes.walk(graph.body)]


def test_the_same_graph_gives_the_same_bytes():
    assert sdfg.dumps(SAMPLES["collatz"].graph()) == text_of("collatz")
    assert "sample_graphs" not in sdfg.dumps(SAMPLES["collatz"].graph(), sources=False)


@pytest.mark.parametrize("path", sorted(VERSION_1.glob("*.json")), ids=lambda path: path.stem)
def test_version_1_stays_readable(path):
    sample = SAMPLES[path.stem]
    ours, theirs = sample.arguments(), sample.arguments()
    VALIDATOR.validate(json.loads(path.read_text()))
    result, expected = sdfg.compile(sdfg.load(path), optimize=False)(**ours), sample.reference(**theirs)
    for name, value in ours.items():
        np.testing.assert_allclose(value, theirs[name], rtol=1e-5, atol=1e-5)
    assert result is expected is None or np.allclose(result, expected, atol=1e-5)


INDICES = st.recursive(
    st.integers(-9, 9) | st.sampled_from(["i", "N", "7", "p\0length"]).map(algebra.symbol),
    lambda inner: st.builds(
        lambda function, left, right: function(left, right),
        st.sampled_from([lambda a, b: a + b, lambda a, b: a * b, *algebra.FUNCTIONS.values()]),
        inner,
        inner,
    ),
    max_leaves=10,
)


@PROPERTY
@given(INDICES)
def test_indices_round_trip(index):
    assert values.INDEX.read(values.INDEX.write(index, codecs.Context()), codecs.Context()) == index


@PROPERTY
@given(st.sampled_from(list(DTYPES.values())), st.binary(min_size=8, max_size=8))
def test_numbers_keep_their_bits(dtype, bits):
    number = Constant(dtype, int.from_bytes(bits) % (2 if dtype == BOOL else 256**dtype.itemsize))
    assert values.read_number(dtype, json.loads(json.dumps(values.write_number(number), allow_nan=False))) is number


@sdfg.register
class Labelled(sdfg.Operator):
    name = "test_json_file.labelled"
    label: tuple

    def compute(self, x):
        return -x


def test_attributes_keep_their_types():
    label = (None, True, 1, 1.0, -0.0, float("nan"), -float("inf"), "M", M + 1, np.dtype("int8"), ((), (2**70,)))
    builder = sdfg.Builder()
    declare("argument", builder, x=M)
    library_node(builder, library.node(Labelled.name, label=label), x="x", Y="x")
    assert repr(round_trip(builder.finish()).body[0].body[0].operator.label[:8]) == repr(label[:8])


def test_a_deep_shared_expression_stays_flat():
    builder = sdfg.Builder()
    x = builder.add_container("x", sdfg.Scalar("float32"), "argument").at()
    builder.emit(sdfg.Tasklet(x, functools.reduce(lambda value, _: value * value, range(3000), read(x))))
    graph = builder.finish()
    assert sdfg.loads(sdfg.dumps(graph)) == graph


def test_a_large_constant_is_binary():
    builder = sdfg.Builder()
    array = np.random.default_rng(0).random(100_000)
    builder.output("y", sdfg.constant(array))
    graph = round_trip(builder.finish())
    assert len(sdfg.dumps(graph)) < 1.4 * array.nbytes


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: json.dumps(json.loads(text), indent="\t", sort_keys=True, ensure_ascii=False).encode(),
    ],
)
def test_the_spelling_of_a_file_does_not_matter(tmp_path, rewrite):
    for name in ("odd_names", "collatz"):
        (tmp_path / "graph.json").write_bytes(rewrite(text_of(name)))
        assert sdfg.dumps(sdfg.load(tmp_path / "graph.json")) == text_of(name)
    assert sdfg.loads("\ufeff" + text_of("add")) == SAMPLES["add"].graph()


def test_a_truncated_file_says_where(tmp_path):
    text = text_of("add").rstrip()
    for length in range(0, len(text), 7):
        with pytest.raises(sdfg.GraphError, match=r"line \d+, column \d+.*truncated"):
            sdfg.loads(text[:length])
    with pytest.raises(sdfg.GraphError, match=r"not valid JSON \([^)]*\)\.$"):
        sdfg.loads(text[:-1] + ",}")
    (tmp_path / "cut.json").write_text(text[:100])
    with pytest.raises(sdfg.GraphError, match=r"cut\.json: line"):
        sdfg.load(tmp_path / "cut.json")


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("add", '"version": 1', '"version": 2, "novel": 1', r"\$\.version: the version 2 is newer"),
        ("add", '"format": "sdfg"', '"format": "onnx"', "not a saved graph"),
        (
            "add",
            '"library_node"',
            '"teleport"',
            r'\$\.body\[0\]\.body\[0\]\.kind: unknown kind of statement "teleport"',
        ),
        ("add", "sdfg.Elementwise", "os.system", r"\$\.body\[0\]\.body\[0\]: the operator 'os.system' is not regis"),
        ("add", '"float32"', '"float128"', r"\$\.containers\[0\]\.type\.dtype: expected one of"),
        ("add", '"connector": "B"', '"connector": "A"', r"\$\.body\[0\]\.body\[0\]: .*'B'(?s:.*)sample_graphs\.py"),
        ("add", '"symbols": ["M", "N"]', '"symbols": ["M"]', "'N' is used, but undeclared"),
        ("add", '"role"', '"rule"', 'unknown key "rule"'),
        ("add", '"name": "add"', '"name": "add", "name": "sub"', 'the key "name" twice'),
        ("add", '"version": 1', '"version": NaN', "NaN is not a JSON number"),
        ("row_squares", '"operands": [0, 0]', '"operands": [0, 1]', r"operands\[1\]: .* an earlier step"),
        ("row_squares", '"extent": "M"', '"extent": ["**", 9, 9]', r"extent: expected an integer"),
        ("strided_product", '"data": "', '"data": "AAAA', r"containers\[1\]\.data: expected 20 bytes"),
        ("strided_product", '"shape": [5]', '"shape": [5, 1000000000000]', "expected 20000000000000 bytes"),
    ],
)
def test_a_fault_says_what_and_where(name, old, new, message):
    assert old in text_of(name)
    with pytest.raises(sdfg.GraphError, match=message):
        sdfg.loads(text_of(name).replace(old, new, 1))


def nested(depth):
    body = ()
    for level in range(depth):
        body = (sdfg.For(f"i{level}", 0, 2, 1, body),)
    return sdfg.Graph("nested", (), body)


def test_nesting_is_limited_both_ways():
    text = sdfg.dumps(nested(codecs.MAX_NESTING))
    assert sdfg.loads(text) == nested(codecs.MAX_NESTING)
    with pytest.raises(sdfg.GraphError, match="at most 64 deep"):
        sdfg.dumps(nested(codecs.MAX_NESTING + 1))
    for deeper in (text.replace('"body": []', '"body": [{"kind": "break"}]'), "[" * 1_000_000):
        with pytest.raises(sdfg.GraphError, match="at most 64 deep"):
            sdfg.loads(deeper)


def test_a_product_that_would_explode_is_refused():
    sums = json.dumps([["+", f"s{number}", 1] for number in range(60)])
    for shape in (sums, f'[["*", {sums[1:]}]'):
        with pytest.raises(sdfg.GraphError, match="at most 4096 terms"):
            sdfg.loads(text_of("row_squares").replace('"shape": ["M", "N"]', f'"shape": {shape}', 1))


def test_size_is_limited_both_ways(tmp_path, monkeypatch):
    graph, path = SAMPLES["add"].graph(), tmp_path / "graph.json"
    sdfg.save(graph, path)
    monkeypatch.setattr(json_file, "MAX_BYTES", 100)
    for attempt in (lambda: sdfg.load(path), lambda: sdfg.dumps(graph)):
        with pytest.raises(sdfg.GraphError, match="at most 100 bytes"):
            attempt()


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "graph.json"
    sdfg.save(SAMPLES["add"].graph(), path)

    def disk_full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match=r"No space.*graph\.json"):
        sdfg.save(SAMPLES["dense"].graph(), path)
    assert (path.read_text(), list(tmp_path.iterdir())) == (text_of("add"), [path])


def test_saving_keeps_a_files_links_and_permissions(tmp_path):
    path, link = tmp_path / "graph.json", tmp_path / "link.json"
    path.touch(0o600)
    link.symlink_to(path)
    sdfg.save(SAMPLES["add"].graph(), link)
    assert (path.read_text(), path.stat().st_mode & 0o777) == (text_of("add"), 0o600)


def slots(data):
    for key in list(data) if isinstance(data, dict) else range(len(data)):
        yield data, key
        if isinstance(data[key], dict | list):
            yield from slots(data[key])


ODD_VALUES = (None, True, -1, 0, 1, 2**64, 1.5, "", "\0", "N", "i", "bool", [], {}, [[]], {"step": 0}, {"length": "a"})


def mutated(text, generator):
    data = json.loads(text)
    places = list(slots(data))
    (parent, key), (other, other_key) = generator.choice(places), generator.choice(places)
    alike = [holder[name] for holder, name in places if name == key]
    value = generator.choice([..., generator.choice(ODD_VALUES), other[other_key], generator.choice(alike)])
    if value is ...:
        del parent[key]
    else:
        parent[key] = json.loads(json.dumps(value))
    return json.dumps(data)


@pytest.mark.parametrize("name", SAMPLES)
def test_a_damaged_file_loads_or_raises_graph_error(name):
    generator, refused = random.Random(name), 0
    for _ in range(60):
        try:
            graph = sdfg.loads(mutated(text_of(name), generator))
        except sdfg.GraphError:
            refused += 1
        else:
            assert sdfg.loads(sdfg.dumps(graph)) == graph
    assert refused > 10


def test_saving_to_a_pipe_does_not_replace_it(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    graph = sdfg.Builder("empty").finish()
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        sdfg.save(graph, pipe)
        assert sdfg.loads(reader.read()) == graph


def test_loading_an_onnx_model_names_the_function_for_it(tmp_path):
    (tmp_path / "m.onnx").write_bytes(b"\x08\x0a\x3a\xff\x01")
    with pytest.raises(sdfg.GraphError, match=r"use sdfg\.from_onnx"):
        sdfg.load(tmp_path / "m.onnx")
