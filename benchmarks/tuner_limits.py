"""Measures the false-positive rate of `abc tune`, and its overhead on a large project."""

import argparse
import json
import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from project import ROOT

ABC = ROOT / "target/release/abc"

# Actions change this function's code, but not its time, which is all in inline assembly.
UNIMPROVABLE_PROGRAM = r"""
#include <stdio.h>
__attribute__((noinline)) unsigned long divide_repeatedly(unsigned long x, int count) {
  for (int i = 0; i < count; i++)
    __asm__ volatile(".rept 64; xor %%edx, %%edx; div %1; add %2, %0; .endr"
                     : "+a"(x) : "r"(3ul), "r"(1ul << 62) : "rdx");
  return x;
}
int main(int argc, char **argv) { printf("%lu\n", divide_repeatedly(argc, 60000)); }
"""

FUNCTION_TEMPLATE = """
unsigned mix{n}(const unsigned *values, int count) {{
  unsigned sum = {n};
  for (int i = 0; i < count; i++)
    sum += values[i] & {n} ? values[i] * {n} : values[i] >> 3;
  return sum;
}}
"""
FUNCTIONS_PER_FILE = 10
HOT_FUNCTION_COUNT = 40


def run_tuner(
    directory: Path, budget_seconds: int, job_count: int, cpu_list: str
) -> dict[str, Any]:
    commands = ["--build", f"make --silent --jobs={job_count}", "--run", "./program"]
    (directory / "Makefile").write_text(
        "CFLAGS = -O3\nprogram: $(patsubst %.c,%.o,$(wildcard *.c))\n\t$(CC) $^ -o $@\n"
    )
    command = [
        "taskset",
        "-c",
        cpu_list,
        str(ABC),
        "tune",
        "--json",
        f"--budget={budget_seconds}s",
        *commands,
    ]
    summary: dict[str, Any] = json.loads(subprocess.check_output(command, cwd=directory))
    return summary


def measure_false_positives(run_count: int) -> None:
    def tune_on_core(core: int) -> list[dict[str, Any]]:
        summaries = []
        for _ in range(cores.index(core), run_count, len(cores)):
            with tempfile.TemporaryDirectory() as directory:
                Path(directory, "main.c").write_text(UNIMPROVABLE_PROGRAM)
                summaries.append(run_tuner(Path(directory), 5, 1, str(core)))
        return summaries

    cores = sorted(os.sched_getaffinity(0))
    with ThreadPoolExecutor(len(cores)) as pool:
        summaries = [
            summary
            for core_summaries in pool.map(tune_on_core, cores)
            for summary in core_summaries
        ]
    false_positive_count = sum(summary["wins"] for summary in summaries)
    validated_count = sum(summary["fresh_runs"] > 0 for summary in summaries)
    print(
        f"{false_positive_count} of {run_count} runs claimed a speedup; {validated_count} reached the fresh rounds"
    )


def measure_large_project(file_count: int, budget_seconds: int) -> None:
    with tempfile.TemporaryDirectory() as directory:
        for file in range(file_count):
            numbers = range(file * FUNCTIONS_PER_FILE, (file + 1) * FUNCTIONS_PER_FILE)
            Path(directory, f"part{file}.c").write_text(
                "".join(FUNCTION_TEMPLATE.format(n=n) for n in numbers)
            )
        step = file_count * FUNCTIONS_PER_FILE // HOT_FUNCTION_COUNT
        hot_indices = range(1, file_count * FUNCTIONS_PER_FILE, step)
        declarations = "".join(f"unsigned mix{n}(const unsigned *, int);\n" for n in hot_indices)
        calls = "".join(f"values[i % 999] += mix{n}(values, 999);\n" for n in hot_indices)
        Path(directory, "main.c").write_text(
            f"#include <stdio.h>\n{declarations}unsigned values[999];\n"
            f'int main(void) {{ for (int i = 0; i < 20000; i++) {{ {calls} }} printf("%u", values[0]); }}'
        )
        cores = os.sched_getaffinity(0)
        summary = run_tuner(Path(directory), budget_seconds, len(cores), ",".join(map(str, cores)))
    print(
        f"{file_count} files: {summary['own_memory'] / 1e6:.0f} MB and {summary['own_seconds']:.1f} s"
        f" of CPU time in abc itself, in {summary['seconds']:.0f} s, for {summary['variants']} variants"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--tunings", type=int, default=40, help="tuner runs on a program that cannot get faster"
    )
    parser.add_argument("--files", type=int, default=1000, help="source files in the large project")
    parser.add_argument("--seconds", type=int, default=90, help="the large project's budget")
    arguments = parser.parse_args()
    measure_false_positives(arguments.tunings)
    measure_large_project(arguments.files, arguments.seconds)


if __name__ == "__main__":
    main()
