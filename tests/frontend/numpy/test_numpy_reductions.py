"""Reductions, scans, sorts and products."""

import numpy as np
import pytest
from against_numpy import both_sizes, check, check_raises, lines

import sdfg

pytestmark = pytest.mark.usefixtures("target")

TABLES = {
    "reductions": """
        x.sum(), t.sum((0, -1)), x.sum(0, keepdims=True), c.sum()
        u.sum(1), m.sum(), c.sum(dtype="i1"), x.sum(()), z.sum()
        x.prod(0), x.max(), t.min(1), (-abs(x)).max(1), m.any(0)
        x.all(), x.argmax(), t.argmin(1, keepdims=True), h.sum(0)
        x.sum(where=m, initial=2), x.max(1, where=m, initial=-1), e.max(0, initial=3), e.sum(0), e.max(1), e.all()
        np.add.reduce(x), np.bitwise_xor.reduce(i, None), np.logical_xor.reduce(m, 1), np.minimum.reduce(c, 1)
        np.sum(x, 0, out=p); p
        holes.max(1), holes.argmax(1), np.ptp(x, 1), np.count_nonzero(i > 0, 0), np.trace(t, 1), np.sum([x, y], 0)
    """,
    "statistics": """
        x.mean(), i.mean(0), m.mean(), h.mean(1), x.mean(1, "f8"), x.mean(1, where=m), e.mean(0), i.mean(dtype=int)
        x.var(), t.std((0, 2), keepdims=True), i.var(1, ddof=1), x.std(ddof=24), h.var(0), x.var(0, where=m)
        np.array([1e4, 1e4 + 1, 1e4 + 2], "f4").var(), np.average(x, 1, p), np.average(i, weights=abs(x)), np.average(x)
        np.linalg.norm(t), np.linalg.norm(x, axis=1, keepdims=True), np.linalg.norm(i, 1), np.linalg.norm(x, -np.inf)
        [np.linalg.norm(v, order) for order in (0, 1, 3, np.inf)] + [np.linalg.vector_norm(t, axis=(0, 1), ord=1)]
    """,
    "skipping nan": """
        np.nansum(holes, 1), np.nanprod(holes), np.nanmean(holes, 1), np.nanvar(holes, 0), np.nanstd(holes, 1, ddof=2)
        np.nanmax(holes, 1), np.nanmin(holes), np.nanargmax(holes, 0)
        np.nanargmin(holes), np.nancumsum(holes), np.nanmax(i)
    """,
    "scans and sorts": """
        x.cumsum(), c.cumsum(1), m.cumsum(0), x.cumprod(-1)
        np.maximum.accumulate(holes), np.logical_or.accumulate(m, 1)
        np.sort(holes), np.sort(x, None), np.argsort(i // 50, 0, kind="stable"), np.partition(v, 2)[2], np.sort(e)
        np.median(x, 1), np.median(i), np.median(holes, 1, keepdims=True), np.median(t, (0, 2))
        x.sort(0); x
    """,
    "products": """
        x @ w, x @ v, v @ w, v @ v, t @ w, t[:, None] @ t.mT, i @ c.T
        m @ m.T, h @ h.T, g @ g.T, e.T @ e, x @ np.ones((6, 2))
        np.dot(x, w), x.dot(2), np.dot(t, t.mT), np.inner(x, t)
        np.vdot(x, y), np.outer(v, k), np.vecdot(t, v), np.kron(x, v)
        np.tensordot(t, x), np.tensordot(t, x, (1, 0)), np.tensordot(v, k, 0), np.tensordot(t, t, ([2, 0], [2, 0]))
        np.cross(x[:, :3], v[3:]), np.convolve(v, [1, 2, 3])
        np.convolve(v, p[:4], "same"), np.convolve(v, p[:2], "valid")
        np.dot(g, g.T), np.matvec(t, v), np.vecmat(x, w)
        q @= q; q
    """,
    "accuracy": """
        a = np.array([-np.inf, -np.inf, 0, 1]); b = np.exp(a - a.max()); b / b.sum()
        a = (x * 1e12) * 0.3; b = np.exp(a - a.max(1, keepdims=True)); b / b.sum(1, keepdims=True)
    """,
    "einsum": """
        np.einsum("ij,jk", x, w), np.einsum("bij,bkj->bik", t, t), np.einsum("ij,ij->i", x, y), np.einsum("ij->ji", x)
        np.einsum("ii", q), np.einsum("ii->i", q), np.einsum("i,j", v, k)
        np.einsum("...j,j", t, v), np.einsum("ij->", c)
        np.einsum("ij,jk,kl,l->i", d, w, q, k, optimize=True), np.einsum("...ij,...ij->...", t, x), np.einsum("ba", x)
        np.einsum("ij,ij->ij", x, v[None]), np.einsum("abc,dc->dba", t, x), np.einsum(x, [0, 1], w, [1, 2], [2, 0])
        np.einsum("abc,cb->a", t, x.T), np.einsum("ij,kl->ik", x, w), np.einsum(",i", z, v), np.einsum("ij,kj", h, h)
    """,
}

FAULTS = """
    e.max()
    e.argmin(0)
    x.sum(2)
    x.sum((0, 0))
    x.sum(1.0)
    x.argmax((0, 1))
    x.max(where=m)
    x.sum(0, out=k)
    np.nanargmax(holes, 1)
    np.average(v, weights=p * 0)
    np.linalg.norm(v, "fro")
    x @ y
    x @ 2
    np.dot(x, y)
    np.tensordot(x, w)
    np.einsum("ij,jk", x, y)
    np.einsum("i", x)
    np.einsum("ij->k", x)
    np.einsum("ii", x)
    np.einsum("...j->j", x)
    np.sort(x, 2)
"""


@both_sizes
@pytest.mark.parametrize("topic", TABLES)
def test_results_are_numpys(topic, symbolic):
    check(TABLES[topic], symbolic)


def test_long_sums_do_not_stall():
    check('np.ones(2**25, "f4").sum(), np.ones((2**12, 3), "f2").mean(0)')


@pytest.mark.parametrize("case", lines(FAULTS))
def test_exceptions_are_numpys(case):
    check_raises(case)


@pytest.mark.parametrize("shape", [(300_001,), (3, 700)])
def test_bools_are_searched_to_the_end_if_need_be(shape, target):
    searches = sdfg.jit(
        lambda x: (x.any(-1), (~x).all(-1), x.argmax(-1), (~x).argmin(-1), x[..., ::-1].argmax(-1)), target=target
    )
    for places in ([], [0], [255, 256], [256, -1], [-1], [shape[-1] // 7, shape[-1] // 2]):
        flags = np.zeros(shape, bool)
        flags[..., places] = True
        np.testing.assert_array_equal(searches(flags), searches.__wrapped__(flags))
