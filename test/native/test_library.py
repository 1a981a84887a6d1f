"""The compile cache gives sound code, whatever has happened to the compiler or the disk."""

import ctypes
import math
import os
import subprocess
import sys
import tempfile

import pytest

from vdp_control.errors import RunError
from vdp_control.native import library
from vdp_control.native.library import load_library
from vdp_control.native.program import Program

SEVEN = "int entry(void) { return 7; }"
IN_A_PROCESS = [
    sys.executable,
    "-c",
    f"from vdp_control.native.library import *; exit(load_library({SEVEN!r}).entry())",
]


@pytest.fixture(autouse=True)
def folder(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.delenv("CC", raising=False)
    return tmp_path / "vdp_control" / "native"


@pytest.fixture
def wrapper(monkeypatch, tmp_path):
    """Make $CC a script that puts flags last. Return a function that counts its runs."""

    def install(flags=""):
        script, runs = tmp_path / "cc", tmp_path / "runs"
        script.write_text(f'#!/bin/sh\necho run >> {runs}\nexec cc "$@" {flags}\n')
        script.chmod(0o755)
        monkeypatch.setenv("CC", str(script))
        return lambda: len(runs.read_text().split())

    return install


def classify(x):
    if not math.isfinite(x):
        return 1 + (x != x)
    return int((x + 1e20) - 1e20) - (x * 1e-310 > 0)


@pytest.mark.parametrize(
    "flags", ["-ffast-math", "-Ofast", "-ffinite-math-only", "-funsafe-math-optimizations"]
)
def test_unsafe_flags_in_cc_are_overruled(monkeypatch, flags):
    monkeypatch.setenv("CC", f"cc {flags}")
    program = Program(classify, 0.0)
    assert [program(x) for x in (math.nan, math.inf, 1.0)] == [2, 1, -1]


@pytest.mark.parametrize("flags", ["-ffast-math", "-ffinite-math-only"])
def test_a_compiler_that_insists_on_unsafe_maths_is_refused(wrapper, folder, flags):
    wrapper(flags)
    with pytest.raises(RunError, match="unsafe maths"):
        Program(classify, 0.0)
    assert not list(folder.glob("*.so"))


def test_the_cache_tells_cpus_and_compilers_apart(monkeypatch, wrapper, folder):
    for change in (
        lambda: None,
        lambda: monkeypatch.setattr(library, "cpu_identity", lambda: "another CPU"),
        lambda: monkeypatch.setenv("CC", "cc -g"),
        wrapper,
        lambda: wrapper("-g"),  # the same command, upgraded
    ):
        before = len(list(folder.glob("*.so")))
        change()
        assert load_library(SEVEN).entry() == load_library(SEVEN).entry() == 7
        assert len(list(folder.glob("*.so"))) == before + 1


def test_a_computer_without_a_compiler_uses_a_library_if_it_is_whole(monkeypatch, folder):
    assert subprocess.run(IN_A_PROCESS).returncode == 7
    [path] = folder.glob("*.so")
    whole = path.read_bytes()
    monkeypatch.setenv("CC", "no-such-compiler")
    path.write_bytes(whole[:-1])
    assert load_library(SEVEN) is None
    path.write_bytes(whole)
    assert load_library(SEVEN).entry() == 7


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:5000], lambda b: b[:4096] + bytes(4096) + b[8192:]]
)
def test_a_damaged_library_is_built_again(wrapper, folder, damage):
    runs = wrapper()
    load_library(SEVEN)
    [path] = folder.glob("*.so")
    damaged = damage(path.read_bytes())
    path.unlink()  # this process has it mapped
    path.write_bytes(damaged)
    assert subprocess.run(IN_A_PROCESS).returncode == 7
    assert load_library(SEVEN).entry() == 7
    assert runs() == 2


def test_a_long_compilation_is_announced_and_a_cached_one_is_not(caplog):
    source = SEVEN + " " * library.LONG_SOURCE
    for _ in range(2):
        assert load_library(source).entry() == 7
    assert caplog.text.count("Compiling this problem, once") == 1


def test_no_writable_home_or_tmp_is_needed(monkeypatch, wrapper, tmp_path, caplog):
    runs = wrapper()
    (tmp_path / "file").write_text("not a folder")
    for name in ("XDG_CACHE_HOME", "TMPDIR"):
        monkeypatch.setenv(name, str(tmp_path / "file"))
    monkeypatch.setattr(tempfile, "tempdir", os.environ["TMPDIR"])
    sources = [SEVEN, SEVEN.replace("7", "8"), SEVEN]
    assert [load_library(source).entry() for source in sources] == [7, 8, 7]
    assert (runs(), caplog.text.count("Cannot write to")) == (2, 1)


def test_a_noexec_cache_is_loaded_through_memory(monkeypatch, wrapper, tmp_path):
    runs, load = wrapper(), ctypes.CDLL
    assert subprocess.run(IN_A_PROCESS).returncode == 7

    def noexec(path):
        if path.startswith(str(tmp_path)):
            raise OSError(f"{path}: failed to map segment from shared object")
        return load(path)

    monkeypatch.setattr(ctypes, "CDLL", noexec)
    assert (load_library(SEVEN).entry(), runs()) == (7, 1)


def test_processes_that_start_at_once_compile_once(wrapper):
    runs = wrapper()
    processes = [subprocess.Popen(IN_A_PROCESS) for _ in range(4)]
    assert [process.wait() for process in processes] == [7] * 4
    assert runs() == 1
