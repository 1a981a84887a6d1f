"""The proof drops only what makes no difference, and stays sound in the coordinates that remain."""

import time
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks.networks import box, points, random_model, random_network
from benchmarks.planted import CART, cart_policy, shift_invariant_model
from vdp_control.control.policy import Policy
from vdp_control.network.features import Features
from vdp_control.network.file import build_model
from vdp_control.network.operations import Operation
from vdp_control.network.runtime import open_session
from vdp_control.proof import growth, slices
from vdp_control.proof.claim import Claim
from vdp_control.proof.coordinates import Coordinates
from vdp_control.proof.rounding import command_bounds
from vdp_control.proof.scope import check_scope
from vdp_control.proof.shares import proved_shares
from vdp_control.proof.shearing import sheared_frame
from vdp_control.proof.step import reduced_coordinates
from vdp_control.proof.tape import OutOfScope
from vdp_control.proof.transition import LoopEnclosure
from vdp_control.scoring import formal

CLAIM = Claim(CART, box(CART), np.full(2, 0.02))
HALF_WIDTHS = np.array([1.5, 1])  # of the region, in position - ref and speed
CART_AT_REST = {"position": "position", "speed": "0", "force": "0"}


@pytest.mark.parametrize(
    ("changes", "dropped"),
    [
        ({}, {"ref.position", "prev.force"}),
        ({"reference": -1 + 2**-23}, {"prev.force"}),
        ({"previous": 1e-30}, {"ref.position"}),
        ({"inputs": {"force": {"rate": 1e4}}}, {"ref.position"}),
        ({"states": {"position": {"limits": [-np.inf, 1e6]}}}, {"prev.force"}),
        ({"dynamics": {"position": "speed - 1e-30 * position"}}, {"prev.force"}),
        ({"dynamics": {"angle": "spin + 1e-30 * sin(position)"}}, {"prev.force"}),
    ],
    ids=["exact", "last bit", "tiny weight", "rate", "far limit", "leak", "slope"],
)
def test_only_an_exact_invariance_drops_a_coordinate(changes, dropped):
    model = shift_invariant_model(**changes)
    names = np.array(model.problem.z_names)
    assert set(names) - set(names[reduced_coordinates(model).kept]) == dropped


def test_the_rounding_bound_is_for_the_true_size_of_a_shifted_state():
    model, errors = shift_invariant_model(), []
    coordinates, rng = reduced_coordinates(model), np.random.default_rng(0)
    for reference in (1, 1e4):
        whole = np.outer([0.1, 0.1, 0.1, 0.1, reference, 80], [-1, 1])
        errors += [*command_bounds(model.graph, whole, coordinates.frame, coordinates.kept).error]
        z = rng.uniform(*whole.T, (5000, 6)) @ coordinates.frame.T
        (theirs,) = open_session(model).run(None, {"input": z.astype(np.float32)})
        for u in (Policy(model).batch(z), theirs):
            assert abs(u - model.graph(z)).max() <= errors[-1]
    assert errors[1] > 100 * errors[0]


@pytest.mark.parametrize(("middle", "dtype"), [(0, np.float32), (1e3, np.float64)])
def test_features_before_the_layers_are_reduced_and_their_rounding_is_bounded(middle, dtype):
    around = {"position": {"range": [middle - 1, middle + 1]}}
    problem = CART.replace(states=around, references=around)
    features = Features.of_mpc(problem)
    network = random_network(problem, (6,), "tanh", CART_AT_REST)
    network = replace(
        network,
        weights=[network.weights[0][:2], network.weights[1]],
        z_offset=np.zeros(2),
        z_scale=np.ones(2),
        features=features,
        trained_on=box(CART)[:2],
    )
    model, z = build_model(problem, network, box(problem), {}), points(problem, 5000)
    coordinates = reduced_coordinates(model)
    assert (coordinates.size, model.graph.dtype) == (2, dtype)
    whole = box(problem)
    whole[coordinates.kept] = coordinates.project_box(whole)
    bounds = command_bounds(model.graph, whole, coordinates.frame, coordinates.kept)
    (theirs,) = open_session(model).run(None, {"input": z.astype(dtype)})
    for u in (Policy(model).batch(z), theirs):
        assert abs(u - model.graph(z)).max() <= bounds.error[0]


def test_a_reduced_loop_is_proved_over_the_whole_region():
    result = formal.prove(cart_policy(), CLAIM, time_limit=600)
    assert (result.verdict, result.share) == ("proved", 1)
    assert np.min(result.share_by_state) == min(result.share_by_reference) == 1


def blind_proof(policy, monkeypatch, *, sheared):
    """Run the proof with no help from simulation, and return whether each cell is proved."""
    monkeypatch.setitem(slices.STATE_CELLS, 2, 8)
    monkeypatch.setattr(growth, "BUDGET", 20_000)
    if sheared:
        monkeypatch.setattr(growth, "PLAIN_BUDGET", 0)
        monkeypatch.setattr(growth, "TURN", 50)
    hull = np.array([[-3.0, 3.0]] * 2)
    prover = slices.Prover(policy, LoopEnclosure(policy.model), CLAIM, hull, 30)
    prover.policy = cart_policy()  # what is simulated has no fault
    prover.program.view(prover.search.loop.command_error)[:] = 1e-6  # nor may a large one hide it
    (part,) = prover.run(time.monotonic() + 600)
    return part.proved


@pytest.mark.parametrize("sheared", [False, True])
@pytest.mark.parametrize("width", [2**-6, 2**-18])
@pytest.mark.parametrize(
    ("at", "height"),
    [((1.4990234375, -0.9990234375), 30), ((0.6015625, 0), 1.203125), ((-0.375, 0.25), -30)],
    ids=["limit at the far corner", "trap", "limit on the edge of four cells"],
)
def test_a_planted_fault_in_a_reduced_loop_is_never_proved(at, height, width, sheared, monkeypatch):
    proved = blind_proof(
        cart_policy(at=at, width=width, height=height), monkeypatch, sheared=sheared
    )
    cell = (4 + 4 * np.divide(at, HALF_WIDTHS)).astype(int)
    assert proved.any() and not proved[tuple(cell)]


@pytest.mark.parametrize("sheared", [False, True])
def test_a_harmless_bump_in_a_reduced_loop_is_proved(sheared, monkeypatch):
    policy = cart_policy(at=(0.6015625, 0), width=2**-6, height=-1)
    assert blind_proof(policy, monkeypatch, sheared=sheared).all()


def test_a_core_that_keeps_leaving_the_band_is_not_proved(monkeypatch):
    """A kick near rest throws the cart out of the band, and it comes back each time."""
    policy = cart_policy(width=2**-12, height=1)
    assert not blind_proof(policy, monkeypatch, sheared=False).any()


def test_shares_are_of_the_region_in_the_problems_own_coordinates():
    coordinates, proved = Coordinates(CART, [2, 3]), np.random.default_rng(0).random((4, 4)) < 0.5
    shares = proved_shares(CLAIM, coordinates, [slices.Slice(np.zeros((0, 2)), proved)])
    z = points(CART, 200_000)
    inside = proved[tuple((2 + 2 * coordinates.project(z) / HALF_WIDTHS).astype(int).T)]
    grid = {"bins": (4, 4, 2), "range": box(CART)[:3]}
    sampled = np.histogramdd(z[inside, :3], **grid)[0] / np.histogramdd(z[:, :3], **grid)[0]
    assert shares.reshape(4, 4, 2, -1).mean(axis=3) == pytest.approx(sampled, abs=0.03)


def test_a_frame_makes_the_gramian_nearly_diagonal_and_leaves_references_alone():
    slopes = np.random.default_rng(0).normal(size=(4, 4)) * [30, 10, 3, 1]
    gramian, moving = slopes @ slopes.T, np.array([0, 1, 3])
    frame = sheared_frame(gramian, np.array([0.3, 0.1, 1, 0.5]), moving)
    assert (frame.matrix @ frame.inverse == np.eye(4)).all()
    assert (frame.matrix[2] == np.eye(4)[2]).all() and (frame.matrix[:, 2] == np.eye(4)[2]).all()
    sheared = (frame.matrix.T @ gramian @ frame.matrix)[np.ix_(moving, moving)]
    assert np.linalg.det(sheared) > 0.9 * np.diag(sheared).prod()


@pytest.mark.parametrize("arguments", [1, 2])
def test_an_operation_that_the_proof_does_not_know_is_out_of_scope(arguments):
    graph = cart_policy().model.graph
    unknown = Operation("unheard_of", (graph.output,) * arguments, 1, np.empty(0))
    graph = replace(graph, operations=(*graph.operations, unknown), output=len(graph.operations))
    with pytest.raises(OutOfScope, match="unheard_of"):
        check_scope(SimpleNamespace(problem=CART, graph=graph))


@pytest.mark.parametrize(
    ("problem", "reason"),
    [
        ("cart_pole", r"6 dimensions after reduction \(states: 4, references: 1, previous"),
        ("drone", r"signals \(mass\).*; the loop is too large: it has 13 dimensions in its states"),
        ("mobile_robot", r"does not cover signals \(.*preview \(.*angles \(.*outputs"),
    ],
)
def test_every_obstacle_is_named(problem, reason):
    with pytest.raises(OutOfScope, match=reason):
        check_scope(random_model(problem, (2,)))
