import numpy as np
import pytest

from data_cache.cache.contents import Source
from hallucinator.evidence import Checked, Example
from tests.helpers import untrained

WIDTH = 48
CENTRES = np.random.default_rng(0).normal(size=(30, WIDTH))


def photos(number, n, noise=0.7, seed=0):
    return (CENTRES[number] + noise * np.random.default_rng([number, seed]).normal(size=(n, WIDTH))).astype(np.float32)


def filed(**classes):
    return {
        label: Checked(rows, examples=tuple(Example(f"{label}/{n}.jpg", id=f"{label}{n}") for n in range(len(rows))))
        for label, rows in classes.items()
    }


@pytest.fixture(scope="session")
def plain():
    return untrained(Source("test", WIDTH))
