"""mpc_node's problem, changed through ROS parameters."""

from itertools import count

import pytest

pytest.importorskip("rclpy")

from sensor_msgs.msg import JointState

import vdp_control as vc

STATE = {"x1": 0.3, "x2": -0.2}


def expected(**changes):
    """The command at STATE. Without a weight on moves, it does not depend on the one before."""
    cost = {"move": {"u": 0}, "effort": {"u": 0.1}} | changes.pop("cost", {})
    problem = vc.load_problem("van_der_pol", cost=cost, **changes)
    return pytest.approx(vc.MPC(problem)([*STATE.values()], [0.5], [0])[0], abs=1e-4)


def test_weights_limits_and_parameters_change_while_it_runs(robot, tmp_path):
    file = tmp_path / "dump.yaml"
    file.write_text("/**:\n  ros__parameters:\n    cost: {move: {u: 0.0}}\n    mu: 1.0\n")
    robot.start("mpc", "--params-file", file, **{"cost.effort.u": 0.1})
    commands, stamps = robot.listen(JointState, "command"), count(1)
    state, reference = (robot.publisher(JointState, name) for name in ("state", "reference"))

    def send():
        reference.publish(robot.joint_state(x1=0.5))
        state.publish(robot.joint_state(next(stamps), **STATE))

    def reaches(command):
        commands.clear()
        return robot.until(lambda: commands and commands[-1].effort[0] == command, send)

    def accepts(name, value):
        result = robot.set_parameter("mpc_node", name, value)
        return result.successful or result.reason

    assert reaches(expected())
    assert accepts("mu", 2) is True and accepts("cost.track.x2", 0.5) is True
    changes = {"parameters": {"mu": 2}, "cost": {"track": {"x2": 0.5}}}
    assert reaches(expected(**changes))
    assert "negative" in accepts("cost.track.x1", -1.0)
    assert "disable the controller" in accepts("states.x2.limits", [-0.05, 0.05])
    assert robot.get_parameters("mpc_node", "cost.track.x1", "mu") == [1, 2]

    for name, value in [("enabled", False), ("states.x2.limits", [-0.05, 0.05]), ("enabled", True)]:
        assert accepts(name, value) is True
    assert reaches(expected(**changes, states={"x2": {"limits": [-0.05, 0.05]}}))
    assert accepts("inputs.u.limits", "[-0.01, 0.01]") is True
    assert reaches(pytest.approx(0.01))
