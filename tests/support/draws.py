"""The generator of test data. conftest.py restarts it for each file and each test, so their order does not matter."""

import numpy as np

RANDOM = np.random.default_rng(0)


def restart(seed):
    RANDOM.bit_generator.state = np.random.PCG64(seed).state
