"""Arrays on the device, and the runtime behind calls on them."""

import dataclasses
import pickle
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from processes import run_python

import sdfg
from sdfg import ops
from sdfg.codegen.opencl.runtime import device, memory
from sdfg.codegen.opencl.runtime.device import current_device

X = np.arange(24, dtype=np.float32).reshape(4, 6)

double = sdfg.jit(lambda x: x * 2)
take = sdfg.jit(lambda x, index: x[index])


@sdfg.jit
def add_into(y, x):
    y += x


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x,
        lambda x: x[1],
        lambda x: x[1, 2],
        lambda x: x[::-1, 1::2],
        lambda x: x[None, ..., 2:2],
        lambda x: x.T[1:],
        lambda x: x[1:3].reshape(3, -1),
    ],
)
def test_views_are_numpys(view):
    found, expected = view(sdfg.to_device(X)), view(X)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_array_equal(np.asarray(found), expected)


@pytest.mark.parametrize(
    ("misuse", "error"),
    [
        (lambda x: x[4], IndexError),
        (lambda x: x[[0, 1]], IndexError),
        (lambda x: x.T.reshape(-1), ValueError),
        (lambda x: sdfg.to_device(np.ones(2, object)), TypeError),
        (lambda x: sdfg.device_zeros((2, -1)), ValueError),
        pytest.param(lambda x: sdfg.jit(lambda x: -x, target="cpu")(x), TypeError, marks=pytest.mark.cpu),
    ],
)
def test_misuse_is_refused(misuse, error):
    with pytest.raises(error):
        misuse(sdfg.to_device(X))


@pytest.mark.parametrize("code", ["x + 1", "2.0 * x", "x @ x", "-x", "x < 0", "x += 1", "x[0] = 1", "x.sum()"])
def test_computing_outside_a_jitted_function_says_what_to_do(code):
    with pytest.raises((TypeError, AttributeError), match=r"jitted function.*np\.asarray"):
        exec(code, {"x": sdfg.to_device(X)})


def test_other_arrays_compute_with_device_arrays():
    x = sdfg.to_device(X)
    np.testing.assert_array_equal([x + X, X + x, sdfg.jit(lambda y: x + y)(X)], [2 * X] * 3)
    assert np.sum(x) == X.sum()


@pytest.mark.parametrize("array", [X.T, X.astype(">f4"), np.zeros((0, 3), bool), np.int8(3), [1, 2]])
def test_any_array_makes_the_round_trip(array):
    np.testing.assert_array_equal(np.asarray(sdfg.to_device(array)), array)


def test_functions_run_where_their_arguments_live():
    for _ in range(2):
        assert type(double(X)) is np.ndarray
        result = ops.add(double(sdfg.to_device(X)), X)
        assert type(result) is sdfg.DeviceArray
        np.testing.assert_array_equal(np.asarray(result.wait()), 3 * X)


def test_views_are_written_in_place_even_if_they_overlap():
    expected, found = X.ravel().copy(), sdfg.to_device(X.ravel())
    for target, source in (
        (slice(1, 5), slice(9, 13)),
        (slice(1, 5), slice(0, 4)),
        (slice(8, 12), slice(None, None, 6)),
    ):
        expected[target] += expected[source]
        add_into(found[target], found[source])
    np.testing.assert_array_equal(np.asarray(found), expected)


def test_a_returned_view_shares_its_arguments_memory():
    zeros = sdfg.device_zeros((4, 6), "float32")
    add_into(sdfg.jit(lambda x: x[2])(zeros), X[0])
    np.testing.assert_array_equal(np.asarray(zeros), np.outer([0, 0, 1, 0], X[0]))


def test_the_bits_do_not_depend_on_alignment():
    values = np.random.default_rng(0).standard_normal(4096).astype(np.float32)
    total = sdfg.jit(lambda x: x.sum())
    shifted = sdfg.to_device(np.concatenate([values[:1], values]))[1:]
    assert float(total(sdfg.to_device(values))) == float(total(shifted))


def test_an_integer_may_change_between_calls():
    rows, x = sdfg.jit(lambda x, count: x[:count] + 1, dynamic=True), sdfg.to_device(X)
    for count in (2, 3, 0, 2, 9):
        np.testing.assert_array_equal(np.asarray(rows(x, count)), X[:count] + 1)


def test_a_failure_is_raised_by_all_that_depends_on_it_and_nothing_else():
    x = sdfg.to_device(X)
    bad, good = (take(x, sdfg.to_device(np.array([0, 1, 2, last]))) for last in (4, 3))
    later = double(bad)
    add_into(x, bad)
    np.testing.assert_array_equal(np.asarray(good), X)
    with pytest.raises(IndexError, match="out of bounds"):
        x.wait()
    x.wait()  # an argument can be used again
    for result in (bad, later, bad):
        with pytest.raises(IndexError, match="out of bounds"):
            np.asarray(result)


def test_a_failure_outlasts_the_table_of_outcomes():
    x, index = sdfg.to_device(X), sdfg.to_device(np.arange(4))
    result = take(x, sdfg.to_device(np.arange(1, 5)))
    for _ in range(memory.UNSETTLED + 1):
        result = take(result, index)
    np.testing.assert_array_equal(np.asarray(take(x, index)), X)
    with pytest.raises(IndexError):
        result.wait()


def test_running_out_of_memory_leaves_the_process_usable():
    with pytest.raises(MemoryError, match="no room"):
        sdfg.device_zeros(1 << 45)
    with pytest.raises(MemoryError):
        sdfg.jit(lambda x: x[:, None] + x)(sdfg.device_zeros(1 << 21, "float32"))
    np.testing.assert_array_equal(np.asarray(double(sdfg.to_device(X))), 2 * X)


def test_calls_from_many_threads():
    with ThreadPoolExecutor(8) as threads:
        results = list(threads.map(lambda n: np.asarray(double(sdfg.to_device(X + n))), range(64)))
    np.testing.assert_array_equal(results, [2 * (X + n) for n in range(64)])


def test_submit_profile_and_source():
    x = sdfg.to_device(X)
    np.testing.assert_array_equal(np.asarray(double.submit(x).result()), 2 * X)
    assert [kernel.seconds > 0 for kernel in double.profile(x)] == [True]
    assert "kernel __attribute__" in double.source(x)


def test_a_constant_is_uploaded_once(monkeypatch):
    table = sdfg.constant(X)
    shift = sdfg.jit(lambda x: x + table)
    x = sdfg.to_device(X)
    np.testing.assert_array_equal(np.asarray(shift(x)), 2 * X)
    monkeypatch.delattr("sdfg.codegen.opencl.runtime.launcher.upload")
    np.testing.assert_array_equal(np.asarray(shift(x[0])), X[0] + X)


def test_a_device_without_float64_refuses_it(monkeypatch):
    device = current_device()
    monkeypatch.setattr(device, "gpu", dataclasses.replace(device.gpu, float64=False))
    halve = sdfg.jit(lambda x: x / 2, target="opencl")
    np.testing.assert_array_equal(halve(X), X / 2)
    with pytest.raises(sdfg.UnsupportedError, match="float64"):
        halve(X.astype(np.float64))


def test_use_after_fork_is_an_error():
    code = """
        import os, numpy as np, sdfg
        x = sdfg.to_device(np.ones(3))
        if os.fork() == 0:
            for use in (x.wait, lambda: np.asarray(x), lambda: sdfg.ops.relu(x), lambda: sdfg.device_zeros(2)):
                try:
                    use()
                except sdfg.Error as error:
                    print("spawn" in str(error), end=" ", flush=True)
            os._exit(0)
        os.wait()
        print(np.asarray(x).sum())
    """
    assert run_python(code) == "True True True True 3.0"


@pytest.mark.parametrize(
    "removal", ["sys.modules['pyopencl'] = None", "import pyopencl; pyopencl.get_platforms = list"]
)
def test_without_opencl_the_error_says_what_to_install(removal):
    code = f"""
        import os, sys, numpy as np, sdfg
        os.environ.pop("PYOPENCL_CTX", None)
        {removal}
        try:
            sdfg.to_device(np.ones(3))
        except sdfg.UnsupportedError as error:
            print("sdfg[opencl]" in str(error), sdfg.ops.relu(np.ones(1)))
    """
    assert run_python(code) == "True [1.]"


def test_a_driver_that_cannot_compile_for_this_cpu_is_passed_over_or_named(monkeypatch):
    class Program:
        def __init__(self, context, source):
            self.name = context[0].name

        def build(self):
            if self.name == "too old":
                raise device.cl.RuntimeError("unknown target CPU")

    def install(*names):
        traits = {"type": device.cl.device_type.CPU, "host_unified_memory": True, "max_compute_units": 2}
        found = [SimpleNamespace(name=name, **traits) for name in names]
        monkeypatch.setattr(device.cl, "get_platforms", lambda: [SimpleNamespace(get_devices=lambda: found)])

    monkeypatch.delenv("PYOPENCL_CTX", raising=False)
    monkeypatch.setattr(device.cl, "Context", list)
    monkeypatch.setattr(device.cl, "Program", Program)
    install("too old", "newer")
    assert device._choose().name == "newer"
    install("too old")
    with pytest.raises(sdfg.UnsupportedError, match=r"(?s)pocl-opencl-icd.*'too old'.*unknown target CPU"):
        device._choose()


def test_they_compare_and_format_by_value():
    x = sdfg.to_device(np.array([0.0, 1.5]))
    assert x[0] == 0
    assert (x == sdfg.to_device(np.array([0.0, 2.0]))).tolist() == [True, False]
    assert (x != 0).tolist() == [False, True]
    assert f"{x[1]:.2f}" == "1.50"


def test_they_pickle_and_so_do_functions_that_capture_them():
    weights = sdfg.to_device(np.arange(6.0))[::-2]
    scale = pickle.loads(pickle.dumps(sdfg.jit(lambda x: x * weights)))
    result = scale(np.full(3, 2.0))
    assert isinstance(result, sdfg.DeviceArray)
    assert np.asarray(result).tolist() == [10, 6, 2]
