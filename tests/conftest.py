import os
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def real_data():
    """Load a data set by name from the folder that FASTMANIFOLD_DATA names."""

    def load(name):
        folder = os.environ.get("FASTMANIFOLD_DATA")
        if not folder or not (Path(folder) / f"{name}.npz").exists():
            pytest.skip(f"{name}.npz is not in a folder named by FASTMANIFOLD_DATA")
        return np.load(Path(folder) / f"{name}.npz")

    return load
