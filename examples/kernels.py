"""Four work-item kernels whose threads cooperate: a transpose, a histogram, a sum and an image filter.

python examples/kernels.py [--target opencl]
"""

import argparse

import numpy as np

import sdfg

TILE, ROWS = 32, 8  # a group of ROWS x TILE threads transposes one tile
GROUP = 256
BYTES_PER_THREAD = 64
SIDE = 16  # of the filter's groups


def groups_for(count, size):
    return (count + size - 1) // size


@sdfg.kernel(
    outputs=lambda x: sdfg.Array(x.dtype, x.shape[::-1]),
    global_threads=lambda x: (groups_for(x.shape[0], TILE) * ROWS, x.shape[1]),
    local_threads=(ROWS, TILE),
    zeroed=False,
)
def transpose(t, x, out):
    """Both the reads and the writes run along rows. The tile's odd width spreads its columns over all banks."""
    tile = t.local_array(x.dtype, (TILE, TILE + 1))
    top, left = t.group_row * TILE, t.group_column * TILE
    for row in range(t.local_row, TILE, ROWS):
        if top + row < x.shape[0] and left + t.local_column < x.shape[1]:
            tile[row, t.local_column] = x[top + row, left + t.local_column]
    t.barrier()
    for row in range(t.local_row, TILE, ROWS):
        if left + row < out.shape[0] and top + t.local_column < out.shape[1]:
            out[left + row, top + t.local_column] = tile[t.local_column, row]


@sdfg.kernel(
    outputs=sdfg.Array("int32", (256,)),
    global_threads=lambda data: groups_for(len(data), BYTES_PER_THREAD),
    local_threads=GROUP,
)
def histogram(t, data, counts):
    """Each group counts its bytes in local memory, and then adds its counts to the result."""
    bins = t.local_array(np.int32, 256)
    first = t.group_column * GROUP * BYTES_PER_THREAD + t.local_column
    for step in range(BYTES_PER_THREAD):
        if first + step * GROUP < len(data):
            t.atomic_add(bins, data[first + step * GROUP], 1)
    t.barrier()
    t.atomic_add(counts, t.local_column, bins[t.local_column])


@sdfg.kernel(
    outputs=lambda x: sdfg.Array(x.dtype, (groups_for(len(x), GROUP),)),
    global_threads=lambda x: x.shape,
    local_threads=GROUP,
    zeroed=False,
)
def group_sums(t, x, sums):
    """Half of the threads that are left add in the other half's values, until one is left."""
    partial, own = t.local_array(x.dtype, GROUP), t.local_column
    partial[own] = x[t.column] if t.column < len(x) else 0
    t.barrier()
    step = GROUP // 2
    while step > 0:
        if own < step:
            partial[own] += partial[own + step]
        t.barrier()
        step //= 2
    if own == 0:
        sums[t.group_column] = partial[0]


@sdfg.kernel(local_threads=(SIDE, SIDE), zeroed=False)
def image_filter(t, image, weights, out):
    """Correlates with a square of weights. A group loads its pixels and their halo once; the edge pixels repeat."""
    height, width = image.shape
    size = weights.shape[0]
    top, left = t.group_row * SIDE - size // 2, t.group_column * SIDE - size // 2
    tile = t.local_array(image.dtype, (SIDE + size - 1, SIDE + size - 1))
    for row in range(t.local_row, tile.shape[0], SIDE):
        for column in range(t.local_column, tile.shape[1], SIDE):
            tile[row, column] = image[min(max(top + row, 0), height - 1), min(max(left + column, 0), width - 1)]
    t.barrier()
    if t.row < height and t.column < width:
        total = image.dtype.type(0)
        for row in range(size):
            for column in range(size):
                total += weights[row, column] * tile[t.local_row + row, t.local_column + column]
        out[t.row, t.column] = total


def filtered(image, weights):
    """What `image_filter` gives, in NumPy."""
    padded = np.pad(image, len(weights) // 2, mode="edge")
    return np.einsum("ijkl,kl->ij", np.lib.stride_tricks.sliding_window_view(padded, weights.shape), weights)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--target", choices=("cpu", "opencl"), default="cpu")
    place = sdfg.to_device if parser.parse_args(arguments).target == "opencl" else np.asarray

    random = np.random.default_rng(0)
    image, weights = random.random((300, 500), np.float32), random.random((5, 5), np.float32)
    data = random.integers(0, 256, 100_000, np.uint8)
    results = {
        "transpose": (transpose(place(image)), image.T),
        "histogram": (histogram(place(data)), np.bincount(data, minlength=256)),
        "sum": (np.asarray(group_sums(place(image.ravel()))).sum(), image.sum()),
        "filter": (image_filter(place(image), place(weights)), filtered(image, weights)),
    }
    for name, (found, expected) in results.items():
        np.testing.assert_allclose(np.asarray(found), expected, rtol=1e-5)
        print(f"{name} agrees with NumPy")


if __name__ == "__main__":
    main()
