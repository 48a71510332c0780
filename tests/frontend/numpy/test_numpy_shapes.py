"""Views, joins and new arrays."""

import pytest
from against_numpy import both_sizes, check, check_raises, lines

TABLES = {
    "views": """
        x.T, t.transpose(1, 2, 0), t.transpose((0, 2, 1)), t.mT, np.swapaxes(t, 0, -1), np.moveaxis(t, [0, 1], [-1, 0])
        x.reshape(-1), x.reshape(2, -1, 3), t.reshape(t.shape[0], -1), x.T.reshape(-1), x.reshape(6, 4, order="F")
        t[:, ::2].reshape(t.shape[0], -1, 1, t.shape[2]), t[:, 1:].reshape(t.shape[0], -1)
        t[:, 1:].reshape(-1, 6), z.reshape(1, 1), e.reshape(4, 0)
        x.ravel(), x.T.ravel("K"), v[::2].ravel(), x.flatten(), x.T.flatten("A"), x[:, None].squeeze(), x[:1].squeeze(0)
        np.expand_dims(x, (0, -1)), np.atleast_2d(v), np.atleast_3d(v), np.atleast_1d(z), np.broadcast_to(v, (2, 3, 6))
        np.flip(t), np.flip(t, 1), np.fliplr(x), np.flipud(x), np.rot90(x), np.rot90(t, -1, (1, 2))
        x.diagonal(), np.diagonal(t, -1, 2, 0), x.diagonal(9), np.lib.stride_tricks.sliding_window_view(x, (2, 3))
        np.split(x, 2, 1) + np.split(v, [1, 4]) + np.array_split(v, 4) + np.hsplit(x, 3) + np.vsplit(x, 2)
        x.shape + (x.size, x.ndim, x.nbytes, np.size(x, 1), np.ndim(v), np.result_type(x, 1.0))
    """,
    "joins": """
        np.concatenate([x, y, x[:1]]), np.concatenate((x, i), -1)
        np.concatenate([x, v], None), np.concatenate([e, x.T])
        np.stack([x, y], -1), np.stack([v, p]), np.hstack([v, 1, z]), np.vstack([x, v]), np.dstack([x, y])
        np.column_stack([v, x.T]), np.append(x, 1.5), np.array([x.max(), 2, z]), np.array([[z, 1], [2, 3]], "f4")
        np.roll(x, 1), np.roll(x, -7, 1), np.roll(t, (1, 2), (0, 2))
        np.roll(x, 1, (0, 1)), np.roll(e, 1, 0), np.roll(e, 1)
        np.tile(v, 2), np.tile(v, (2, 1)), np.tile(t, (2, 1)), np.repeat(x, 2), x.repeat(3, 0), np.repeat(z, 2)
        np.diff(x), np.diff(x, 2, 0), np.diff(m), np.diff(v, prepend=0, append=p), np.diff(u)
    """,
    "padding": """
        np.pad(x, 1), np.pad(x, ((0, 2), (1, 0)), constant_values=z)
        np.pad(u, 1, constant_values=-1), np.pad(u, 1, constant_values=(300, -1.5))
        np.pad(i, (1, 2), constant_values=((1, 2), (3, 4)))
        np.pad(x, 2, "edge"), np.pad(x, (3, 9), "reflect"), np.pad(x, ((1,), (8,)), "symmetric"), np.pad(v, 13, "wrap")
        np.pad(v[:1], 2, "reflect"), np.pad(e, 1), np.pad(v, (0, x.shape[0]))
    """,
    "creation": """
        np.zeros(x.shape), np.ones((2, x.shape[0]), "i1"), np.full(3, 1.5), np.full((2, 6), v), np.full((), z, int)
        np.zeros_like(x), np.ones_like(m), np.full_like(i, 2.5), np.zeros_like(x, int, shape=3), np.empty((0, 2))
        out = np.empty_like(x); out[m] = 1; out[~m] = 2; out
        np.arange(x.shape[1]), np.arange(9, x.shape[0], -2)
        np.arange(3, 1), np.arange(0, 1, 0.15), np.arange(4, dtype="f4")
        np.linspace(0, 1, x.shape[1]), np.linspace(z, 3, 4, False)
        np.linspace(v, 2, 3, axis=1), np.linspace(-3, 9, 5, dtype=int)
        np.linspace(1, 2, 1), np.linspace(1, 2, 0), *np.linspace(0, z, 5, retstep=True)
        np.eye(3), np.eye(*x.shape, 1, int), np.identity(2, "f4")
        np.tri(3, 4, -1), np.tril(t), np.triu(x, 1), np.tril(v)
        np.diag(v), np.diag(v, -1), np.diag(x, 1), *np.meshgrid(v, k), *np.meshgrid(v, k, p, indexing="ij", sparse=True)
        np.array(x), np.asarray(x), np.asarray(x, "f8"), np.ascontiguousarray(x.T), np.array(v, ndmin=3), np.copy(x.T)
        np.indices(x.shape), np.fromfunction(lambda row, column: row * column, (2, 3))
        fresh = np.asarray([1, 2]); fresh[0] = 5; fresh
    """,
}

FAULTS = """
    x.reshape(5, -1)
    x.reshape(-1, -1)
    x.reshape(7)
    x.reshape(2.0, 12)
    x.T.reshape(-1, copy=False)
    x.transpose(0)
    x.transpose(0, 0)
    x.swapaxes(0, 2)
    x.squeeze(0)
    np.broadcast_to(x, (6,))
    np.split(x, 3)
    np.concatenate([x, w])
    np.concatenate([x, v])
    np.concatenate([z, z])
    np.stack([x, x[1:]])
    np.pad(x, -1)
    np.pad(c, 1, constant_values=200)
    np.pad(u, 1, constant_values=((1, 300), (1, 2)))
    np.pad(e, 1, "edge")
    np.zeros(-1)
    np.zeros(2, "nonsense")
    np.linspace(0, 1, -1)
    np.repeat(x, -1)
    len(z)
"""


@both_sizes
@pytest.mark.parametrize("topic", TABLES)
def test_results_are_numpys(topic, symbolic):
    check(TABLES[topic], symbolic)


@pytest.mark.parametrize("case", lines(FAULTS))
def test_exceptions_are_numpys(case):
    check_raises(case)
