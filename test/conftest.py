"""Fixtures for the whole suite."""

from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

from vdp_control.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of third-party data beside the checkout, which the project does not hold."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("needs third-party data in a folder `shared` beside the checkout")
    return folder


@pytest.fixture
def vdp():
    """Run the command line in this process. The result has exit_code, stdout and stderr."""
    return lambda *args: CliRunner().invoke(main, list(map(str, args)), catch_exceptions=False)
