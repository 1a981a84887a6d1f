"""The tutorial on paths, run with the scripts and commands that its page shows."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("rclpy")

from vdp_control.nodes.graph import local_environment

PAGE = (Path(__file__).parents[2] / "docs" / "tutorial-paths.md").read_text()
PATIENCE = 300  # seconds: only a failing test waits this long


def figures(text):
    return {name: float(value) for name, value in re.findall(r"(?m)^(.+): (\S+) m", text)}


@pytest.fixture
def run_section(tmp_path):
    """Run a section's controller and its stand-in. Return the figures that it prints."""

    def run(title):
        section = PAGE.split(f"\n## {title}\n")[1].split("\n## ")[0]
        blocks = dict(re.findall(r"```(\w+)\n(.*?)```", section, re.DOTALL))
        (_, *node), (_, script) = map(shlex.split, blocks["sh"].splitlines())
        (tmp_path / script).write_text(blocks["python"])
        domains = [n for n in map(str, range(1, 100)) if n != os.environ.get("ROS_DOMAIN_ID")]
        environment = local_environment() | {"ROS_DOMAIN_ID": domains[os.getpid() % 98]}
        options = {"cwd": tmp_path, "env": environment, "text": True}
        with subprocess.Popen([sys.executable, "-m", "vdp_control", *node], **options) as process:
            try:
                printed = subprocess.check_output(
                    [sys.executable, script], timeout=PATIENCE, **options
                )
            finally:
                process.kill()
        print(printed)
        assert figures(printed).keys() == figures(blocks["text"]).keys()
        return figures(printed)

    return run


def test_the_base_goes_round_the_obstacle_and_stops_at_the_end(run_section):
    printed = run_section("A base")
    assert printed["clearance"] >= 0.5
    assert printed["from the end"] < 0.1 and printed["last speed"] < 0.02


def test_the_arm_draws_its_circle_on_time(run_section):
    printed = run_section("An arm")
    assert printed["largest error on the circle"] < 0.03 and printed["from the end"] < 0.01
