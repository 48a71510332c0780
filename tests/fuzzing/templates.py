"""The lines of which random NumPy programs are made. `array_programs.Blanks` says what the blanks stand for."""

from typing import NamedTuple


class Table(NamedTuple):
    text: str
    weight: int
    takes_rounded: bool = False  # its lines keep a rounding error small, so they may follow one that rounds
    rounds: bool = False
    writes: bool = False  # they are statements that change x
    selects: bool = False  # they are results and feed no other line, since their shapes or their errors depend on data
    needs_jit: bool = False

    @property
    def lines(self):
        return [line.strip().replace("; ", "\n") for line in self.text.strip().splitlines()]


VIEWS = Table(
    """
    {x}.T
    np.swapaxes({x}, {axis}, -1)
    np.moveaxis({x}, {axis}, 0)
    {x}[{slices}]
    {x}[{slices}]
    np.flip({x}, {axis})
    np.expand_dims({x}, {axis})
    np.diagonal({x}, 0, -2, -1)
    {x}.real
    {x}[None, ..., ::-1]
    """,
    weight=3,
    takes_rounded=True,
)
POINTWISE = Table(
    """
    {x} + {y}
    {x} - {y}
    {x} * {y}
    {x} * {y} + {x}
    {x} * 2 - 1
    np.flip(({x} * 2.0).copy() - 1.0) * 3.0 - 2.0
    -{x}
    np.abs({x})
    np.maximum({x}, {y})
    np.minimum({x}, 1)
    {x}[..., None] * {y}[..., None, :]
    {x}[1:] + {x}[:-1]
    {x}[..., 2:] - {x}[..., 1:-1] + {x}[..., :-2]
    (w := {x} * {same} * {other} - {x} * {x} + {same} * 3)[2:] - w[1:-1] * 2 + w[:-2]
    (w := {x}[1:] * {x}[:-1] + {same}[1:])[1:, 1:] + w[:-1, 1:] - w[1:, :-1] * w[:-1, :-1]
    np.roll({x}, 1, {axis}) - 2 * {x} + np.roll({x}, -1, -1)
    {x} + {x}.T
    {x} + np.arange({x}.shape[-1], like={x}).astype({x}.dtype)
    {x} * -0.0 - {y}
    ({x} * {x} - {y}).reshape(-1) + 1
    np.conj({x}) * {y}
    np.minimum(np.maximum({x}, 0), 2)
    ops.relu({f})
    """,
    weight=8,
    takes_rounded=True,
)
MOVES = Table(
    """
    {x}.copy()
    {x}.reshape(-1).copy()
    {x}.reshape({x}.shape[::-1]).copy()
    {x}.reshape({x}.shape[0] * {x}.shape[1], *{x}.shape[2:]).copy()
    np.concatenate([{x}, {same}], {axis})
    np.stack([{x}, {same}], {axis})
    np.roll({x}, {small}, {axis})
    np.pad({x}, 1)
    np.pad({x}, (2, 1), 'edge')
    np.repeat({x}, 2, {axis})
    np.tile({x}, 2)
    np.tril({x}, {small})
    np.take({x}, {index}, {axis})
    np.take_along_axis({x}, {indices}, {axis})
    np.pad({x}, (1, 2), 'wrap')
    np.diff({x}, axis={axis})
    np.triu({x}, {small})
    {x}[{first_index}]
    ops.gather({x}, {indices}, {axis})
    """,
    weight=4,
    takes_rounded=True,
)
REDUCTIONS = Table(
    """
    {x}.sum({axes})
    {x}.sum({axis}, keepdims=True)
    {x}.max({axes})
    {x} - {x}.min({axis}, keepdims=True)
    {x} * {x}.sum({axis}, keepdims=True)
    ({x} * {y}).sum({axes})
    np.cumsum({x}, {axis})
    np.maximum.accumulate({x}, {axis})
    np.lib.stride_tricks.sliding_window_view({x}, 3, {axis}).sum(-1)
    np.cumsum({x} * {y}, {axis})
    np.flip(np.cumsum(np.flip({x}, {axis}), {axis}), {axis})
    np.cumsum({x})
    np.minimum.accumulate({x}, {axis})
    """,
    weight=7,
    takes_rounded=True,
)
PRODUCTS = Table(
    """
    {x} @ {right}
    {x} @ {right}
    {x} @ {right_t}.mT
    {x} @ {x}.mT
    {x}.mT @ {same}
    {x} @ {vector}
    np.maximum({x} @ {right} + 1, 0)
    np.maximum({x} @ {x}.mT, 0) @ {same}
    ({x} @ {right}).max(-1)
    ((s := {x} @ {right}) - s.max(-1, keepdims=True)) @ {right}.mT
    np.tensordot({x}, {same}, ([0, -1], [0, -1]))
    np.einsum('...ij,...ik->...kj', {x}, {same})
    np.einsum('i...j,jk->k...i', {x}, {right})
    np.einsum('...ijw,w->...ij', np.lib.stride_tricks.sliding_window_view({x}, 2, -1), {x}.reshape(-1)[:2])
    np.tensordot(np.lib.stride_tricks.sliding_window_view({x}, 3, -2), {filters}, 2)
    {x}.mT @ {x}
    ({x} @ {vector}) @ {x}
    ({x} * {vector}).sum(-1) @ {x} + {vector}
    np.tril({x} @ {x}.mT) @ {same}
    np.outer({x}.reshape(-1)[:9], {vector})
    np.convolve({x}.reshape(-1), {taps}, 'same')
    ops.dense({f}, {right_t})
    ops.dense({f}, {right_t}.astype('bfloat16'))
    """,
    weight=8,
    takes_rounded=True,
)
IMAGES = Table(
    """
    ops.conv2d({image}, {channels_first}, {geometry})
    ops.conv2d({image}, {channels_last}, {geometry}, layout='NHWC')
    ops.relu(ops.conv2d({image}, {channels_first}, {channels_first}[:, 0, 0, 0], padding=1))
    ops.conv2d({image}, {channels_first}) + ops.conv2d({image}, {channels_first} * 2 - 1)
    ops.conv2d({image}, {depthwise}, {geometry}, groups={channels})
    ops.max_pool2d({image}, 2, {positive}, layout='{layout}')
    ops.max_pool2d({image}, 3, {positive}, 1, layout='{layout}')
    ops.avg_pool2d({image}, 2, {positive}, 1, layout='{layout}')
    """,
    weight=4,
    takes_rounded=True,
)
DISCRETE = Table(
    """
    {x} > {y}
    np.where({x} > 0, {x}, {y})
    np.where({x} == {y}, 1, 2)
    {x}.astype('{dtype}')
    {x}.astype('{dtype}')
    {x} // np.where({y} == 0, 2, {y})
    {x} % 3
    {x} ^ {y}
    ~{x}
    ({x} < 0).sum({axes})
    np.where({x} < 0, -1, 1).prod({axes})
    np.bitwise_xor.reduce({x}, {axes})
    np.isnan({x}) | ({x} >= {y})
    np.fmax({x}, {y})
    np.nan_to_num({f}, nan=1, posinf=2, neginf=-2)
    np.nansum({x}, {axes})
    np.sum({x}, {axes}, where={same} > 0)
    np.sign({x})
    {x} << ({y} & 3)
    np.count_nonzero({x}, {axes})
    np.cumprod(np.where({x} < 0, -1, 1), {axis})
    np.logical_or.accumulate({x} > 2, {axis})
    np.where({x} > 0, {x}, 0) @ {right}
    ops.scatter({x}, {same} > 0, {other})
    """,
    weight=6,
)
SEARCHES = Table(
    """
    {x}.argmax({axis})
    {x}.argmin()
    ({x} * {y}).argmin(-1)
    np.abs({x} - {same}).argmax({axis})
    ({x} > 2).argmax({axis})
    ({x} > 2).any({axes})
    ({x} > -3).all({axes})
    ({x} == {y}).all()
    """,
    weight=4,
)
SORTS = Table(
    """
    np.sort({x}, {axis})
    np.sort({x}, None)
    np.sort({x} * {y}, {axis})[..., ::2]
    np.argsort({x}, {axis}, kind='stable')
    np.argsort({x}, None, kind='stable')
    np.take_along_axis({same}, np.argsort({x}, {axis}, kind='stable'), {axis})
    np.partition({x}, 1, -1)[..., 1]
    ops.sort({x}, {axis}, {flag})[0]
    ops.sort({x}, {axis}, {flag})[1]
    ops.topk({x}, {positive})[0]
    ops.topk({x}, {positive})[1]
    ops.topk({x}.reshape(-1), {positive})[1]
    """,
    weight=5,
)
ROUNDING = Table(
    """
    np.tanh({x})
    {x} / (1 + np.abs({y}))
    np.sqrt({x} * {x} + 1)
    {x}.mean({axes})
    {x}.var({axis})
    ({x} - {x}.mean({axis}, keepdims=True)) / np.sqrt({x}.var({axis}, keepdims=True) + 1)
    (e := np.exp({x} - {x}.max({axis}, keepdims=True))) / e.sum({axis}, keepdims=True)
    (e := np.exp((s := {x} @ {same}.mT) - s.max(-1, keepdims=True))) / e.sum(-1, keepdims=True) @ {same}
    (e := np.exp((s := {x} @ {right}) - s.max(-1, keepdims=True))) / e.sum(-1, keepdims=True) @ {right}.mT
    ops.softmax({f}, {axis})
    ops.rmsnorm({f}, {vector}, 1.0)
    ops.layernorm({f}, {vector}, {vector}, 1.0)
    ops.gelu({f}) * ops.silu({same})
    np.median({x}, {axis})
    {x}.var(0) + {x}.mean(0)
    {x}.var()
    ops.softmax({f} * 0.25)
    """,
    weight=9,
    takes_rounded=True,
    rounds=True,
)
ATTENTION = Table(
    """
    ops.attention({image}, {keys}, {keys} * 2 - 1, scale=0.25)
    ops.attention({image}, {keys}, {keys} * 2 - 1, causal=True, scale=0.5)
    ops.attention({image}, {image} - 1, {image} * 2, causal=True, scale=0.25)
    ops.attention(np.sign({image}), np.sign({keys}), {keys}, causal={flag})
    ops.attention({image}, {image} + 1, -{image}, mask={image}[..., None, :, 0] > -2, scale=0.25)
    """,
    weight=3,
    rounds=True,
)
LINEAR_ALGEBRA = Table(
    """
    np.linalg.solve({regular}, np.sign({same}))
    np.linalg.solve({regular}, np.ones({x}.shape[-2], {x}.dtype))
    np.linalg.inv({regular})
    np.linalg.pinv({regular})
    np.linalg.matrix_power({regular}, -2)
    np.linalg.lstsq({definite}, np.sign({same}))[0]
    np.linalg.det({regular})
    np.stack(np.linalg.slogdet({regular}))
    np.linalg.cholesky({definite})
    np.linalg.eigvalsh({gram})
    ((e := np.linalg.eigh({definite}))[1] * e[0][..., None, :]) @ e[1].mT.conj()
    (e := np.linalg.qr({definite}, 'r')) * np.sign(np.diagonal(e, 0, -2, -1).real)[..., None]
    (e := np.linalg.qr({x}))[0] @ e[1] / (1 + np.linalg.norm({x}))
    np.linalg.svdvals({x})
    ((e := np.linalg.svd({x}, False))[0] * e[1][..., None, :]) @ e[2] / (1 + np.linalg.norm({x}))
    np.linalg.norm({x} - {y}, axis={axis})
    """,
    weight=4,
    rounds=True,
    selects=True,
    needs_jit=True,
)
FOURIER = Table(
    """
    np.fft.fft({x}, axis={axis})
    np.fft.fft({x} * {y}, {length}, {axis})
    np.fft.ifft({x} + {same} * 1j, axis={axis}, norm='ortho')
    np.fft.rfft({x}, axis={axis})
    np.fft.rfft({x}, {length}, {axis}) * 2 + 1
    np.fft.irfft({x}, axis={axis}, norm='forward')
    np.fft.irfft(np.fft.rfft(np.sign({x})) * np.fft.rfft(np.sign({same})), {x}.shape[-1]) / {x}.shape[-1] ** 0.5
    np.fft.fftshift(np.fft.fft2({x}), {axis})
    np.fft.rfftn({x}, norm='ortho')
    np.fft.ifftn(np.fft.fftn({x})).T
    np.abs(np.fft.fft({x}, axis={axis}))
    """,
    weight=4,
    rounds=True,
    selects=True,
    needs_jit=True,
)
WRITES = Table(
    """
    {x}[...] += {same}
    {x}[...] = {same} * {x}
    {x}[{slices}] = 1
    {x}[{slices}] *= {same}[{slices}]
    {x}[1:] = {x}[:-1]
    {x}[..., :-1] += {x}[..., 1:]
    {x}[...] = np.flip({x}, {axis})
    {x}[...] += {x}.T
    {x}[...] -= {x}.max({axis}, keepdims=True)
    {x}[...] = {x} @ {right}
    {x}[...] -= {x}[..., :1] * {x}[-1]
    {x}[{same} > 0] = 2
    np.cumsum({x}, {axis}, {x}.dtype, out={x})
    np.add.at({x}, {first_index}, {x}.dtype.type(1))
    {x}[..., ::-1] = {same} * {same}
    {x}[{first_index}] = {same}[{first_index}] * 2
    {x}[{first_index}[0]] = {same}[-1]
    np.put_along_axis({x}, {indices}, 3, {axis})
    np.add.at({x}, {first_index}, {same}[{first_index}])
    np.add.at({x}, ({same} > 0).reshape(-1) * 1, {x}.dtype.type(1))
    np.maximum.at({x}, {first_index}, {same}[-1])
    np.copyto({x}, {other}, where={same} < 0)
    {x}[...] = np.sort({x}, {axis})
    """,
    weight=16,
    writes=True,
)
SELECTIONS = Table(
    """
    {x}[{same} > 0]
    {x}[{x} != {y}] * 2
    np.unique({x} * {y})
    np.bincount(({x} > 0).reshape(-1) * 2, {same}.reshape(-1), 4)[:4] * 1.0
    np.flatnonzero({x} > {y})
    np.nonzero({x})[-1]
    np.argwhere({x} > 1)
    {x}[{same}.reshape(len({x}), -1)[:, 0] > 0]
    {x}[{same} > 0].sum()
    np.cumsum({x}[{same} < 1])
    np.sort({x}[{same} > -2])
    {x}[{same} > 0] + {other}[{same} > 0]
    np.bincount(({x} > 0).reshape(-1) + ({same} > 1).reshape(-1) * 2, minlength=3)[:4]
    np.histogram({f}, np.arange(-3, 5))[0]
    np.searchsorted(np.sort({x}, None), {same})
    {x}[: {first_index}[0]]
    np.repeat({x}.reshape(-1), ({same} > 0).reshape(-1) * 2)
    """,
    weight=4,
    selects=True,
    needs_jit=True,
)
CONTROL = Table(
    """
    for t in range(1, {x}.shape[0]):;     {x}[t] += {x}[t - 1]
    for t in range({x}.shape[-1] - 1, 0, -2):;     {x}[..., t] = {x}[..., t - 1] + {same}[..., t]
    for t in range({x}.shape[0]):;     {x}[t] = ({same}[:t] * 2).sum(0)
    for t in range(1, {x}.shape[0]):;     {x}[t] = ({same}[t:] - {same}[t:].max(0)).min(0)
    for t in range({x}.shape[-1]):;     {x}[..., t] = np.cumsum({same}[..., t::-1], -1, {x}.dtype).max(-1)
    for t in range({x}.shape[0]):;     {x}[t, t:] += {same}[t, :t] @ {same}[:t, t:]
    for t in range({x}.shape[0]):;     for u in range({x}.shape[1]):;         {x}[t, u] += {same}[t, u // 2]
    for t in range({x}.shape[0]):;     for u in range(t):;         {x}[t] += {same}[u]
    for t in range({x}.shape[0]):;     if {same}[t].sum() > 2:;         break;     {x}[t] = {same}[t]
    for t in range({x}.shape[0]):;     if {same}[t].sum() > 0:;         {x}[t] += {same}[0]
    for t in range({x}.shape[0]):;     {x}[:t] = np.minimum({same}[:t] @ ({same}[:t].mT @ {same}[:t]), 2)
    for t in range({x}.shape[0]):;     {x}[t] = {same}[: abs(int({same}[t].sum()))].sum(0)
    for t in range({x}.shape[0]):;     while {x}[t].max() > 0:;         {x}[t] = np.maximum({x}[t], 1) - 1
    for t in range({x}.shape[0]):;     {x}[t + 1 :, t + 1 :] -= np.sign({x}[t + 1 :, t, None] * {x}[t, t + 1 :])
    for t in range({x}.shape[0]):;     {x}[...] = np.minimum({x}, np.abs({x}[:, t, None] + {x}[t]))
    for t in range({x}.shape[0]):;     for u in range(t):;         {x}[t, t] -= {x}[t, u] * {same}[u, t]
    for t in range({x}.shape[0]):;     for u in range({first_index}[0], {first_index}[-1]):;         {x}[t] += {same}[u]
    for t in range({x}.shape[0] // 2):;     {x}[t] = {same}[t + {first_index}[0] // 2]
    for t in range({x}.shape[0]):;     {x}[t] = {same}[{first_index}[0] : {first_index}[-1]].sum(0, {x}.dtype)
    m = {x}.min(); for t in range({x}.shape[0]):;     m = max(m, {same}[t].sum(dtype={x}.dtype)); {x}[0] = m
    n = 0; for t in range({x}.shape[0]):;     if {same}[t].max() > 1:;         {x}[n] = {same}[t];         n += 1
    for t in range(3):;     {x}[1:-1] = {x}[2:] - {x}[:-2]
    if {same}.sum() > 0:;     {x}[...] += {same}; else:;     {x}[...] = {same}
    {x}[{same} > 0] += {other}[{same} > 0]
    {x}[{x} < 0] *= {x}[{x} < 0]
    """,
    weight=20,
    writes=True,
    needs_jit=True,
)
STEPS = Table(
    """
    p, q = {x} * 1, {same} * 1; for t in range(11): p, q = np.minimum(p + 1, 5), (q * q - 2) % 3; {x}[...] = p + q
    p, q = {x}, {same}; for t in range(10): p, q = q, np.minimum(np.abs(p - q) + {other}, 3); {x}[...] = p * q
    p = {x}[..., :3]; for t in range(9): p = (p - p.sum(-1, p.dtype, keepdims=True) + t) % 5; {x}[..., :3] = p
    p = {x}[..., :2]; for t in range(9): p = np.stack([p[..., 1], (p[..., 0] - p[..., 1]) % 7], -1); {x}[..., :2] = p
    p = {x}[..., :3]; for t in range(9): p = (p @ {same}[:3, :3] + 1) % 3; {x}[..., :3] = p
    p, q = {x} > 0, {x} < 1; for t in range(20): p, q = np.maximum(p, q), np.minimum(q + {same}, 3); {x}[...] = p
    s = [{x}[0] * 1]; for t in range(len({x})): s.append((s[-1] + {same}[t]) % 5); {x}[...] = np.stack(s)[1:]
    s = [{x} * 1]; for t in range(20): s.append((s[t // 2] + s[-1]) % 5); for t in range(18): {x}[...] += s[-t]
    p = {same} * {same}; m = p.max(); {x}[...] = {other} * {other}; {x}[...] -= m - {x}.max()
    """,
    weight=8,
    writes=True,
    needs_jit=True,
)

TABLES = [table for table in dict(globals()).values() if isinstance(table, Table)]
