"""The commands that the wheel installs."""

import json
import os
import subprocess
import sys
import sysconfig
from importlib.metadata import version
from pathlib import Path

import pytest

SCRIPTS = Path(sysconfig.get_path("scripts"))
EXAMPLES = Path(__file__).parents[2] / "examples"


def test_abc_prints_its_version_and_returns_its_exit_status():
    output = subprocess.check_output([SCRIPTS / "abc", "--version"], text=True)
    assert output.split() == ["abc", version("abc_compiler")]
    command = [SCRIPTS / "abc", "kernel", "tune", "missing.toml"]
    result = subprocess.run(command, check=False, capture_output=True, text=True)
    assert result.returncode == 1 and "missing.toml" in result.stderr


@pytest.mark.parametrize(
    "command, file_name, source",
    [
        ("abc-cc", "main.c", 'int puts(const char *);\nint main(void) { puts("42"); }'),
        ("abc-cxx", "main.cpp", "#include <iostream>\nint main() { std::cout << 42; }"),
        ("abc-fc", "main.f90", "print *, 42\nend\n"),
    ],
)
def test_compiler_commands_build_a_program(command, file_name, source):
    Path(file_name).write_text(source)
    environment = {**os.environ, "ABC_LOG": "fallbacks.log"}
    subprocess.run([SCRIPTS / command, "-O2", file_name, "-o", "main"], env=environment, check=True)
    assert subprocess.check_output("./main", text=True).strip() == "42"
    assert not Path("fallbacks.log").exists()


def test_abc_starts_its_own_workers():
    command = [SCRIPTS / "abc", "kernel", "tune", EXAMPLES / "kernels/reduction.toml"]
    summary = json.loads(
        subprocess.check_output([*command, "--budget=0s", "--timeout=2m", "--jobs=1", "--json"])
    )
    assert summary["kernel"] == "reduction" and summary["time"] > 0


def test_child_processes_do_not_inherit_the_interpreter_state():
    Path("cargo").write_text('#!/bin/sh\necho "${LC_CTYPE-unset}"; grep SigIgn /proc/self/status')
    Path("cargo").chmod(0o755)
    environment = {"PATH": f"{Path.cwd()}:{os.defpath}"}
    expected = subprocess.check_output(["./cargo"], env=environment)
    assert subprocess.check_output([SCRIPTS / "abc", "cargo"], env=environment) == expected


def test_commands_do_not_import_numpy():
    command = [sys.executable, "-X", "importtime", SCRIPTS / "abc", "--version"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "_native" in imports and "numpy" not in imports
