"""Programs that are large enough, or so shaped, that one of the CPU's special schedules takes them."""

import numpy as np
import pytest

import sdfg
from sdfg.codegen.llvm.schedule import tuning

either_sizes = pytest.mark.parametrize("dynamic", [False, True])


def sample(shape, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).integers(-50, 50, shape).astype(dtype)


@either_sizes
@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int8, np.int64])
def test_the_first_extreme_is_found_in_any_chunk(dtype, dynamic):
    search = sdfg.jit(lambda x: (x.argmax(), (-x).argmin(axis=1), x.argmax(axis=0)), dynamic=dynamic)
    for places in ([0], [255, 256], [256, 900], [2999], [1500, 2999], []):
        for peak in (100, np.nan) if np.dtype(dtype).kind == "f" else (100,):
            x = sample((40, 3000), dtype)
            x[7:, places] = peak
            for found, expected in zip(search(x), (x.argmax(), (-x).argmin(axis=1), x.argmax(axis=0)), strict=True):
                np.testing.assert_array_equal(found, expected)


@either_sizes
@pytest.mark.parametrize("shape", [(256,), (256, 3), (16,), (256, 300)])
def test_bytes_look_up_a_table(shape, dynamic):
    look_up = sdfg.jit(lambda table, at: (table[at], table[::-1][at][..., 0]), dynamic=dynamic)
    table, at = sample(shape), (sample((7, 301), np.int64) % shape[0]).astype(np.uint8)
    for found, expected in zip(look_up(table, at), (table[at], table[::-1][at][..., 0]), strict=True):
        np.testing.assert_array_equal(found, expected)
    with pytest.raises(IndexError):
        look_up(table[:-1], at)


@either_sizes
@pytest.mark.parametrize(("centres", "depth"), [(8, 8), (11, 9), (150, 70)])
def test_each_point_meets_several_centres_at_once(centres, depth, dynamic):
    def compare(p, c):
        distances = abs(p[:, None] - c).sum(axis=-1)
        return distances.min(axis=1), distances.argmin(axis=1), (distances % 7).sum(axis=1)

    p, c = sample((301, depth)), sample((centres, depth), seed=1)
    for found, expected in zip(sdfg.jit(compare, dynamic=dynamic)(p, c), compare(p, c), strict=True):
        np.testing.assert_array_equal(found, expected)


def test_a_nan_comes_before_an_earlier_infinity():
    x = np.full((3, 5000), -np.inf)
    x[0, [10, 4000]] = np.inf, np.nan
    x[1, 4999] = -1e300
    assert sdfg.jit(lambda x: x.argmax(axis=1))(x).tolist() == [4000, 4999, 0]


def test_a_search_reads_its_row_as_it_is_after_a_write():
    def search(x):
        top = x.max()
        x[3000] = top
        x[100] = top
        return x.argmax(), top

    x = sample(5000)
    x[4000] = 99
    assert sdfg.jit(search)(x) == (100, 99)


@either_sizes
@pytest.mark.parametrize(("shape", "other"), [((5001, 3), (3,)), ((1100, 37), (37,)), ((2049, 3, 5), (3, 1))])
def test_short_rows_with_a_broadcast_operand(shape, other, dynamic):
    def shift(x, b):
        x += b
        return x * b, (x - b).sum()

    x, b = sample(shape, np.int32), sample(other, np.int32, 1)
    for found, expected in zip(sdfg.jit(shift, dynamic=dynamic)(x.copy(), b), shift(x, b), strict=True):
        np.testing.assert_array_equal(found, expected)


@either_sizes
@pytest.mark.parametrize("length", [3, 17, 21, 50])
def test_operands_that_are_strided_across_the_lanes(length, dynamic):
    def distances(a, b):
        return abs(a[:, None] - b).sum(axis=-1), a[:, :1] * b[:, 1], a.max(axis=1)

    a, b = sample((70, length)), sample((101, length), seed=1)
    for found, expected in zip(sdfg.jit(distances, dynamic=dynamic)(a, b), distances(a, b), strict=True):
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.uint32, np.int64, np.uint64])
def test_integer_division_through_floats_is_exact(dtype):
    limits = np.iinfo(dtype)
    near = {
        sign * 2**power + step
        for power in (0, 3, 7, 15, 24, 31, 50, 51, 52, 53, 63)
        for sign in (-1, 1)
        for step in (-1, 0, 1)
    }
    values = np.array(sorted(value for value in near | {limits.max} if limits.min <= value <= limits.max), dtype)
    a, b = np.repeat(values, len(values) * 16), np.tile(np.repeat(values, 16), len(values))
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(sdfg.jit(np.divmod)(a, b), np.divmod(a, b))


def test_floats_become_int64_on_both_sides_of_the_quick_range():
    x = np.repeat([0.9, -0.9, -2.5, 2.0**51 - 0.5, 2.0**51, -(2.0**51) - 1, 2.0**62, -(2.0**63)], 16)
    np.testing.assert_array_equal(sdfg.jit(lambda x: x.astype(np.int64))(x), x.astype(np.int64))


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def two_norms(x):
    h = np.tanh(x) * 3
    d = h - h.mean(axis=-1, keepdims=True)
    return h, d / np.sqrt((d * d).mean(axis=-1, keepdims=True)) + x[..., ::-1]


def normalise_in_place(x):
    x /= abs(x).sum(axis=-1, keepdims=True)
    return x


@either_sizes
@pytest.mark.parametrize("function", [softmax, two_norms, normalise_in_place])
@pytest.mark.parametrize("shape", [(67, 131), (3, 205, 300)])
def test_each_row_is_finished_with_its_own_values(function, shape, dynamic):
    x = sample(shape, np.float64) / 10
    x[..., 5, 7] = np.nan
    np.testing.assert_allclose(sdfg.jit(function, dynamic=dynamic)(x.copy()), function(x), 1e-12, 1e-12)


@pytest.mark.parametrize("columns", [2048, 2047])
def test_outputs_that_are_larger_than_the_cache(columns):
    def program(x):
        return x * 2, x / abs(x).max(axis=1, keepdims=True), x[:, 1:] + 1

    x = sample((2100, columns))
    for found, expected in zip(sdfg.jit(program)(x), program(x), strict=True):
        np.testing.assert_array_equal(found, expected)


def laplacian(u):
    return u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]


def test_a_stencil_at_every_alignment():
    compiled, memory = sdfg.jit(laplacian), sample(5 * 1024 + 16)
    for offset in range(16):
        u = memory[offset:][: 5 * 1024].reshape(5, 1024)
        np.testing.assert_array_equal(compiled(u), laplacian(u))


@either_sizes
def test_stencils_of_stencils(dynamic):
    def program(u):
        once = laplacian(u)
        thrice = laplacian(laplacian(laplacian(u[::-1] * 2)))
        return thrice, laplacian(once)[1:].sum(), once[3]

    u = sample((1031, 700), np.int64)
    np.testing.assert_equal(sdfg.jit(program, dynamic=dynamic)(u), program(u))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("divisor", [3, -7, 255, 1000, 1.5, 2**19 - 1, 2**24 - 1, 0.3])
def test_division_by_a_number_rounds_as_numpys(dtype, divisor):
    limits = np.finfo(dtype)
    special = [0.0, -0.0, np.inf, -np.inf, limits.max / 4, limits.smallest_normal * 2**60]
    multiples = np.arange(-2000, 2000) * divisor
    x = np.concatenate([special, multiples, np.random.default_rng(0).standard_normal(200_000)]).astype(dtype)
    assert sdfg.jit(lambda x: x / divisor)(x).tobytes() == (x / divisor).tobytes()


@either_sizes
def test_counts_and_narrow_sums_are_exact(dynamic):
    def sums(x, y):
        return x.sum(), x.sum(axis=0), (x > 200).mean(axis=1), y.sum(), y[:32767].sum()

    x, y = np.full((3000, 3000), 255, np.uint8), np.full(70000, -32768, np.int16)
    np.testing.assert_equal(sdfg.jit(sums, dynamic=dynamic)(x, y), sums(x, y))


@pytest.mark.parametrize("start", [0, 2**31 - 50, -(2**40)])
def test_indices_as_floats_and_in_comparisons(start):
    def bias(x):
        i, j = np.arange(len(x))[:, None], np.arange(start, start + x.shape[1])
        return np.where(3 * j > i, abs(i - j).astype(x.dtype), x)

    x = sample((40, 100))
    np.testing.assert_array_equal(sdfg.jit(bias)(x), bias(x))


@pytest.mark.parametrize(("dtype", "colours"), [(np.uint8, 3), (np.int8, 4), (np.int16, 2), (np.uint8, 2)])
def test_the_colours_of_a_pixel(dtype, colours):
    def weighted(image):
        return sum(image[..., colour].astype(np.float32) * 10**colour for colour in range(colours))

    image = sample((31, 33, colours), np.int8).astype(dtype)
    np.testing.assert_array_equal(sdfg.jit(weighted)(image), weighted(image))


@either_sizes
def test_a_reshaped_copy_fuses_with_its_reader(dynamic):
    def doubled(x):
        shuffled = x.reshape(len(x), 2, -1).transpose(0, 2, 1).reshape(x.shape)
        return np.repeat(np.repeat(shuffled, 2, axis=1), 3, axis=0) * 0.5

    x, compiled = sample((20, 14)), sdfg.jit(doubled, dynamic=dynamic)
    np.testing.assert_array_equal(compiled(x), doubled(x))
    assert dynamic or len(sdfg.optimize(compiled.graph(x)).body) == 1


def test_a_kernel_that_streams_to_a_result_is_not_reused_for_an_unaligned_argument(monkeypatch):
    def squares(x, w, z):
        y = x * x
        total = y.sum()
        z[:] = w * w
        return y, total, z.sum()

    monkeypatch.setattr(tuning, "STREAM_SHARE", 1e-6)
    x, memory = np.ones(1 << 16), np.zeros((1 << 16) + 2)
    z = memory[1:-1] if memory.ctypes.data % 16 == 0 else memory[:-2]
    assert sdfg.jit(squares)(x, x * 2, z)[1:] == (x.size, 4 * x.size)


@pytest.mark.parametrize(("shape", "dynamic"), [((700, 300), False), ((9000, 20), False), ((700, 300), True)])
def test_the_results_of_columns_are_reduced_in_turn(shape, dynamic):
    def summarise(x):
        sums = x.sum(axis=0)
        return sums, sums.max(), x.min(axis=0).sum(), (x[:40] > 48).any(axis=0).argmin()

    x = sample(shape, np.float64)
    for found, expected in zip(sdfg.jit(summarise, dynamic=dynamic)(x), summarise(x), strict=True):
        np.testing.assert_array_equal(found, expected)


def test_a_flattened_selection_of_rows_needs_no_checks():
    def large(x):
        return np.flatnonzero(x[x[:, 0] > 0] > 1)

    x, compiled = sample((90, 50)), sdfg.jit(large)
    np.testing.assert_array_equal(compiled(x), large(x))
    np.testing.assert_array_equal(compiled(-abs(x)), [])
    assert "sdfg_positions" in compiled.source(x)


@pytest.mark.parametrize(("dtype", "colours"), [(np.uint8, 3), (np.uint8, 4), (np.float32, 2), (np.float64, 3)])
def test_pixels_that_are_read_and_written_backwards(dtype, colours):
    def mirrored(image, target):
        target[:, ::-1] = image * 2
        return np.concatenate([image, image[:, ::-1]]), image[:, ::-2] + 1, image[:, ::-1, 1].copy()

    image = sample((19, 75, colours), np.int8).astype(dtype)
    target = np.zeros_like(image)
    for found, expected in zip(sdfg.jit(mirrored)(image, target), mirrored(image, image.copy()), strict=True):
        np.testing.assert_array_equal(found, expected)
    np.testing.assert_array_equal(target, image[:, ::-1] * 2)


@either_sizes
@pytest.mark.parametrize("step", [2, 3, -2])
def test_a_padded_array_is_read_in_steps(step, dynamic):
    def pooled(x):
        padded = np.pad(x, (2, 3), "edge")
        return np.maximum(padded[::2, :-1][:, ::step], padded[::2, 1:][:, ::step])

    compiled = sdfg.jit(pooled, dynamic=dynamic)
    for width in (300, 301, 302):
        np.testing.assert_array_equal(compiled(sample((250, width))), pooled(sample((250, width))))


@pytest.mark.parametrize(
    ("dtype", "colours", "dynamic"), [(np.uint8, 3, True), (np.int16, 2, False), (np.float32, 4, False)]
)
def test_statistics_of_each_colour(dtype, colours, dynamic):
    def statistics(image):
        pixels = image.reshape(-1, colours)
        bright = (image > 7).sum((0, 1)).max()
        return image.max((0, 1)), image.sum(1), pixels.argmin(0), pixels.var(0, dtype=float), bright

    image = sample((150, 301, colours), np.int8).astype(dtype)
    for found, expected in zip(sdfg.jit(statistics, dynamic=dynamic)(image), statistics(image), strict=True):
        np.testing.assert_allclose(found, expected, 1e-9)
