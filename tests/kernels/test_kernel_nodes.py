"""A kernel as a library node: in graphs, in files, in operators, and among its neighbours."""

import json
from importlib.resources import files

import jsonschema
import numpy as np
import pytest
from kernel_targets import numbers
from numpy.testing import assert_array_equal
from processes import run_python

import sdfg
from examples import kernels
from sdfg import library


@sdfg.kernel(name="clamp at ten")
def clamped(t, x, out):
    t.write(out, min(t.read(x), 10))


@sdfg.kernel(outputs=sdfg.Array("int32", (1,)), local_threads=4)
def everything(t, x, out):
    flag = t.local_array(out, volatile=True)
    t.atomic_compare_exchange(flag, (), 0, x[t.column])
    t.barrier("global")
    t.print("flag", flag)
    t.atomic_max(out, 0, flag[()])


GRAPHS = {
    "map": lambda: clamped.graph(numbers(9)),
    "transpose": lambda: kernels.transpose.graph(numbers(40, 50)),
    "everything": lambda: everything.graph(numbers(4, dtype="int32")),
}


@pytest.mark.parametrize("name", GRAPHS)
@pytest.mark.parametrize("form", [lambda graph: graph, sdfg.expand, sdfg.optimize])
def test_every_form_saves_and_loads(name, form):
    graph = form(GRAPHS[name]())
    text = sdfg.dumps(graph)
    assert sdfg.loads(text) == graph
    assert sdfg.dumps(sdfg.loads(text)) == text
    jsonschema.validate(json.loads(text), json.loads(files("sdfg.serializers").joinpath("schema.json").read_text()))


def test_a_file_runs_without_the_source(tmp_path):
    sdfg.save(GRAPHS["transpose"](), tmp_path / "graph.json", sources=False)
    code = f"""
        import numpy as np, sdfg
        x = np.arange(2000, dtype="f").reshape(40, 50)
        program = sdfg.compile(sdfg.load({str(tmp_path / "graph.json")!r}))
        print((program(x) == x.T).all(), program.profile(x)[0].operations[0])
    """
    assert run_python(code) == "True transpose"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"combine": "max"', '"combine": "compare_exchange"', "expects 2 operands"),
        ('"extent": 4', '"extent": 0', "positive integers"),
        ('"texts": ["flag ", ""]', '"texts": []', "needs 2 texts"),
        ('"parameters": ["x"]', '"parameters": ["x", "y"]', "connector 'y'"),
        ('"sizes": []', '"sizes": [1]', "a size for each symbol"),
    ],
)
def test_an_edited_file_is_refused(old, new, message):
    text = json.dumps(json.loads(sdfg.dumps(GRAPHS["everything"]())))
    assert old in text
    with pytest.raises(sdfg.GraphError, match=message):
        sdfg.loads(text.replace(old, new))


def test_the_printed_form():
    text = str(GRAPHS["everything"]())
    for part in ("with threads local_column in 0:4", "volatile shared local", "global barrier", "= atomic_max("):
        assert part in text


def test_it_fuses_with_its_neighbours_and_keeps_its_name(target):
    jitted, x = sdfg.jit(lambda x: clamped(x - 5) * 3, target=target), numbers(30, 40)
    assert_array_equal(jitted(x), np.minimum(x - 5, 10) * 3)
    (only,) = jitted.profile(x)
    assert "clamp at ten" in only.operations


def test_outputs_that_are_not_zeroed_cost_no_pass():
    assert [kernel.operations[0] for kernel in kernels.transpose.profile(numbers(40, 50))] == ["transpose"]


def test_in_a_loop_of_a_jitted_function(target):
    @sdfg.kernel(local_threads=4)
    def step(t, x, number, out):
        tile = t.local_array(x, 4)
        tile[t.local_column] = x[t.column]
        t.barrier()
        out[t.column] = tile[t.local_column - 1] + number

    @sdfg.jit(target=target)
    def steps(x, count):
        for number in range(count):
            x = step(x, number)
        return x

    x = numbers(3, 4)
    assert_array_equal(steps(x.ravel(), 7), np.roll(x, 7, 1).ravel() + 21)


def test_in_a_builder_and_as_an_operator(target):
    turned = sdfg.operator("turned")(lambda x: kernels.transpose(x + 1))
    builder = sdfg.Builder()
    x = builder.input("x", "float32", sdfg.symbols("M N"))
    builder.output("y", kernels.transpose(2 * x) + turned(x))
    program = sdfg.compile(sdfg.loads(sdfg.dumps(builder.finish())), target)
    for shape in [(70, 90), (1, 5), (0, 3)]:
        assert_array_equal(program(numbers(*shape)), 3 * numbers(*shape).T + 1)


def test_node_by_node():
    size = sdfg.symbols("N")
    builder = sdfg.Builder()
    builder.add_container("image", sdfg.Array("float32", (size, size)), "argument")
    builder.add_container("weights", sdfg.Array("float32", (3, 3)), "constant", numbers(3, 3))
    builder.add_container("y", sdfg.Array("float32", (size, size)), "result")
    block = builder.add_block()
    node = builder.add_library_node(block, library.node("image_filter"))
    for name in ("image", "weights"):
        builder.add_memlet(block, builder.add_access(block, name), node[name])
    builder.add_memlet(block, node["Y"], builder.add_access(block, "y"))
    image = numbers(50, 50)
    found = sdfg.compile(sdfg.loads(sdfg.dumps(builder.finish())))(image)
    assert_array_equal(found, kernels.filtered(image, numbers(3, 3)))


def test_it_runs_where_its_arguments_live():
    x = sdfg.to_device(numbers(40, 50))
    result = kernels.transpose(x)
    assert isinstance(result, sdfg.DeviceArray)
    assert_array_equal(np.asarray(result), np.asarray(x).T)
    assert "barrier(CLK_LOCAL_MEM_FENCE)" in kernels.transpose.source(x)
