"""Arguments in any layout, and arguments that overlap."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from call_graphs import add_into, double, traced

import sdfg
from sdfg.passes.expand import expand

pytestmark = pytest.mark.usefixtures("target")

MATRIX = ("float32", ("M", "N"))
VECTOR = ("float32", ("N",))


def numbers(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def unaligned(array):
    result = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    result[...] = array
    return result


def field(array):
    records = np.zeros(array.shape, [("flag", "u1"), ("value", array.dtype)])
    records["value"] = array
    return records["value"]


LAYOUTS = {
    "dense": lambda: numbers(5, 19),
    "fortran": lambda: numbers(19, 5).T,
    "reversed": lambda: numbers(5, 19)[::-1, ::-1],
    "sliced": lambda: numbers(10, 60)[::2, 1:58:3],
    "rows": lambda: numbers(5, 30)[:, :19],
    "unaligned": lambda: unaligned(numbers(5, 19)),
    "swapped": lambda: numbers(19, 5).astype(">f4").T,
    "field": lambda: field(numbers(5, 19)),
}


@pytest.fixture
def subtract():
    return sdfg.compile(add_into(op="sub"))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_is_read_and_written(subtract, layout):
    for _ in range(2):
        a, b, y = LAYOUTS[layout](), np.broadcast_to(numbers(19), (5, 19)), LAYOUTS[layout]()
        subtract(a, b, y)
        np.testing.assert_array_equal(y, a - b)


def test_a_partial_write_leaves_the_rest_of_a_strided_argument():
    program = sdfg.compile(traced(lambda x: x.__setitem__(0, -1.0), x=MATRIX))
    whole, expected = numbers(4, 6), numbers(4, 6)
    program(whole[::-1, ::2])
    expected[::-1, ::2][0] = -1
    np.testing.assert_array_equal(whole, expected)


def test_declared_strides_are_solved_and_checked():
    S, T = sdfg.symbols("S T")
    program = sdfg.compile(traced(lambda x: x + x, x=(*MATRIX, (-S, T))))
    for x in (numbers(3, 4)[::-1], numbers(3, 8)[::-1, ::2], numbers(1, 4), numbers(0, 4)) * 2:
        np.testing.assert_array_equal(program(x), x + x)
    with pytest.raises(ValueError, match="S not negative"):
        program(numbers(3, 4))
    with pytest.raises(ValueError, match=r"must have the strides \[1, M\]"):
        sdfg.compile(traced(lambda x: x + x, x=(*MATRIX, (1, "M"))))(numbers(3, 4))


def test_an_argument_that_overlaps_itself_is_not_written(subtract):
    y = np.lib.stride_tricks.as_strided(numbers(9), (3, 3), (4, 4))
    with pytest.raises(sdfg.UnsupportedError, match="overlap each other"):
        subtract(numbers(3, 3), numbers(3, 3), y)


PARTS = [np.s_[:20], np.s_[1:21], np.s_[20:40], np.s_[19::-1], np.s_[:40:2], np.s_[1:40:2]]


@pytest.mark.parametrize("form", [lambda graph: graph, expand], ids=["nodes", "maps"])
def test_overlapping_arguments_give_numpys_answer(form):
    program = sdfg.compile(form(add_into(sdfg.Array(*VECTOR), op="sub")))
    other = numbers(20) ** 2
    for _, source, target in itertools.product(range(2), PARTS, PARTS[:2] + PARTS[4:5]):
        memory, expected = numbers(40), numbers(40)
        program(memory[source], other, memory[target])
        np.subtract(expected[source], other, out=expected[target])
        np.testing.assert_array_equal(memory, expected)


@pytest.mark.parametrize("convert", [np.asarray, unaligned, lambda array: array.astype(">f4")])
def test_later_statements_see_writes_through_another_argument(convert):
    def steps(a, b):
        before = b * 1
        a += 10
        return before + b

    program = sdfg.compile(traced(steps, a=VECTOR, b=VECTOR))
    for first, second in [(PARTS[0], PARTS[0]), (PARTS[1], PARTS[0]), (PARTS[0], PARTS[3])]:
        memory, expected = convert(numbers(40)), numbers(40)
        np.testing.assert_array_equal(program(memory[first], memory[second]), steps(expected[first], expected[second]))
        np.testing.assert_array_equal(memory, expected)


def test_a_sequential_loop_sees_its_own_writes():
    builder = sdfg.Builder("recurrence")
    a, b = builder.input("a", *VECTOR), builder.input("b", *VECTOR)
    with builder.loop(i="N") as i:
        a[i] = b[i] + 1
    memory = np.zeros(6, np.float32)
    sdfg.compile(builder.finish())(memory[1:], memory[:-1])
    assert memory.tolist() == [0, 1, 2, 3, 4, 5]


def test_a_matmul_into_its_own_operand():
    square = ("float32", ("N", "N"))
    graph = traced(lambda a, y: y.__setitem__(..., a @ a), a=square, y=square)
    for form in (graph, expand(graph)):
        a = numbers(5, 5)
        sdfg.compile(form)(a, a.T)
        np.testing.assert_array_equal(a.T, numbers(5, 5) @ numbers(5, 5))


def test_overlapping_pointers_keep_their_own_lengths():
    program, memory = sdfg.compile(add_into(sdfg.Pointer("float32"))), numbers(8)
    program(memory[:6], memory[:6], memory[1:7], M=2, N=3)
    assert memory.tolist() == [0, 0, 2, 4, 6, 8, 10, 7]
    with pytest.raises(ValueError, match="'y' is too short"):
        program(memory, memory, memory[1:6], M=2, N=3)


def test_overlap_between_dtypes():
    program = sdfg.compile(traced(lambda a, b: a.__setitem__(..., b), a=VECTOR, b=("int32", ("N",))))
    records = np.array([(0, 5), (0, 6)], [("a", "f4"), ("b", "i4")])
    program(records["a"], records["b"])
    assert records.tolist() == [(5, 5), (6, 6)]
    with pytest.raises(sdfg.UnsupportedError, match="'a' and 'b' overlap"):
        program(records["a"], records["a"].view(np.int32))


class Foreign:
    """A tensor of another library."""

    def __init__(self, array, device=1):
        self.array, self.device = array, device

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.device, 0


def test_dlpack_tensors_are_used_in_place(subtract):
    y = numbers(2, 3)
    subtract(Foreign(numbers(3, 2).T), numbers(2, 3), Foreign(y))
    np.testing.assert_array_equal(y, numbers(3, 2).T - numbers(2, 3))
    with pytest.raises(TypeError, match="not in the CPU's memory"):
        subtract(Foreign(y, device=2), y, y)


class Proxy:
    """It passes for what it holds, even with `isinstance`."""

    def __init__(self, held):
        self.held = held

    __class__ = property(lambda self: type(self.held))

    def __getattr__(self, name):
        return getattr(self.held, name)

    def __float__(self):
        return float(self.held)


def test_proxies_are_not_read_as_what_they_stand_for(subtract):
    scale = sdfg.compile(traced(lambda x, s: x * s, x=("float64", (2,)), s=("float64", ())))
    for _ in range(2):  # the second call is native
        y = numbers(2, 3)
        subtract(Proxy(numbers(2, 3) + 1), numbers(2, 3), Proxy(y))
        assert (y == 1).all()
        assert scale(np.ones(2), Proxy(2.5)).tolist() == [2.5, 2.5]


def test_an_object_that_forwards_to_an_array_keeps_its_own_attributes():
    class Weight:
        scale, array = 2, numbers(3)

        def __getattr__(self, name):
            return getattr(self.array, name)

    assert sdfg.jit(lambda weight: weight.array * weight.scale)(Weight()).tolist() == [0, 2, 4]


def test_pinned_memory_is_the_cpus(subtract):
    y = numbers(2, 3)
    subtract(Foreign(numbers(2, 3), device=3), numbers(2, 3), y)
    assert not y.any()


def test_a_tensor_that_is_exported_as_a_copy_is_only_read(subtract):
    class Copying(Foreign):
        def __dlpack__(self, **options):
            return self.array.__dlpack__(**options | {"copy": True})

    y = numbers(2, 3)
    subtract(Copying(numbers(2, 3)), numbers(2, 3), y)
    assert not y.any()
    with pytest.raises(ValueError, match="read-only"):
        subtract(y, y, Copying(numbers(2, 3)))


def test_pytorch_tensors():
    torch = pytest.importorskip("torch")
    result = sdfg.compile(double("bfloat16"))(torch.tensor([1.5, -3], dtype=torch.bfloat16))
    assert (result.dtype, result.tolist()) == (ml_dtypes.bfloat16, [3, -6])
    with pytest.raises(TypeError, match="requires gradients"):
        sdfg.compile(double())(torch.ones(2, requires_grad=True))
