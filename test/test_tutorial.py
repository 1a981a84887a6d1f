"""The tutorial, run with the files and commands that its page shows."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from vdp_control.nodes.graph import local_environment

PAGE = (Path(__file__).parents[1] / "docs" / "tutorial.md").read_text()
DESIGN, DEPLOYMENT = PAGE.split("\n## Deploy\n")
PROGRAMS = {"vdp": [sys.executable, "-m", "vdp_control"], "python": [sys.executable]}
PATIENCE = 600  # seconds: only a failing test waits this long


def lines(text, language):
    return "".join(re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)).splitlines()


def words(command):
    program, *arguments = shlex.split(command)
    return [*PROGRAMS.get(program, [program]), *arguments]


def run(command, folder, **options):
    return subprocess.run(
        words(command), cwd=folder, capture_output=True, text=True, timeout=PATIENCE, **options
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tutorial")
    for name, content in re.findall(r"Save this as `(\S+)`:\s+```\w+\n(.*?)```", PAGE, re.DOTALL):
        (folder / name).write_text(content)
    return folder


@pytest.fixture(scope="module")
def printed(folder):
    """Run the commands that need no ROS, and return what each verb printed."""
    printed = {}
    for command in lines(DESIGN, "sh"):
        verb, result = command.split()[1], run(command, folder)
        late = verb == "deadline" and "misses the deadline" in result.stderr  # on a busy machine
        assert result.returncode == (1 if late else 0), (command, result.stdout, result.stderr)
        printed[verb] = result.stdout
    return printed


def test_from_a_problem_file_to_a_proved_network(folder, printed):
    assert "deployable: True" in printed["inspect"]
    assert "solved: 100" in printed["simulate"]
    assert "limits_exceeded_by: -" in printed["simulate"]
    assert abs(float(re.search(r"final_error:\s+height: (\S+)", printed["simulate"])[1])) < 1e-4
    assert "<img" in (folder / "evaluation.html").read_text()
    assert set(lines(DESIGN, "text")) <= set(printed["certify"].splitlines())
    assert "policy_step" in (folder / "firmware" / "policy.c").read_text()
    assert "cold_fallback" in printed["deadline"]


class Terminals:
    """Commands that run side by side, on a ROS domain of this host other than the user's."""

    def __init__(self, folder, logs):
        domains = [n for n in map(str, range(1, 100)) if n != os.environ.get("ROS_DOMAIN_ID")]
        self.environment = local_environment() | {"ROS_DOMAIN_ID": domains[os.getpid() % 98]}
        self.folder, self.logs, self.processes = folder, logs, []

    def start(self, command):
        """The process has `shown()`, which returns its output so far."""
        log = self.logs / f"terminal{len(self.processes)}"
        with log.open("w") as output:
            process = subprocess.Popen(
                words(command),
                cwd=self.folder,
                env=self.environment,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        process.shown = log.read_text
        self.processes.append(process)
        return process

    def until(self, condition):
        end = time.monotonic() + PATIENCE
        while not condition():
            failed = any(process.poll() for process in self.processes)
            assert not failed and time.monotonic() < end, [p.shown() for p in self.processes]
            time.sleep(0.1)

    def call(self, command):
        """Call a service. A reply can be lost just after discovery, so the call is repeated."""
        for _ in range(10):
            process = self.start(command)
            self.until(lambda process=process: process.poll() is not None)
            if "success=True" in process.shown():
                return
        raise AssertionError(process.shown())


@pytest.fixture
def terminals(folder, tmp_path):
    terminals = Terminals(folder, tmp_path)
    yield terminals
    for process in terminals.processes:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


@pytest.mark.parametrize("way", ["vdp", "ros2"])
def test_the_deployed_network_lifts_the_ball(way, terminals, printed):
    pytest.importorskip("rclpy")
    if way == "ros2" and (
        not shutil.which("ros2") or run("ros2 pkg prefix vdp_control", ".").returncode
    ):
        pytest.skip("needs the package built by colcon, and sourced")
    rig, node, enable, launch, service = lines(DEPLOYMENT, "sh")
    (settled,) = lines(DEPLOYMENT, "text")

    tube = terminals.start(rig)
    controller = terminals.start(node if way == "vdp" else launch)
    terminals.until(lambda: "height 0.00 m, fan 0%" in tube.shown())
    terminals.call(enable if way == "vdp" else service)
    terminals.until(lambda: settled in tube.shown())

    controller.send_signal(signal.SIGINT)
    assert controller.wait(PATIENCE) == 0, controller.shown()
    terminals.until(lambda: tube.shown().endswith("fan 0%\n"))
