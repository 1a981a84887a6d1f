"""`vdp export` of the complete controller, built and run as a user would."""

import ctypes
import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from benchmarks.export import CORTEX_M7, STRICT, TARGETS, differences, episodes
from vdp_control import MPC, Estimator, load_problem
from vdp_control.cli import main
from vdp_control.control.building import build_controller
from vdp_control.control.complete import INVALID_INPUT
from vdp_control.control.vectors import Vectors
from vdp_control.native.stack import compile_and_measure
from vdp_control.solver import codes

HOIST = Path(__file__).parents[1] / "control" / "hoist.yaml"
SOURCES = {
    "mpc": (["van_der_pol", "--mpc"], {"problem": "van_der_pol"}),
    "sensed": ([HOIST], {"problem": HOIST}),
    "guard": (["van_der_pol_speed_limit"], {"model": "van_der_pol_speed_limit"}),
}
"""The arguments of `vdp export`, and those of `build_controller` for the same."""
LIBM = {"sin", "cos", "sincos", "pow", "sqrt", "floor", "fabs", "copysign", "fmin", "fmax"}
PAINTED_STACK = """
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include "controller_vectors.h"
static controller_t controller;
static unsigned char stack[1 << 20] __attribute__((aligned(4096))), *top;
static void *run(void *unused) {
    double command[CONTROLLER_COMMAND_SIZE];
    top = __builtin_frame_address(0);
    for (size_t k = 0; k < sizeof vectors / sizeof *vectors; k++)
        controller_step(&controller, vectors[k].input, command);
    return unused;
}
int main(void) {
    pthread_t thread;
    pthread_attr_t attributes;
    unsigned char *lowest = memset(stack, 0xA5, sizeof stack);
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, stack, sizeof stack);
    pthread_create(&thread, &attributes, run, 0);
    pthread_join(thread, 0);
    while (*lowest == 0xA5) lowest++;
    printf("%d %d", (int)(top - lowest), (int)sizeof controller);
}
"""


def need(*tools):
    for tool in tools:
        if not shutil.which(tool):
            pytest.skip(f"needs {tool}: see `packages` in .ci/run")


def run(folder, *command):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """Return the folder of one of SOURCES. Each is exported once."""
    folders = {}

    def folder(name):
        if name not in folders:
            folders[name] = tmp_path_factory.mktemp(name)
            arguments = ["export", *SOURCES[name][0], "-o", folders[name], "--json"]
            result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
            assert result.exit_code == 0, result.stderr
            (folders[name] / "result.json").write_text(result.stdout)
        return folders[name]

    return folder


def figures(folder):
    return json.loads((folder / "result.json").read_text())["controller"]


class Loaded:
    """An exported controller in this process, on memory that starts as `filler`."""

    def __init__(self, folder, filler=b"\xff", *, reset=True):
        if not (folder / "controller.so").exists():
            run(folder, "cc", *STRICT, "-shared", "-fPIC", "controller.c", "-o", "controller.so")
        self.library = ctypes.CDLL(str(folder / "controller.so"))
        size = int(re.search(r"STATE_BYTES (\d+)", (folder / "controller.h").read_text())[1])
        self.memory = ctypes.create_string_buffer(filler * size, size)
        if reset:
            self.library.controller_reset(self.memory)

    def __call__(self, *given):
        given, command = np.hstack(given).astype(float), np.empty(1)
        return self.library.controller_step(self.memory, given.ctypes, command.ctypes), command[0]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", SOURCES)
def test_a_closed_loop_matches_python(exported, name, target):
    compiler, emulator = TARGETS[target]
    need(compiler[0], *emulator)
    controller = build_controller(**SOURCES[name][1])
    drawn = episodes(controller.problem, 3, 150)
    errors, other_statuses = differences(controller, exported(name), target, *drawn)
    assert errors.max() <= (1e-5 if name == "guard" else 1e-9)
    assert not other_statuses


def test_the_input_is_the_readings_and_what_is_supplied(exported):
    """The reference here is the public estimator and MPC, with nothing of the export's own."""
    problem, c = load_problem(HOIST), Loaded(exported("sensed"))
    estimator, mpc = Estimator(problem), MPC(problem)
    x, u, statuses = np.array([0.2, 0.0]), problem.u_start, set()
    for k in range(40):
        wind = np.sin(0.1 * np.arange(k, k + problem.horizon + 1))
        supplied = np.column_stack([wind, np.full_like(wind, 0.2)])
        readings = [x[0], np.nan if k % 3 else np.hypot(1, x[0] + 2), x[1]]
        status, command = c(readings, 0.5, u, supplied.ravel())
        estimate, signals = estimator(readings, u, supplied)
        u = mpc(estimate, [0.5], u, signals) if estimator.converged else u
        assert abs(command - u[0]) < 40e-9
        x = problem.advance(x, u, [wind[0], 1.7, 0.2])
        statuses.add(status)
    assert codes.SOLVED in statuses and abs(x[0] - 0.5) < 0.05
    header = (exported("sensed") / "controller.h").read_text()
    assert "input[1]: distance" in header and "input[7]: wind[1]" in header
    assert "input[8]: drag[1], not read" in header and "mass" not in header


def test_the_guard_hands_over_to_the_mpc(exported):
    recorded = re.findall(r"}, (-?\d)},", (exported("guard") / "controller_vectors.h").read_text())
    assert {codes.NETWORK, codes.SOLVED, INVALID_INPUT} <= set(map(int, recorded))
    c = Loaded(exported("guard"))
    assert c(0.1, 0, 0, 0)[0] == codes.NETWORK
    status, command = c(4, 0, 0, 0)
    expected = MPC(load_problem("van_der_pol_speed_limit"), max_iterations=30)([4, 0], [0], [0])
    assert status in (codes.SOLVED, codes.INFEASIBLE) and abs(command - expected[0]) < 2e-9


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_an_input_that_is_not_finite_gives_the_safe_command(exported, bad):
    for name in ("mpc", "guard"):
        c, good = Loaded(exported(name)), np.array([0.5, 0, -0.5, 0.3])
        first = c(good)
        for i in range(4):
            assert c(np.where(np.arange(4) == i, bad, good)) == (INVALID_INPUT, 0)
            assert c(good) == first
    c, rest = Loaded(exported("sensed")), np.r_[0.5, 20, [0.2] * 32]
    assert c([bad] * 3, rest) == (codes.WAITING, 20)
    assert c([bad] * 3, 0.5, 1e9, rest[2:]) == (codes.WAITING, 40)
    assert c(0, 2.2, 0, rest[:-1], bad) == (INVALID_INPUT, 15)


def test_a_failed_solve_gives_the_safe_command(exported):
    assert Loaded(exported("mpc"))(1e200, 1e200, 0, 0.7) == (codes.FAILED, 0)


def test_without_a_safe_command_bad_input_moves_to_the_trim(vdp, tmp_path):
    text = (
        load_problem("van_der_pol", name='* @prefix@ ${x} "?? #error').to_yaml().replace("x2", "ω")
    )
    (tmp_path / "p.txt").write_text(re.sub(r"safe: [\d.]+", "rate: 1", text))
    assert vdp("export", tmp_path / "p.txt", "-o", tmp_path).exit_code == 0
    assert Loaded(tmp_path)(np.nan, 0, 0, 0.75) == (INVALID_INPUT, 0.25)
    header = (tmp_path / "controller.h").read_text("ascii")
    assert "NO SAFE COMMAND" in header and "#error" not in header


def test_a_controller_is_all_in_its_struct(exported):
    folder, inputs = exported("mpc"), np.random.default_rng(0).uniform(-1, 1, (6, 4)) / 10
    first, copy = Loaded(folder), Loaded(folder)
    expected = list(map(first, inputs))
    for other in (Loaded(folder, b"\x01"), Loaded(folder, b"\0", reset=False)):
        assert list(map(other, inputs[:3])) == expected[:3]
    copy.memory.raw, other.memory.raw = other.memory.raw, bytes(len(other.memory))
    assert list(map(copy, inputs[3:])) == expected[3:]


@pytest.mark.parametrize("compiler", [["gcc"], ["clang"], CORTEX_M7], ids=lambda c: c[0])
def test_the_c_has_no_data_and_needs_only_libm_and_its_stated_stack(exported, compiler):
    need(compiler[0])
    folder = exported("sensed")
    stack = compile_and_measure(
        [*compiler, *STRICT, "-fno-stack-protector"], folder / "controller.c"
    )
    symbols = [line.split()[-2:] for line in run(folder, "nm", "controller.o").splitlines()]
    assert {kind for kind, _ in symbols} <= set("TtrU")
    assert {name for kind, name in symbols if kind == "T"} == {
        "controller_reset",
        "controller_step",
    }
    undefined = {name for kind, name in symbols if kind == "U"}
    assert all(re.fullmatch("__aeabi_(l2d|d2lz|u?ldivmod)", name) for name in undefined - LIBM)
    assert 0 < stack.measured <= figures(folder)["stack_bytes"]


def test_the_stated_memory_is_what_a_run_takes(exported):
    folder = exported("sensed")
    (folder / "paint.c").write_text(PAINTED_STACK)
    run(folder, "cc", "-O2", "-pthread", "-Wl,-z,now", "paint.c", "controller.c", "-lm")
    stack, struct = map(int, run(folder, "./a.out").split())
    stated = figures(folder)
    assert struct == stated["state_bytes"] and 500 < stack <= stated["stack_bytes"]
    assert f"STACK_BYTES {stated['stack_bytes']}\n" in (folder / "controller.h").read_text()


@pytest.mark.parametrize("flags", ["-O1 -DVDP_PLAIN_C99 -std=c99", "-O3 -march=native"])
def test_other_flags_round_alike(exported, flags):
    folder = exported("sensed")
    run(folder, "cc", *flags.split(), "controller_replay.c", "controller.c", "-lm")
    assert f"largest error {figures(folder)['error']:.6g} " in run(folder, "./a.out")


def test_fast_math_does_not_compile(exported):
    command = ["cc", "-ffast-math", "-fsyntax-only", exported("mpc") / "controller.c"]
    assert "checks for NaN" in subprocess.run(command, capture_output=True, text=True).stderr


def test_cmake_builds_the_example_and_the_test(exported):
    need("cmake", "make")
    folder = exported("mpc")
    run(folder, "cmake", "-B", "build", f"-DCMAKE_C_FLAGS={' '.join(STRICT)}")
    run(folder, "cmake", "--build", "build")
    assert "100% tests passed" in run(folder / "build", "ctest")
    assert run(folder, "build/example").count("status 0") == 10


def test_two_exports_link_into_one_cpp_program(vdp, exported, tmp_path):
    need("g++")
    options = ["--prefix", "bare", "--guard", "safe"]
    assert vdp("export", "van_der_pol", "-o", tmp_path, *options).exit_code == 0
    (tmp_path / "main.cpp").write_text(
        '#include "bare.h"\n#include "controller.h"\n'
        "int main() { bare_t a; controller_t b; double z[] = {3, 0, 0, 0};"
        " bare_reset(&a); controller_reset(&b);"
        " return bare_step(&a, z, z + 3) != BARE_SAFE || controller_step(&b, z, z + 3); }\n"
    )
    run(tmp_path, "cc", "-c", "bare.c", exported("mpc") / "controller.c")
    run(tmp_path, "g++", *STRICT[1:], "-I", exported("mpc"), "main.cpp", "bare.o", "controller.o")
    run(tmp_path, "./a.out")


def test_a_model_takes_the_sensors_of_a_problem(vdp, tmp_path):
    sensed = load_problem("van_der_pol", sensors={"probe": {"formula": "x1", "noise": 0.01}})
    (tmp_path / "p.yaml").write_text(sensed.to_yaml())
    options = ["--problem", tmp_path / "p.yaml", "--guard", "off"]
    assert vdp("export", "van_der_pol", "-o", tmp_path, *options).exit_code == 0
    header = (tmp_path / "controller.h").read_text()
    assert "input[0]: probe" in header and "INPUT_SIZE 3" in header and "NO GUARD" in header


def test_a_mismatch_with_python_fails_the_check(vdp, tmp_path, monkeypatch):
    make = Vectors._make
    monkeypatch.setattr(
        "vdp_control.control.vectors.Vectors", lambda z, u, code: make([z, u + 1e-8, code])
    )
    result = vdp("export", "van_der_pol", "--mpc", "-o", tmp_path)
    assert result.exit_code == 1 and "differs from Python by 5e-09" in result.stderr


def test_the_users_own_files_are_kept(vdp, exported, tmp_path):
    shutil.copy(exported("sensed") / "example.c", tmp_path)
    edited = (exported("sensed") / "CMakeLists.txt").read_text().replace("3.13", "3.20")
    (tmp_path / "CMakeLists.txt").write_text(edited)
    (tmp_path / "controller.h").write_text("mine")
    arguments = ["export", "van_der_pol", "--mpc", "-o", tmp_path]
    result = vdp(*arguments)
    assert result.exit_code == 2 and "did not write" in result.stderr
    assert len(list(tmp_path.iterdir())) == 3 and (tmp_path / "controller.h").read_text() == "mine"
    shutil.copy(exported("sensed") / "controller.h", tmp_path)
    assert vdp(*arguments).exit_code == 0
    assert (tmp_path / "CMakeLists.txt").read_text() == edited
    for name in ("example.c", "controller.h"):
        assert (tmp_path / name).read_text() == (exported("mpc") / name).read_text()


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("van_der_pol --prefix a;b", "lower-case letter"),
        ("van_der_pol --prefix policy", "is taken"),
        ("van_der_pol --mpc --guard safe", "the MPC has no guard"),
        ("van_der_pol --mpc --problem cart_pole", "not an MPC"),
        ("van_der_pol --problem cart_pole", "state names"),
        ("van_der_po --mpc", "unknown problem"),
        ("van_der_po", "unknown model"),
        ("missing.yaml", "missing.yaml"),
    ],
)
def test_a_bad_request_writes_nothing(vdp, tmp_path, arguments, complaint):
    result = vdp("export", *arguments.split(), "-o", tmp_path / "out")
    assert result.exit_code == 2 and complaint in result.stderr
    assert not (tmp_path / "out").exists()
