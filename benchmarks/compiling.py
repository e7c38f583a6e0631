"""Compares the compile time and peak memory of abc and the baseline compiler on large inputs."""

import argparse
import os
import random
import statistics
import subprocess
from collections.abc import Callable
from pathlib import Path

from debian import unpack_sources
from project import ROOT

WORK_DIRECTORY = ROOT / "target/compiling"
LINE_COUNT = 100_000


def prepare_sqlite() -> list[str]:
    source = WORK_DIRECTORY / "sqlite/sqlite3.c"
    if not source.exists():
        unpack_sources("sqlite", source.parent)
        shell_command = "./configure && make sqlite3.c"
        subprocess.run(
            shell_command, shell=True, cwd=source.parent, check=True, capture_output=True
        )
    return [str(source)]


def prepare_templates() -> list[str]:
    return [str(ROOT / "benchmarks/templates.cpp"), "-I/usr/include/eigen3"]


def generate_long_function(
    name: str, line_templates: list[str], prologue: str = "", epilogue: str = ""
) -> list[str]:
    """Writes a C function of LINE_COUNT lines, and returns the compiler arguments for it.

    Each line is a random template, formatted with its line number and three random numbers.
    """
    rng = random.Random(1)
    lines = (
        rng.choice(line_templates).format(*(rng.randrange(1, 64) for _ in range(3)), line=line)
        for line in range(LINE_COUNT)
    )
    header = "void g(unsigned);\nvoid f(unsigned *a, float *x, unsigned u, int n) {\n"
    source = WORK_DIRECTORY / f"{name}.c"
    source.write_text(header + prologue + "\n".join(lines) + epilogue + "\ng(u);\n}\n")
    return [str(source)]


# With longer basic blocks or more loops, the baseline compiler itself takes many minutes.
STATEMENTS = ["u = u * {0} + a[{1}];", "x[{0}] = x[{1}] * x[{2}] + 1;", "g(u);", "g(a[{0}]);"] * 5
BRANCH = "if (a[{0}] > u) g({1});"
LOOP = "for (int i = 0; i < n; i++) x[i + {0}] += {1} * x[i + 99];"
CASE = "break; case {line}: u = {line};"
DISPATCH = "while (n--) switch (*a++) {\ndefault:\n"
INPUTS: dict[str, Callable[[], list[str]]] = {
    "sqlite": prepare_sqlite,
    "templates": prepare_templates,
    "loops": lambda: generate_long_function("loops", (STATEMENTS + [BRANCH]) * 25 + [LOOP]),
    "switch": lambda: generate_long_function("switch", [*STATEMENTS, CASE], DISPATCH, "\n}"),
}


def measure_compile(command: list[str]) -> tuple[float, float]:
    """Returns the CPU time in seconds and the peak memory in MiB."""
    fallback_log = WORK_DIRECTORY / "fallbacks.log"
    fallback_log.unlink(missing_ok=True)
    process = subprocess.Popen(command, env={**os.environ, "ABC_LOG": str(fallback_log)})
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0 or fallback_log.exists():
        raise SystemExit(f"{command} failed or fell back to the baseline compiler")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="INPUT", help=", ".join(INPUTS))
    parser.add_argument(
        "--abc",
        type=Path,
        default=ROOT / "target/release",
        help="the directory of the abc executable",
    )
    parser.add_argument("--level", default="3", help="the optimization level")
    parser.add_argument("--runs", type=int, default=3, help="the number of runs of each compile")
    arguments = parser.parse_args()
    WORK_DIRECTORY.mkdir(parents=True, exist_ok=True)
    print("| input | baseline time | baseline memory | time | memory |")
    print("|---|---:|---:|---:|---:|")
    for name in arguments.names or INPUTS:
        baseline_command = [
            "clang-22",
            f"-O{arguments.level}",
            "-w",
            "-c",
            "-o",
            os.devnull,
            *INPUTS[name](),
        ]
        runs = [
            (
                *measure_compile(baseline_command),
                *measure_compile([str(arguments.abc / "abc"), *baseline_command]),
            )
            for _ in range(arguments.runs)
        ]
        time, memory, abc_time, abc_memory = map(statistics.median, zip(*runs, strict=True))
        ratios = f"{abc_time / time:.2f}× | {abc_memory / memory:.2f}×"
        print(f"| {name} | {time:.1f} s | {memory:.0f} MiB | {ratios} |", flush=True)


if __name__ == "__main__":
    main()
