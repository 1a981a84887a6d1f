"""The MPC's answers: computed here or on a Dask cluster, and kept on disk as they arrive.

Work is cut into parts that do not depend on who computes them, and a part is stored under the
hash of its question. A run that asks the same questions again therefore solves nothing.
A part whose file is damaged is solved again.
"""

import hashlib
import io
import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from vdp_control.arrays import Array
from vdp_control.control.mpc import MPC, mpc_kernel
from vdp_control.errors import InputError, RunError
from vdp_control.learning.labelled import Labelled
from vdp_control.native.program import Program
from vdp_control.problem.problem import Problem
from vdp_control.reading.files import cache_folder, read_cached, write_cached
from vdp_control.scoring.judging import Trial
from vdp_control.simulation.episodes import Episodes
from vdp_control.solver.codes import INFEASIBLE, is_label

STEPS, PATHS = 2000, 250
"""A part holds at most this many solves and this many paths, but at least two episodes."""
STORE_BYTES = 2**30
"""When the stored labels pass this size, the parts unused for longest are deleted."""
CONNECT_SECONDS = 10

_Task = Callable[..., tuple[Array, ...]]


class Labeller:
    """Asks the MPC. Make one with `open_labeller`.

    Attributes:
        solved, reused: how many commands were computed, and how many were found on disk.
    """

    def __init__(self, folder: Path, client: Any) -> None:
        self._folder, self._client = folder, client
        self._release = version("vdp_control")
        self.solved = self.reused = 0

    def commands(self, problem: Problem, paths: Array) -> tuple[Array, Array]:
        """Return the command (n, nu) and the MPC's code (n,) at the end of paths (n, length, nz).

        The MPC starts cold and is warm started along each path. Where the optimisation has several
        local minima, that finds the one which the closed loop follows.
        """
        length = paths.shape[1]
        u, codes = self._map(_follow, problem, [paths], min(STEPS // length, PATHS), length)
        return u, codes

    def label(
        self, problem: Problem, paths: Array, weight: float = 1.0, *, feasible: bool = False
    ) -> Labelled:
        """Label the end of each path, but for failed solves and, if `feasible`, broken limits."""
        u, codes = self.commands(problem, paths)
        ok = is_label(codes)
        if not ok.any():
            raise RunError(f"the MPC of {problem.name!r} solved none of {len(u)} points")
        if feasible:
            ok &= codes != INFEASIBLE
        return Labelled(paths[:, -1], u, np.full(len(u), weight), np.arange(len(u)))[ok]

    def episodes(self, problem: Problem, starts: Array, exogenous: Array, steps: int) -> Episodes:
        """Return what `Trial.run` does for the MPC, with every step."""
        shape = len(starts), steps + problem.layout.lookahead, problem.nr + problem.ns
        size = max(STEPS // steps, 2)
        return Episodes(
            *self._map(_run, problem, [starts, np.broadcast_to(exogenous, shape)], size, steps)
        )

    def _map(
        self, task: _Task, problem: Problem, rows: list[Array], size: int, solves: int
    ) -> list[Array]:
        """Apply `task` to `size` rows at a time, each worth `solves` commands."""
        solver = _follower(problem, 1).fingerprint
        subject = f"{self._release} {solver} {task.__name__} {problem.to_yaml()}".encode()
        paths, missing = [], {}
        answers: dict[Path, tuple[Array, ...]] = {}
        for start in range(0, len(rows[0]), size):
            part = [np.ascontiguousarray(array[start : start + size]) for array in rows]
            question = subject + b"".join(repr(a.shape).encode() + a.tobytes() for a in part)
            path = self._folder / f"{hashlib.sha256(question).hexdigest()}.npz"
            paths.append(path)
            if stored := read_cached(path):
                with np.load(io.BytesIO(stored)) as arrays:
                    answers[path] = tuple(arrays.values())
                with suppress(OSError):  # the store is read-only, or another run has pruned it
                    os.utime(path)
                self.reused += len(part[0]) * solves
            else:
                missing[path] = part
        for path, answer in self._compute(task, problem, missing):
            content = io.BytesIO()
            np.savez(content, *answer)
            write_cached(path, content.getvalue())
            answers[path] = answer
            self.solved += len(missing[path][0]) * solves
        in_order = [answers[path] for path in paths]
        return [np.concatenate(arrays) for arrays in zip(*in_order, strict=True)]

    def _compute(
        self, task: _Task, problem: Problem, parts: dict[Path, list[Array]]
    ) -> Iterator[tuple[Path, tuple[Array, ...]]]:
        if self._client is None:
            yield from ((path, task(problem, *part)) for path, part in parts.items())
            return
        from distributed import as_completed

        client = self._client
        try:
            paths = {
                client.submit(task, problem, *part, key=path.stem): path
                for path, part in parts.items()
            }
            for future in as_completed(paths, loop=client.loop):  # type: ignore[no-untyped-call]
                yield paths[future], future.result()
        except Exception as error:  # whatever a worker raised, or the scheduler's loss
            raise RunError(
                f"labelling on the cluster failed: {error!r}. The labels so far are kept: "
                "run the command again to resume"
            ) from error


@contextmanager
def open_labeller(scheduler: str | None = None) -> Iterator[Labeller]:
    """Label on all local cores, or on the workers of the Dask scheduler at an address."""
    folder = cache_folder("labels")
    with suppress(OSError):  # the store is read-only, or another run is pruning it
        _prune(folder)
    if scheduler is None:
        yield Labeller(folder, None)
        return
    from distributed import Client

    try:
        client: Any = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {scheduler!r}: {error}") from error
    with client:
        if not client.nthreads():
            logging.getLogger(__name__).warning("%s has no workers yet: waiting", scheduler)
        yield Labeller(folder, client)


class _EpisodeMPC(MPC):
    """An MPC for episodes and batches alone, which saves the seconds of compiling a call."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.kernel = problem, mpc_kernel(problem)


@lru_cache(maxsize=4)
def shared_mpc(problem: Problem) -> MPC:
    """Return this process's MPC for episodes, which run on copies of it. It cannot be called."""
    return _EpisodeMPC(problem)


def _follow(problem: Problem, paths: Array) -> tuple[Array, ...]:
    u, codes = np.empty((len(paths), problem.nu)), np.empty(len(paths), np.int64)
    _follower(problem, paths.shape[1]).map_rows(paths, u, codes)
    return u, codes


@lru_cache(maxsize=4)
def _follower(problem: Problem, length: int) -> Program:
    kernel = mpc_kernel(problem)

    def follow(paths: Array, u: Array, codes: Array) -> None:
        for k in range(len(paths)):
            kernel.reset()
            for step in range(length):
                kernel.z[:] = paths[k, step]
                codes[k] = kernel.step()
            u[k] = kernel.u

    rows = np.empty((0, length, problem.nz)), np.empty((0, problem.nu)), np.empty(0, np.int64)
    return Program(follow, *rows)


def _run(problem: Problem, starts: Array, exogenous: Array) -> tuple[Array, ...]:
    steps = exogenous.shape[1] - problem.layout.lookahead
    episodes = Trial(starts, exogenous, steps).run(shared_mpc(problem), keep=True)
    return tuple(vars(episodes).values())


def _prune(folder: Path) -> None:
    total = 0
    for _, size, path in sorted(
        ((path.stat().st_mtime, path.stat().st_size, path) for path in folder.glob("*.npz")),
        reverse=True,
    ):
        total += size
        if total > STORE_BYTES:
            path.unlink(missing_ok=True)
