"""Loops that look sound to a careless check. No verdict may say more of them than holds."""

import json
from pathlib import Path

import numpy as np
import pytest

from benchmarks.networks import box
from benchmarks.planted import TANK, tank_policy
from vdp_control import MPC, InputError, load_policy, load_problem
from vdp_control.control.policy import Policy
from vdp_control.learning.imitation import train
from vdp_control.network.file import build_model, read_model
from vdp_control.network.network import Network
from vdp_control.problem.loading import parse_stored_problem
from vdp_control.proof import slices
from vdp_control.proof.claim import Claim
from vdp_control.recording.recorder import Recorder
from vdp_control.recording.samples import Samples, read_samples
from vdp_control.scoring import formal
from vdp_control.scoring.certificate import read_certificate
from vdp_control.scoring.certification import certify
from vdp_control.scoring.clearance import check_cleared
from vdp_control.simulation.simulator import simulate

CASES = Path(__file__).parents[1] / "hard_cases"
QUICK = {"target": 0.05}


def linear(problem, **gains):
    """Return u = Σ gain·z, with the entries of z named as in `ref_x`."""
    k = np.array([gains.get(name.replace(".", "_"), 0.0) for name in problem.z_names])
    weights = [np.c_[k, -k], np.array([[1.0], [-1.0]])]
    zeros, ones = np.zeros(problem.nz), np.ones(problem.nz)
    network = Network(weights, [np.zeros(2), zeros[:1]], "relu", zeros, ones, zeros[:1], ones[:1])
    return Policy(build_model(problem, network, box(problem), {}))


def drifting(**overrides):
    return linear(load_problem(CASES / "slow_drift.yaml", **overrides), x=-2.7, ref_x=2.7)


@pytest.fixture(autouse=True)
def few_slices(monkeypatch):
    monkeypatch.setitem(slices.REFERENCE_CELLS, 1, 2)
    monkeypatch.setattr(formal, "SURVEYED", 100)


@pytest.fixture(scope="module")
def fast_mode():
    return linear(parse_stored_problem((CASES / "fast_mode.yaml").read_text(), "fast_mode"))


def test_a_model_with_a_wrong_integration_opens_and_gets_no_verdict(vdp, fast_mode, tmp_path):
    path, proved = tmp_path / "m.onnx", read_model("van_der_pol").certificate
    fast_mode.model.with_certificate(proved).save(path)
    assert load_policy(path)([0.5, 0], [], [0]) == [0]
    assert read_model(path).certificate is None
    for options in [[], ["--json"]]:
        shown = vdp("inspect", path, *options)
        assert shown.exit_code == 0 and "void" in shown.stdout and "proved" not in shown.stdout
    for command in [["certify"], ["certify", "--no-proof"], ["evaluate", "--no-report"]]:
        result = vdp(*command, path)
        assert result.exit_code == 2 and "write `substeps: 256`" in result.stderr


def test_a_bag_with_a_wrong_integration_opens_and_its_model_is_marked(vdp, fast_mode, tmp_path):
    problem = fast_mode.problem
    with Recorder(tmp_path / "bag", problem) as recorder:
        simulate(problem, MPC(problem), duration=2, observer=recorder)
    assert json.loads(vdp("inspect", tmp_path / "bag", "--json").stdout)["rows"] == 20
    z = read_samples(tmp_path / "bag").z
    samples = Samples(problem, z, z[:, :1], np.arange(20), np.zeros(20, int), {}, False)
    with pytest.raises(InputError, match="cannot be checked: substeps"):
        check_cleared(train(samples, width=2).model, guarded=True, allow=[], option="{}")


def test_a_loop_that_only_the_integration_damps_is_not_proved():
    dynamics = {"q": "10 * w", "w": "-10 * q + u"}
    problem = load_problem(CASES / "fast_mode.yaml", dynamics=dynamics, substeps=1)
    result = certify(linear(problem), **QUICK).formal
    assert result.verdict != "proved" and "substeps" in result.reason


@pytest.mark.parametrize(
    "overrides",
    [
        {},
        {"states": {"q": {"limits": [-0.7, np.inf]}}},
        {"substeps": 1, "dynamics": {"q": "20 * w", "w": "u"}},  # one RK4 step is exact
    ],
    ids=["fourfold", "a little", "inside one substep"],
)
def test_a_limit_passed_between_commands_fails_both_certificates(overrides):
    gains = {}
    if "substeps" in overrides:  # each command turns the speed round, and q comes back
        overrides, gains = overrides | {"inputs": {"u": {"limits": [-30, 30]}}}, {"w": -19.6}
        gains["q"] = -0.5
    policy = linear(load_problem(CASES / "between_commands.yaml", **overrides), **gains)
    result = certify(policy, **QUICK)
    assert result.formal.verdict == "refuted" and result.formal.share == 0
    assert "between commands" in result.formal.reason and "past its limit" in result.formal.reason
    assert not result.statistical.met and result.statistical.broke_limits > 0


def test_a_loop_that_rides_a_limit_passes_and_its_excess_is_stated():
    result = certify(load_policy("van_der_pol_speed_limit"), proof=False, **QUICK)
    assert result.passes() and 0.005 < result.statistical.between_commands < 0.03
    assert "passed a limit by up to" in result.text("model")


@pytest.mark.parametrize("proof", [True, False])
@pytest.mark.parametrize("rate", ["0.1 * h", "0.002 * h", "0.001"])
def test_a_drift_through_a_limit_is_refuted_without_the_proof(proof, rate):
    policy = drifting(dynamics={"h": rate})
    result = certify(policy, proof=proof, **QUICK)
    assert result.statistical.met and not result.passes()
    run = simulate(
        policy.problem, policy, **result.formal.counterexample.model_dump(exclude={"reason"})
    )
    assert abs(run.x[-1, 3]) > 3


def test_a_slow_state_that_stays_within_its_limits_passes():
    assert certify(drifting(dynamics={"h": "0.002 * (2 - h)"}), **QUICK).passes()


def test_a_late_drift_from_the_target_is_refuted_only_if_the_mpc_resists_it():
    overrides = {"dynamics": {"x": "u + a", "a": "0.01 * (0.6 - a)", "h": "-h"}}
    overrides["states"] = {"a": {"range": [-0.01, 0.01]}}
    assert "no longer approaching" in certify(drifting(**overrides), **QUICK).formal.reason
    overrides["inputs"] = {"u": {"limits": [-0.3, 0.3]}}
    overrides["dynamics"] |= {"x": "u + 2 * a - x"}
    assert certify(drifting(**overrides), **QUICK).formal.verdict == "undecided"


@pytest.mark.parametrize(("rest", "verdict"), [(0.8, "undecided"), (0, "proved")])
def test_a_state_tracked_to_zero_must_get_there(rest, verdict):
    """No input moves it, so the MPC does no better and the claim is not refuted."""
    policy = drifting(
        states={"b": None, "h": None},
        dynamics={"a": f"3 * ({rest} - a)", "b": None, "h": None},
        cost={"track": {"a": 1}},
    )
    result = certify(policy, **QUICK).formal
    assert (result.verdict, list(result.band)) == (verdict, ["x", "a"])


def test_a_released_certificate_opens_whole_and_says_what_it_leaves_out():
    model = read_model("van_der_pol")
    certificate = read_certificate(model)
    assert certificate.passes(require_proof=True)
    assert certificate.model_dump(mode="json", exclude_unset=True) == model.certificate
    assert "the times between commands, or the resting point of x2" in certificate.text("model")


LEAKY = TANK.replace(dynamics={"level": "flow - level"}, cost={"effort": {"flow": 2}})


def mpc_gains(problem):
    """Return the MPC's own law, for a linear tank."""
    level, reference = (MPC(problem)([x], [r], [0])[0] / 0.1 for x, r in 0.1 * np.eye(2))
    return {"level": level, "ref_level": reference}


def found(policy, seed=0):
    """Return `formal.counterexample` under the defaults of `certify`, for a tank."""
    claim = Claim(policy.problem, box(policy.problem) * [[1], [0.9], [1]], np.array([0.01]))
    options = {"episode_steps": 16, "band": np.array([0.04]), "tolerance": 1e-6}
    return formal.counterexample(policy, claim, seed=seed, **options)


def test_a_stall_is_undecided_where_the_mpc_rests_as_far_off_and_refuted_if_further():
    gains = mpc_gains(LEAKY)
    result = certify(linear(LEAKY, **gains), **QUICK)
    assert result.passes() and result.formal.verdict == "undecided"
    assert "MPC does not meet the claim either" in result.formal.reason
    assert found(linear(LEAKY, **gains)) is None
    worse = linear(LEAKY, **gains | {"ref_level": -gains["ref_level"]})
    assert found(worse, 3) == certify(worse, seed=3, **QUICK).formal.counterexample is not None


def test_hopeless_starts_are_undecided_and_do_not_hide_an_avoidable_violation():
    problem = TANK.replace(inputs={"flow": {"limits": [-1, 1]}})
    options = {"region": "level=-1:3", **QUICK}
    result = certify(tank_policy(problem=problem), **options).formal
    assert result.verdict == "undecided" and 0.5 < result.share < 0.76
    assert "MPC does not meet" in result.reason and "past its limit" in result.reason
    faulty = tank_policy(problem=problem, at=1.3, width=0.1, height=9)
    result = certify(faulty, **options).formal
    assert result.verdict == "refuted" and result.counterexample.start["level"] < 2


def test_divergence_refutes_though_the_mpc_diverges_too():
    problem = TANK.replace(
        dynamics={"level": "level + flow"}, inputs={"flow": {"limits": [-0.5, 0.5]}}
    )
    assert found(linear(problem, level=-2, ref_level=1))


def test_a_late_gust_is_excused_only_if_it_takes_the_mpc_past_a_limit_too():
    def late(gust, gain):
        problem = TANK.replace(
            signals={"gust": {"range": [-gust, gust], "hold": 4}},
            dynamics={"level": "flow + gust - level"},
        )
        policy = linear(problem, level=-1, ref_level=2, gust=gain)
        return certify(policy, proof=False, duration=0.5, **QUICK).formal.verdict

    assert (late(9, -1), late(4, 0)) == ("undecided", "refuted")


def test_stalls_are_compared_by_weighted_error_and_not_entry_by_entry():
    problem = TANK.replace(
        states={"other": {"range": [-1, 1]}},
        dynamics={"level": "flow - level", "other": "flow + 1 - other"},
        references={},
        cost={"track": {"level": 1, "other": 1}, "effort": {"flow": 1e-6}},
    )

    def verdict(other):  # the MPC rests at level = -0.5 and other = 0.5
        return certify(linear(problem, other=other), proof=False, **QUICK).formal.verdict

    assert (verdict(-1.3), verdict(-0.1)) == ("undecided", "refuted")
