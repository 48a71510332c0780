"""Symbolic tensors and integers: what they refuse, what they hold, and how they stand in for Python's numbers."""

from pathlib import Path

import numpy as np
import pytest
from against_numpy import check, check_raises, lines, run

import sdfg
from sdfg.frontend.numpy.__main__ import page
from sdfg.ir.index import symbol
from sdfg.ir.sizes import Sizes

SIZES = """
    n = x.shape[0]; n + 1, 2 * n - x.size, -n // 3, n % 3, n**2, abs(1 - n), n << 2, n >> 1, n & 3, ~n, n % -3
    divmod(x.shape[0], 3) + divmod(7, x.shape[0])
    n = x.shape[0]; n / 8, n**-0.5, n**-1, 2**n, n * 0.5, n | 9, n > 3, n == 5, n != 4, n < 4.5, (n > 1) + (n > 2)
    n = x.shape[0]; x / n, c + n, c * (1 / n), h * n**-0.5, u < 100 * n, np.sqrt(n), n + np.int8(1), x * (n > 2)
    a = z.item(); a * 2, a * 10**30, a // 1, a > 1, x * a, x * (1 - a), round(a), np.exp(a), c + k[0].item()
"""

FAULTS_AT_THE_CALL = """
    x[:, -7]
    x + w
    x @ y
    e.max()
    x.reshape(5, -1)
    np.split(x, 3)
    c + 100 * x.shape[0]
    1 / (x.shape[0] - 4)
    z.item() % (z.item() - 1.5)
"""

REFUSED = """
    np.fft.fft(x)
    np.linalg.eig(q)
    x[True]
    np.median(x * 1j)
    x.tolist()
    x.flags
    x + None
    x + np.ma.ones(6)
    np.sort(x, order="name")
    np.add(x, y, signature="ff->f")
    x.sum(nonsense=1)
    np.pad(x, 1, "median")
    float(z)
    1 if z > 0 else 2
    1 if x.shape[0] > 3 else 2
    range(x.shape[0])
"""


def test_sizes_and_run_time_numbers_act_like_pythons():
    check(SIZES, symbolic=True)


@pytest.mark.parametrize("case", lines(FAULTS_AT_THE_CALL))
def test_faults_of_symbolic_sizes_are_raised_by_the_call(case):
    check_raises(case, symbolic=True)


@pytest.mark.parametrize("case", lines(REFUSED))
def test_refusals_name_the_line_and_a_way_around(case):
    with pytest.raises(sdfg.UnsupportedError, match=r"<string>:1: .* cannot be compiled\. \w+"):
        run(case, symbolic=True)


def test_sizes_mix_with_sympy():
    M, N = sdfg.symbols("M N")
    x = sdfg.Builder().input("x", "float32", (M, N))
    assert x.shape == (M, N) and (M, N) == x.shape  # noqa: SIM300
    assert x.reshape(M * N).shape == (x.shape[0] * N,)
    assert (N * x).dtype == (x / (M / 2)).dtype == np.float32
    assert x.shape[0] != "auto"


def test_sizes_are_specialised_on_only_when_python_needs_them():
    sizes = Sizes({"n": 10})
    x = sdfg.Builder(sizes=sizes).input("x", "float32", "n")
    (n,) = x.shape
    assert (x * (n > 3) / n**0.5).dtype == np.float32 and not sizes.guards
    assert n > 3 and sizes.guards == (symbol("n") - 4,)
    assert (int(0.8 * n), int(np.sqrt(n)), f"{n:03}", [0] * (n // 5), {10: "ten"}[n]) == (8, 3, "010", [0, 0], "ten")
    assert set(sizes.guards) >= {symbol("n") - 10, 10 - symbol("n")}


def test_views_add_no_nodes():
    builder = sdfg.Builder()
    x = builder.input("x", "float32", ("M", "N", 8))
    np.broadcast_to(x.reshape(-1, 2, 4)[::-1, 1:].T[..., None], (3, 4, 1, x.size // 8, 5))
    assert not builder.finish().body


def test_plain_arrays_and_constants_are_snapshots():
    plain = np.arange(6.0).reshape(2, 3)
    weights = sdfg.constant(plain)
    builder = sdfg.Builder()
    x = builder.input("x", "float64", 3)
    builder.output("y", (x * plain) @ weights.T[::-1] + weights[1, 1:])
    expected = plain @ plain.T[::-1] + plain[1, 1:]
    plain[:] = 0
    graph = builder.finish()
    assert sum(container.role == "constant" for container in graph.declarations) == 2
    np.testing.assert_array_equal(sdfg.compile(graph)(np.ones(3)), expected)
    with pytest.raises(ValueError, match="read-only"):
        weights[0] = 1


def test_like_makes_a_symbolic_array():
    builder = sdfg.Builder()
    x = builder.input("x", "int64", "N")
    grid = np.zeros_like(x, shape=(2, x.shape[0]))
    grid[1] = np.arange(x.shape[0], like=x) + x
    builder.output("y", grid)
    assert sdfg.compile(builder.finish())(np.array([5, 5])).tolist() == [[0, 0], [5, 6]]


def test_keys_may_hold_a_loop_index_of_either_sign():
    def step(x, total, i):
        total += x[i - 2] + x[i - 1 : i + 2].sum() + x[: i - 3].sum()

    builder = sdfg.Builder()
    x, total = builder.input("x", "int64", "N"), builder.input("total", "int64")
    with builder.loop(i=x.shape[0]) as i:
        step(x, total, i)
    values, found, expected = 10 ** np.arange(6), np.array(0), np.array(0)
    sdfg.compile(builder.finish())(values, found)
    for i in range(6):
        step(values, expected, i)
    assert found == expected


def test_tensors_of_two_graphs_do_not_mix():
    x, y = (sdfg.Builder().input("x", "float32", 3) for _ in range(2))
    with pytest.raises(sdfg.GraphError, match="another graph"):
        x + y


def test_the_table_in_the_docs_is_current():
    text = (Path(__file__).parents[2] / "docs" / "numpy.md").read_text(encoding="utf-8")
    assert text == page(text), "run: python -m sdfg.frontend.numpy docs/numpy.md"


def test_the_first_column_of_no_columns_broadcasts_over_them():
    builder = sdfg.Builder()
    x = builder.input("x", "float64", ("M", "N"))
    builder.output("y", x - x[:, :1])
    program = sdfg.compile(builder.finish())
    for given in (np.ones((2, 0)), np.arange(6.0).reshape(2, 3)):
        np.testing.assert_array_equal(program(given), given - given[:, :1], strict=True)
