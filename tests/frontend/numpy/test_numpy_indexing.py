"""Keys, and writes through them."""

import pytest
from against_numpy import both_sizes, check, check_raises, lines

pytestmark = pytest.mark.usefixtures("target")

TABLES = {
    "slices": """
        x[1], x[-1, 2], x[1:3], x[:, ::2], x[::-1, 4:1:-2], x[..., None, 1], x[None], x[1, 2, ...], x[()], z[()], z[...]
        x[-99:99], x[3:1], x[9:], x[:-9], x[99::-1], x[:-99:-1], x[-9::-1], e[::-1], t[1, ..., -2:], x[np.int8(1)]
        x[:, :1] + y, x[-1:] * y
        x[1:-1] + x[2:] - x[:-2], x[: x.shape[0] // 2], v[-x.shape[0] :], v[x.shape[0]], v[:: x.shape[0]]
    """,
    "arrays": """
        x[k], x[:, k], x[k, k], x[k[:, None], k], t[:, k, k], t[k % 3, :, k], t[0, :, k], t[:, 0, k], t[..., k]
        x[[0, 2]], x[[]], x[[[0], [1]], [1, -1]], v[u % 6], v[k[0]], x[k[0], k[4]], x[None, k, None], t[:, k, ..., k]
        np.take(x, k), x.take(k, 1), np.take(v, i, mode="wrap")
        np.take(v, i, mode="clip"), np.take(x, 2, 0), np.take(v, 1)
        np.take_along_axis(x, u % 6, 1), np.take_along_axis(x, k[:, None], 0), np.take_along_axis(x, k, None)
        np.take(np.arange(10.0), k), x[np.arange(4), x.argmax(1)]
    """,
    "integers from data": """
        x[k[0]], x[:, k[2]] * 2, v[k[0] : k[4] + 1].sum(), v[k[2] :].sum(), v[: k[2]].sum()
        row = x[k[2]]; row += 1; x[k[0]] = v; x
    """,
    "writes": """
        x[1] = 0; x[:, -1] = y[:, 0]; x[2, 3] = 7; x[::2, ::3] += 1; x
        i[:] = d * 9; i[0] = 2.7; i[1] = v[None]; i
        q += q.T; q
        v[1:] = v[:-1]; v
        v[:] = v[::-1]; v
        old = x.copy(); x += 1; old
        view = v[::2]; v += 1; view * 2
        v[0], v[1] = v[1], v[0]; v
        x.T[1].reshape(2, 2)[0] = 5; x.ravel()[::5] = 9; x.T.ravel()[0] = 1; x
        x.fill(2); np.copyto(x, y, where=m); x
    """,
    "writes through arrays": """
        x[k] = 1; x[:, k[:3]] = y[:, :3]; x
        v[k] += 1; v
        t[0, :, k[:3]] = x[:, :3].T; t
        x[m] = 0; x[x < -1] = z; x
        x[m[:, 0]] = v; x[:, m[0]] = 3; x
        t[:, m] = t[:, :1, 0]; t
        v[[True, False, True, False, False, True]] = p[:3]; v
        np.add.at(v, k, 1); np.subtract.at(v, [0, 0, 1], p[:3]); np.maximum.at(x, (k, k), 0.5); v, x
        np.multiply.at(i, k, 2); np.add.at(i, (slice(None), k), k); np.negative.at(i, 0); i
        np.put_along_axis(x, x.argmax(1, keepdims=True), 0, 1); x
    """,
}

FAULTS = """
    x[4]
    x[0, -7]
    x[0, 0, 0]
    x[..., ...]
    x[1.5]
    x[p]
    x[1.5:]
    x[::0]
    x[k + 1]
    x[k[4] + 1]
    x[k, k[:2]]
    np.take(v, k - 6)
    x[k + 1] = 0; x
    x[0] = y; x
    x[0, 0] = v; x
    x[m.T] = 0; x
    x[m] = v; x
    u[0] = 300; u
    c[0, 0] = u.sum(); c
    c[0] = k.sum() - 300; c
    c[:] = np.int64(128); c
    np.broadcast_to(v, (2, 6))[0] = 1; v
    x.diagonal()[0] = 1; x
    x.sum()[...] = 1; x
"""


@both_sizes
@pytest.mark.parametrize("topic", TABLES)
def test_results_are_numpys(topic, symbolic):
    check(TABLES[topic], symbolic)


@pytest.mark.parametrize("case", lines(FAULTS))
def test_exceptions_are_numpys(case):
    check_raises(case)
