"""Searches clang's flags and LLVM's options for a whole program with OpenTuner.

The search space has the whole-program equivalents of abc's actions, x86-64-v3 without FMA, and LTO.
"""

import contextlib
import itertools
import shlex
import subprocess
import time
from typing import Any

import opentuner
from opentuner.api import TuningRunManager
from opentuner.measurement.interface import (
    DefaultMeasurementInterface,
)

from project import Project

CLANG_FLAGS = [
    ["-O2"],
    ["-march=x86-64-v3 -ffp-contract=off"],
    ["-mtune=znver3", "-mtune=znver5", "-mtune=skylake"],
    ["-fno-vectorize"],
    ["-fno-slp-vectorize"],
    ["-fno-unroll-loops"],
    ["-flto=thin", "-flto"],
]
LLVM_OPTIONS = {
    "inline-threshold": [100, 500, 1000, 2500],
    "unroll-threshold": [100, 600, 1600],
    "unroll-partial-threshold": [100, 240],
    "unroll-max-count": [2, 4, 8],
    "unroll-runtime-multi-exit": [1],
    "unswitch-threshold": [200, 400],
    "jump-threading-threshold": [15, 40],
    "two-entry-phi-node-folding-threshold": [8, 16],
    "force-target-max-vector-interleave": [1, 4],
    "vectorizer-maximize-bandwidth": [1],
    "slp-threshold": [-4, 6],
    "enable-loop-versioning-licm": [1],
    "tail-dup-placement-threshold": [5, 10],
    "tail-dup-size": [5, 10],
    "tail-dup-pred-size": [256],
    "enable-tail-merge": [0],
    "x86-cmov-converter": [0],
    "x86-cmov-converter-force-all": [1],
    "x86-early-ifcvt": [1],
    "x86-br-merging-base-cost": [-1],
    "disable-lsr": [1],
    "enable-misched": [0],
    "enable-ext-tsp-block-placement": [1],
    "x86-experimental-pref-innermost-loop-alignment": [5, 6],
    "align-all-functions": [5, 6],
    "align-all-nofallthru-blocks": [4, 5],
}
RUNS_PER_TRIAL = 2


def list_parameter_values() -> list[list[str]]:
    """Return the values of each parameter. The first is empty, and keeps the compiler's default."""
    options = [
        [f"-mllvm -{name}={value}" for value in values] for name, values in LLVM_OPTIONS.items()
    ]
    return [["", *values] for values in CLANG_FLAGS + options]


def to_make_variables(configuration: dict[str, str]) -> dict[str, str]:
    flags = " ".join(configuration.values())
    arguments = shlex.split(flags)
    options = [
        f"-Wl,-mllvm,{argument}"
        for previous, argument in itertools.pairwise(arguments)
        if previous == "-mllvm"
    ]
    return {"COMPILE": flags, "LINK": " ".join(["-Wl,--lto-O3", *options])}


def search_flags(project: Project, budget_seconds: float) -> tuple[dict[str, str], int]:
    """Return the make variables of the fastest configuration, and the number of trials."""
    deadline = time.monotonic() + budget_seconds
    space = opentuner.ConfigurationManipulator()
    for index, values in enumerate(list_parameter_values()):
        space.add_parameter(opentuner.EnumParameter(str(index), values))
    default_configuration = {str(index): "" for index in range(len(list_parameter_values()))}
    expected_output = project.run("baseline")[1]

    def measure_seconds(configuration: dict[str, str]) -> float:
        with contextlib.suppress(subprocess.SubprocessError):
            project.build(
                "trial", to_make_variables(configuration), max(deadline - time.monotonic(), 0.1)
            )
            runs = [project.run("trial", timeout=5) for _ in range(RUNS_PER_TRIAL)]
            if all(output == expected_output for _, output in runs):
                return min(elapsed for elapsed, _ in runs)
        return float("inf")

    settings = opentuner.default_argparser().parse_args(["--quiet", "--no-dups", "--parallelism=1"])
    settings.database = "sqlite://"
    interface: Any = DefaultMeasurementInterface(
        args=settings,
        manipulator=space,
        project_name="abc",
        program_name="flags",
        program_version="1",
    )
    interface.seed_configurations = lambda: [default_configuration]
    with contextlib.chdir(project.directory):
        manager = TuningRunManager(interface, settings)
    trials: list[tuple[float, dict[str, str]]] = []
    while time.monotonic() < deadline:
        if request := manager.get_next_desired_result():
            trials.append((measure_seconds(request.configuration.data), request.configuration.data))
            manager.report_result(request, opentuner.Result(time=trials[-1][0]))
    return to_make_variables(min(trials, key=lambda trial: trial[0])[1]), len(trials)
