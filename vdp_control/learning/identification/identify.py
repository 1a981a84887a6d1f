"""`identify`: from logs and a problem to its fitted parameters, and a verdict on them."""

import os
import unicodedata
import warnings
from collections.abc import Sequence

import numpy as np
from threadpoolctl import threadpool_limits

from vdp_control.errors import InputError, unknown_name
from vdp_control.learning.identification.findings import Identification, findings_of
from vdp_control.learning.identification.forecast import forecast_of
from vdp_control.learning.identification.predictor import Predictor
from vdp_control.learning.identification.stages import (
    excerpt,
    final_fit,
    first_fit,
    first_held_out,
    input_shift,
)
from vdp_control.problem.loading import ProblemLike, load_problem
from vdp_control.problem.problem import Problem
from vdp_control.recording.logs import Log, read_logs

MAX_PARAMETERS = 64
FEWEST_ROWS = 12
"""The rows with readings that a fit needs, beside two for each parameter."""

_SHIFTED = (
    "the inputs seem to act one row {} than the log says, which biases the fit; a row's input is "
    "the one that is held until the next row"
)
_PathLike = str | os.PathLike[str]


def identify(
    logs: _PathLike | Sequence[_PathLike],
    problem: ProblemLike,
    fit: str | Sequence[str],
    *,
    wiring: _PathLike | None = None,
) -> Identification:
    """Fit some of a problem's parameters to CSV files and bags, starting from their values in it.

    `fit` names them, as a list or as "a,b". `wiring` says which topics hold what. A fit that fails
    is returned too, so look at the result's `ok`.
    """
    problem = load_problem(problem)
    names = fitted_names(problem, fit)
    sources = [logs] if isinstance(logs, str | os.PathLike) else logs
    log, notes = read_logs(problem, sources, wiring)
    return identify_log(log, problem, names, notes)


def identify_log(
    log: Log, problem: Problem, names: Sequence[str], notes: Sequence[str] = ()
) -> Identification:
    """Like `identify`, for a log that has been read."""
    rows, needed = (
        int((log.given.any(axis=1) & (log.waits != 0)).sum()),
        FEWEST_ROWS + 2 * len(names),
    )
    if rows < needed:
        raise InputError(
            f"the logs have readings at {rows} times at which every input is known; fitting "
            f"{', '.join(names)} needs at least {needed}"
        )
    with np.errstate(all="ignore"), warnings.catch_warnings(), threadpool_limits(1):
        warnings.simplefilter("ignore", RuntimeWarning)  # a mean of no readings is NaN
        predictor, split = Predictor(problem, names, log), first_held_out(log)
        first = first_fit(predictor, part := excerpt(log, split))
        if shift := input_shift(predictor, part, first):
            notes = [*notes, _SHIFTED.format("later" if shift > 0 else "earlier")]
        final = final_fit(predictor, log, first.optimum)
        held_out = forecast_of(predictor, final.log, first.optimum.point, split)
        return findings_of(problem, log, predictor, final, held_out, notes)


def fitted_names(problem: Problem, fit: str | Sequence[str]) -> list[str]:
    """Return the names in `fit`, or raise InputError unless they are parameters."""
    text = unicodedata.normalize("NFC", fit if isinstance(fit, str) else ",".join(fit))
    names = list(dict.fromkeys(text.replace(",", " ").split()))
    for name in names:
        if name not in problem.parameters:
            advice = ". Only a parameter can be fitted: declare it as one" * (
                name in problem.signals
            )
            raise InputError(f"fit: {unknown_name('parameter', name, problem.parameters)}{advice}")
    if not 1 <= len(names) <= MAX_PARAMETERS:
        valid = ", ".join(problem.parameters) or "it has none"
        raise InputError(f"fit: name 1 to {MAX_PARAMETERS} of the problem's parameters ({valid})")
    return names
