"""Measures what the actions alone can gain: `abc tune --without pgo,lto`, against the baseline.

Each --abc executable tunes each program on one core. The plans are then built from clean, and timed
in interleaved rounds. Finished builds are kept, so repeating the command resumes it.
"""

import argparse
import json
import multiprocessing
import os
from pathlib import Path
from typing import Any

from project import ABC, ROOT, Project, load_corpus_programs
from speedups import measure_speedups, print_table

DIRECTORY = ROOT / "target/headroom"


def pin_to_free_core(cores: "multiprocessing.Queue[int]") -> None:
    os.sched_setaffinity(0, [cores.get()])


def build_program(program: dict[str, Any], executables: list[Path], budget_seconds: int) -> None:
    directory = DIRECTORY / program["name"]
    if not (directory / "baseline/program").exists():
        Project.create(program, directory, 1).build("baseline", {})
    project = Project.open(program, directory, 1)
    for abc in executables:
        summary_path = directory / f"{abc.name}.json"
        if not summary_path.exists():
            flags = [f"--budget={budget_seconds}s", "--without=pgo,lto"]
            summary = project.tune_and_build(abc.name, abc.resolve(), flags)
            summary_path.write_text(json.dumps(summary))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", help="corpus programs (default: the test split)")
    parser.add_argument("--seconds", type=int, default=180, help="the tuner's budget")
    parser.add_argument(
        "--abc", type=Path, action="append", help="repeatable; its file name labels its column"
    )
    parser.add_argument("--build-only", action="store_true", help="do not time the builds")
    arguments = parser.parse_args()
    executables = arguments.abc or [ABC]
    programs = load_corpus_programs(arguments.programs)
    cores: multiprocessing.Queue[int] = multiprocessing.Queue()
    for core in os.sched_getaffinity(0):
        cores.put(core)
    with multiprocessing.Pool(len(os.sched_getaffinity(0)), pin_to_free_core, [cores]) as pool:
        jobs = [(program, executables, arguments.seconds) for program in programs]
        pool.starmap(build_program, jobs, chunksize=1)
    if not arguments.build_only:
        labels = [abc.name for abc in executables]
        projects = {it["name"]: Project.open(it, DIRECTORY / it["name"], 1) for it in programs}
        print_table({name: measure_speedups(it, labels) for name, it in projects.items()}, labels)


if __name__ == "__main__":
    main()
