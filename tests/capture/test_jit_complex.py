"""Complex numbers under `sdfg.jit`, against NumPy."""

import itertools
import textwrap

import numpy as np
import pytest
from jit_checks import agrees, complexes, floats

import sdfg

EXPRESSIONS = """
    z + w, z - x, 2 - z, -z, z * w, x * z, z / w, 1 / z, z / 3, x * 1j, x + (2 - 1j)
    z**2, z**-3, z**0, z**0.5, z**w, 2**z, np.square(z), np.reciprocal(z)
    abs(z), z.conj(), z.real, np.imag(z), np.angle(z), np.angle(x, deg=True), z == w, z != z, np.isfinite(z)
    np.exp(z), np.sqrt(z), np.log(z), np.sin(z), np.cos(z), np.exp(1j * x), np.sqrt(-x, dtype=complex)
    z.sum(), z.mean(axis=0), np.cumsum(z, 1), z.var(), z.std(axis=1), np.linalg.norm(z), np.trace(z), np.diff(z)
    z @ w.T, x.T @ z, z @ x[0], np.vdot(z, w), np.outer(z[0], w[1]), np.einsum("ij,kj->ik", z, w), z[0].dot(w[0])
    z[1], z[::-1, 1:], z[1, 2], z[[0, 2]], z.T.reshape(-1), z.ravel(), np.roll(z, 1), np.tril(z), z[x > 1], z.copy()
    np.concatenate([z, x]), np.stack([x, w], 1), np.where(x > 1, z, 0), np.array([z[0, 0], 1, 2j]), np.pad(z, 1)
    x.astype(np.complex64), z.astype("c8"), np.asarray(x, complex)
    np.zeros(3, complex), np.ones_like(z), np.full((2, 2), 1j), np.eye(2, dtype=complex), np.zeros_like(z, float)
    z * np.array([1j, 2, 3, 4]), z[0, 0].item(), np.iscomplexobj(z), z.dtype == complex, len(z), z.size, z.itemsize
    np.tan(z), np.sinh(z), np.cosh(z), np.tanh(z), np.log10(z), np.log1p(z), np.expm1(z), np.exp2(z), np.sign(z)
    np.arcsin(4 * z), np.arccos(4 * z), np.arctan(4 * z), np.arcsinh(4 * z), np.arccosh(4 * z), np.arctanh(4 * z)
    z.prod(), np.cumprod(z, 1), z.max(0), np.sort(z.round(1)), z < w, np.minimum(z, w), np.isclose(z, w, 2), z.any()
    np.split(z, 2, 1), np.append(z, 1), np.cov(z), np.einsum("ij,ij,ij", z, x, w), np.correlate(z[0], w[0, :2], "same")
"""


@pytest.mark.parametrize("text", textwrap.dedent(EXPRESSIONS).strip().splitlines())
@pytest.mark.parametrize(("real", "dtype"), [("f8", "c16"), ("f4", "c8")])
def test_expressions(text, real, dtype):
    function = sdfg.jit(eval(f"lambda z, w, x: ({text})", {"np": np}))
    agrees(function, complexes(3, 4, dtype=dtype), complexes(3, 4, dtype=dtype), floats(3, 4, dtype=real))


@pytest.mark.parametrize("function", [np.sqrt, np.exp, np.abs, np.reciprocal, lambda z: (1 - 2j) / z])
def test_the_ends_of_the_range(function):
    parts = [0.0, -0.0, 1.0, -2.0, 1e-300, 1e300, 709.9, np.inf, -np.inf]
    z = np.array(list(itertools.starmap(complex, itertools.product(parts, parts))))
    z = z[np.isfinite(z) & (z != 0)] if function is np.reciprocal else z
    with np.errstate(all="ignore"):
        expected = function(z)
    got = sdfg.jit(lambda z: function(z))(z)
    np.testing.assert_allclose(got.real, expected.real, rtol=1e-14)
    np.testing.assert_allclose(got.imag, expected.imag, rtol=1e-14)


def test_scalars_are_made_by_their_types():
    agrees(sdfg.jit(lambda x, z: (np.complex64(x[0]), complex(x[0], 2), complex(z[0], z[1]))), floats(2), complexes(2))


def test_arguments_are_written_in_place_in_any_layout():
    @sdfg.jit
    def turn(z, w):
        z *= w
        z[1:] = z[:-1]
        z.imag[0] = 5
        w.real = 0
        np.add(z.real, 1, out=w)
        return z[1:]

    for layout in (np.asarray, np.asfortranarray, lambda z: z[::-1, ::2], lambda z: z.astype(">c16")):
        z = layout(complexes(4, 6))
        assert np.shares_memory(agrees(turn, z, layout(complexes(4, 6))), z)


def test_one_function_takes_real_and_complex_arguments_of_any_size():
    function = sdfg.jit(lambda z, c: z * c)
    for z in (floats(3, 2), complexes(3), complexes(5), complexes(7), complexes(3, dtype="c8"), complexes()[...]):
        for c in (2.0, 1j, 3 - 1j, np.complex64(2j)):
            agrees(function, z, c)


def escape_times(points, limit):
    counts = np.zeros(len(points), np.int64)
    for i, c in enumerate(points):
        z = 0j
        while counts[i] < limit and abs(z) <= 2:
            z = z * z + c
            counts[i] += 1
    return counts


def fourier(x):
    result = np.empty(len(x), complex)
    for k in range(len(x)):
        total = 0
        for n in range(len(x)):
            total += x[n] * np.exp(-2j * np.pi * k * n / len(x))
        result[k] = total
    return result


def rotations(z, steps):
    other = np.zeros_like(z)
    for step in range(steps):
        other[:] = np.roll(z, 1) * (1j if step % 3 else 0.5)
        z, other = other, z
    return sum(z)


def powers(z, steps):
    for _ in range(steps):
        z = z * z / abs(z)
    return z


@pytest.mark.parametrize(
    ("function", "more"), [(escape_times, (30,)), (fourier, ()), (rotations, (5,)), (powers, (4,))]
)
def test_loops(function, more):
    jitted = sdfg.jit(function)
    for size in (9, 12):
        agrees(jitted, 3 * complexes(size), *more)


def test_pythons_own_numbers_keep_their_exceptions():
    quotient = sdfg.jit(lambda a, b: a / b)
    assert agrees(quotient, 1j, 2 + 0j) == 0.5j
    with pytest.raises(ZeroDivisionError):
        quotient(1j, 0j)


@pytest.mark.parametrize("function", [np.argmax, np.median, lambda z: z.sum(initial=1), sdfg.ops.relu])
def test_what_is_not_written_for_complex_numbers_is_refused(function):
    with pytest.raises(sdfg.UnsupportedError, match="complex"):
        sdfg.jit(lambda z: function(z))(complexes(3))


def test_a_real_array_does_not_take_a_complex_result():
    def add(x):
        x += 1j

    with pytest.raises(TypeError, match="cannot cast"):
        sdfg.jit(add)(floats(3))


def test_complex_arrays_stay_on_the_device():
    pytest.importorskip("pyopencl")

    @sdfg.jit
    def turn(z, x):
        z *= 1j
        return z[::-1] * x

    z, x = complexes(3, 4, dtype="c8"), floats(2, dtype="f4")
    on_device = sdfg.to_device(z)
    result = turn(on_device[:, ::2], sdfg.to_device(x))
    assert type(result) is type(on_device)
    np.testing.assert_allclose(np.asarray(result), turn.__wrapped__(z[:, ::2], x), rtol=1e-6, strict=True)
    np.testing.assert_array_equal(np.asarray(on_device), z)


def test_an_update_through_a_mask_moves_nothing():
    def step(z, c):
        inside = abs(z) < 0.4
        z[inside] = z[inside] ** 2 + c[inside]

    agrees(sdfg.jit(step), complexes(4, 5), complexes(4, 5))
    assert "Repeat" not in str(sdfg.jit(step).graph(complexes(4, 5), complexes(4, 5)))
