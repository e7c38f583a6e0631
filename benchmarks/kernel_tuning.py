"""Measures how long abc and Kernel Tuner take to find a configuration within 5% of the optimum.

Kernel Tuner first measures each space exhaustively, which identifies the near-optimal
configurations. Replaying those measurements selects its best strategy for that space. That strategy
and abc then run alternately, each with an empty PoCL cache. Every stage's result is cached, so the
same command resumes an interrupted run.
"""

import argparse
import functools
import hashlib
import importlib
import json
import math
import multiprocessing
import os
import random
import re
import sqlite3
import statistics
import subprocess
import tempfile
import time
import tomllib
import warnings
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import kernel_tuner
import numpy
import pyopencl

from project import ROOT

ABC = ROOT / "target/release/abc"
EXAMPLES = ROOT / "examples/kernels"
WORK_DIRECTORY = ROOT / "target/kernel-tuning"
STRATEGIES = [
    "random_sample",
    "bayes_opt",
    "genetic_algorithm",
    "simulated_annealing",
    "dual_annealing",
    "diff_evo",
    "pso",
    "firefly_algorithm",
    "basinhopping",
    "mls",
    "greedy_mls",
    "ordered_greedy_mls",
    "greedy_ils",
]
NEAR_OPTIMAL_RATIO = 1.05
TOP_CANDIDATE_COUNT = 45
TIMED_RUN_COUNT = 3000
REPLAY_COUNT = 9
MAX_RESTART_COUNT = 5
# A live run is stopped after this time, which is recorded as its result.
TIMEOUT_SECONDS = 45
Result = dict[str, Any]


class SearchFinished(BaseException):
    """Ends a search. It is not an `Exception`, since some strategies catch all of those."""


def load_or_compute(name: str, compute: Callable[[], Any]) -> Any:
    path = WORK_DIRECTORY / f"{name}.json"
    if not path.exists():
        path.write_text(json.dumps(compute()))
    return json.loads(path.read_text())


def run_isolated(function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls `function` in a new process with an empty kernel cache."""
    with tempfile.TemporaryDirectory() as directory:
        os.environ.update(POCL_CACHE_DIR=directory, PYOPENCL_NO_CACHE="1")
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            return pool.apply(function, arguments)


class SearchSpace:
    def __init__(self, name: str) -> None:
        self.name = name
        self.spec = tomllib.loads((EXAMPLES / f"{name}.toml").read_text())
        self.cache = str(WORK_DIRECTORY / f"{name}-all.json")

    def make_key(self, values: Result) -> str:
        return ",".join(str(int(values[name])) for name in sorted(self.spec["parameters"]))

    def evaluate(self, expression: object, values: Result | None = None) -> Any:
        return eval(str(expression), {**self.spec["constants"], **(values or {})})

    def build_problem(self) -> Result:
        """Translates the spec to Kernel Tuner's arguments, with the expected output from NumPy."""
        spec, rng, arguments = self.spec, numpy.random.default_rng(0), []
        for argument in spec["arguments"]:
            if "shape" in argument:
                shape = [self.evaluate(length) for length in argument["shape"]]
                low, high = argument.get("random", [0, 0])
                numbers = rng.uniform(low, high, shape)
                arguments.append(numbers.astype(argument["type"]))
            else:
                arguments.append(
                    numpy.dtype(argument["type"]).type(self.evaluate(argument["value"]))
                )
        out, first, second = arguments
        if self.name == "convolution":
            windows = numpy.lib.stride_tricks.sliding_window_view(first, second.shape)
            answer = numpy.einsum("yxkl,kl->yx", windows, second)
        else:
            answer = first @ second if self.name == "matmul" else first.sum(keepdims=True)
        constants = "".join(
            f"#define {name} {value}\n" for name, value in spec["constants"].items()
        )
        threads = spec["launch"]["threads"]

        def substitute_constant(identifier: re.Match[str]) -> str:
            return str(spec["constants"].get(identifier[0], identifier[0]))

        return {
            "kernel_name": spec["kernel"],
            "kernel_source": constants + (EXAMPLES / spec["source"]).read_text(),
            "problem_size": lambda values: tuple(
                math.ceil(self.evaluate(size, values)) for size in threads
            ),
            "arguments": arguments,
            "tune_params": {
                name: sorted(map(int, values)) for name, values in spec["parameters"].items()
            },
            "block_size_names": list(spec["launch"]["block"]),
            "restrictions": [
                re.sub(r"\w+", substitute_constant, constraint)
                for constraint in spec["constraints"]
            ],
            "answer": [answer.astype(out.dtype), None, None],
            "lang": "OpenCL",
            "quiet": True,
        }

    def find_near_optimal(self) -> list[str]:
        """The machine's speed drifts, so the top candidates are re-timed in interleaved rounds."""
        problem = self.build_problem()
        results, _ = kernel_tuner.tune_kernel(**problem, cache=self.cache)
        top_candidates = sorted(results, key=lambda result: min(result["times"]))[
            :TOP_CANDIDATE_COUNT
        ]
        context = pyopencl.create_some_context(interactive=False)
        queue = pyopencl.CommandQueue(
            context, properties=pyopencl.command_queue_properties.PROFILING_ENABLE
        )
        copy_flag = pyopencl.mem_flags.COPY_HOST_PTR
        arguments = [
            pyopencl.Buffer(context, copy_flag, hostbuf=array) if array.shape else array
            for array in problem["arguments"]
        ]

        def build_timer(values: Result) -> Callable[[], float]:
            options = [f"-D{name}={values[name]}" for name in self.spec["parameters"]]
            (kernel,) = [
                kernel
                for kernel in pyopencl.Program(context, problem["kernel_source"])
                .build(options)
                .all_kernels()
                if kernel.function_name == self.spec["kernel"]
            ]
            block = [values[name] for name in self.spec["launch"]["block"]]
            threads = [
                -(-count // block_size) * block_size
                for count, block_size in zip(problem["problem_size"](values), block, strict=True)
            ]

            def run() -> float:
                event = kernel(queue, threads, block, *arguments)
                event.wait()
                return float(event.profile.end - event.profile.start)

            return run

        timers = {self.make_key(result): build_timer(result) for result in top_candidates}
        for _stage in range(2):
            relative_times: dict[str, list[float]] = {key: [] for key in timers}
            for _ in range(TIMED_RUN_COUNT // len(timers)):
                times = {key: timers[key]() for key in random.sample(list(timers), len(timers))}
                for key, seconds in times.items():
                    relative_times[key].append(seconds / statistics.median(times.values()))
            median_times = {
                key: statistics.median(ratios) for key, ratios in relative_times.items()
            }
            timers = {
                key: timers[key]
                for key in sorted(median_times, key=median_times.__getitem__)[
                    : TOP_CANDIDATE_COUNT // 3
                ]
            }
        return [
            key
            for key in timers
            if median_times[key] <= NEAR_OPTIMAL_RATIO * min(median_times.values())
        ]

    def time_kernel_tuner(
        self, near_optimal: list[str], strategy: str, seed: int, replay: bool
    ) -> float:
        """A strategy that ends without a near-optimal configuration is restarted."""
        problem = self.build_problem()
        trial_seconds: dict[str, float] = {}

        def record_trial(result: Result) -> int:
            parts = ["compile_time", "verification_time", "benchmark_time"]
            trial_seconds.setdefault(
                self.make_key(result), sum(result[part] for part in parts) / 1e3
            )
            if self.make_key(result) in near_optimal or (
                not replay and time.perf_counter() - start > TIMEOUT_SECONDS
            ):
                raise SearchFinished
            return 0

        warnings.simplefilter("ignore")
        random.seed(seed)
        numpy.random.seed(seed)
        problem.update(strategy=strategy, metrics={"watched": record_trial})
        problem.update({"cache": self.cache, "simulation_mode": True} if replay else {})
        # Python's imports are not counted.
        importlib.import_module(f"kernel_tuner.strategies.{strategy}")
        start = time.perf_counter()
        try:
            for _ in range(MAX_RESTART_COUNT):
                kernel_tuner.tune_kernel(**problem, strategy_options={"max_fevals": 400})
        except SearchFinished:
            return float(time.perf_counter() - start + replay * sum(trial_seconds.values()))
        return math.inf

    def time_abc(self, near_optimal: list[str], seed: int) -> float:
        with tempfile.TemporaryDirectory() as directory:
            command = [
                "kernel",
                "tune",
                f"{EXAMPLES / self.name}.toml",
                f"--seed={seed}",
                "--budget=1h",
            ]
            journal = f"file:{directory}/{self.name}.tuned.journal?mode=ro"
            start = time.perf_counter()
            tuner = subprocess.Popen([str(ABC), *command], cwd=directory)
            while tuner.poll() is None:
                time.sleep(0.05)
                with (
                    suppress(sqlite3.OperationalError),
                    closing(sqlite3.connect(journal, uri=True)) as db,
                ):
                    points = db.execute("SELECT point FROM trials WHERE failure IS NULL").fetchall()
                    is_found = any(
                        self.make_key(json.loads(point)) in near_optimal for (point,) in points
                    )
                    if is_found or time.perf_counter() - start > TIMEOUT_SECONDS:
                        tuner.kill()
                        seconds = time.perf_counter() - start
                        tuner.wait()
                        return seconds
        return math.inf

    def replay_strategies(self, near_optimal: list[str]) -> dict[str, float]:
        def compute_median_time(strategy: str) -> float:
            return statistics.median(
                self.time_kernel_tuner(near_optimal, strategy, seed, True)
                for seed in range(REPLAY_COUNT)
            )

        return {strategy: compute_median_time(strategy) for strategy in STRATEGIES}


def compare_tuners(space: SearchSpace, seeds: int) -> float:
    near_optimal = load_or_compute(
        f"{space.name}-near-optimal", lambda: run_isolated(space.find_near_optimal)
    )
    replays = load_or_compute(
        f"{space.name}-replays", lambda: run_isolated(space.replay_strategies, near_optimal)
    )
    strategy, build = (
        min(replays, key=replays.get),
        hashlib.sha256(ABC.read_bytes()).hexdigest()[:8],
    )

    def time_both_tuners(seed: int) -> tuple[float, float]:
        return run_isolated(space.time_abc, near_optimal, seed), run_isolated(
            space.time_kernel_tuner, near_optimal, strategy, seed, False
        )

    pairs = [
        load_or_compute(f"{space.name}-{build}-{seed}", functools.partial(time_both_tuners, seed))
        for seed in range(100, 100 + seeds)
    ]
    samples_by_tuner = list(zip(*pairs, strict=True))
    abc_time, kernel_tuner_time = map(statistics.median, samples_by_tuner)
    ranges = [
        f"{statistics.median(samples):.1f} ({min(samples):.1f} to {max(samples):.1f})"
        for samples in samples_by_tuner
    ]
    size = len(json.loads(Path(space.cache).read_text())["cache"])
    cells = [
        space.name,
        f"{len(near_optimal)} of {size}",
        *ranges,
        strategy,
        f"{abc_time / kernel_tuner_time:.2f}",
    ]
    print("|", " | ".join(cells), "|", flush=True)
    return float(abc_time / kernel_tuner_time)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["convolution", "matmul", "reduction"])
    parser.add_argument("--seeds", type=int, default=7)
    arguments = parser.parse_args()
    WORK_DIRECTORY.mkdir(parents=True, exist_ok=True)
    print(
        "| space | near-optimal configurations | abc, s | Kernel Tuner, s | its best strategy | ratio |"
    )
    print("|---|---|---|---|---|---|")
    ratios = [compare_tuners(SearchSpace(name), arguments.seeds) for name in arguments.names]
    print(f"| geometric mean | | | | | {statistics.geometric_mean(ratios):.2f} |")


if __name__ == "__main__":
    main()
