"""Equal indices, views, memlets and expressions are one object, however they were made."""

import copy
import dataclasses
import pickle
import weakref

import pytest

from sdfg.ir.expr import Memlet, read
from sdfg.ir.index import symbol
from sdfg.ir.interning import REMEMBERED_ANSWERS
from sdfg.ir.types import FLOAT32, View

N, i = symbol("N"), symbol("i")
MEMLET = Memlet("x", FLOAT32, View((N,), (1,)), (i + 1,))


def test_defaults_and_keywords_give_the_same_object():
    assert View() is View((), (), 0) is View(offset=0) is View.dense(())
    assert dataclasses.replace(dataclasses.replace(MEMLET, combine="add"), combine=None) is MEMLET


@pytest.mark.parametrize("value", [N * i + 3, MEMLET.view, MEMLET, read(MEMLET) * 2], ids=repr)
def test_a_copy_is_the_value_itself(value):
    assert pickle.loads(pickle.dumps(value)) is copy.deepcopy(value) is value


def test_a_value_lives_just_as_long_as_it_is_used():
    kept, dropped = View(offset=-1), weakref.ref(View(offset=-2))
    for offset in range(REMEMBERED_ANSWERS):
        View(offset=offset)
    assert View(offset=-1) is kept and dropped() is None
