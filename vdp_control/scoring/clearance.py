"""Whether a model's own records speak against putting it on a robot."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

import numpy as np

from vdp_control.errors import InputError, unknown_name

if TYPE_CHECKING:
    from vdp_control.network.file import Model

OVERRIDES = ("missed_tolerance", "failed_certificate", "crosses_limits")
"""The name of each objection, by which a user accepts it."""
PAST_LIMIT = "past its limit"
"""The words by which a stored counterexample's reason says that a limit was crossed."""


def check_cleared(model: "Model", *, guarded: bool, allow: Collection[str], option: str) -> None:
    """Raise an InputError, with the recorded figures, if the model is known to be unfit for use.

    A model with no record of training or certificate is cleared: nothing is known against it.

    Args:
        guarded: whether the network will run behind its guard, which keeps the hard limits.
        allow: the objections that the user accepts, from `OVERRIDES`.
        option: how the user gives such a name, with {} in its place, as in "--allow {}".
    """
    for name in allow:
        if name not in OVERRIDES:
            raise InputError(f"{option.format(name)}: {unknown_name('override', name, OVERRIDES)}")
    found = (_missed_tolerance(model), _failed_certificate(model), crossed_limits(model))
    objections = dict(zip(OVERRIDES, found, strict=True))
    lines = [
        f"{objection}. To use it all the same, give {option.format(name)}"
        for name, objection in objections.items()
        if objection and name not in allow and not (guarded and name == "crosses_limits")
    ]
    if lines:
        raise InputError("\n  ".join([f"the model of {model.problem.name!r} is refused:", *lines]))


def _missed_tolerance(model: "Model") -> str | None:
    misses = model.training.get("misses")
    if not misses and model.training.get("met") is not False:
        return None
    figures = "; ".join(map(str, misses)) if isinstance(misses, list) else misses
    return f"It missed its tolerance in training: {figures or 'no figures were recorded'}"


def _failed_certificate(model: "Model") -> str | None:
    stored = model.stored_certificate
    sampled, proof = _part(stored, "statistical"), _part(stored, "formal")
    failures = []
    if sampled.get("met") is False:
        failures.append(
            f"{_figure(sampled, 'bad')} of {_figure(sampled, 'episodes')} episodes were bad, for a "
            f"bound of {_figure(sampled, 'bound')} where the target is {_figure(sampled, 'target')}"
        )
    if proof.get("verdict") == "refuted":
        failures.append(f"its claim was refuted, as {proof.get('reason', 'a run went wrong')}")
    void = ", though now void," if model.certificate_void else ""
    return f"Its certificate{void} failed: {'; '.join(failures)}" if failures else None


def crossed_limits(model: "Model") -> str | None:
    """Word the record of the bare network crossing a hard limit, if there is one."""
    if not np.isfinite(model.problem.y_limits).any():
        return None
    loop, stored = _part(model.training, "closed_loop"), model.stored_certificate
    sampled, reason = _part(stored, "statistical"), _part(stored, "formal").get("reason")
    crossings = []
    if loop.get("violations"):
        crossings.append(
            f"in {_figure(loop, 'violations')} of {_figure(loop, 'episodes')} episodes after "
            f"training, by up to {_figure(loop, 'worst_violation')} of its range"
        )
    if loop.get("diverged"):
        crossings.append(
            f"it diverged in {_figure(loop, 'diverged')} of {_figure(loop, 'episodes')} episodes "
            "after training"
        )
    rare = _part(model.training, "rare_events")
    if rare.get("broke_limits") and not sampled:
        crossings.append(
            f"in {_figure(rare, 'broke_limits')} of {_figure(rare, 'episodes')} further episodes"
        )
    if sampled.get("broke_limits"):
        crossings.append(
            f"in {_figure(sampled, 'broke_limits')} of the certificate's "
            f"{_figure(sampled, 'episodes')} episodes"
        )
    if PAST_LIMIT in str(reason):
        crossings.append(f"in the certificate's counterexample, {reason}")
    return f"Without its guard it crosses a limit: {'; '.join(crossings)}" if crossings else None


def _part(record: dict[str, Any] | None, key: str) -> dict[str, Any]:
    """Return a section of a record, which may be missing or, after an edit, anything at all."""
    part = (record or {}).get(key)
    return part if isinstance(part, dict) else {}


def _figure(record: dict[str, Any], key: str) -> str:
    value = record.get(key, "?")
    return f"{value:.3g}" if isinstance(value, float) else str(value)
