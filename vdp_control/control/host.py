"""The computer that a controller runs on: what it is, and how to ask it for real time."""

import ctypes
import os
import platform
import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from vdp_control.errors import InputError, RunError
from vdp_control.reading.fields import Section, Whole

_LOCK_PAGES_IN_USE = 7  # MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT: unused thread stacks stay free


def _listed(value: Any) -> Any:
    return (
        str(value).strip("[]").replace(",", " ").split() if isinstance(value, str | int) else value
    )


class RealTime(Section):
    """What to ask of the operating system. By default, nothing."""

    priority: Whole = Field(
        0, ge=0, le=99, description="SCHED_FIFO priority, 1 to 99; 0 is ordinary scheduling."
    )
    cpus: Annotated[list[Annotated[int, Field(ge=0, lt=8192)]], BeforeValidator(_listed)] = Field(
        [], description="Cores to run on, such as 3 or [2, 3]; by default all."
    )
    lock_memory: bool = Field(False, description="Keep the process's memory from being paged out.")

    def apply(self) -> None:
        """Apply the settings to every thread of this process, or say why they are refused."""
        for task in Path("/proc/self/task").iterdir() if self.cpus or self.priority else ():
            if self.cpus:
                self._pin(int(task.name))
            if self.priority:
                self._prioritise(int(task.name))
        if self.lock_memory and ctypes.CDLL(None, use_errno=True).mlockall(_LOCK_PAGES_IN_USE):
            raise RunError(
                f"lock_memory is not permitted ({os.strerror(ctypes.get_errno())}): set "
                "LimitMEMLOCK=infinity in the systemd unit, or memlock in /etc/security/limits.conf"
            )

    def _pin(self, thread: int) -> None:
        """Ask the kernel, since a core that `isolcpus` keeps from the inherited set can be had.

        It leaves out the cores that are absent, offline or outside the cpuset, and fails only if
        none is left. So the result is read back.
        """
        inherited, granted = os.sched_getaffinity(thread), set()
        with suppress(OSError):
            os.sched_setaffinity(thread, self.cpus)
            granted = os.sched_getaffinity(thread)
        if refused := sorted(set(self.cpus) - granted):
            os.sched_setaffinity(thread, inherited)
            raise InputError(
                f"cpus is {self.cpus}, but this process may not use {refused}: a core must exist, "
                "be online, and be in the cpuset of the container or systemd unit"
            )

    def _prioritise(self, thread: int) -> None:
        try:
            os.sched_setscheduler(thread, os.SCHED_FIFO, os.sched_param(self.priority))
        except PermissionError as error:
            raise RunError(
                f"priority {self.priority} is not permitted: set LimitRTPRIO={self.priority} "
                "in the systemd unit, or rtprio in /etc/security/limits.conf"
            ) from error


def describe_host() -> dict[str, str]:
    """Name what timings depend on: the machine, its processor and the CPU governor."""
    cpuinfo = Path("/proc/cpuinfo").read_text()
    models = re.findall(r"^(?:model name|Model)\s*: (.+)$", cpuinfo, re.MULTILINE)
    policies = Path("/sys/devices/system/cpu/cpufreq").glob("policy*/scaling_governor")
    return {
        "machine": f"{platform.node()} ({platform.machine()}, Linux {platform.release()})",
        "cpu": f"{models[-1] if models else 'unknown'}, {os.cpu_count()} cores",
        "governor": ", ".join(sorted({path.read_text().strip() for path in policies})) or "none",
    }
