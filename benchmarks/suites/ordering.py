"""NumPy functions that order, select and move data, under `sdfg.jit`."""

import numpy as np

from benchmarks.cases import Case, data

SYSTEMS = ("sdfg", "dynamic", "numpy", "torch", "jax")
MILLION = 10**6
SIZED_BY_DATA = ("jax",)  # cannot compile a result whose length comes from data


def case(name, formula, *arguments, torch=None, jax=None, **options):
    """An idiom takes its library's module, and then the arguments."""
    given = {"torch": torch, "jax": jax}
    idioms = {library: _bound(idiom) for library, idiom in given.items() if idiom}
    return Case(name, formula, arguments, idioms, **options)


def _bound(idiom):
    return lambda module: lambda *arguments: idiom(module, *arguments)


def double(*shape, **options):
    return data(*shape, dtype="float64", **options)


def indices(*shape, below, **options):
    return data(*shape, dtype="int64", between=(0, below), **options)


def sort(name, x):
    return case(f"sort {name}", lambda x: np.sort(x), x, torch=lambda torch, x: x.sort().values)


def argsort(name, x):
    """The values at the places, since NumPy's quickest sort may put ties in another order."""
    return case(f"argsort {name}", lambda x: np.take_along_axis(x, np.argsort(x), -1), x)


def added_rows(index, rows):
    table = np.zeros_like(rows)
    np.add.at(table, index, rows)
    return table


# fmt: off
CASES = [
    sort("100", data(100)),
    sort("10000", data(10_000)),
    sort("1M", data(MILLION)),
    sort("f64 1M", double(MILLION)),
    sort("i64 1M of 10 values", indices(MILLION, below=10)),
    sort("250x4000", data(250, 4000)),
    sort("100000x10", data(100_000, 10)),
    argsort("1M", data(MILLION)),
    argsort("f64 1000x1000", double(1000, 1000)),
    case("partition 1M", lambda x: np.partition(x, 300_000)[300_000], data(MILLION),
         torch=lambda torch, x: x.kthvalue(300_001).values),
    case("argpartition 1000x1000", lambda x: np.argpartition(x, 10)[:, 10], double(1000, 1000),
         torch=lambda torch, x: x.kthvalue(11).indices),
    case("median 1M", lambda x: np.median(x), data(MILLION + 1)),
    case("quantile f64 1000x1000", lambda x: np.quantile(x, 0.9, 1), double(1000, 1000)),
    case("unique i64 1M", lambda x: np.unique(x), indices(MILLION, below=100_000), skip=SIZED_BY_DATA),
    case("isin i64 1M in 1000", lambda x, among: np.isin(x, among),
         indices(MILLION, below=100_000), indices(1000, below=100_000)),
    case("searchsorted 1M in 100000", lambda table, x: np.searchsorted(table, x),
         data(100_000, view=np.sort), data(MILLION)),
    case("interp f64 sorted 1M", lambda x, knots, heights: np.interp(x, knots, heights),
         double(MILLION, view=np.sort), double(1000, view=np.sort), double(1000), skip=("torch",)),
    case("cumsum i64 4M", lambda x: np.cumsum(x, 0), indices(4 * MILLION, below=100)),
    case("running_max 1M", lambda x: np.maximum.accumulate(x), data(MILLION),
         torch=lambda torch, x: x.cummax(0).values, jax=lambda jax, x: jax.lax.cummax(x)),
    case("gather 1M", lambda x, index: x[index], data(MILLION), indices(MILLION, below=MILLION)),
    case("embedding 2048x768", lambda table, index: table[index], data(50_000, 768), indices(2048, below=50_000),
         torch=lambda torch, table, index: torch.embedding(table, index)),
    case("add_at 10000x128", added_rows, indices(10_000, below=10_000), data(10_000, 128),
         torch=lambda torch, index, rows: torch.zeros_like(rows).index_add_(0, index, rows),
         jax=lambda jax, index, rows: jax.numpy.zeros_like(rows).at[index].add(rows)),
    case("bincount 1M in 1000", lambda x: np.bincount(x), indices(MILLION, below=1000),
         jax=lambda jax, x: jax.numpy.bincount(x, length=1000)),
    case("histogram f64 1M", lambda x: np.histogram(x, 100)[0], double(MILLION)),
    case("mask 1M", lambda x: x[x > 0], data(MILLION), skip=SIZED_BY_DATA),
    case("nonzero 1000x1000", lambda mask: np.argwhere(mask), data(1000, 1000, view=np.signbit), skip=SIZED_BY_DATA),
    case("repeat by counts 1M", lambda x, counts: np.repeat(x, counts), data(MILLION), indices(MILLION, below=4),
         torch=lambda torch, x, counts: x.repeat_interleave(counts), skip=SIZED_BY_DATA),
    case("concatenate 1000x1000", lambda a, b: np.concatenate([a, b], 1), data(1000, 1000), data(1000, 1000)),
    case("stack 1Mx3", lambda a, b, c: np.stack([a, b, c], -1), data(MILLION), data(MILLION), data(MILLION)),
    case("pad 1000x1000", lambda x: np.pad(x, 2), data(1000, 1000),
         torch=lambda torch, x: torch.nn.functional.pad(x, (2, 2, 2, 2))),
    case("roll 1000x1000", lambda x: np.roll(x, 3, 1), data(1000, 1000)),
    case("tile 1000x1000", lambda x: np.tile(x, (2, 2)), data(1000, 1000)),
    case("flip 1000x1000", lambda x: x[:, ::-1].copy(), data(1000, 1000), torch=lambda torch, x: x.flip(1)),
    case("transpose 2000x2000", lambda x: x.T.copy(), data(2000, 2000), torch=lambda torch, x: x.T.contiguous()),
]
# fmt: on
