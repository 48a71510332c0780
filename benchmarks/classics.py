"""Classic scientific kernels with loops, as they are written for NumPy. None changes its arguments."""

import math

import numpy as np

# Marks the loops that Numba's users would give to threads. To everything else it is a plain `range`.
prange = range


def matmul_by_elements(a, b):
    c = np.zeros((a.shape[0], b.shape[1]))
    for i in prange(a.shape[0]):
        for k in range(a.shape[1]):
            for j in range(b.shape[1]):
                c[i, j] += a[i, k] * b[k, j]
    return c


def gemver(a, u1, v1, u2, v2, y, z):
    a = a + np.outer(u1, v1) + np.outer(u2, v2)
    x = 1.2 * (y @ a) + z
    return 1.5 * (a @ x)


def syrk(c, a):
    c = c.copy()
    for i in prange(a.shape[0]):
        c[i, : i + 1] *= 1.2
        for k in range(a.shape[1]):
            c[i, : i + 1] += 1.5 * a[i, k] * a[: i + 1, k]
    return c


def trmm(a, b):
    b = b.copy()
    for i in range(b.shape[0]):
        for j in prange(b.shape[1]):
            b[i, j] += np.dot(a[i + 1 :, i], b[i + 1 :, j])
    return 1.5 * b


def covariance(samples):
    count, width = samples.shape
    centred = samples - samples.sum(axis=0) / count
    result = np.zeros((width, width))
    for i in prange(width):
        row = centred[:, i] @ centred[:, i:] / (count - 1)
        result[i, i:] = row
        result[i:, i] = row
    return result


def lu(a):
    a = a.copy()
    for i in range(len(a)):
        for j in range(i):
            a[i, j] -= a[i, :j] @ a[:j, j]
            a[i, j] /= a[j, j]
        for j in range(i, len(a)):
            a[i, j] -= a[i, :i] @ a[:i, j]
    return a


def elimination(a):
    a = a.copy()
    for k in range(len(a) - 1):
        p = k + np.argmax(np.abs(a[k:, k]))
        row = a[p].copy()
        a[p] = a[k]
        a[k] = row
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
    return a


def cholesky(a):
    low = np.zeros_like(a)
    for i in range(len(a)):
        for j in range(i):
            low[i, j] = (a[i, j] - low[i, :j] @ low[j, :j]) / low[j, j]
        low[i, i] = math.sqrt(a[i, i] - low[i, :i] @ low[i, :i])
    return low


def triangular_solve(low, b):
    x = np.empty_like(b)
    for i in range(len(b)):
        x[i] = (b[i] - low[i, :i] @ x[:i]) / low[i, i]
    return x


def gram_schmidt(a):
    a = a.copy()
    q, r = np.zeros_like(a), np.zeros((a.shape[1], a.shape[1]))
    for k in range(a.shape[1]):
        r[k, k] = np.sqrt(np.dot(a[:, k], a[:, k]))
        q[:, k] = a[:, k] / r[k, k]
        for j in prange(k + 1, a.shape[1]):
            r[k, j] = np.dot(q[:, k], a[:, j])
            a[:, j] -= q[:, k] * r[k, j]
    return q, r


def durbin(r):
    y = np.empty_like(r)
    alpha, beta, y[0] = -r[0], 1.0, -r[0]
    for k in range(1, len(r)):
        beta *= 1.0 - alpha * alpha
        alpha = -(r[k] + np.dot(np.flip(r[:k]), y[:k])) / beta
        y[:k] += alpha * np.flip(y[:k])
        y[k] = alpha
    return y


def conjugate_gradients(a, b, tolerance):
    x = np.zeros_like(b)
    r = b - a @ x
    p, error = r, r @ r
    while error > tolerance:
        product = a @ p
        step = error / (p @ product)
        x += step * p
        r = r - step * product
        previous, error = error, r @ r
        p = r + error / previous * p
    return x


def tridiagonal_solves(low, middle, high, right):
    x, scratch = np.empty_like(right), np.empty_like(right)
    for row in prange(len(right)):
        scratch[row, 0], x[row, 0] = high[row, 0] / middle[row, 0], right[row, 0] / middle[row, 0]
        for i in range(1, right.shape[1]):
            pivot = middle[row, i] - low[row, i] * scratch[row, i - 1]
            scratch[row, i] = high[row, i] / pivot
            x[row, i] = (right[row, i] - low[row, i] * x[row, i - 1]) / pivot
        for i in range(right.shape[1] - 2, -1, -1):
            x[row, i] -= scratch[row, i] * x[row, i + 1]
    return x


def jacobi_1d(a, steps):
    a, b = a.copy(), a.copy()
    for _ in range(steps):
        b[1:-1] = 0.33333 * (a[:-2] + a[1:-1] + a[2:])
        a[1:-1] = 0.33333 * (b[:-2] + b[1:-1] + b[2:])
    return a


def jacobi_2d(a, steps):
    a, b = a.copy(), a.copy()
    for _ in range(steps):
        b[1:-1, 1:-1] = 0.2 * (a[1:-1, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] + a[2:, 1:-1] + a[:-2, 1:-1])
        a[1:-1, 1:-1] = 0.2 * (b[1:-1, 1:-1] + b[1:-1, :-2] + b[1:-1, 2:] + b[2:, 1:-1] + b[:-2, 1:-1])
    return a


def laplace_by_elements(u, tolerance, limit):
    u, new = u.copy(), u.copy()
    change, steps = 1.0, 0
    while change > tolerance and steps < limit:
        change = 0.0
        for i in prange(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                new[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])
                change = max(change, abs(new[i, j] - u[i, j]))
        u, new = new, u
        steps += 1
    return u


def seidel(a, steps):
    a = a.copy()
    for _ in range(steps):
        for i in range(1, len(a) - 1):
            a[i, 1:-1] += a[i - 1, 1:-1] + a[i + 1, 1:-1] + a[i, 2:]
            for j in range(1, len(a) - 1):
                a[i, j] += a[i, j - 1]
                a[i, j] /= 5.0
    return a


def heat_3d(u, steps):
    u = u.copy()
    for _ in range(steps):
        u[1:-1, 1:-1, 1:-1] += 0.125 * (
            (u[2:, 1:-1, 1:-1] + u[:-2, 1:-1, 1:-1])
            + (u[1:-1, 2:, 1:-1] + u[1:-1, :-2, 1:-1])
            + (u[1:-1, 1:-1, 2:] + u[1:-1, 1:-1, :-2])
            - 6 * u[1:-1, 1:-1, 1:-1]
        )
    return u


def advection(u, steps):
    for _ in range(steps):
        u = u - 0.2 * (np.roll(u, -1) - np.roll(u, 1)) + 0.08 * (np.roll(u, -1) - 2 * u + np.roll(u, 1))
    return u


def wave(start, steps):
    previous, u, following = start.copy(), start.copy(), np.zeros_like(start)
    for _ in range(steps):
        around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
        following[1:-1, 1:-1] = 1.6 * u[1:-1, 1:-1] - previous[1:-1, 1:-1] + 0.1 * around
        previous, u, following = u, following, previous
    return u


def fdtd(ex, ey, hz, source):
    ex, ey, hz = ex.copy(), ey.copy(), hz.copy()
    for value in source:
        ey[0, :] = value
        ey[1:, :] -= 0.5 * (hz[1:, :] - hz[:-1, :])
        ex[:, 1:] -= 0.5 * (hz[:, 1:] - hz[:, :-1])
        hz[:-1, :-1] -= 0.7 * (ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1])
    return hz


def adi(u, steps):
    u, v, p, q = u.copy(), u.copy(), np.zeros_like(u), np.zeros_like(u)
    n, a, b = len(u), -0.8, 2.6
    for _ in range(steps):
        for j in range(1, n - 1):
            p[1:-1, j] = -a / (a * p[1:-1, j - 1] + b)
            q[1:-1, j] = (0.4 * (u[j, :-2] + u[j, 2:]) + 0.2 * u[j, 1:-1] - a * q[1:-1, j - 1]) / (
                a * p[1:-1, j - 1] + b
            )
        for j in range(n - 2, 0, -1):
            v[j, 1:-1] = p[1:-1, j] * v[j + 1, 1:-1] + q[1:-1, j]
        for j in range(1, n - 1):
            p[1:-1, j] = -a / (a * p[1:-1, j - 1] + b)
            q[1:-1, j] = (0.4 * (v[:-2, j] + v[2:, j]) + 0.2 * v[1:-1, j] - a * q[1:-1, j - 1]) / (
                a * p[1:-1, j - 1] + b
            )
        for j in range(n - 2, 0, -1):
            u[1:-1, j] = p[1:-1, j] * u[1:-1, j + 1] + q[1:-1, j]
    return u


def cavity_flow(n, steps):
    u, v, p = np.zeros((n, n)), np.zeros((n, n)), np.zeros((n, n))
    h, dt, viscosity = 2 / (n - 1), 1e-4, 0.1
    for _ in range(steps):
        un, vn = u.copy(), v.copy()
        ux, uy = (u[1:-1, 2:] - u[1:-1, :-2]) / (2 * h), (u[2:, 1:-1] - u[:-2, 1:-1]) / (2 * h)
        vx, vy = (v[1:-1, 2:] - v[1:-1, :-2]) / (2 * h), (v[2:, 1:-1] - v[:-2, 1:-1]) / (2 * h)
        b = (ux + vy) / dt - ux**2 - 2 * uy * vx - vy**2
        for _ in range(20):
            pn = p.copy()
            p[1:-1, 1:-1] = (pn[1:-1, 2:] + pn[1:-1, :-2] + pn[2:, 1:-1] + pn[:-2, 1:-1]) / 4 - h * h / 4 * b
            p[:, -1] = p[:, -2]
            p[0, :] = p[1, :]
            p[:, 0] = p[:, 1]
            p[-1, :] = 0
        uc, vc = un[1:-1, 1:-1], vn[1:-1, 1:-1]
        u[1:-1, 1:-1] = (
            uc
            - dt / h * (uc * (uc - un[1:-1, :-2]) + vc * (uc - un[:-2, 1:-1]) + (p[1:-1, 2:] - p[1:-1, :-2]) / 2)
            + viscosity * dt / h**2 * (un[1:-1, 2:] + un[1:-1, :-2] + un[2:, 1:-1] + un[:-2, 1:-1] - 4 * uc)
        )
        v[1:-1, 1:-1] = (
            vc
            - dt / h * (uc * (vc - vn[1:-1, :-2]) + vc * (vc - vn[:-2, 1:-1]) + (p[2:, 1:-1] - p[:-2, 1:-1]) / 2)
            + viscosity * dt / h**2 * (vn[1:-1, 2:] + vn[1:-1, :-2] + vn[2:, 1:-1] + vn[:-2, 1:-1] - 4 * vc)
        )
        u[-1, :] = 1
    return u, v


def floyd_warshall(path):
    path = path.copy()
    for k in range(len(path)):
        path[:] = np.minimum(path, path[:, k : k + 1] + path[k : k + 1, :])
    return path


def edit_distance(a, b):
    table = np.zeros((len(a) + 1, len(b) + 1), np.int32)
    table[:, 0], table[0, :] = np.arange(len(a) + 1), np.arange(len(b) + 1)
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            cost = 0 if a[i - 1] == b[j - 1] else 1
            table[i, j] = min(table[i - 1, j] + 1, table[i, j - 1] + 1, table[i - 1, j - 1] + cost)
    return table[-1]


def nussinov(sequence):
    n = len(sequence)
    table = np.zeros((n, n), np.int32)
    for i in range(n - 1, -1, -1):
        for j in range(i + 1, n):
            match = 1 if i < j - 1 and sequence[i] + sequence[j] == 3 else 0
            table[i, j] = max(table[i, j - 1], table[i + 1, j], table[i + 1, j - 1] + match)
            for k in range(i + 1, j):
                table[i, j] = max(table[i, j], table[i, k] + table[k + 1, j])
    return table


def knapsack(weights, values, capacity):
    best = np.zeros(capacity + 1)
    for item in range(len(weights)):
        for room in range(capacity, weights[item] - 1, -1):
            best[room] = max(best[room], best[room - weights[item]] + values[item])
    return best


def viterbi(transitions, emissions, observed):
    score = emissions[:, observed[0]].copy()
    for t in range(1, len(observed)):
        following = np.empty_like(score)
        for state in range(len(score)):
            following[state] = np.max(score + transitions[:, state]) + emissions[state, observed[t]]
        score = following
    return score


def mandelbrot(n, limit):
    counts = np.zeros((n, n), np.int64)
    for i in prange(n):
        for j in range(n):
            x, y = -2 + 2.5 * j / n, -1.25 + 2.5 * i / n
            real, imaginary, count = 0.0, 0.0, 0
            while count < limit and real * real + imaginary * imaginary <= 4:
                real, imaginary = real * real - imaginary * imaginary + x, 2 * real * imaginary + y
                count += 1
            counts[i, j] = count
    return counts.mean()


def n_body(position, velocity, mass, steps):
    position, velocity = position.copy(), velocity.copy()
    for _ in range(steps):
        for i in prange(len(mass)):
            ax = ay = az = 0.0
            for j in range(len(mass)):
                dx = position[j, 0] - position[i, 0]
                dy = position[j, 1] - position[i, 1]
                dz = position[j, 2] - position[i, 2]
                square = dx * dx + dy * dy + dz * dz + 0.01
                pull = mass[j] / (square * math.sqrt(square))
                ax, ay, az = ax + pull * dx, ay + pull * dy, az + pull * dz
            velocity[i, 0] += 0.001 * ax
            velocity[i, 1] += 0.001 * ay
            velocity[i, 2] += 0.001 * az
        position += 0.001 * velocity
    return position


def pair_histogram(points, bins):
    counts = np.zeros(bins, np.int64)
    for i in range(len(points)):
        for j in range(i):
            distance = math.sqrt((points[i, 0] - points[j, 0]) ** 2 + (points[i, 1] - points[j, 1]) ** 2)
            if distance < 1:
                counts[int(distance * bins)] += 1
    return counts


def k_means(points, k, steps):
    centres = points[:k].copy()
    labels = np.empty(len(points), np.int64)
    for _ in range(steps):
        for i in prange(len(points)):
            best, label = np.inf, 0
            for c in range(k):
                distance = 0.0
                for d in range(points.shape[1]):
                    distance += (points[i, d] - centres[c, d]) ** 2
                if distance < best:
                    best, label = distance, c
            labels[i] = label
        sums, counts = np.zeros_like(centres), np.zeros(k)
        for i in range(len(points)):
            sums[labels[i]] += points[i]
            counts[labels[i]] += 1
        centres = sums / counts.reshape(k, 1)
    return centres


def sparse_product(starts, columns, values, x):
    y = np.zeros(len(starts) - 1)
    for i in prange(len(y)):
        for k in range(starts[i], starts[i + 1]):
            y[i] += values[k] * x[columns[k]]
    return y


def sparse_product_by_rows(starts, columns, values, x):
    y = np.empty(len(starts) - 1)
    for i in prange(len(y)):
        y[i] = values[starts[i] : starts[i + 1]] @ x[columns[starts[i] : starts[i + 1]]]
    return y


def convolution(image, weights):
    size = len(weights)
    result = np.empty((image.shape[0] - size + 1, image.shape[1] - size + 1))
    for i in prange(result.shape[0]):
        for j in range(result.shape[1]):
            result[i, j] = np.sum(image[i : i + size, j : j + size] * weights)
    return result


def lorenz(state):
    x, y, z = state
    return np.array([10 * (y - x), x * (14 - z) - y, x * y - 8 / 3 * z])


def runge_kutta(state, dt, steps):
    path = np.empty((steps, 3))
    for step in range(steps):
        k1 = lorenz(state)
        k2 = lorenz(state + dt / 2 * k1)
        k3 = lorenz(state + dt / 2 * k2)
        k4 = lorenz(state + dt * k3)
        state = state + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        path[step] = state
    return path


def quadrature(n):
    total = 0.0
    for i in prange(n):
        x = (i + 0.5) / n
        total += math.exp(-x * x) * math.cos(3 * x)
    return total / n


def crc16(message):
    crc = 0xFFFF
    for byte in message:
        current = int(byte)
        for _ in range(8):
            if (crc & 1) ^ (current & 1):
                crc = (crc >> 1) ^ 0x8408
            else:
                crc >>= 1
            current >>= 1
    return ~crc & 0xFFFF


def sieve(n):
    prime = np.ones(n, np.bool_)
    for i in range(2, int(math.sqrt(n)) + 1):
        if prime[i]:
            prime[i * i :: i] = False
    return prime[2:].sum()


def insertion_sort(a):
    a = a.copy()
    for i in range(1, len(a)):
        value, j = a[i], i - 1
        while j >= 0 and a[j] > value:
            a[j + 1] = a[j]
            j -= 1
        a[j + 1] = value
    return a
