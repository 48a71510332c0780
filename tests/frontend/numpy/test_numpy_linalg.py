"""np.linalg and np.fft, against NumPy."""

import numpy as np
import pytest
from jit_checks import agrees, complexes, floats, function_of, raises_alike, rows

import sdfg

ARRAYS = {
    "a": floats(5, 5) - 1,
    "big": floats(70, 70) - 1,
    "stack": floats(2, 3, 3, dtype="f4") + np.eye(3, dtype="f4"),
    "z": complexes(4, 4),
    "tall": floats(6, 3),
    "v": floats(6),
    "flat": np.outer([1.0, 2, 3], [1, 2, 4]),
    "signal": complexes(2, 131),
}


@pytest.mark.parametrize(
    "text",
    rows("""
    la.solve(a, v[:5]), la.det(a), la.cholesky(a @ a.T), la.matrix_power(a, 5), la.multi_dot([a, a, a[0]])
    la.inv(stack), la.slogdet(stack), la.det(flat), la.det(a[:0, :0])
    la.solve(big, big[:, :2] + 1), la.cholesky(big @ big.T + np.eye(70), upper=True)
    la.solve(z, tall[:4]), la.cholesky(z @ z.T.conj())
    la.qr(tall), la.qr(tall.T, "r"), la.qr(np.triu(flat), "complete")
    signal @ signal[0], signal[1, :2] @ signal, np.dot(signal.T, z[0, ::2]), signal[:, ::2] @ signal[0, ::2]
    np.einsum("ij,jk,kl,l", a[:4, :4], a[:4], a[:, :4], z[0]), np.einsum("ii", z), np.einsum(z, [0, 1], z, [1, 0])
    np.einsum("ij,kl,jk->li", z, z, z), np.einsum("ij->ji", z), np.einsum("ii,...i", z, z[:, :1])
    la.qr(z), la.svdvals(z)
    big[:2] @ np.hstack([big, big]), big.T @ big[:, :3], signal[0, :70] @ (big + 1j)
    la.qr(big[:, 1:], "complete")
    la.svd(a[:0]), la.svdvals(a[:1]), la.eigh(a[:1, :1]), la.eigvalsh(a[:0, :0])
    abs(la.eigh(z, "U").eigenvectors), la.eigvalsh(stack), la.eigvalsh(flat * 0)
    la.lstsq(big[:, :3], big[:, 5:7]), la.pinv(flat)
    la.lstsq(tall.T, v[:3]), la.matrix_rank(big[:2])
    la.cond(flat, 1), la.cond(a, "fro"), la.multi_dot([v, tall, flat, tall.T, tall])
    la.cond(a), np.polyfit(v, v**3, 2)
    np.fft.fft(v), np.fft.ifft(z, 6, 0, "ortho"), np.fft.rfft(big, axis=0), np.fft.rfft(v, 2)
    np.fft.fft(signal.repeat(17, 0), axis=0), np.fft.ifft(np.tile(big[:32, :64], 2).reshape(2, 16, 128), axis=1)
    np.fft.irfft(z), np.fft.irfft(z, 5)
    np.fft.fft2(stack), np.fft.irfft2(np.fft.rfft2(a), a.shape), np.fft.ifftshift(a), np.fft.fftfreq(5, v[0])
    np.fft.fft(signal), np.fft.fft(signal, 34), np.fft.fft(v[:1])
    np.fft.fft(signal, 48), np.fft.ifft(v, 77), np.fft.irfft(z, 2, 0), np.fft.irfft(v, 1), np.fft.fft(signal[:0], 4)
    """),
)
def test_results_are_numpys(text):
    agrees(*function_of(text, ARRAYS))


def test_a_real_signal_from_float16_is_float16():
    function, a = function_of("np.fft.irfft(a), np.fft.irfft(a, 5), np.fft.irfft2(a)", {"a": floats(2, 4, dtype="f2")})
    for found, expected in zip(function(a), function.__wrapped__(a), strict=True):
        np.testing.assert_allclose(found, expected, atol=4e-3, strict=True)


def test_a_diagonal_matrix_gives_its_values_exactly():
    assert sdfg.jit(lambda a: np.linalg.eigvalsh(a))(np.diag([7.0, 1e-30, 5])).tolist() == [1e-30, 5, 7]


def test_many_right_hand_sides_of_a_large_system():
    agrees(sdfg.jit(lambda a: np.linalg.inv(a)), floats(261, 261) + np.eye(261)[::-1] * 9)


def test_one_version_solves_systems_of_all_sizes():
    solve = sdfg.jit(lambda a, b: np.linalg.solve(a, b), dynamic=True)
    for size in (70, 66, 97):
        agrees(solve, floats(size, size) - 1, floats(size))
    assert solve.compilations == 1


def hard_matrices(rows, columns):
    """With few directions, equal or graded singular values, zeros on the diagonal, and extreme scales."""
    full, steps = floats(rows, columns) - 1, np.eye(rows, columns, 1)
    yield from (full, full * 0, full * 1e-200, full * 1e200, np.ones_like(full), np.eye(rows, columns), steps)
    yield full[:, :2] @ full[:2]
    yield full * np.logspace(0, -30, columns)
    yield full * np.logspace(-30, 0, rows)[:, None]
    yield steps + np.eye(rows, columns) * (np.arange(columns) % 3)
    yield steps + np.eye(rows, columns) * abs(np.arange(columns) - 10)


def assert_orthonormal(columns):
    np.testing.assert_allclose(columns.T.conj() @ columns, np.eye(columns.shape[1]), atol=1e-13)


@pytest.mark.parametrize(("shape", "unit"), [((3, 5), 1), ((5, 3), 0.6 + 0.8j), ((101, 99), 1)])
def test_singular_vectors_are_orthonormal_and_give_the_matrix_back(shape, unit):
    svd, rank = sdfg.jit(lambda a: np.linalg.svd(a)), min(shape)
    for matrix in hard_matrices(*shape):
        left, values, right = svd(matrix := matrix * unit ** np.arange(shape[1]))
        np.testing.assert_allclose(values, np.linalg.svdvals(matrix), rtol=0, atol=1e-13 * values[0])
        np.testing.assert_allclose(left[:, :rank] * values @ right[:rank], matrix, rtol=0, atol=1e-13 * values[0])
        assert_orthonormal(left)
        assert_orthonormal(right)


@pytest.mark.parametrize(
    "text",
    rows("""
    la.inv(flat)
    la.cholesky(-flat)
    la.eigh(a * np.nan)
    la.det(tall)
    la.cond(a[:0])
    la.multi_dot([v, v, v])
    la.outer(a, v)
    la.cross(v[:2], v[:2])
    la.inv(v)
    la.solve(a, v)
    la.det(a.astype("f2"))
    np.fft.fft(v, 0)
    """),
)
def test_exceptions_are_numpys(text):
    raises_alike(*function_of(text, ARRAYS))


def test_eigenvectors_are_orthonormal_and_give_the_matrix_back():
    eigh = sdfg.jit(lambda a: np.linalg.eigh(a), dynamic=True)
    for half in (*hard_matrices(21, 21), *hard_matrices(99, 99)):
        values, vectors = eigh(matrix := half + half.T)
        np.testing.assert_allclose(vectors * values @ vectors.T, matrix, rtol=0, atol=1e-13 * abs(values).max())
        assert_orthonormal(vectors)


@pytest.mark.parametrize(("size", "unit"), [(1, 1), (2, 1j), (3, 1), (4, 1)])
def test_each_tiny_matrix_of_a_stack_has_its_own_pivots(size, unit):
    stack = np.random.default_rng(size).standard_normal((37, size, size)) * unit
    stack[0] = np.eye(size)[::-1]
    agrees(sdfg.jit(lambda a: (np.linalg.solve(a, a.mT), np.linalg.det(a))), stack)
    stack[5, -1], stack[6] = 0, np.diag([1e-200, 1e-200, 1e200, 1e200][:size])
    agrees(sdfg.jit(lambda a: np.linalg.det(a), dynamic=True), stack)


@pytest.mark.parametrize("unit", [1, 1j])
def test_a_determinant_survives_partial_products_that_are_out_of_range(unit):
    det = sdfg.jit(lambda a: np.linalg.det(a))
    for powers in ([200, 200, -200, -200], [-200, -200, 200, 200], [200, -200, 200, -200], [-160, -160, 300, 20]):
        agrees(det, np.diag(10.0 ** np.array(powers) * [1, -unit, 1, 1]))
    assert det(np.diag([1e200, 1e200, 0, unit])) == 0
    assert det(np.diag([2.0, 3, 7, unit])) == 42 * unit


@pytest.mark.parametrize("text", ["np.fft.rfftn(a)", "np.fft.fft2(a)", "np.fft.irfft2(a, (2, 4))"])
def test_a_transform_of_symbolic_sizes_may_have_an_empty_axis(text):
    for shape in ((0, 1, 1, 3), (0, 2), (0, 2, 2)):
        function, a = function_of(text, {"a": floats(*shape)}, dynamic=True)
        has_points = "irfft2" in text or ("fft2" in text and len(shape) > 2)
        (agrees if has_points else raises_alike)(function, a)


@pytest.mark.parametrize("length", [None, 8])
def test_a_builder_transforms_only_along_a_fixed_size(length):
    builder = sdfg.Builder()
    x, data = builder.input("x", "float64", ("N", 4)), floats(3, 4)
    with pytest.raises(sdfg.UnsupportedError, match=r"np\.fft of a length"):
        np.fft.rfft(x, length, 0)
    builder.output("y", abs(np.fft.rfft(x, length)))
    np.testing.assert_allclose(sdfg.compile(builder.finish())(data), abs(np.fft.rfft(data, length)))


def test_a_transform_of_a_selection_is_refused():
    with pytest.raises(sdfg.UnsupportedError, match=r"np\.fft of a length"):
        sdfg.jit(lambda x: np.fft.fft(x[x > 1]))(floats(4))
