"""Work-item kernels of the classic kinds, as they are written for a GPU. work_items.cl has them in OpenCL C."""

import numpy as np

import sdfg


@sdfg.kernel(
    outputs=lambda x: sdfg.Array(x.dtype, x.shape[::-1]),
    global_threads=lambda x: x.shape,
    local_threads=(16, 16),
    zeroed=False,
)
def small_transpose(t, x, out):
    """A thread to each element of a tile."""
    tile = t.local_array(x.dtype, (16, 17))
    if t.row < x.shape[0] and t.column < x.shape[1]:
        tile[t.local_row, t.local_column] = x[t.row, t.column]
    t.barrier()
    row, column = t.group_column * 16 + t.local_row, t.group_row * 16 + t.local_column
    if row < out.shape[0] and column < out.shape[1]:
        out[row, column] = tile[t.local_column, t.local_row]


@sdfg.kernel(zeroed=False)
def copy(t, x, out):
    t.write(out, t.read(x))


@sdfg.kernel(local_threads=(16, 16), zeroed=False)
def tiled_product(t, a, b, out):
    left, right = t.local_array(a, (16, 16)), t.local_array(b, (16, 16))
    n, down, across = len(a), t.local_row, t.local_column
    total = np.float32(0)
    for start in range(0, n, 16):
        left[down, across] = a[t.row, start + across] if t.row < n and start + across < n else 0
        right[down, across] = b[start + down, t.column] if start + down < n and t.column < n else 0
        t.barrier()
        for k in range(16):
            total += left[down, k] * right[k, across]
        t.barrier()
    if t.row < n and t.column < n:
        out[t.row, t.column] = total


@sdfg.kernel(local_threads=256, zeroed=False)
def doubling_scan(t, x, out):
    sums, own = t.local_array(x, 256), t.local_column
    sums[own] = x[t.column]
    distance = 1
    while distance < 256:
        t.barrier()
        before = sums[own - distance] if own >= distance else 0
        t.barrier()
        sums[own] += before
        distance *= 2
    out[t.column] = sums[own]


@sdfg.kernel(global_threads=lambda x: len(x) // 2, local_threads=128, zeroed=False)
def tree_scan(t, x, out):
    sums, own, first = t.local_array(x, 256), t.local_column, t.group_column * 256
    sums[own], sums[own + 128] = x[first + own], x[first + own + 128]
    for level in range(8):
        t.barrier()
        stride = 1 << level
        at = (own + 1) * 2 * stride - 1
        if at < 256:
            sums[at] += sums[at - stride]
    for level in range(6, -1, -1):
        t.barrier()
        stride = 1 << level
        at = (own + 1) * 2 * stride - 1
        if at + stride < 256:
            sums[at + stride] += sums[at]
    t.barrier()
    out[first + own], out[first + own + 128] = sums[own], sums[own + 128]


@sdfg.kernel(local_threads=256, zeroed=False)
def bitonic_sort(t, x, out):
    values, own = t.local_array(x, 256), t.local_column
    values[own] = x[t.column]
    t.barrier()
    size = 2
    while size <= 256:
        distance = size // 2
        while distance > 0:
            other = own ^ distance
            if other > own:
                low, high = values[own], values[other]
                if (low > high) == (own & size == 0):
                    values[own], values[other] = high, low
            t.barrier()
            distance //= 2
        size *= 2
    out[t.column] = values[own]


@sdfg.kernel(outputs=lambda bodies: sdfg.Array(bodies.dtype, (len(bodies), 3)), tensor_dims=1, local_threads=64)
def n_body(t, bodies, out):
    """A body is a position and a mass."""
    tile = t.local_array(bodies, (64, 4))
    x, y, z, _ = t.read(bodies)
    ax = ay = az = np.float32(0)
    for start in range(0, len(bodies), 64):
        tile[t.local_column] = bodies[start + t.local_column]
        t.barrier()
        for j in range(64):
            dx, dy, dz = tile[j, 0] - x, tile[j, 1] - y, tile[j, 2] - z
            square = dx * dx + dy * dy + dz * dz + 0.01
            pull = tile[j, 3] / (square * np.sqrt(square))
            ax, ay, az = ax + pull * dx, ay + pull * dy, az + pull * dz
        t.barrier()
    out[t.column] = ax, ay, az


@sdfg.kernel(tensor_dims=2, per_element=True, zeroed=False)
def squared_tensors(t, x, out):
    matrix = t.read(x)
    t.write(out, matrix[t.element // 3] @ matrix[:, t.element % 3])


@sdfg.kernel(zeroed=False)
def collatz(t, starts, out):
    value, steps = t.read(starts), 0
    while value > 1:
        value = 3 * value + 1 if value % 2 else value // 2
        steps += 1
    t.write(out, steps)


@sdfg.kernel(outputs=lambda x: sdfg.Array(x.dtype, (len(x) - 8,)), zeroed=False)
def median_of_nine(t, x, out):
    window = t.private_array(x, 9)
    for i in range(9):
        value, j = x[t.column + i], i
        while j > 0 and window[j - 1] > value:
            window[j] = window[j - 1]
            j -= 1
        window[j] = value
    t.write(out, window[4])


@sdfg.kernel(outputs=lambda x: sdfg.Array(x.dtype, (len(x),)), global_threads=lambda x: len(x) * 64, local_threads=64)
def row_sums(t, x, out):
    partial, own, row = t.local_array(x, 64), t.local_column, t.group_column
    total = np.float32(0)
    for column in range(own, x.shape[1], 64):
        total += x[row, column]
    partial[own] = total
    for step in (32, 16, 8, 4, 2, 1):
        t.barrier()
        if own < step:
            partial[own] += partial[own + step]
    if own == 0:
        out[row] = partial[0]


@sdfg.kernel(outputs=sdfg.Scalar("int32"), global_threads=lambda x: x.shape)
def count_above(t, x, count):
    if t.read(x) > 0.9:
        t.atomic_add(count, (), 1)
