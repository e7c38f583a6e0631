"""Compares `abc tune` with PGO plus LTO, and with OpenTuner at the same time budget.

The two tuners run concurrently if there are enough cores for both.
Each method's result is built from clean, and the builds are then timed in interleaved rounds.
Programs that are already in the results file are skipped, so repeating the command resumes it.
"""

import argparse
import json
import os
import shutil
import subprocess
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import flag_search
from project import ABC, ROOT, Project, load_corpus_programs
from speedups import measure_speedups, print_table

METHODS = ["abc", "pgo-lto", "opentuner"]

T = TypeVar("T")


def build_with_abc(project: Project, budget_seconds: int) -> dict[str, Any]:
    return project.tune_and_build("abc", ABC, [f"--budget={budget_seconds}s"])


def build_with_profile_and_lto(project: Project) -> None:
    raw_profiles = project.directory / "raw-profiles"
    shutil.rmtree(raw_profiles, ignore_errors=True)
    instrument = "-fprofile-generate"
    project.build("instrumented", {"COMPILE": instrument, "LINK": instrument})
    os.environ["LLVM_PROFILE_FILE"] = str(raw_profiles / "%m.profraw")
    project.run("instrumented")
    subprocess.run(
        ["llvm-profdata-22", "merge", raw_profiles, "-o", f"{raw_profiles}.profdata"], check=True
    )
    flags = f"-fprofile-use={raw_profiles}.profdata -flto"
    project.build("pgo-lto", {"COMPILE": flags, "LINK": "-O3 -flto"})


def run_pinned(
    cores: list[int], work: Callable[[Project, int], T], project: Project, budget_seconds: int
) -> T:
    os.sched_setaffinity(0, cores)
    return work(project, budget_seconds)


def build_with_opentuner(project: Project, budget_seconds: int) -> int:
    variables, trials = flag_search.search_flags(project, budget_seconds)
    project.build("opentuner", variables)
    return trials


def compare_methods(program: dict[str, Any], budget_seconds: int, jobs: int) -> dict[str, Any]:
    directory = ROOT / "target/tuning" / program["name"]
    project, opentuner_project = (
        Project.create(program, directory / tuner, jobs) for tuner in ("abc", "opentuner")
    )
    opentuner_project.build("baseline", {})
    cores = sorted(os.sched_getaffinity(0))
    with ProcessPoolExecutor(2 if len(cores) >= 2 * jobs else 1) as pool:
        tuning = pool.submit(run_pinned, cores[:jobs], build_with_abc, project, budget_seconds)
        trials = pool.submit(
            run_pinned, cores[-jobs:], build_with_opentuner, opentuner_project, budget_seconds
        )
        details = {"tuning": tuning.result(), "opentuner_trials": trials.result()}
    for build in ("baseline", "opentuner"):
        shutil.copytree(opentuner_project.directory / build, project.directory / build)
    build_with_profile_and_lto(project)
    return {**measure_speedups(project, METHODS), "budget": budget_seconds, "jobs": jobs, **details}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", help="corpus programs (default: the test split)")
    parser.add_argument("--seconds", type=int, default=180, help="each tuner's budget")
    parser.add_argument("--jobs", type=int, default=1, help="cores for each tuner")
    parser.add_argument("--results", type=Path, default=ROOT / "target/tuning.json")
    arguments = parser.parse_args()
    results = json.loads(arguments.results.read_text()) if arguments.results.exists() else {}
    for program in load_corpus_programs(arguments.programs):
        if program["name"] not in results:
            results[program["name"]] = compare_methods(program, arguments.seconds, arguments.jobs)
            temporary_path = arguments.results.with_suffix(".pending")
            temporary_path.write_text(json.dumps(results, indent=1) + "\n")
            temporary_path.replace(arguments.results)
    print_table(results, METHODS)


if __name__ == "__main__":
    main()
