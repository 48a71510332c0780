"""Hand-built graphs compute what NumPy does, in each of their forms and after a trip through JSON."""

import numpy as np
import pytest
from sample_graphs import SAMPLES

import sdfg

FORMS = {
    "plain": lambda graph: sdfg.compile(graph, optimize=False),
    "built": lambda graph: sdfg.compile(sdfg.loads(sdfg.dumps(graph))),
    "expanded": lambda graph: sdfg.compile(sdfg.loads(sdfg.dumps(sdfg.expand(graph)))),
    "optimised": lambda graph: sdfg.compile(sdfg.loads(sdfg.dumps(sdfg.optimize(graph)))),
}


def listed(results):
    return [] if results is None else list(results) if isinstance(results, tuple) else [results]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_runs(name, form):
    sample = SAMPLES[name]
    ours, theirs = sample.arguments(), sample.arguments()
    results, expected = listed(FORMS[form](sample.graph())(**ours)), listed(sample.reference(**theirs))
    for result, wanted in zip([*results, *ours.values()], [*expected, *theirs.values()], strict=True):
        result, wanted = np.asarray(result), np.asarray(wanted)
        if wanted.dtype == np.float32:
            np.testing.assert_allclose(result, wanted, rtol=1e-5, atol=1e-5, strict=True)
        else:
            assert (result.dtype, result.shape, result.tobytes()) == (wanted.dtype, wanted.shape, wanted.tobytes())
