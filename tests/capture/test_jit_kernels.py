"""Classic scientific kernels, as they are written for NumPy. None of them may be unrolled."""

import math

import numpy as np
import pytest
from jit_checks import agrees, floats

import sdfg
from benchmarks import classics

KERNELS = []


def kernel(arguments):
    return lambda function: KERNELS.append(pytest.param(function, arguments, id=function.__name__)) or function


def definite(n):
    a = floats(n, n)
    return a @ a.T + n * np.eye(n)


def integers(high, *shape):
    return (floats(*shape) * high - high / 2).astype(np.int64)


def sparse(n):
    rows, columns = np.nonzero(floats(n, n) > 1.1)
    return np.searchsorted(rows, np.arange(n + 1)).astype(np.int32), columns, floats(len(rows)), floats(n)


@kernel(lambda n: (floats(n, n + 1), floats(n + 1, n)))
def matmul(a, b):
    c = np.zeros((a.shape[0], b.shape[1]))
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            total = 0.0
            for k in range(a.shape[1]):
                total += a[i, k] * b[k, j]
            c[i, j] = total
    return c


@kernel(lambda n: (1.5, 1.2, floats(n, n), floats(n, 4)))
def syrk(alpha, beta, c, a):
    for i in range(a.shape[0]):
        c[i, : i + 1] *= beta
        for k in range(a.shape[1]):
            c[i, : i + 1] += alpha * a[i, k] * a[: i + 1, k]


kernel(lambda n: (definite(n),))(classics.lu)


@kernel(lambda n: (floats(n, n) - 1,))
def pivoted_lu(a):
    n = len(a)
    for k in range(n - 1):
        p = k + np.argmax(np.abs(a[k:, k]))
        if p != k:
            a[[k, p]] = a[[p, k]]
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])


@kernel(lambda n: (definite(n),))
def cholesky(a):
    low = np.zeros_like(a)
    for i in range(len(a)):
        for j in range(i + 1):
            rest = a[i, j] - sum(low[i, k] * low[j, k] for k in range(j))
            low[i, j] = math.sqrt(rest) if i == j else rest / low[j, j]
    return low


@kernel(lambda n: (definite(n), floats(n)))
def back_substitution(u, b):
    x = np.empty_like(b)
    for i in range(len(b) - 1, -1, -1):
        x[i] = (b[i] - u[i, i + 1 :] @ x[i + 1 :]) / u[i, i]
    return x


kernel(lambda n: (definite(n),))(classics.gram_schmidt)


kernel(lambda n: (floats(n) / n / 2,))(classics.durbin)


kernel(lambda n: (definite(n), floats(n), 1e-24))(classics.conjugate_gradients)


@kernel(lambda n: (n, floats(n, n), floats(n, n)))
def jacobi(steps, a, b):
    for _ in range(1, steps):
        b[1:-1, 1:-1] = 0.2 * (a[1:-1, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] + a[2:, 1:-1] + a[:-2, 1:-1])
        a[1:-1, 1:-1] = 0.2 * (b[1:-1, 1:-1] + b[1:-1, :-2] + b[1:-1, 2:] + b[2:, 1:-1] + b[:-2, 1:-1])


@kernel(lambda n: (3, floats(n, n)))
def seidel(steps, a):
    n = len(a)
    for _ in range(steps):
        for i in range(1, n - 1):
            a[i, 1:-1] += a[i - 1, 1:-1] + a[i + 1, 1:-1] + a[i, 2:]
            for j in range(1, n - 1):
                a[i, j] += a[i, j - 1]
                a[i, j] /= 5.0


@kernel(lambda n: (floats(n), n, 0.1))
def wave(start, steps, c):
    previous, u, following = start.copy(), start.copy(), np.zeros_like(start)
    for _ in range(steps):
        following[1:-1] = 2 * u[1:-1] - previous[1:-1] + c * (u[2:] - 2 * u[1:-1] + u[:-2])
        previous, u, following = u, following, previous
    return u


kernel(lambda n: (floats(n, n), floats(n, n), floats(n, n), floats(5)))(classics.fdtd)


@kernel(lambda n: (2, floats(n, n)))
def adi(steps, u):
    n = u.shape[0]
    p, q = np.zeros_like(u), np.zeros_like(u)
    a = -1.0 / steps / (2.0 / n) ** 2
    for _ in range(steps):
        for j in range(1, n - 1):
            p[1:-1, j] = -a / (a * p[1:-1, j - 1] + 1 - 2 * a)
            q[1:-1, j] = (u[j, 1:-1] - a * q[1:-1, j - 1]) / (a * p[1:-1, j - 1] + 1 - 2 * a)
        for j in reversed(range(1, n - 1)):
            u[j, 1:-1] = p[1:-1, j] * u[j + 1, 1:-1] + q[1:-1, j]


def pressure(p, b, iterations):
    for _ in range(iterations):
        old = p.copy()
        p[1:-1, 1:-1] = (old[1:-1, 2:] + old[1:-1, :-2] + old[2:, 1:-1] + old[:-2, 1:-1] - b) / 4
        p[:, -1] = p[:, -2]
    return p


@kernel(lambda n: (floats(n, n), floats(n, n), 0.01))
def channel_flow(u, p, dt):
    change, steps = 1, 0
    while change > 1e-3 and steps < 20:
        old = u.copy()
        p = pressure(p, (u[1:-1, 2:] - u[1:-1, :-2]) / 2, 3)
        u[1:-1, 1:-1] -= dt * (p[1:-1, 2:] - p[1:-1, :-2]) - dt
        change = abs(np.sum(u) - np.sum(old)) / np.sum(u)
        steps += 1
    return steps


@kernel(lambda n: (integers(50, n, n).astype(np.int32),))
def floyd_warshall(path):
    for k in range(len(path)):
        path[:] = np.minimum(path, np.add.outer(path[:, k], path[k, :]))


@kernel(lambda n: (integers(4, n), integers(4, n + 2)))
def edit_distance(a, b):
    table = np.zeros((len(a) + 1, len(b) + 1), np.int32)
    for i in range(len(a) + 1):
        for j in range(len(b) + 1):
            if i == 0 or j == 0:
                table[i, j] = i + j
            else:
                cost = 0 if a[i - 1] == b[j - 1] else 1
                table[i, j] = min(table[i - 1, j] + 1, table[i, j - 1] + 1, table[i - 1, j - 1] + cost)
    return table[-1, -1]


kernel(lambda n: (integers(4, n),))(classics.nussinov)


kernel(lambda n: (integers(6, n) + 1, floats(n), 3 * n))(classics.knapsack)


def escape(x, y, limit):
    real = imaginary = 0.0
    for count in range(limit):
        if real * real + imaginary * imaginary > 4:
            return count
        real, imaginary = real * real - imaginary * imaginary + x, 2 * real * imaginary + y
    return limit


@kernel(lambda n: (n, 30))
def mandelbrot(n, limit):
    counts = np.empty((n, n), np.int64)
    for i, x in enumerate(np.linspace(-2, 0.5, n)):
        for j in range(n):
            counts[i, j] = escape(x, -1.2 + 2.4 * j / n, limit)
    return counts


@kernel(lambda n: (floats(n, 3), floats(n, 3), floats(n), 0.001, 3))
def n_body(position, velocity, mass, dt, steps):
    for _ in range(steps):
        for i in range(len(mass)):
            pull = np.zeros(3)
            for j in range(len(mass)):
                if i == j:
                    continue
                gap = position[j] - position[i]
                pull += mass[j] * gap / (gap @ gap + 0.01) ** 1.5
            velocity[i] += dt * pull
        position += dt * velocity


@kernel(sparse)
def sparse_product(starts, columns, values, x):
    y = np.empty(len(starts) - 1)
    for i in range(len(starts) - 1):
        y[i] = values[starts[i] : starts[i + 1]] @ x[columns[starts[i] : starts[i + 1]]]
    return y


@kernel(sparse)
def sparse_product_by_elements(starts, columns, values, x):
    y = np.zeros(len(starts) - 1)
    for i in range(len(y)):
        for k in range(starts[i], starts[i + 1]):
            y[i] += values[k] * x[columns[k]]
    return y


kernel(lambda n: (integers(256, n).astype(np.uint8),))(classics.crc16)


kernel(lambda n: (5 * n,))(classics.sieve)


kernel(lambda n: (floats(n),))(classics.insertion_sort)


@kernel(lambda n: (floats(n, n, 2), floats(3, 3, 2)))
def convolution(image, weights):
    size = len(weights)
    result = np.empty((image.shape[0] - size + 1, image.shape[1] - size + 1))
    for i, j in np.ndindex(result.shape):
        result[i, j] = np.sum(image[i : i + size, j : j + size] * weights)
    return result


@kernel(lambda n: (floats(3), 0.01, n))
def runge_kutta(state, dt, steps):
    path = np.empty((steps, 3))
    for step in range(steps):
        state = state + dt * classics.lorenz(state + dt / 2 * classics.lorenz(state))
        path[step] = state
    return path


@pytest.mark.parametrize(("function", "arguments"), KERNELS)
def test_kernel(function, arguments):
    jitted = sdfg.jit(function)
    for n in (9, 12, 14):
        agrees(jitted, *arguments(n))
    assert jitted.compilations <= 2
    sizes = [sum(1 for _ in sdfg.jit(function).graph(*arguments(n)).walk()) for n in (12, 36)]
    assert sizes[0] == sizes[1]
