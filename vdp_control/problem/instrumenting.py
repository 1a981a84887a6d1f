"""A controller's problem with the sensors of the plant that it runs on."""

from typing import Any

from vdp_control.problem.problem import Problem, overridden

_OWN_KEYS = {"states": ("process_noise",), "signals": ("estimate", "process_noise")}


def with_sensors_of(plant: Problem, problem: Problem) -> Problem:
    """Return `problem`, measured and estimated as `plant` is. The two have the same names.

    Its dynamics stay its own, so the estimator knows no more of the plant than the controller does.
    """
    if _instruments(plant) == _instruments(problem):
        return problem
    content: dict[str, Any] = problem.content() | {"sensors": {}}
    taken = {name for key in ("parameters", "definitions", "outputs") for name in content[key]}
    for key in ("parameters", "definitions") if plant.sensors else ():
        theirs = plant.model_dump()[key]
        content[key] |= {name: value for name, value in theirs.items() if name not in taken}
    changes = {key: entries for key, entries in _instruments(plant).items() if entries}
    return overridden(content, changes, f"{problem.name} with the sensors of {plant.name}")


def without_sensors(problem: Problem) -> Problem:
    """Return the problem whose controller is told the true state and every signal."""
    signals = {name: {"estimate": False} for name in problem.sensing.estimated_names}
    return problem.replace(sensors=None, **{"signals": signals} if signals else {})


def _instruments(problem: Problem) -> dict[str, Any]:
    content = problem.model_dump()
    return {"sensors": content["sensors"]} | {
        section: {
            name: {key: entry[key] for key in keys} for name, entry in content[section].items()
        }
        for section, keys in _OWN_KEYS.items()
    }
