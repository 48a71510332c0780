"""Values that are None or a string on some paths, `match`, and changes to the caller's objects."""

import copy
import dataclasses
import itertools

import numpy as np
import pytest
from jit_checks import agrees, assert_alike, floats, raises_alike

import sdfg


def first_above(x, limit):
    found = None
    for i in itertools.count():
        if i == len(x):
            break
        if x[i] > limit:
            found = i
            break
    return found, -1 if found is None else found + 1


def trades(x, limit):
    state, count = "flat", 0
    for value in x:
        if state == "flat" and value > limit:
            state, count = "long", count + 1
        elif state in ("long", "short") and value < 1:
            state = "flat"
    return state, count


def interpreted(x, limit):
    total = 0.0
    for value in x:
        match int(4 * value), bool(value > limit):
            case 2 | 3, False:
                total += 1
            case code, True if code > 4:
                total *= code
            case _:
                continue
        total -= 0.5
    return total


@pytest.mark.parametrize("function", [first_above, trades, interpreted])
def test_data_decides(function):
    jitted, x = sdfg.jit(function), floats(30)
    for limit in (0.0, 1.2, 9.0):
        agrees(jitted, x, limit)
    assert jitted.compilations == 1


class Diverged(ValueError):
    def __init__(self, reason):
        super().__init__(f"diverged: {reason}")


@pytest.mark.parametrize("error", [TypeError, Exception, np.linalg.LinAlgError, LookupError, Diverged])
def test_exceptions_on_data(error):
    def checked(x):
        if x[0] > 0:
            raise error("positive")

    jitted = sdfg.jit(checked)
    for _ in range(3):
        agrees(jitted, -floats(1))
        with pytest.raises(error, match="positive") as raised:
            jitted(floats(1))
        assert raised.type is error


def test_an_own_exception_on_data_cannot_be_caught():
    def careful(x):
        try:
            if x[0] > 0:
                raise Diverged("positive")
        except Diverged:
            return 1

    with pytest.raises(sdfg.UnsupportedError, match="catching a Diverged"):
        sdfg.jit(careful)(floats(1))


def test_none_takes_no_arithmetic():
    raises_alike(sdfg.jit(lambda x: (None if x[0] > 0 else 1) + 1), floats(1))


@dataclasses.dataclass
class Momentum:
    velocity: np.ndarray
    last: np.ndarray
    steps: int = 0

    def run(self, parameters, count):
        self.velocity, self.last = self.last, self.velocity
        for _ in range(count):
            self.steps += 1
            self.velocity = 0.9 * self.velocity + parameters["weights"] / self.steps
            if self.velocity[0] < 3:
                parameters["weights"] = parameters["weights"] - 0.1 * self.velocity
        parameters["norm"] = np.linalg.norm(parameters["weights"])


def test_attributes_and_items_of_the_callers_objects_are_assigned():
    run, state = sdfg.jit(Momentum.run), (Momentum(floats(3), floats(3)), {"weights": floats(3)})
    expected = copy.deepcopy(state)
    for count in (3, 1, 8, 5):
        run(*state, count)
        Momentum.run(*expected, count)
        assert_alike(state, expected)
    assert run.compilations == 2


def test_an_object_that_changes_under_one_name_is_not_read_under_another():
    @sdfg.jit
    def count(first, second):
        first.steps = 5
        return second.steps

    one = Momentum(floats(1), floats(1), 5)
    assert count(Momentum(floats(1), floats(1), 1), one) == 5
    one.steps = 1
    with pytest.raises(sdfg.UnsupportedError, match="also used as"):
        count(one, one)


def test_what_one_path_changes_and_the_other_replaces():
    def either(x):
        items, state = [1.0], Momentum(x, x)
        if x[0] > 1:
            items[0], state.steps = 5.0, 5
        else:
            items, state = [7.0], Momentum(x, x, 7)
        return items[0], state.steps

    jitted = sdfg.jit(either)
    agrees(jitted, np.zeros(1))
    agrees(jitted, np.full(1, 2.0))


def test_an_object_that_data_has_chosen_cannot_change():
    def count(x, first, second):
        (first if x[0] > 1 else second).steps = 1

    with pytest.raises(sdfg.UnsupportedError, match="data chooses"):
        sdfg.jit(count)(floats(1), Momentum(floats(1), floats(1)), Momentum(floats(1), floats(1)))
