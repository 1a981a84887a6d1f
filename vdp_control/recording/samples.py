"""From bags to training rows."""

import logging
import os
from array import array
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from vdp_control.arrays import Array
from vdp_control.errors import InputError
from vdp_control.messages.cdr import JOINT_STATE, NANO, STRING, BadMessage, Decoder, Fault, Field
from vdp_control.messages.sample_message import LABEL, SampleDecoder, sample_names
from vdp_control.messages.wiring import Wiring, load_wiring
from vdp_control.problem.loading import load_problem, parse_stored_problem
from vdp_control.problem.problem import Problem
from vdp_control.recording.bag import Bag
from vdp_control.recording.pairing import pair_topics
from vdp_control.recording.rows import Rows

_NOT_LABELS = {
    b"mpc_failed": "failed solve",
    b"network": "network's command",
    b"safe": "safe command",
    b"held": "no estimate yet",
}
_NO_SAMPLES = " To learn from other topics, give --problem and --wiring."
_PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Samples:
    """Training rows, in the order of recording."""

    problem: Problem
    z: Array  # (n, nz)
    u: Array  # (n, nu)
    t: Array  # (n,) seconds on the controller's clock
    segment: Array  # (n,) int64: numbers the stretches that no gap or restart breaks
    dropped: dict[str, int]  # by reason
    cut_short: bool

    def summary(self) -> dict[str, Any]:
        """Return the counts, ready for JSON."""
        counts = {"rows": len(self.z), "segments": int(self.segment.max(initial=-1)) + 1}
        return counts | {"dropped": self.dropped, "cut_short": self.cut_short}


def read_samples(
    paths: _PathLike | Sequence[_PathLike],
    problem: _PathLike | Problem | None = None,
    wiring: _PathLike | Wiring | None = None,
    *,
    progress: bool = False,
) -> Samples:
    """Read training rows from the `sample` topic of some bags, or from the topics of a wiring.

    `problem` is needed where the bags carry none. Raise InputError if no row is left.
    """
    paths = [paths] if isinstance(paths, str | os.PathLike) else paths
    if not paths:
        raise InputError("give at least one bag")
    chosen = None if problem is None else load_problem(problem)
    parts, cut_short = [], False
    for path in paths:
        with Bag(path) as bag:
            if wiring is None:
                bag.find("sample", JOINT_STATE, _NO_SAMPLES)
            if wiring is None or chosen is None:
                chosen = problem_of(bag, chosen)
            if wiring is None:
                parts.append(sample_rows(bag, chosen, progress=progress))
            else:
                ports = load_wiring(wiring, chosen)
                parts.append(pair_topics(bag, chosen, ports, progress=progress))
            if bag.cut_short:
                logging.getLogger(__name__).warning("%s was cut short: reading what is left", path)
                cut_short = True
    assert chosen is not None
    samples = gather(chosen, parts, cut_short)
    if not len(samples.z):
        reasons = ", ".join(f"{reason}: {count}" for reason, count in samples.dropped.items())
        raise InputError(f"no training rows in {', '.join(map(str, paths))} (dropped: {reasons})")
    return samples


def carried_problems(bag: Bag) -> Iterator[Problem]:
    """Yield each problem that is recorded beside a bag's samples."""
    decoder = Decoder(STRING, [Field("data")])
    beside = [topic.removesuffix("sample") for topic in bag.matches("sample", JOINT_STATE)]
    topics = [t for t in bag.matches("problem", STRING) if t.removesuffix("problem") in beside]
    for raw in dict.fromkeys(raw for *_, raw in bag.messages(topics)):
        try:
            text = decoder.decode(raw)[0]
        except BadMessage as error:
            raise InputError(f"{bag.path}: its problem cannot be read: {error}") from error
        yield parse_stored_problem(text, f"the problem in {bag.path}")


def problem_of(bag: Bag, expected: Problem | None = None) -> Problem:
    """Return the problem recorded beside a bag's samples, or `expected` if it sets the same MPC."""
    for carried in carried_problems(bag):
        expected = expected or carried
        ours, theirs = _control_law(expected), _control_law(carried)
        if keys := [key for key in ours if ours[key] != theirs[key]]:
            raise InputError(
                f"{bag.path} holds commands for a problem {carried.name!r} that differs from "
                f"{expected.name!r} in {', '.join(keys)}, so they cannot serve as its labels"
            )
    if expected is None:
        raise InputError(f"{bag.path} does not carry its problem: give --problem")
    return expected


def _control_law(problem: Problem) -> dict[str, Any]:
    """Return what decides the MPC's command."""
    law = problem.model_dump(exclude={"name", "sensors"})
    ignored = {"range", "start", "safe", "hold", "estimate", "process_noise"}
    for section in ("states", "outputs", "inputs", "references", "signals"):
        moves = {"rate"} if section in ("references", "signals") else set()
        law[section] = {
            name: {key: value for key, value in entry.items() if key not in ignored | moves}
            for name, entry in law[section].items()
        }
    return law


def sample_rows(
    bag: Bag, problem: Problem, *, progress: bool = False, answered_by: Collection[str] = (LABEL,)
) -> Rows:
    """Read the steps on a bag's `sample` topic, by default only those that the MPC solved."""
    topic = bag.find("sample", JOINT_STATE, _NO_SAMPLES)
    names = sample_names(problem)
    decoder, stamps, values = SampleDecoder(names), array("q"), array("d")
    dropped, faults = Counter[str](), list[Fault]()
    for batch in bag.batches([topic], progress=progress):
        times, sources, rows, bad = decoder.decode_all([raw for _, _, raw in batch])
        kept, faults = np.isin(sources, [*map(str.encode, answered_by)]), bad or faults
        stamps.frombytes(times[kept].tobytes())
        values.frombytes(rows[kept].tobytes())
        dropped.update(_NOT_LABELS.get(source, "malformed") for source in sources[~kept])
    if faults and dropped["malformed"] == dropped.total() + len(stamps):
        raise InputError(f"{bag.path}: {topic} does not fit {problem.name!r}: {faults[0].error}")
    return Rows(np.asarray(stamps), np.asarray(values).reshape(-1, len(names)), dropped)


def gather(problem: Problem, parts: Sequence[Rows], cut_short: bool) -> Samples:
    """Join the rows of several bags, less those that are repeated or not finite."""
    for rows in parts:
        rows.drop("not finite", np.any(~np.isfinite(rows.values), axis=1))
    first = np.zeros(sum(len(rows.keep) for rows in parts), bool)
    first[np.unique(np.concatenate([*map(_fingerprints, parts)]), return_index=True)[1]] = True
    for rows in parts:
        rows.drop("repeated", ~first[: len(rows.keep)])
        first = first[len(rows.keep) :]
    t = np.concatenate([rows.stamps[rows.keep] for rows in parts]) / NANO
    bag = np.repeat(np.arange(len(parts)), [rows.keep.sum() for rows in parts])
    steps = np.diff(t, prepend=t[:1]) / problem.step
    breaks = (steps < 0) | (steps > 1.5) | (np.diff(bag, prepend=bag[:1]) > 0)
    tables = [rows.compact() for rows in parts]
    z, u = np.hsplit(tables[0] if len(tables) == 1 else np.concatenate(tables), [problem.nz])
    dropped = sum((rows.dropped for rows in parts), Counter[str]())
    return Samples(problem, z, u, t, np.cumsum(breaks), dict(dropped), cut_short)


def _fingerprints(rows: Rows) -> Array:
    """Hash each row's stamp and values to 64 bits."""
    prints = np.zeros(len(rows.stamps), np.uint64)
    for column in [rows.stamps, *rows.values.T]:
        prints ^= column.view(np.uint64)
        for _ in range(2):
            prints ^= prints >> np.uint64(32)
            prints *= np.uint64(0x9E3779B97F4A7C15)
    return prints
