"""The lines of which random NumPy programs are made. `array_programs.Blanks` says what the blanks stand for."""


def _lines(text):
    return [line.strip().replace("; ", "\n") for line in text.strip().splitlines()]


VIEWS = _lines("""
    {x}.T
    np.swapaxes({x}, {axis}, -1)
    np.moveaxis({x}, {axis}, 0)
    {x}[{slices}]
    {x}[{slices}]
    np.flip({x}, {axis})
    np.expand_dims({x}, {axis})
    np.diagonal({x}, 0, -2, -1)
""")

# These keep a rounding error small, so they may follow a line that rounds.
POINTWISE = _lines("""
    {x} + {y}
    {x} - {y}
    {x} * {y}
    {x} * {y} + {x}
    {x} * 2 - 1
    -{x}
    np.abs({x})
    np.maximum({x}, {y})
    np.minimum({x}, 1)
    {x}[..., None] * {y}[..., None, :]
    {x}[1:] + {x}[:-1]
    {x}[..., 2:] - {x}[..., 1:-1] + {x}[..., :-2]
    {x} + {x}.T
    {x} + np.arange({x}.shape[-1], like={x}).astype({x}.dtype)
""")
MOVES = _lines("""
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
""")
REDUCTIONS = _lines("""
    {x}.sum({axes})
    {x}.sum({axis}, keepdims=True)
    {x}.max({axes})
    {x} - {x}.min({axis}, keepdims=True)
    {x} * {x}.sum({axis}, keepdims=True)
    ({x} * {y}).sum({axes})
    np.cumsum({x}, {axis})
    np.maximum.accumulate({x}, {axis})
    np.lib.stride_tricks.sliding_window_view({x}, 3, {axis}).sum(-1)
""")
PRODUCTS = _lines("""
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
""")

# These need operands that are exactly NumPy's.
DISCRETE = _lines("""
    {x} > {y}
    np.where({x} > 0, {x}, {y})
    np.where({x} == {y}, 1, 2)
    {x}.astype('{dtype}')
    {x}.astype('{dtype}')
    {x} // {y}
    {x} % 3
    {x} ^ {y}
    ~{x}
    {x}.argmax({axis})
    {x}.argmin()
    ({x} > 2).any({axes})
    ({x} > -3).all({axes})
    ({x} < 0).sum({axes})
    np.where({x} < 0, -1, 1).prod({axes})
    np.bitwise_xor.reduce({x}, {axes})
    np.sort({x}, {axis})
    np.argsort({x}, {axis}, kind='stable')
""")

ROUNDING = _lines("""
    np.tanh({x})
    {x} / (1 + np.abs({y}))
    np.sqrt({x} * {x} + 1)
    {x}.mean({axes})
    {x}.var({axis})
    ({x} - {x}.mean({axis}, keepdims=True)) / np.sqrt({x}.var({axis}, keepdims=True) + 1)
    (e := np.exp({x} - {x}.max({axis}, keepdims=True))) / e.sum({axis}, keepdims=True)
    (e := np.exp((s := {x} @ {same}.mT) - s.max(-1, keepdims=True))) / e.sum(-1, keepdims=True) @ {same}
    (e := np.exp((s := {x} @ {right}) - s.max(-1, keepdims=True))) / e.sum(-1, keepdims=True) @ {right}.mT
""")

WRITES = _lines("""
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
""")

# Only `sdfg.jit` takes these.
CONTROL = _lines("""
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
""")
