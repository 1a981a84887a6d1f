import time
from dataclasses import replace

import numpy as np
import onnx
import pytest

from benchmarks.networks import box, random_model
from benchmarks.planted import LEVEL, MISS, PREVIOUS, REFERENCE, TANK, tank_policy
from vdp_control import load_policy
from vdp_control.control.policy import Policy
from vdp_control.network.file import Model, build_model, read_network
from vdp_control.proof import growth, slices
from vdp_control.proof.claim import Claim
from vdp_control.proof.transition import LoopEnclosure
from vdp_control.scoring import formal
from vdp_control.scoring.survey import Survey
from vdp_control.simulation.simulator import simulate


def claim_of(problem, band=0.02, **sides):
    region = box(problem)
    for name, side in sides.items():
        region[problem.z_names.index(name.replace("_", "."))] = side
    return Claim(problem, region, np.full(problem.nx, band))


def prove(policy, time_limit=600, **options):
    return formal.prove(policy, claim_of(policy.problem, **options), time_limit=time_limit)


def replay(policy, failure):
    return simulate(policy.problem, policy, **failure.model_dump(exclude={"reason"}))


def blind_proof(policy, **options):
    """Run the proof with no help from simulation, which could hide its being unsound."""
    claim = claim_of(policy.problem, **options)
    seen = Survey(None, np.array([[-3.0, 3.0]]), 10)
    prover = slices.Prover(policy, LoopEnclosure(policy.model), claim, seen.hull, seen.settling)
    prover.policy = tank_policy()  # what is simulated has no fault
    prover.program.view(prover.search.loop.command_error)[:] = 1e-6  # nor may a large one hide it
    return prover.run(time.monotonic() + 600)


@pytest.fixture(autouse=True)
def few_slices(monkeypatch):
    monkeypatch.setitem(slices.REFERENCE_CELLS, 1, 2)
    monkeypatch.setattr(growth, "BUDGET", 20_000)
    monkeypatch.setattr(formal, "SURVEYED", 100)


def test_a_sound_loop_is_proved_with_its_assumptions():
    result = prove(tank_policy())
    assert (result.verdict, result.share, result.counterexample) == ("proved", 1, None)
    assert 0 < result.command_error["flow"] < 1e-4 and "guard" in result.assumptions[-1]
    assert np.min(result.share_by_state) == min(result.share_by_reference) == 1


def test_the_shipped_oscillator_is_proved_where_its_input_nearly_saturates(monkeypatch):
    monkeypatch.setitem(slices.REFERENCE_CELLS, 1, 1)
    assert prove(load_policy("van_der_pol"), ref_x1=[0.85, 0.9]).verdict == "proved"


def test_a_plant_with_no_reference_is_taken_to_zero():
    problem = TANK.replace(references={})
    network = read_network(tank_policy().model)
    first, last = network.weights
    network = replace(network, weights=[first[[0, 2]], last], z_offset=[0, 0], z_scale=[1, 1])
    result = prove(Policy(build_model(problem, network, box(problem), {})))
    assert (result.verdict, result.share_by_reference) == ("proved", [])


@pytest.mark.parametrize("width", [2**-7, 2**-13, 2**-20])
@pytest.mark.parametrize(
    ("direction", "height", "z", "spares_some"),
    [
        (LEVEL, 4, [0.7313, -0.1, 0], True),
        (PREVIOUS, 4, [0.9, -0.1, -4.321], True),
        (REFERENCE, 0.1, [0, 0.2345, 0], True),
        (MISS, None, [0.4071, -0.1, 0], True),
        (MISS, 0.2, [-0.0901, -0.1, 0], False),
    ],
    ids=["limit at one level", "limit after one command", "offset", "trap", "kick inside the band"],
)
def test_a_planted_narrow_fault_is_never_proved(direction, height, z, spares_some, width):
    z = np.round(np.divide(z, width)) * width  # so that float32 holds the spike exactly
    at = z @ direction
    policy = tank_policy(direction, at=at, width=width, height=height or at)
    assert policy.model.graph(z) == pytest.approx(z[1] - z[0] + (height or at))
    parts = blind_proof(policy)
    part = next(part for part in parts if part.references[0, 0] <= z[1] <= part.references[0, 1])
    cell = int((z[0] + 1) / 2 * part.proved.shape[0]), 0, int((z[2] + 6) / 12 * 4)
    assert not part.proved[cell[: part.proved.ndim]]  # an unused previous command has no axis
    assert any(part.proved.any() for part in parts) or not spares_some


def test_a_narrow_spike_that_does_no_harm_is_proved():
    parts = blind_proof(tank_policy(LEVEL, at=0.75 + 2**-13, width=2**-13, height=-0.2))
    assert all(part.proved.all() for part in parts)


def test_the_proof_finds_a_fault_that_sampling_misses_and_it_replays():
    policy = tank_policy(LEVEL, at=0.7313, width=2**-13, height=4)
    result = prove(policy, band=0.5)
    assert result.verdict == "refuted" and "past its limit" in result.reason
    assert result.counterexample.start["level"] == pytest.approx(0.7313, abs=2**-13)
    assert replay(policy, result.counterexample).x[-1, 0] > 1.5


def test_a_fault_at_some_starts_leaves_the_share_of_the_others():
    result = prove(tank_policy(LEVEL, at=0.9, width=0.01, height=4))
    assert result.verdict == "refuted" and result.share == pytest.approx(31 / 32)
    assert np.flatnonzero(np.ravel(result.share_by_state) < 1).tolist() == [30]


def test_an_offset_beyond_the_band_is_refuted_and_one_within_it_is_proved():
    policy = tank_policy(bias=0.03)
    result = prove(policy)
    assert (result.verdict, result.share) == ("refuted", 0)
    run = replay(policy, result.counterexample)
    assert run.x[-1, 0] - run.ref[-1, 0] == pytest.approx(0.03, abs=1e-5)
    assert prove(policy, band=0.031).verdict == "proved"


def test_a_band_that_the_command_error_could_break_is_undecided():
    result = prove(tank_policy(), band=1e-7)
    assert (result.verdict, result.share, result.counterexample) == ("undecided", 0, None)
    assert "wider band" in result.reason


def test_a_loop_that_is_merely_slow_is_not_refuted():
    result = prove(tank_policy(problem=TANK.replace(parameters={"gain": 1e-4})))
    assert (result.verdict, result.counterexample) == ("undecided", None)


def test_running_out_of_time_proves_nothing_more():
    result = prove(tank_policy(), time_limit=1e-9)
    assert (result.verdict, result.share) == ("undecided", 0) and "time limit" in result.reason
    assert "2 dimensions after reduction (states: 1, references: 1," in result.reason


def test_a_graph_edited_to_pass_the_input_limits_is_not_proved():
    narrow = TANK.replace(inputs={"flow": {"limits": [-6, 1]}})
    proto = onnx.load_model_from_string(tank_policy(problem=narrow).model.content)
    (high,) = (tensor for tensor in proto.graph.initializer if tensor.name == "u_high")
    high.CopyFrom(onnx.numpy_helper.from_array(np.float32([2]), "u_high"))
    result = prove(Policy(Model(proto.SerializeToString())))
    assert result.verdict == "undecided" and "does not clip" in result.reason


def test_a_large_plant_is_undecided_without_any_simulation(monkeypatch):
    monkeypatch.delattr(formal, "survey")
    result = prove(Policy(random_model("cart_pole", (2,))))
    assert (result.verdict, result.share) == ("undecided", 0) and "too large" in result.reason
