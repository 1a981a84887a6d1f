"""Reading logs for identification, from CSV files and bags."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from vdp_control import InputError, load_problem
from vdp_control.messages.ports import PortWriter
from vdp_control.messages.wiring import load_wiring
from vdp_control.recording.logs import read_logs
from vdp_control.recording.writer import BagWriter

NAN = np.nan
SWING_UP, VAN_DER_POL = load_problem("swing_up"), load_problem("van_der_pol")


@pytest.fixture
def read(tmp_path):
    def read(text, problem=VAN_DER_POL, wiring=None):
        (tmp_path / "log.csv").write_text(text)
        if wiring:
            (tmp_path / "wiring.yaml").write_text(wiring)
        return read_logs(problem, [tmp_path / "log.csv"], wiring and tmp_path / "wiring.yaml")

    return read


def test_inputs_are_held_and_readings_are_not(read):
    log, notes = read("t,x1,u,battery\n0,9,,1\n1,1,5,1\n2,,6,1\n3,3,,1\n4,,7,1\n")
    assert log.labels == ("states.x1",) and "ignoring the columns battery" in notes[0]
    assert_array_equal(np.c_[log.t, log.held, log.readings], [[1, 5, 1], [2, 6, NAN], [3, 6, 3]])


def test_a_spreadsheets_file(read):
    log, _ = read("\ufeffRun 3\r\nTime (s);X1 [m];u\r\n0,0;1,5;2\r\n0,5;2,5;3\r\n;;\r\n")
    assert_array_equal(np.c_[log.t, log.held, log.readings], [[0, 2, 1.5], [0.5, 3, 2.5]])


def test_gaps_and_restarts_begin_segments(read):
    t = [*range(30), *range(40, 70), *range(30)]
    log, _ = read("t,x1,u\n" + "".join(f"{k},0,0\n" for k in t))
    assert np.flatnonzero(log.first).tolist() == [0, 30, 60]


def test_a_slow_sensor_that_is_copied_down_the_rows_is_read_once(read):
    coarse = np.random.default_rng(0).integers(2, size=60)
    log, notes = read("t,x1,x2,u\n" + "".join(f"{k},{k // 4},{coarse[k]},0\n" for k in range(60)))
    assert log.given.sum(axis=0).tolist() == [15, 60] and "x1 repeats" in notes[0]


def test_sensors_are_preferred_to_states(read):
    rows = "0,1,2,3\n1,1,2,3\n"
    assert read("t,rail,angle,force\n" + rows, SWING_UP)[0].labels == ("sensors.rail",)
    assert read("t,spin,angle,force\n" + rows, SWING_UP)[0].names == ["angle", "spin"]


def test_plotjugglers_export_of_our_own_topics(read):
    header = "__time,/sim/command/force/effort,/sim/reference/position/position,"
    header += "/sim/state/angle/position,/sim/state/position/position,\n"
    log, _ = read(
        header + "1700000000.0,3,9,,,\n1700000000.1,,,1,2,\n1700000000.2,,,4,5,\n", SWING_UP
    )
    assert log.names == ["position", "angle"]
    assert_array_equal(np.c_[log.held, log.readings], [[3, 2, 1], [3, 5, 4]])


@pytest.mark.parametrize("index", ["[1]", ".1"])
def test_plotjugglers_export_through_a_wiring_that_names_only_what_is_logged(read, index):
    wiring = """
    states: {x2: {topic: /odom, type: Odometry, field: twist.twist.linear.x, scale: 2}}
    inputs: {u: {topic: /motors, type: Float64MultiArray, index: 1}}"""
    header = f"__time,/motors/data[0],/motors/data{index},/odom/twist/twist/linear/x\n"
    log, _ = read(header + "0,9,1,2\n1,9,3,4\n", wiring=wiring)
    assert_array_equal(np.c_[log.held, log.readings], [[1, 4], [3, 8]])


def test_plotjugglers_yaw_through_a_bundled_wiring(tmp_path):
    header = "__time,/cmd_vel/twist/linear/x,/cmd_vel/twist/angular/z,"
    header += "/odom/pose/pose/orientation/yaw,/odom/pose/pose/position/x\n"
    (tmp_path / "log.csv").write_text(header + "0,1,2,3,4\n1,5,6,7,8\n")
    log, _ = read_logs(load_problem("mobile_robot"), [tmp_path / "log.csv"], "turtlebot")
    assert log.names == ["x", "heading"]
    assert_array_equal(np.c_[log.held[:, :2], log.readings], [[1, 2, 4, 3], [5, 6, 8, 7]])


def test_a_path_that_ends_in_a_name_serves_and_is_noted(read):
    log, notes = read("__time,/plant/x1,/u/data\n0,1,2\n1,3,4\n")
    assert_array_equal(np.c_[log.readings, log.held], [[1, 2], [3, 4]])
    assert "/plant/x1 is taken as x1" in notes[0]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("t,x1,volts\n0,1,2\n1,1,2\n", "no values for the input u(.|\n)*volts"),
        ("t,x1,u\n0,1,\n1,1,\n", "no values for the input u"),
        ("t,y,u\n0,1,2\n1,1,2\n", "no readings.*x1, x2"),
        ("0,1,2,3\n1,1,2,3\n", "no header"),
        ("t,x1,u\n2,1,2\n1,1,2\n0,1,2\n", "sort the rows"),
        ("t,x1,u\n0,1,2\n1,inf,2\n", "line 3"),
        ("t,/a/x1,/b/x1,u\n0,1,2,3\n", "both a/x1 and b/x1"),
        ("t,x1,u\n0,1,2\n500,1,2\n1000,1,2\n", "give the times in seconds"),
        ("t,x1,u\n0,1,2\n1e7,1,2\n", "past the limit"),
    ],
)
def test_a_faulty_file_is_refused(read, text, complaint):
    with pytest.raises(InputError, match=complaint):
        read(text)


def test_a_bag_gives_its_sensors_at_their_stamps(tmp_path):
    wiring = load_wiring(None, SWING_UP)
    with BagWriter(tmp_path / "bag") as bag:
        for arrival, k in enumerate([1, 2, 3, 4, 1, 2, 3]):  # the simulation restarts
            for [port], values in [
                (wiring.sensors, [k, NAN if k == 2 else -k]),
                (wiring.states, [9, 9, 9, 9]),
                (wiring.inputs, [10 * k]),
            ]:
                raw = PortWriter(port).encode(k * 10**9, values)
                bag.write(f"/sim/{port.topic}", port.msgtype, (50 + arrival) * 10**9, raw)
    log, _ = read_logs(SWING_UP, [tmp_path / "bag"])
    assert log.labels == ("sensors.rail", "sensors.hinge")
    assert_allclose(log.waits, [-1, 1, 1, 1, -1, 1, 1])
    assert_array_equal(np.c_[log.held, log.readings][:3], [[10, 1, -1], [20, 2, NAN], [30, 3, -3]])
    with pytest.raises(InputError, match="--wiring"):
        read_logs(load_problem("mobile_robot"), [tmp_path / "bag"], "turtlebot")
