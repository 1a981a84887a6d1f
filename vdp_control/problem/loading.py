"""From a name, a path or a text to a checked problem."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

from vdp_control.errors import InputError, unknown_name
from vdp_control.problem.checks import check_dynamics, check_finite
from vdp_control.problem.problem import Problem, overridden
from vdp_control.reading.documents import parse_yaml, read_yaml
from vdp_control.reading.fields import MAX_NAME
from vdp_control.reading.files import bundled

ProblemLike: TypeAlias = str | os.PathLike[str] | Mapping[str, Any] | Problem

DEFAULT_PROBLEM = "van_der_pol"
"""What is run when neither a problem nor a model is named."""


def load_problem(problem: ProblemLike, /, **overrides: Any) -> Problem:
    """Read a problem file, the bundled problem of that name, or a mapping with a file's keys.

    Keywords override the file, and mappings are merged into it key by key:
    `load_problem("van_der_pol", horizon=20, parameters={"mu": 2})`.
    """
    if isinstance(problem, Problem):
        return _checked(problem.content(), overrides, problem.name) if overrides else problem
    if isinstance(problem, Mapping):
        return _checked(dict(problem), overrides, "the problem")
    if not isinstance(problem, str | os.PathLike):
        raise InputError(f"expected a problem's name, path or mapping, not {problem!r:.60}")
    path = _find(problem)
    return _checked({"name": path.stem[:MAX_NAME]} | read_yaml(path), overrides, str(path))


def parse_problem(text: str | bytes, source: str) -> Problem:
    """Read the text of a problem file. Errors name `source` as where it came from."""
    return _checked(parse_yaml(text, source), {}, source)


def parse_stored_problem(text: str | bytes, source: str) -> Problem:
    """Read the problem in a model or a bag, which opens even if it has too few substeps.

    Whatever gives a verdict on such a problem must call `checks.check_integration` first.
    """
    problem = overridden(parse_yaml(text, source), {}, source)
    check_finite(problem, source)
    return problem


def bundled_problems() -> dict[str, Path]:
    """Return the problem files that come with the package, by name."""
    return {path.stem: path for path in sorted(bundled("config", "problems").glob("*.yaml"))}


def _find(name: str | os.PathLike[str]) -> Path:
    path = Path(name)
    if path.suffix.lower() == ".onnx":
        raise InputError(
            f"{name} names a model, where a problem file is expected. "
            "`vdp simulate` and `vdp run` take a model as --model FILE"
        )
    if path.is_file() or path.suffix or os.fspath(name) != path.name:
        return path
    problems = bundled_problems()
    if path.name not in problems:
        own = [file.name for file in Path().glob("*.y*ml") if file.stem == path.name]
        unknown = unknown_name("problem", path.name, [*own, *problems])
        raise InputError(f"no such file, and {unknown}")
    return problems[path.name]


def _checked(content: dict[str, Any], overrides: dict[str, Any], source: str) -> Problem:
    problem = overridden(content, overrides, source)
    check_dynamics(problem, source)
    return problem
