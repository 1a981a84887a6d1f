"""Every node's parameters, each declared once. The table in docs/ros.md is made from these."""

from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, PrivateAttr, model_validator

from vdp_control.control.host import RealTime
from vdp_control.control.settings import LoopSettings
from vdp_control.errors import InputError
from vdp_control.problem.loading import DEFAULT_PROBLEM, bundled_problems, load_problem
from vdp_control.problem.problem import Problem
from vdp_control.problem.tunable import tuned
from vdp_control.reading.assignments import Assignments, assigned
from vdp_control.reading.fields import Finite, Number, Positive, Section, Whole, finite
from vdp_control.simulation.scenario import PlantSettings, ReferenceSettings


class Common(Section):
    """What every node takes."""

    model_config = ConfigDict(coerce_numbers_to_str=True, defer_build=True)

    pace: Literal["live", "real_time", "lockstep"] = Field(
        "live", description="live, or in a simulated graph real_time or lockstep."
    )
    stall_timeout: Positive = Field(
        10.0, description="Seconds that a simulated graph waits for a node that has stopped."
    )
    summary: str = Field("", description="A file for the node's figures, as JSON, at exit.")


class ProblemSource(Common):
    problem: str = Field(
        "", description="A problem file or bundled name. By default the model's, or van_der_pol."
    )
    model: str = Field("", description="A model file or bundled name. nn_node needs one.")

    def load(self) -> Problem:
        """Read the problem."""
        if self.model and not self.problem:
            from vdp_control.network.file import read_model  # slow to import

            return read_model(self.model).problem
        return load_problem(self.problem or DEFAULT_PROBLEM)


class Tunable(ProblemSource):
    problem_parameters: Assignments = Field(
        "", description="New values for the problem's parameters, as mu=2; or just set mu:=2."
    )

    def load(self) -> Problem:
        problem, text = super().load(), self.problem_parameters
        values = assigned(text, tuple(problem.parameters), "problem_parameters", finite)
        return load_problem(problem, parameters=values) if values else problem


class PlantParameters(PlantSettings, Tunable):
    duration: Number = Field(float("inf"), gt=0, description="Simulated seconds until it ends.")
    awaits: str = Field("", description="The other nodes of a simulated graph, as a,b,c.")


class ReferenceParameters(ReferenceSettings, ProblemSource):
    pass


class ControllerParameters(RealTime, LoopSettings, ProblemSource):
    wiring: str = Field("", description="A wiring file. By default the standard topics.")
    enabled: bool = Field(
        True, description="Whether to send commands; with a wiring file, false. Settable."
    )
    require_safe: bool = Field(
        False, description="Refuse a problem that lacks a `safe` value. A wiring file implies it."
    )
    max_iterations: Whole | None = Field(
        None, ge=1, description="Cap on the MPC's iterations a step. By default the solver's own."
    )
    poll: Finite = Field(
        0.0006, ge=0, description="Seconds to stay awake on either side of an expected state."
    )

    @model_validator(mode="before")
    @classmethod
    def _a_robot_starts_disabled(cls, data: dict[str, object]) -> dict[str, object]:
        wired = data.get("wiring") and data.get("enabled") is None
        return data | {"enabled": False} if wired else data

    @model_validator(mode="after")
    def _simulation_stays_off_robots(self) -> Self:
        if self.wiring and self.pace != "live":
            raise InputError("a simulated graph takes no wiring file, as it could reach a robot")
        return self


class MpcParameters(ControllerParameters, Tunable):
    horizon: Whole | None = Field(
        None, description="Steps to look ahead. By default the problem's."
    )
    _tuning: dict[str, Any] = PrivateAttr(default_factory=dict)

    def with_tuning(self, tuning: dict[str, Any]) -> Self:
        """Return these with values for some weights and limits, by their dotted names."""
        copy = self.model_copy()
        copy._tuning = tuning
        return copy

    def load(self) -> Problem:
        problem = super().load()
        problem = problem if self.horizon is None else load_problem(problem, horizon=self.horizon)
        return tuned(problem, self._tuning) if self._tuning else problem


class NnParameters(ControllerParameters):
    guard: Literal["mpc", "safe", "off"] = Field(
        "mpc", description="Who answers where the network is not trusted: mpc, safe, or off."
    )
    allow: Assignments = Field(
        "",
        description="What to accept in a model's record: missed_tolerance, failed_certificate, "
        "crosses_limits.",
    )

    @model_validator(mode="before")
    @classmethod
    def _as_meant(cls, data: dict[str, object]) -> dict[str, object]:
        """ROS reads `guard:=off` as a boolean. A simulation may use a problem's bundled model."""
        problem = str(data.get("problem") or DEFAULT_PROBLEM)
        if data.get("pace", "live") != "live" and problem in bundled_problems():
            data = {"model": problem} | data
        return data | {"guard": "off"} if data.get("guard") is False else data

    @model_validator(mode="after")
    def _has_model(self) -> Self:
        if not self.model:
            raise InputError("give a model, as model:=FILE")
        return self


class LoggerParameters(Common):
    bag: str = Field("", description="A new folder for the bag. By default, vdp_DATE_TIME.")


class TimingParameters(RealTime, Common):
    deadline: Positive | None = Field(
        None, description="Seconds allowed from state to command. By default the problem's step."
    )


SCHEMAS: dict[str, type[Common]] = {
    "plant_node": PlantParameters,
    "reference_node": ReferenceParameters,
    "mpc_node": MpcParameters,
    "nn_node": NnParameters,
    "logger_node": LoggerParameters,
    "timing_node": TimingParameters,
}


def table() -> str:
    """Return the Markdown table of all parameters."""
    users: dict[str, list[str]] = {}
    rows = {}
    for node, schema in SCHEMAS.items():
        for name, field in schema.model_fields.items():
            users.setdefault(name, []).append(node.removesuffix("_node"))
            default = "" if field.default in ("", None, []) else f"`{field.default}`".lower()
            rows[name] = f"{default} | {field.description}"
    lines = ["| Parameter | Nodes | Default | Meaning |", "|---|---|---|---|"]
    for name, nodes in users.items():
        who = "all" if len(nodes) == len(SCHEMAS) else ", ".join(nodes)
        lines.append(f"| `{name}` | {who} | {rows[name]} |")
    return "\n".join(lines)
