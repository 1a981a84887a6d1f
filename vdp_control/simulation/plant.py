"""A simulated plant, which may differ from its model."""

import math

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from vdp_control.arrays import Array
from vdp_control.control.delay import DelayedModel
from vdp_control.errors import InputError, RunError
from vdp_control.native.program import Program
from vdp_control.native.symbolic import trace
from vdp_control.problem.checks import check_dynamics
from vdp_control.problem.maths import Maths, wrapped
from vdp_control.problem.problem import Problem
from vdp_control.reading.assignments import assigned, assigned_vector, written
from vdp_control.reading.fields import finite
from vdp_control.simulation.scenario import PlantSettings


class Plant:
    """Steps the problem's dynamics, with the noise, disturbance, delay and parameters given.

    `x` is the true state, (nx,), `u_start` the command before the first, and `k` the step number.
    """

    def __init__(self, problem: Problem, settings: PlantSettings | None = None) -> None:
        settings = settings or PlantSettings()
        states, inputs = problem.state_names, problem.input_names
        start = assigned_vector(settings.start, states, "start", problem.x_start)
        self.u_start = assigned_vector(settings.u_prev, inputs, "u_prev", problem.u_start)
        self._noise = reading_noise(problem, settings.noise)
        self._rng = np.random.default_rng(settings.seed) if self._noise.any() else None
        self.problem, self.k = problem, 0

        actual, bias = _actual_plant(problem, settings)
        model = DelayedModel(actual, settings.delay)
        model.fill(self.u_start)
        u = np.zeros(problem.nu)

        def step() -> bool:
            model.send(u)
            x = np.zeros(len(start))
            x[:] = start
            model.advance(x, bias)
            for i in range(len(x)):
                if not math.isfinite(x[i]):
                    return False
            start[:] = x
            return True

        program = Program(step)
        self._signals = program.view(model.signals)
        self.x, self._u, self._step = program.view(start), program.view(u), program.bare()
        self._sensors = _Sensors(actual) if problem.sensors else None

    def measure(self, signals: ArrayLike | None = None) -> Array:
        """Return what the sensors read or, if there are none, the state. Each call has new noise.

        The `signals`, (ns,), are by default those of the last step.
        """
        noise = self._noise * self._rng.standard_normal(len(self._noise)) if self._rng else 0.0
        if self._sensors:
            return self._sensors(self.x, self._signals if signals is None else signals, noise)
        return self.x + noise

    def step(self, u: ArrayLike, signals: ArrayLike | None = None) -> None:
        """Send the command u, (nu,), and let one step pass. Raise RunError if x blows up.

        The `signals`, (ns,), are held meanwhile. By default they stay as they were.
        """
        self._u[:] = u
        if signals is not None and self.problem.ns:
            self._signals[:] = signals
        if not self._step():
            problem = self.problem
            where = written([*problem.states, *problem.inputs], [*self.x, *self._u])
            raise RunError(
                f"the plant diverged at {self.k * problem.step:g} s: "
                f"the step from {where} is not finite"
            )
        self.k += 1


class _Sensors:
    """The sensors' formulas, compiled. An angle is read within ±π, as an encoder gives it."""

    def __init__(self, problem: Problem) -> None:
        maths, angles = Maths(problem), problem.sensing.angle

        def noisy(x: ca.SX, s: ca.SX, noise: ca.SX) -> ca.SX:
            return wrapped(maths.readings(x, s) + noise, angles)

        x, s, readings = np.zeros(problem.nx), np.zeros(problem.ns), np.zeros(len(angles))
        formulas = trace(noisy, len(x), len(s), len(readings))

        def read() -> None:
            formulas(x, s, readings, readings)

        program = Program(read)
        self._x, self._s, self._readings = map(program.view, (x, s, readings))
        self._read = program.bare()

    def __call__(self, x: Array, signals: ArrayLike, noise: ArrayLike) -> Array:
        self._x[:], self._s[:], self._readings[:] = x, signals, noise
        self._read()
        return self._readings.copy()


def reading_noise(problem: Problem, text: str) -> Array:
    """Read the standard deviation of each reading's noise. The default is each sensor's own."""
    noise = assigned_vector(text, problem.sensing.names, "noise", problem.sensing.noise)
    if (noise < 0).any():
        raise InputError("noise: a standard deviation cannot be negative")
    return noise


def _actual_plant(problem: Problem, settings: PlantSettings) -> tuple[Problem, Array]:
    """Return the problem that the plant really follows, and the bias on its inputs, (nu,)."""
    parameters = assigned(settings.parameters, tuple(problem.parameters), "parameters", finite)
    names = problem.input_names + (problem.state_names if "=" in settings.disturbance else ())
    pushes = assigned(settings.disturbance, names, "disturbance", finite)
    bias = np.array([pushes.pop(name, 0.0) for name in problem.input_names])
    dynamics = {name: f"{problem.dynamics[name].text} + {push!r}" for name, push in pushes.items()}
    changes = {"parameters": parameters, "dynamics": dynamics}
    actual = problem.replace(**{key: change for key, change in changes.items() if change})
    if parameters:
        check_dynamics(actual, f"{problem.name} with {settings.parameters}")
    return actual, bias
