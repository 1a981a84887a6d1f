import re

import pytest

from vdp_control import InputError, load_problem


def plant(formula, span=(-2, 2), step=0.1, substeps=1):
    return load_problem(
        "van_der_pol",
        step=step,
        substeps=substeps,
        states={"x2": {"range": span}},
        dynamics={"x1": "x2", "x2": formula},
    )


@pytest.mark.parametrize(
    "formula",
    [
        "1 / x2",
        "sqrt(x2)",
        "log(2 - x2)",
        "sin(x2) / x2",
        "exp(1000 * x2)",
        "1 / (mu - 1)",
        "1e-9 / (x2 - 0.3)",
        "(x1 - x2 - 0.1)^-1",
        "1 / (3 * (x2 - 0.3)^2)",
        "log(abs(x2 - 0.3))",
        "tan(x2)",
    ],
)
def test_dynamics_that_are_not_finite_in_the_range(formula):
    with pytest.raises(InputError, match=r"dynamics\.x2: is not finite"):
        plant(formula)


@pytest.mark.parametrize(
    ("formula", "span"),
    [
        ("u + 1 - 0.5 * sqrt(x2)", (0, 1)),  # a tank that can run empty
        ("u - 0.5 * sign(x2)", (-2, 2)),  # dry friction
        ("u - x2 * abs(x2)", (-2, 2)),  # drag
        ("u - sign(x2) * sqrt(abs(x2))", (-2, 2)),  # a valve
        ("u - 19.6 * sin(3 * x1)", (-8, 8)),  # a pendulum that swings over
        ("u + 1 / (0.1 + x2^2)", (-2, 2)),
        ("u + atan2(x1, x2)", (-2, 2)),
        ("u + tan(x2)", (-1, 1)),
        ("5 * x2 + u", (-2, 2)),  # unstable
        ("10 * (1000 * u - x2)", (-1, 1)),  # leaves its range at once
        ("1e6 * u", (0, 1e-6)),
    ],
)
def test_awkward_but_sound_plants_are_accepted(formula, span):
    assert plant(formula, span).substeps == 1


@pytest.mark.parametrize("formula", ["-100 * x2 + u", "-3000 * x1", "-40 * x2^3", "-exp(4 * x2)"])
def test_too_few_substeps_and_the_advice_works(formula):
    with pytest.raises(InputError, match="substeps: 1 is too few") as error:
        plant(formula)
    advice = int(re.search(r"`substeps: (\d+)`", str(error.value))[1])
    assert plant(formula, substeps=advice).substeps == advice


def test_a_plant_too_stiff_for_any_substeps():
    with pytest.raises(InputError, match="shorten `step`"):
        plant("-1e9 * x2")
