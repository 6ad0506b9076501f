import numpy as np
import pytest


@pytest.fixture(scope="package")
def returns(make_returns):
    return make_returns(120, 4)


@pytest.fixture(scope="package")
def least_variance():
    def weights(rows):
        direction = np.linalg.solve(rows.cov(), np.ones(rows.shape[1]))
        return direction / direction.sum()

    return weights
