"""Wraps a corpus program in a Make project that builds with any compiler and flags."""

import json
import os
import shlex
import shutil
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
ABC = ROOT / "target/release/abc"
BASELINE_COMPILERS = {"CC": "clang-22", "CXX": "clang++-22", "FC": "flang-22"}


def load_corpus_programs(names: list[str]) -> list[dict[str, Any]]:
    """Return the sources and flags of the named programs, or of the test split if there are none."""
    command = ["cargo", "run", "--quiet", "--example", "export_programs", *names]
    programs: list[dict[str, Any]] = json.loads(subprocess.check_output(command, cwd=ROOT))
    return programs


@dataclass
class Project:
    directory: Path
    arguments: list[str]
    stdin: str
    job_count: int

    @staticmethod
    def create(program: dict[str, Any], directory: Path, job_count: int) -> "Project":
        shutil.rmtree(directory, ignore_errors=True)
        shutil.copytree(
            program["source_directory"],
            directory,
            symlinks=True,
            ignore=shutil.ignore_patterns(".abc-*"),
        )
        objects = [f"$(OUT)/{index}.o" for index in range(len(program["sources"]))]
        link = f"$({program['linker']}) -fuse-ld=lld $(LINK) $^ {shlex.join(program['link'])} -o $@"
        rules = [f"$(OUT)/program: {' '.join(objects)}\n\t{link}"]
        for target, source in zip(objects, program["sources"], strict=True):
            compiler = f"$({source['compiler']}) {shlex.join(source['flags'])} $(COMPILE)"
            rules.append(
                f"{target}: {source['path']}\n\t@mkdir -p $(OUT)\n\t{compiler} -c $< -o $@"
            )
        # A Fortran module must be compiled before the files that use it.
        rules += [".NOTPARALLEL:"] if program["linker"] == "FC" else []
        (directory / "GNUmakefile").write_text("\n".join(rules) + "\n")
        return Project.open(program, directory, job_count)

    @staticmethod
    def open(program: dict[str, Any], directory: Path, job_count: int) -> "Project":
        return Project(directory, program["args"], program["stdin"] or os.devnull, job_count)

    def format_build_command(self, build_name: str) -> str:
        return f"make --silent --jobs={self.job_count} OUT={build_name}"

    def format_run_command(self, build_name: str) -> str:
        return (
            f"{shlex.join([f'{build_name}/program', *self.arguments])} < {shlex.quote(self.stdin)}"
        )

    def build(
        self, build_name: str, variables: dict[str, str], timeout: float | None = None
    ) -> None:
        shutil.rmtree(self.directory / build_name, ignore_errors=True)
        # Unlike the `timeout` argument of subprocess, timeout(1) also kills make's children.
        command = [
            "timeout",
            str(timeout or 0),
            *shlex.split(self.format_build_command(build_name)),
        ]
        environment = {**os.environ, **BASELINE_COMPILERS, **variables}
        subprocess.run(
            command, cwd=self.directory, env=environment, check=True, capture_output=True
        )

    def tune_and_build(self, build_name: str, abc: Path, flags: list[str]) -> dict[str, Any]:
        """Run `abc tune` with `flags`, build from clean with its plan, and return its summary."""
        plan = f"{build_name}.plan.toml"
        command = [
            *(str(abc), "tune", "--json", f"--jobs={self.job_count}", f"--out={plan}"),
            *("--build", self.format_build_command("recorded")),
            *("--run", self.format_run_command("recorded")),
            *flags,
        ]
        summary = json.loads(subprocess.check_output(command, cwd=self.directory))
        compilers = {"CC": f"{abc} cc", "CXX": f"{abc} c++", "FC": f"{abc} fc"}
        self.build(build_name, {**compilers, "ABC_PLAN": plan})
        keys = ["gain", "sources", "variants", "seconds", "own_seconds"]
        return {key: summary[key] for key in keys}

    def run(self, build_name: str, timeout: float = 60) -> tuple[float, bytes]:
        """Run the program of `build_name`, and return its wall time in seconds and its stdout."""
        with open(self.directory / self.stdin, "rb") as stdin:
            command = [f"{build_name}/program", *self.arguments]
            start_time = time.perf_counter()
            output = subprocess.check_output(
                command, cwd=self.directory, stdin=stdin, timeout=timeout
            )
        return time.perf_counter() - start_time, output
