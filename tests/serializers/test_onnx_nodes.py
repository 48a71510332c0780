"""A seeded sample of onnx's backend node tests. `python -m tools.onnx_node_tests` runs them all."""

import random
import re

import pytest

from sdfg.codegen.opencl.runtime.device import current_device
from sdfg.serializers.onnx.importer import OPERATORS
from tools import onnx_node_tests

GROUPS = 8  # collecting stays quick, since onnx takes seconds to make its cases


@pytest.fixture(scope="module")
def sample():
    """One case of each operator, among those with our dtypes."""
    cases = onnx_node_tests.load_cases()
    random.Random(0).shuffle(cases)
    outside = "FLOAT[468]|INT[24]|E[2-8]M|int[24]|e[2-8]m|string|sequence$|_seq(_|$)|_opt|training|scan_sum"
    usable = (case for case in cases if not re.search(f"{outside}|{onnx_node_tests.DISPUTED}", case.name))
    chosen = {case.model.graph.node[0].op_type: case for case in usable if len(case.model.graph.node) == 1}
    return [chosen[name] for name in sorted(chosen) if name in (*OPERATORS, "Attention", "RotaryEmbedding", "Swish")]


@pytest.mark.parametrize("group", range(GROUPS))
def test_a_case_of_each_operator_passes(sample, group):
    outcomes = {case.name: onnx_node_tests.outcome(case, "cpu") for case in sample[group::GROUPS]}
    assert outcomes == dict.fromkeys(outcomes, ("passed", ""))
    assert len(outcomes) > 10


def test_a_recurrence_across_barriers_is_right_on_opencl():
    """It converts to float16 after a barrier, which PoCL gets wrong in its plainest spelling."""
    current_device()  # an outcome would hide that there is none
    (case,) = (case for case in onnx_node_tests.load_cases() if case.name.endswith("compact_value_heads_factor_3"))
    assert onnx_node_tests.outcome(case, "opencl") == ("passed", "")
