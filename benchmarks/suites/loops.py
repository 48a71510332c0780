"""Classic kernels with loops and branches under `sdfg.jit`, beside NumPy and Numba."""

import numpy as np

from benchmarks import classics
from benchmarks.cases import Case, data
from benchmarks.suites.programs import double, indices

SYSTEMS = ("sdfg", "dynamic", "numpy", "numba", "numba-parallel", "numba-prange")


def case(formula, size, *arguments, **options):
    return Case(f"{formula.__name__} {size}", formula, arguments, **{"tolerance": 1e-9} | options)


def scalar(formula, size, *arguments):
    """A kernel that takes plain Python seconds or minutes."""
    return case(formula, size, *arguments, skip=("numpy",), slow=True)


def definite(n):
    return double(n, n, view=lambda a: a + a.T + 3 * n**0.5 * np.eye(n))


def sparse(rows, mean):
    """A matrix in compressed rows of uneven length, and a vector."""
    starts = data(rows + 1, dtype="int64", between=(mean / 2, mean * 3 / 2), view=np.cumsum)
    return starts, indices(rows * mean, below=rows, dtype="int32"), double(rows * mean), double(rows)


def unit(*shape):
    return double(*shape, between=(0, 1))


CASES = [
    scalar(classics.matmul_by_elements, "400", double(400, 400), double(400, 400)),
    case(classics.gemver, "2000", double(2000, 2000), *[double(2000)] * 6),
    case(classics.syrk, "300x250", double(300, 300), double(300, 250)),
    case(classics.trmm, "300x350", double(300, 300), double(300, 350)),
    case(classics.covariance, "600x500", double(600, 500)),
    case(classics.lu, "300", definite(300)),
    case(classics.elimination, "500", double(500, 500)),
    case(classics.cholesky, "500", definite(500)),
    case(classics.triangular_solve, "2000", definite(2000), double(2000)),
    case(classics.gram_schmidt, "300x240", double(300, 240)),
    case(classics.durbin, "4000", double(4000, scale=1e-3)),
    case(classics.conjugate_gradients, "1000", definite(1000), double(1000), 1e-22),
    scalar(classics.tridiagonal_solves, "1000x500", unit(1000, 500), double(1000, 500, between=(3, 4)),
           unit(1000, 500), double(1000, 500)),
    case(classics.jacobi_1d, "10000x500", unit(10_000), 500),
    case(classics.jacobi_2d, "500x20", unit(500, 500), 20),
    scalar(classics.laplace_by_elements, "400x50", unit(400, 400), 1e-6, 50),
    scalar(classics.seidel, "400x10", unit(400, 400), 10),
    case(classics.heat_3d, "70x20", unit(70, 70, 70), 20),
    case(classics.advection, "20000x200", unit(20_000), 200),
    case(classics.wave, "500x30", unit(500, 500), 30),
    case(classics.fdtd, "400x500x30", unit(400, 500), unit(400, 500), unit(400, 500), unit(30)),
    case(classics.adi, "300x10", unit(300, 300), 10),
    case(classics.cavity_flow, "101x30", 101, 30),
    case(classics.floyd_warshall, "400", data(400, 400, dtype="int32", between=(1, 1000))),
    scalar(classics.edit_distance, "2000", indices(2000, below=4), indices(2000, below=4)),
    scalar(classics.nussinov, "400", indices(400, below=4, dtype="int32")),
    scalar(classics.knapsack, "500x20000", data(500, dtype="int64", between=(1, 200)), unit(500), 20_000),
    case(classics.viterbi, "64x1000", double(64, 64), double(64, 20), indices(1000, below=20)),
    scalar(classics.mandelbrot, "512x200", 512, 200),
    scalar(classics.n_body, "1000x5", double(1000, 3), double(1000, 3), unit(1000), 5),
    scalar(classics.pair_histogram, "3000", unit(3000, 2), 100),
    scalar(classics.k_means, "20000x8x16", double(20_000, 8), 16, 5),
    scalar(classics.sparse_product, "100000x20", *sparse(100_000, 20)),
    case(classics.sparse_product_by_rows, "20000x100", *sparse(20_000, 100)),
    scalar(classics.convolution, "500x5", double(500, 500), double(5, 5)),
    scalar(classics.runge_kutta, "20000", unit(3), 0.001, 20_000),
    scalar(classics.quadrature, "1M", 10**6),
    scalar(classics.crc16, "500000", indices(500_000, below=256, dtype="uint8")),
    case(classics.sieve, "5M", 5 * 10**6),
    scalar(classics.insertion_sort, "5000", double(5000)),
]  # fmt: skip
