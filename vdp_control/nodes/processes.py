"""A graph's nodes as child processes, for where there is no `ros2 launch`."""

import ctypes
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from vdp_control.errors import InputError, RunError
from vdp_control.nodes.graph import NodeGraph

GRACE = 20.0
"""Seconds for the nodes to end by themselves, before they are killed."""
_PR_SET_PDEATHSIG = 1

Processes = dict[str, subprocess.Popen[bytes]]


def run_processes(graph: NodeGraph) -> bool:
    """Run the graph until its leader ends or a signal comes. Return whether one came.

    Raises an error that names the node if one fails, or ends before the leader.
    """
    processes: Processes = {}
    with _signals_caught() as caught:
        try:
            for name in graph.nodes:
                processes[name] = _start(graph, name)
            while not (ended := [n for n, p in processes.items() if p.poll() is not None]):
                if caught:
                    break
                time.sleep(0.02)
        finally:
            stuck = _stop(processes)
    # A node that is still starting has no handler, and dies of the signal that stops it.
    stopped = (0, -signal.SIGTERM)
    for name in [*ended, *processes]:
        status = processes[name].returncode
        early = name in ended and (status or name != graph.leader) and not caught
        if early or status not in stopped:
            kind = InputError if status == InputError.exit_status else RunError
            fate = f"did not end within {GRACE:g} s, and was killed"
            raise kind(f"{name} {fate if name in stuck else _fate(status)}")
    return bool(caught)


def _start(graph: NodeGraph, name: str) -> subprocess.Popen[bytes]:
    prctl = ctypes.CDLL(None).prctl
    command = [sys.executable, "-P", "-m", "vdp_control", "node", name.removesuffix("_node")]
    return subprocess.Popen(
        [*command, "--ros-args", *graph.ros_arguments(name)],
        env=graph.environment,
        stdin=subprocess.DEVNULL,
        stdout=2,  # our own stdout holds only the result
        process_group=0,  # Ctrl-C comes to us alone, and we pass it on
        preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, int(signal.SIGTERM)),  # if we are killed
    )


def _stop(processes: Processes) -> list[str]:
    """End them all. Return the names of those that had to be killed."""
    for process in processes.values():
        process.terminate()
        process.send_signal(signal.SIGCONT)
    deadline, stuck = time.monotonic() + GRACE, []
    for name, process in processes.items():
        try:
            process.wait(max(deadline - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
            stuck.append(name)
    return stuck


def _fate(status: int) -> str:
    if status < 0:
        return f"died of {signal.Signals(-status).name}"
    return f"failed with status {status}: see its message above" if status else "ended too early"


@contextmanager
def _signals_caught() -> Iterator[list[int]]:
    caught: list[int] = []
    numbers = [signal.SIGINT, signal.SIGTERM, signal.SIGQUIT]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
        numbers.append(signal.SIGHUP)
    before = [signal.signal(number, lambda n, _: caught.append(n)) for number in numbers]
    try:
        yield caught
    finally:
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)
