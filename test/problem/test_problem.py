import numpy as np
import pytest

from vdp_control import InputError, load_problem


def test_the_slides_variant_takes_the_opposite_input():
    paper, slides = load_problem("van_der_pol"), load_problem("van_der_pol_slides")
    assert paper.advance([1, 0], [0.5]) == pytest.approx([0.9384, -0.2434], abs=1e-4)
    assert slides.advance([1, 0], [-0.5]) == pytest.approx(paper.advance([1, 0], [0.5]))
    assert slides.x_limits.tolist() == [[-3, 3], [-3, 3]]


def test_a_step_is_of_fourth_order():
    decay = load_problem("van_der_pol", dynamics={"x1": "-x1", "x2": "u"})
    coarse, fine = (decay.replace(substeps=n).advance([1, 0], [0])[0] for n in (4, 8))
    assert (coarse - np.exp(-0.5)) / (fine - np.exp(-0.5)) == pytest.approx(16, rel=0.1)


def test_batches_broadcast_with_a_constant_equation():
    problem = load_problem("van_der_pol", dynamics={"x1": 2, "x2": "u"})
    x = problem.advance(np.zeros((4, 3, 2)), [[1], [2], [3]])
    np.testing.assert_allclose(x, np.broadcast_to([[1, 0.5], [1, 1], [1, 1.5]], (4, 3, 2)))


def test_parameters_can_be_replaced_in_one_evaluation():
    problem = load_problem("van_der_pol")
    assert problem.derivative([0.0, 1.0], [0.0], parameters={"mu": 3.0}) == [1, 3]


def test_references_keep_their_own_order():
    signal = {"range": [0, 1], "hold": 1}
    problem = load_problem("quadcopter", references=None)
    problem = problem.replace(references={"pz": signal, "px": signal})
    assert problem.r_index.tolist() == [2, 0]
    assert [part.shape for part in problem.split(np.zeros((5, 15)))] == [(5, 10), (5, 2), (5, 3)]


def test_a_controller_fits_a_plant_with_its_names_and_step():
    problem = load_problem("van_der_pol")
    problem.check_fits(problem.replace(horizon=9, parameters={"mu": 2}))
    with pytest.raises(InputError, match=r"has the step 0\.1"):
        problem.check_fits(problem.replace(step=0.1))
