"""The benchmark harness, with NumPy as the only peer."""

import json

import numpy as np
import pytest

from benchmarks import report
from benchmarks.__main__ import main
from benchmarks.cases import Case, data, with_namespace
from benchmarks.checking import WrongResult, check
from benchmarks.formulas import attention

LIMITS = {"read": [[1000, 4e9]], "copy": [[1000, 2e9]], "flops": {"float32": 1e9}, "cpu": "some", "threads": 2}


@pytest.fixture(autouse=True)
def references_in_a_temporary_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


@pytest.mark.parametrize(("suite", "case"), [("programs", "axpy 64"), ("nodes", "exp float32 4099")])
def test_sdfg_is_compared_with_saved_times(suite, case, tmp_path, capsys):
    saved = tmp_path / "peers.json"
    saved.write_text(json.dumps({"limits": LIMITS}))
    main([suite, case, "--seconds", "0.01", "--systems", "numpy", "--save", str(saved)])
    assert list(json.loads(saved.read_text())[suite]["numpy"]) == [case]
    main([suite, case, "--seconds", "0.01", "--peers", str(saved)])
    assert "sdfg over the best peer: geometric mean" in capsys.readouterr().out


@pytest.mark.parametrize("fault", [1.001, np.nan])
def test_a_wrong_last_element_is_caught(fault):
    case = Case("exp", lambda x: np.exp(x), (data(300_000, between=(1, 2)),))
    arrays = case.arrays()
    result = np.exp(*arrays)
    check(case, arrays, [result])
    result[-1] *= fault
    with pytest.raises(WrongResult):
        check(case, arrays, [result])


def test_a_namespace_reaches_the_formulas_that_a_formula_calls():
    class WithoutExp:
        swapaxes = staticmethod(np.swapaxes)

    with pytest.raises(AttributeError, match="exp"):
        with_namespace(attention, WithoutExp)(*np.ones((3, 2, 2)))


def test_the_lead_is_over_the_best_peer_of_each_case():
    cases = [Case("a", np.exp, ()), Case("b", np.exp, ())]

    def times(*seconds):
        return {name: {"seconds": each, "read": 2e9, "written": 0} for name, each in zip("ab", seconds, strict=True)}

    text = report.comparison(cases, {"sdfg": times(1, 2), "numpy": times(8, 5), "jax": times(9, 1)}, LIMITS)
    assert "geometric mean 2.00, worst 0.50 (b), behind on 1 of 2" in text
    assert "50% read" in text
