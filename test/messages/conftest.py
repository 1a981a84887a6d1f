import pytest

from vdp_control.problem.loading import load_problem


@pytest.fixture(scope="session")
def problem():
    return load_problem("van_der_pol")
