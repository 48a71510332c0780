"""Random transformations, and random schedules that nothing has checked."""

import itertools
from dataclasses import replace
from random import Random

import sdfg
from sdfg.ir.nodes import Schedule
from sdfg.ir.rewrite import splice
from sdfg.transforms import Fuse, Interchange, Parallelize, Tile, Vectorize, maps

SIZES = (1, 2, 3, 16)


def after_random_steps(graph, random):
    """Two fusions and four other steps, as far as any apply."""
    for candidates in (_fusions,) * 2 + (_steerings,) * 4:
        steps = list(candidates(maps(graph), random))
        random.shuffle(steps)
        if step := next((step for step in steps[:12] if step.check(graph) is None), None):
            graph = step.apply(graph)
    return sdfg.loads(sdfg.dumps(graph))


def _fusions(nests, random):
    return (Fuse(*pair) for pair in itertools.combinations(range(len(nests)), 2) if pair[1] - pair[0] < 4)


def _steerings(nests, random):
    for number, nest in enumerate(nests):
        yield Interchange(number, random.sample(nest.bound, len(nest.bound)))
        for axis in nest.bound:
            yield from (Tile(number, axis, random.choice(SIZES)), Vectorize(number, axis), Parallelize(number, axis))


def with_random_schedules(graph, random):
    def steer(statement):
        if not isinstance(statement, sdfg.Map) or random.random() < 0.4:
            return (statement,)
        tiles = tuple((name, random.choice(SIZES)) for name in statement.bound if random.random() < 0.3)
        return (replace(statement, schedule=Schedule(tiles, *random.choices((None, *statement.bound), k=2))),)

    return replace(graph, body=splice(graph.body, steer))


def steered_at_random(graph):
    random = Random(len(str(graph)))
    form = random.choice((sdfg.expand, sdfg.optimize))
    return random.choice((after_random_steps, with_random_schedules))(form(graph), random)
