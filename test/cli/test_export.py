import ctypes
import json
import shutil
import subprocess

import numpy as np
import pytest
from onnx.helper import make_node as node

from benchmarks.networks import OSCILLATOR_AT_REST, random_model, with_nodes
from vdp_control import load_problem
from vdp_control.network.file import build_model, read_model, read_network
from vdp_control.problem.loading import parse_problem

STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wdouble-promotion", "-Werror", "-O2"]
FILTER = """
#include <stdio.h>
#include "policy.h"
int main(void) {
    float z[POLICY_INPUT_SIZE], u[POLICY_COMMAND_SIZE];
    while (fread(z, sizeof z, 1, stdin)) { policy_step(z, u); fwrite(u, sizeof u, 1, stdout); }
    return 0;
}
"""
RATED = load_problem("van_der_pol", inputs={"u": {"rate": 1, "safe": 0.25}})
MODELS = {
    "rate and rest": lambda: random_model(
        RATED, (70, 9), "tanh", OSCILLATOR_AT_REST | {"u": "sin(x1)"}
    ),
    **{
        name: lambda name=name: read_model(name)
        for name in ("van_der_pol_paper", "van_der_pol", "stirred_tank", "mobile_robot", "race_car")
    },
}


@pytest.fixture
def export(vdp, tmp_path):
    def run(model):
        model.save(tmp_path / "model.onnx")
        options = ["-o", tmp_path, "--json", "--guard", "off", "--allow", "crosses_limits"]
        return vdp("export", tmp_path / "model.onnx", *options)

    return run


def library(folder):
    command = ["cc", *STRICT, "-shared", "-fPIC", "policy.c", "-o", "policy.so", "-lm"]
    subprocess.run(command, cwd=folder, check=True)
    return ctypes.CDLL(str(folder / "policy.so"))


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(
    ("compiler", "emulator"), [("cc", []), ("aarch64-linux-gnu-gcc", ["qemu-aarch64"])]
)
def test_the_c_matches_onnxruntime(export, tmp_path, name, compiler, emulator):
    if not all(map(shutil.which, [compiler, *emulator])):
        pytest.skip("needs gcc-aarch64-linux-gnu, libc6-dev-arm64-cross and qemu-user")
    model = MODELS[name]()
    assert json.loads(export(model).stdout)["error"] < 1e-5
    (tmp_path / "main.c").write_text(FILTER)
    build = [compiler, *STRICT, *["-static"] * len(emulator), "main.c", "policy.c", "-lm"]
    subprocess.run(build, cwd=tmp_path, check=True)
    vectors = np.loadtxt(tmp_path / "test_vectors.csv", np.float32, delimiter=",", skiprows=1)
    z, expected = np.split(vectors, [model.problem.nz], axis=1)
    output = subprocess.check_output([*emulator, "./a.out"], input=z.tobytes(), cwd=tmp_path)
    u = np.frombuffer(output, np.float32).reshape(expected.shape)
    assert (abs(u - expected) < 1e-5 * np.ptp(model.problem.u_limits, axis=1)).all()
    assert len(np.unique(expected)) > 20


def test_the_c_keeps_no_state_and_needs_only_libm(export, tmp_path):
    export(MODELS["rate and rest"]())
    subprocess.run(
        ["cc", *STRICT, "-fno-stack-protector", "-c", "policy.c"], cwd=tmp_path, check=True
    )
    table = subprocess.check_output(["nm", "policy.o"], cwd=tmp_path, text=True)
    symbols = {tuple(line.split()[-2:]) for line in table.splitlines()}
    assert {s for s in symbols if s[0] not in "tr"} == {("T", "policy_step"), ("U", "sinf")}


@pytest.mark.parametrize("z", [[np.nan, 0, 0, 0], [0, np.inf, 0, 0], [0, 0, 0, np.nan]])
def test_input_that_is_not_finite_gives_the_safe_command(export, tmp_path, z):
    export(random_model(RATED))
    u = (ctypes.c_float * 1)()
    library(tmp_path).policy_step((ctypes.c_float * 4)(*z), u)
    assert list(u) == [0.25]


def test_names_stay_text(export, tmp_path):
    text = load_problem("van_der_pol", name='a* {hash} "??" #error').to_yaml().replace("x2", "ω")
    assert export(random_model(parse_problem(text, "test"))).exit_code == 0
    header = (tmp_path / "policy.h").read_text("ascii")
    assert "input[1]: <U+03C9>" in header
    assert "#error" not in header
    assert library(tmp_path).policy_step


def test_a_mismatch_fails_the_check(export):
    result = export(
        with_nodes(random_model(), [node("Mul", ["y", "c"], ["command"])], c=np.float32(9))
    )
    assert result.exit_code == 1
    assert "differs from onnxruntime" in result.stderr


def test_a_bad_model_writes_nothing(vdp, tmp_path):
    (tmp_path / "notes.onnx").write_text("not a model")
    result = vdp("export", tmp_path / "notes.onnx", "-o", tmp_path / "out")
    assert result.exit_code == 2
    assert "notes.onnx: this is not an ONNX file" in result.stderr
    assert not (tmp_path / "out").exists()


def test_a_network_known_to_cross_a_limit_is_usable_bare_only_by_name(vdp, tmp_path, caplog):
    def compiles(*flags):
        command = ["cc", *STRICT, *flags, "-fsyntax-only", "main.c", "policy.c"]
        return not subprocess.run(command, cwd=tmp_path, capture_output=True).returncode

    model = random_model(load_problem("van_der_pol_speed_limit"))
    record = {"closed_loop": {"violations": 3}}
    build_model(model.problem, read_network(model), model.region, record).save(
        tmp_path / "model.onnx"
    )
    options = ["export", tmp_path / "model.onnx", "-o", tmp_path, "--json", "--guard"]
    for allow in [[], ["--allow", "missed_tolerance"]]:
        result = vdp(*options, "off", *allow)
        assert result.exit_code == 2 and "--allow crosses_limits" in result.stderr
    assert not (tmp_path / "policy.c").exists()

    (tmp_path / "main.c").write_text(FILTER)
    assert json.loads(vdp(*options, "safe").stdout)["needs_guard"]
    assert "policy.c is the bare network" in caplog.text
    assert not compiles() and compiles("-DPOLICY_ALLOW_CROSSES_LIMITS")
    assert vdp(*options, "off", "--allow", "crosses_limits").exit_code == 0
    assert compiles() and "NOT SAFE WITHOUT ITS GUARD" in (tmp_path / "policy.h").read_text()
