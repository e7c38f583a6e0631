"""Times a project's builds against its baseline build, and prints the speed-ups."""

import math
import statistics
from typing import Any

from project import Project

ROUND_COUNT = 16
# Student's t for a 95% confidence interval, with ROUND_COUNT - 1 degrees of freedom.
STUDENT_T = 2.131


def measure_speedups(project: Project, build_names: list[str]) -> dict[str, Any]:
    builds = ["baseline", *build_names]
    offsets = (index % len(builds) for index in range(ROUND_COUNT))
    rounds = [
        {build: project.run(build) for build in builds[offset:] + builds[:offset]}
        for offset in offsets
    ]
    results = {}
    for build in build_names:
        log_speedups = [math.log(runs["baseline"][0] / runs[build][0]) for runs in rounds]
        mean = statistics.mean(log_speedups)
        margin = STUDENT_T * statistics.stdev(log_speedups) / math.sqrt(ROUND_COUNT)
        results[build] = {
            "speedup": [round(math.exp(mean + sign * margin), 4) for sign in (0, -1, 1)],
            "same_output": all(runs[build][1] == runs["baseline"][1] for runs in rounds),
        }
    return results


def print_table(results: dict[str, Any], build_names: list[str]) -> None:
    def print_row(cells: list[str]) -> None:
        print("| " + " | ".join(cells) + " |")

    def format_cell(result: dict[str, Any]) -> str:
        note = "" if result["same_output"] else " (output differs)"
        return "{:.3f} [{:.3f}, {:.3f}]".format(*result["speedup"]) + note

    print_row(["program", *build_names])
    print_row(["---"] * (1 + len(build_names)))
    for name, result in results.items():
        print_row([name, *(format_cell(result[build]) for build in build_names)])
    columns = (
        [result[build]["speedup"][0] for result in results.values()] for build in build_names
    )
    print_row(
        ["geometric mean", *(f"{statistics.geometric_mean(column):.3f}" for column in columns)]
    )
