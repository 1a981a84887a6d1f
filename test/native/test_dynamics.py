from itertools import product

import casadi as ca
import numpy as np
import pytest

from vdp_control import load_problem
from vdp_control.native.dynamics import step_kernel
from vdp_control.native.program import Program
from vdp_control.native.symbolic import LONG, trace
from vdp_control.native.values import KernelError
from vdp_control.problem.maths import SYMBOLIC_FUNCTIONS
from vdp_control.reading.formulas import FUNCTIONS


@pytest.mark.parametrize("name", ["van_der_pol", "stirred_tank", "quadcopter"])
def test_the_kernel_steps_as_numpy_does(name):
    problem = load_problem(name)
    rng = np.random.default_rng(0)
    x, u = rng.uniform(*problem.x_range.T), rng.uniform(*problem.u_limits.T)
    expected = problem.advance(x, u)
    Program(step_kernel(problem), x, u, x)(x, u, x)
    np.testing.assert_allclose(x, expected, rtol=1e-12)


def test_a_varied_parameter_follows_the_inputs():
    problem = load_problem("van_der_pol")
    x, u, x_next = np.array([0.3, 1.0]), np.array([0.5, 1.2]), np.zeros(2)
    Program(step_kernel(problem, varied=["mu"]), x, u, x_next)(x, u, x_next)
    np.testing.assert_allclose(x_next, problem.replace(parameters={"mu": 1.2}).advance(x, u[:1]))


def test_every_function_and_its_derivative_compiles():
    def maths(x):
        y = [f(*ca.vertsplit(x)[: FUNCTIONS[name].nin]) for name, f in SYMBOLIC_FUNCTIONS.items()]
        y = ca.vertcat(*y, x[0] ** x[1], x[0] ** -3, 2 * x[1] ** 2.5, -1 / x[0] - -2)
        return ca.vertcat(y, ca.vec(ca.jacobian(y, x)))

    kernel = trace(maths, 2)
    x, (actual, expected) = np.array([0.3, 0.7]), np.zeros((2, kernel.function.nnz_out(0)))
    kernel(x, expected)
    Program(kernel, x, actual)(x, actual)
    np.testing.assert_allclose(actual, expected, rtol=1e-13)


def test_a_long_function_is_compiled_in_pieces():
    A = np.random.default_rng(0).normal(size=(50, 50))
    kernel, x = trace(lambda x: ca.sin(ca.DM(A) @ x) + x[::-1], 50), np.linspace(0, 1, 50)
    expected = np.sin(A @ x) + x[::-1]
    assert kernel.function.n_instructions() > LONG
    Program(kernel, x, x)(x, x)
    np.testing.assert_allclose(x, expected, atol=1e-12)


def test_every_function_agrees_with_casadi_at_nan_infinity_and_zero():
    def maths(x):
        a, b = ca.vertsplit(x)
        y = [f(*(a, b)[: FUNCTIONS[name].nin]) for name, f in SYMBOLIC_FUNCTIONS.items()]
        y += [a**b, a < b, a <= b, a == b, a != b, ca.if_else(a, b, 2), ca.fmod(a, b)]
        y = ca.vertcat(*y, ca.logic_and(a, b), ca.logic_or(a, b), ca.logic_not(a))
        return ca.vertcat(y, ca.vec(ca.jacobian(y, x)))

    kernel = trace(maths, 2)
    actual, expected = np.zeros((2, kernel.function.nnz_out(0)))
    program = Program(kernel, np.zeros(2), actual)
    for x in np.array(list(product([np.nan, np.inf, -np.inf, 0, -0.7, 2], repeat=2))):
        kernel(x, expected)
        program(x, actual)
        np.testing.assert_allclose(actual, expected, rtol=1e-13, err_msg=str(x))


def test_a_traced_kernel_refuses_what_it_cannot_run():
    kernel, x = trace(lambda x: 2 * x, 3), np.zeros(3)
    with pytest.raises(ValueError, match="fewer than 3 elements"):
        Program(kernel, x, x)(x, x[:2])
    with pytest.raises(KernelError, match="2 arrays of float64"):
        Program(kernel, x, np.float32(x))
    with pytest.raises(KernelError, match="erfinv"):
        Program(trace(ca.erfinv, 3), x, x)
