"""Saved graphs that between them use all of the format, and changes to them that follow its structure."""

import functools
import json

import numpy as np
import onnx
from call_graphs import traced
from sample_graphs import SAMPLES

import sdfg
from examples import kernels
from sdfg import ops, transforms
from sdfg.ir.functions import FUNCTIONS
from sdfg.ir.types import DTYPES

ROWS, INDICES, IMAGES = ("float32", ("M", "N")), ("int64", ("M", "N")), ("float32", ("B", 2, 6, "N"))
HEADS, VECTOR = ("float32", ("B", 2, "M", 4)), ("float32", ("N",))


def steered():
    steps = [transforms.Vectorize(0, "j"), transforms.Tile(0, "i", 4), transforms.Parallelize(0, "i")]
    return transforms.apply(SAMPLES["triangles"].graph(), steps)


def sweep(a, b):
    for i in range(1, len(a)):
        b[i] -= a[i, :i] @ b[:i]
    return b[b > 0]


def template():
    """It holds an ONNX model, since its shapes depend on an input's values."""
    text = "g (float[M, N] x, int64[2] times) => (float[] y) { y = Tile(x, times) }"
    return sdfg.from_onnx(onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> {text}'))


GRAPHS = [
    *(sample.graph for sample in SAMPLES.values()),
    steered,
    template,
    lambda: sdfg.jit(sweep, dynamic=True).graph(np.ones((5, 5)), np.ones(5)),
    lambda: traced(lambda x, w: (ops.softmax(x), ops.layernorm(x, w, w)), x=ROWS, w=VECTOR),
    lambda: traced(lambda x: (*ops.sort(x), *ops.topk(x, 2)), x=ROWS),
    lambda: traced(lambda x: (ops.cumsum(x), ops.roll(x, 2, 1), x.argmax(axis=0), x.var()), x=ROWS),
    lambda: traced(lambda x, i: (ops.gather(x, i), ops.embedding(i, x), x[i[:, 0]]), x=ROWS, i=INDICES),
    lambda: traced(lambda x, i: np.add.at(x, i, 1), x=VECTOR, i=INDICES),
    lambda: traced(lambda x: np.pad(np.concatenate([x[::-1], x[1:, ::-1]]).T, 1), x=ROWS),
    lambda: traced(lambda x: ops.dense(x, x) @ x, x=ROWS),
    lambda: traced(lambda q: ops.attention(q, q, q, causal=True), q=HEADS),
    lambda: traced(lambda x: ops.rope(x, *ops.rope_freqs(4, 2)), x=HEADS),
    lambda: traced(lambda x, w: ops.conv2d(x, w, padding=1, stride=2), x=IMAGES, w=("float32", (4, 2, 3, 3))),
    lambda: traced(lambda x: (ops.max_pool2d(x, 2), ops.avg_pool2d(x, 3, 1, 1)), x=IMAGES),
    lambda: traced(kernels.transpose, x=ROWS),
    lambda: traced(kernels.histogram, data=("uint8", ("N",))),
    lambda: traced(kernels.group_sums, x=VECTOR),
]
FORMS = (lambda graph: graph, sdfg.expand, sdfg.optimize)

NUMBERS = (-1, 0, 1, 2, 3, 7, 64, 1000, 2**31, 2**32 + 1, 2**62, 2**63 - 1, -(2**63), 2**63, 2**64, 2**99)
ODD_VALUES = (None, True, 1.5, 1e300, "", "\0", "\ud800", "%s{}\n", [], {}, [[]], {"step": 0}, {"float": "nan"})
WORDS = {
    "dtype": list(DTYPES),
    "function": [*FUNCTIONS, "cast", "bitcast", "select"],
    "role": ["argument", "result", "transient", "constant"],
}
OPTIONAL = {
    "combine": ["add", "max", "xor"],
    "independent": [True],
    "disjoint": [True],
    "offset": NUMBERS,
    "strides": [[0], [-1], [2], [0, 1], [1, 1], [1, "M"], [-1, 2]],
}
OWNERS = {
    "combine": "container",
    "independent": "axes",
    "disjoint": "format",
    "offset": "container",
    "strides": "shape",
}
SIZES = {"shape", "strides", "offset", "index", "extent", "start", "stop", "margin", "size"}


@functools.cache
def original(graph, form):
    make = GRAPHS[graph]
    return sdfg.dumps(make() if make is template else FORMS[form](make()), sources=False)


def mutant(random):
    data = json.loads(original(random.randrange(len(GRAPHS)), random.randrange(len(FORMS))))
    for _ in range(random.choice((1, 1, 1, 1, 2, 3))):
        places = list(_places(data))
        random.choices(list(CHANGES), CHANGES.values())[0](random, places)
    return json.dumps(data).encode()


def _places(data, field=None):
    """Each value's holder, its key there, and the name of the nearest field around it."""
    for key in list(data) if isinstance(data, dict) else range(len(data)):
        name = key if isinstance(key, str) else field
        yield data, key, name
        if isinstance(data[key], dict | list):
            yield from _places(data[key], name)


def _pick(random, places, suits):
    return random.choice([place for place in places if suits(place[0][place[1]], *place[1:])] or places)


def _copy(value):
    return json.loads(json.dumps(value))


def _is_size(value, key, field):
    return field in SIZES and isinstance(value, int | str) and value not in ("+", "*", "//", "%", "min", "max")


def _remove(random, places):
    holder, key, _ = random.choice(places)
    del holder[key]


def _make_odd(random, places):
    holder, key, _ = random.choice(places)
    holder[key] = _copy(random.choice((*ODD_VALUES, *NUMBERS)))


def _borrow(random, places):
    """A value from another field of the same name."""
    holder, key, field = random.choice(places)
    other, other_key, _ = _pick(
        random,
        places,
        lambda value, _, name: name == field and type(value) is type(holder[key]) and value != holder[key],
    )
    holder[key] = _copy(other[other_key])


def _change_number(random, places):
    holder, key, _ = _pick(random, places, lambda value, _, field: type(value) is int and field != "version")
    holder[key] = random.choice(NUMBERS)


def _resized(random, places, size):
    other, key, _ = _pick(random, places, _is_size)
    operand = random.choice((_copy(other[key]), random.choice(NUMBERS), random.randint(-3, 3)))
    return [random.choice(("+", "+", "*", "//", "%", "min", "max")), *random.sample([size, operand], 2)]


def _change_size(random, places):
    holder, key, _ = _pick(random, places, _is_size)
    holder[key] = _resized(random, places, holder[key])


def _change_everywhere(random, places):
    """All mentions of a size or a word change together, so that the file is likely to stay valid."""
    holder, key, field = _pick(random, places, lambda *place: _is_size(*place) or place[2] in WORDS)
    old, fields = holder[key], {field} if field in WORDS else random.choice((SIZES, {field}))
    new = random.choice(WORDS.get(field) or (random.choice(NUMBERS), _resized(random, places, old)))
    for holder, key, field in places:
        if field in fields and holder[key] == old:
            holder[key] = _copy(new)


def _rearrange(random, places):
    """Remove, repeat or move a statement or another item of a list."""
    holder, key, field = _pick(random, places, lambda value, key, _: isinstance(key, int) and isinstance(value, dict))
    item = holder.pop(key) if random.random() < 0.6 else _copy(holder[key])
    lists = [each[name] for each, name, _ in _places(places[0][0]) if name == field and isinstance(each[name], list)]
    if lists and random.random() < 0.7:
        other = random.choice(lists)
        other.insert(random.randint(0, len(other)), item)


def _add_field(random, places):
    name = random.choice(list(OPTIONAL))
    holder, _, _ = _pick(random, places, lambda _, key, field: key == OWNERS[name])
    if isinstance(holder, dict):
        holder[name] = _copy(random.choice(OPTIONAL[name]))


def _discard(random, places):
    """A false promise that a container is written, before a statement that uses it or in its stead."""
    holder, key, _ = _pick(random, places, lambda _, key, field: isinstance(key, int) and field == "body")
    uses = list(_places([holder[key]])) if random.random() < 0.8 else places
    use, name, _ = _pick(random, uses, lambda _, key, field: key == "container")
    if isinstance(holder, list):
        holder[key : key + (random.random() < 0.6)] = [{"kind": "discard", "container": _copy(use[name])}]


# With their weights. Those that tend to leave a file valid reach further.
CHANGES = {
    _remove: 1,
    _make_odd: 1,
    _borrow: 2,
    _change_number: 2,
    _change_size: 3,
    _change_everywhere: 4,
    _rearrange: 2,
    _add_field: 2,
    _discard: 2,
}
