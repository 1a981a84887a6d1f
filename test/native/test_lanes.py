"""Kernels in vector lanes give, lane by lane, what they give alone."""

import casadi as ca
import numpy as np
import pytest

from vdp_control.native import elementary
from vdp_control.native.lanes import LANES, InLanes
from vdp_control.native.program import Program
from vdp_control.native.symbolic import trace


@pytest.mark.parametrize(("name", "exact"), [("sin", np.sin), ("cos", np.cos), ("atan", np.arctan)])
def test_the_series_are_as_exact_as_libm(name, exact):
    rng = np.random.default_rng(0)
    x = np.r_[
        rng.normal(size=2000) * 10.0 ** rng.integers(-8, 6, 2000), np.arange(-8, 9) * np.pi / 8
    ]
    symbol = ca.SX.sym("x")
    series = ca.Function("series", [symbol], [getattr(elementary, name)(symbol)])
    np.testing.assert_allclose(series(x[None]).full()[0], exact(x), rtol=0, atol=1e-15)


def test_each_lane_is_computed_alone_compiled_or_not():
    def formula(k, x):
        return ca.vertcat(k * ca.sin(x[0]) / ca.cos(x[1]), ca.fmax(ca.atan(x[0]), ca.exp(x[1])))

    kernel = InLanes(trace(formula, 1, 2), shared=1)
    k, x = np.array([3.0]), np.random.default_rng(0).normal(size=(2, LANES))
    expected = [3 * np.sin(x[0]) / np.cos(x[1]), np.maximum(np.arctan(x[0]), np.exp(x[1]))]
    y = np.zeros((2, LANES))

    def run():
        kernel(k, x, y)

    run()
    np.testing.assert_allclose(y, expected, rtol=1e-13)
    y[:] = 0
    program = Program(run)
    program()
    np.testing.assert_allclose(program.view(y), expected, rtol=1e-13)
