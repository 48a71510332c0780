"""The tests' random numbers. `conftest.py` starts them afresh for each module and test, whichever ran before."""

import numpy as np

RANDOM = np.random.default_rng(0)


def restart():
    RANDOM.bit_generator.state = np.random.default_rng(0).bit_generator.state
