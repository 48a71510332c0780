"""Runs the backend node tests of the installed onnx package, and counts how they end.

python -m tools.onnx_node_tests                      # all of them
python -m tools.onnx_node_tests conv "pool.*2d"      # those whose names match a pattern
python -m tools.onnx_node_tests --part 3/8 --target opencl
"""

import argparse
import collections
import re
import sys
import warnings

import ml_dtypes
import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases

import sdfg

LEAST_TOLERANCES = {np.dtype(ml_dtypes.bfloat16): 2**-6}  # as in onnx's own runner

# Tests that sdfg runs, and where it differs from the expected values on purpose. docs/onnx.md gives the reasons.
DISPUTED = "small_log_probability.*expanded|attention_4d_causal_fp16|_dft(_axis|_inverse)?(_opset19)?$"


def load_cases():
    with warnings.catch_warnings(action="ignore"):  # onnx computes the expected values as it loads them
        return sorted(collect_testcases(None), key=lambda case: case.name)


def to_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def run(case, target="cpu"):
    """Raises UnsupportedError if sdfg refuses the case, and anything else if it fails."""
    program = sdfg.compile(sdfg.from_onnx(case.model), target)
    for inputs, outputs in case.data_sets:
        results = program(*map(to_array, inputs))
        for result, expected in zip(results if len(outputs) > 1 else [results], map(to_array, outputs), strict=True):
            assert (result.dtype, result.shape) == (expected.dtype, expected.shape), (result.dtype, result.shape)
            if expected.dtype.kind in "biu":
                np.testing.assert_array_equal(result, expected)
            else:
                tolerance = max(case.rtol, LEAST_TOLERANCES.get(expected.dtype, 0))
                np.testing.assert_allclose(np.asarray(result, float), expected.astype(float), tolerance, case.atol)


def outcome(case, target):
    """How it ended, and why."""
    try:
        run(case, target)
    except sdfg.UnsupportedError as refusal:
        return "refused", str(refusal).splitlines()[-1].strip()
    except Exception as fault:
        disputed = isinstance(fault, AssertionError) and re.search(DISPUTED, case.name)
        return "disputed" if disputed else "failed", f"{type(fault).__name__}: {' '.join(str(fault).split())[:300]}"
    return "passed", ""


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("patterns", nargs="*", help="regular expressions; a test runs if its name has one")
    parser.add_argument("--part", default="1/1", metavar="K/N", help="run only every Nth test, from the Kth on")
    parser.add_argument("--target", default="cpu")
    options = parser.parse_args()
    part, parts = map(int, options.part.split("/"))
    cases = [case for case in load_cases() if re.search("|".join(options.patterns), case.name)][part - 1 :: parts]
    counts = collections.Counter(passed=0, refused=0, disputed=0, failed=0)
    for case in cases:
        ending, reason = outcome(case, options.target)
        counts[ending] += 1
        if reason:
            print(ending, case.name, reason, flush=True)
    print(f"onnx {onnx.__version__}:", ", ".join(f"{count} {ending}" for ending, count in counts.items()))
    sys.exit(bool(counts["failed"]))


if __name__ == "__main__":
    main()
