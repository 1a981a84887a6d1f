import numpy as np
import pytest

from vdp_control import InputError, RunError, load_problem
from vdp_control.simulation.plant import Plant
from vdp_control.simulation.scenario import PlantSettings

OSCILLATOR = load_problem("van_der_pol")
INTEGRATOR = OSCILLATOR.replace(dynamics={"x1": 0, "x2": "u"})


def plant(problem=OSCILLATOR, **settings):
    return Plant(problem, PlantSettings(**settings))


@pytest.mark.parametrize("name", ["van_der_pol", "stirred_tank"])
def test_the_nominal_plant_is_the_model(name):
    problem = load_problem(name)
    nominal, x = Plant(problem), problem.x_start
    for u in np.random.default_rng(0).uniform(*problem.u_limits.T, (10, problem.nu)):
        nominal.step(u)
        x = problem.advance(x, u)
    np.testing.assert_allclose(nominal.measure(), x, rtol=1e-12)


def test_other_parameters_and_disturbances():
    actual = plant(start={"x2": 0.5}, parameters="mu=1.2", disturbance="u=0.1, x1=-0.2")
    actual.step([0.3])
    model = OSCILLATOR.replace(parameters={"mu": 1.2}, dynamics={"x1": "x2 - 0.2"})
    np.testing.assert_allclose(actual.x, model.advance([1, 0.5], [0.4]), rtol=1e-12)


@pytest.mark.parametrize("delay", [0, 0.1, 0.5, 1.2])
def test_the_first_u_prev_acts_until_the_delay_has_passed(delay):
    late = plant(INTEGRATOR, delay=delay, u_prev=-1)
    for t in 0.5 * np.arange(1, 6):
        late.step([1])
        assert late.x[1] == pytest.approx(max(t - delay, 0) - min(t, delay))


def test_noise_is_seeded_and_leaves_the_state_alone():
    noisy = plant(noise="x2=0.1", seed=1)
    readings = np.array([noisy.measure() for _ in range(2000)])
    assert readings.std(axis=0) == pytest.approx([0, 0.1], rel=0.05)
    assert noisy.x.tolist() == [1, 0]
    assert (plant(noise="x2=0.1", seed=1).measure() == readings[0]).all()
    assert (plant(noise="x2=0.1", seed=2).measure() != readings[0]).any()


def test_divergence_is_an_error_that_says_where():
    with pytest.raises(RunError, match=r"diverged at 0 s: the step from x1=1e\+200, x2=0, u=1 "):
        plant(start=[1e200, 0]).step([1])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"start": [1, 2, 3]}, r"start: .* one value each for \(x1, x2\)"),
        ({"start": [1, np.nan]}, "start: expected a number"),
        ({"noise": -1}, "noise: .* negative"),
        ({"parameters": "muu=2"}, "did you mean 'mu'"),
        ({"parameters": "mu=40"}, "with mu=40: substeps: 4 is too few"),
        ({"delay": 501}, "limit of 1000 steps"),
    ],
)
def test_mistakes(settings, message):
    with pytest.raises(InputError, match=message):
        plant(**settings)
