import subprocess
import sys

import pytest

import vdp_control as vc
from vdp_control.cli import VERBS


@pytest.mark.parametrize("verb", VERBS)
def test_every_verb_has_help(vdp, verb):
    result = vdp(verb, "--help")
    assert result.exit_code == 0
    assert "--json" in result.stdout


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "vdp_control", "--help"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "click" in imported
    assert not imported & {"numpy", "pydantic", "casadi", "torch", "matplotlib", "rclpy"}


def test_a_missing_extra_is_named(vdp, monkeypatch):
    monkeypatch.setattr("vdp_control.problem.loading.load_problem", _needs_scipy)
    result = vdp("inspect", "van_der_pol")
    assert (result.exit_code, "[train] extra" in result.stderr) == (2, True)


def _needs_scipy(*args, **options):
    raise ModuleNotFoundError(name="scipy")


def test_every_public_name_loads():
    assert all(getattr(vc, name) for name in dir(vc))


def test_a_misspelt_verb_gets_the_nearest(vdp):
    result = vdp("distil", "van_der_pol")
    assert (result.exit_code, "did you mean 'distill'?" in result.stderr) == (2, True)
