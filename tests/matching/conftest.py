"""Fixtures for the tests of `matching`."""

import pytest

import hte_nb as hte
from hte_nb.datasets import simulate_schools


@pytest.fixture(scope="module")
def schools():
    return simulate_schools(n_schools=10, school_size=40)


@pytest.fixture(scope="module")
def matched_schools(schools):
    return hte.full_match(schools.treatment, schools.propensity, block=schools.cluster)
