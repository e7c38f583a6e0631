"""Times abc's convolution: on the CPU against OpenCV, or the tuned kernel against the naive one."""

import argparse
import itertools
import json
import os
import random
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import cv2
import numpy

from project import ROOT

IMAGE_SIZES = [(600, 400), (4096, 4096)]
FILTER_KINDS = ["dense", "sparse"]
ROUND_COUNT = 3
Filter = list[list[int]]


def make_filter(size: int, kind: str) -> Filter:
    """Small integer weights, not separable. In a sparse filter, a quarter are nonzero."""
    rng = random.Random(size)
    count = size * size
    nonzero_indices = rng.sample(range(count), count if kind == "dense" else max(3, count // 4))
    weights = [
        rng.choice([-3, -2, -1, 1, 2, 3]) * (index in nonzero_indices) for index in range(count)
    ]
    return [weights[start : start + size] for start in range(0, count, size)]


def run_abc_benchmark(image: tuple[int, int], weights: Filter, *options: str) -> Any:
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "f").write_text("\n".join(" ".join(map(str, row)) for row in weights))
        command = [
            "conv",
            "bench",
            "--json",
            "--filter=f",
            "--cache=.",
            "--size={}x{}".format(*image),
        ]
        abc = str(ROOT / "target/release/abc")
        return json.loads(subprocess.check_output([abc, *command, *options], cwd=directory))


def time_opencv(image: tuple[int, int], weights: Filter, pixels: bool) -> float:
    """Returns the median time, sampled as abc does: for 0.15 s and 7 runs, or for 0.7 s at most."""
    noise = numpy.random.default_rng(0).integers(0, 256, image[::-1], numpy.uint8)
    arguments = noise, cv2.CV_8U if pixels else cv2.CV_32F, numpy.array(weights, numpy.float32)
    output = cv2.filter2D(*arguments, borderType=cv2.BORDER_CONSTANT)
    times: list[float] = []
    while sum(times) < (0.7 if len(times) < 7 else 0.15):
        start = time.perf_counter()
        cv2.filter2D(*arguments, dst=output, borderType=cv2.BORDER_CONSTANT)
        times.append(time.perf_counter() - start)
    return statistics.median_low(times)


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def compare_with_opencv(sizes: list[int]) -> None:
    columns = list(itertools.product([False, True], [1, os.cpu_count() or 1]))
    names = [f"{'pixels' if pixels else 'floats'}, {threads}" for pixels, threads in columns]
    print_row("image", "filter", "abc, ms", "OpenCV, ms", *names)
    print_row(*["---"] * (4 + len(columns)))
    rows = []
    for image, size, kind in itertools.product(IMAGE_SIZES, sizes, FILTER_KINDS):
        weights, pairs = make_filter(size, kind), []
        for pixels, threads in columns:
            cv2.setNumThreads(threads)
            options = ["--backend=cpu", f"--jobs={threads}", *["--pixels"] * pixels]
            rounds = [
                (
                    run_abc_benchmark(image, weights, *options)["cpu"]["kernel"],
                    time_opencv(image, weights, pixels),
                )
                for _ in range(ROUND_COUNT)
            ]
            pairs.append([statistics.median(samples) for samples in zip(*rounds, strict=True)])
        rows.append([opencv_time / abc_time for abc_time, opencv_time in pairs])
        times = [f"{1e3 * seconds:.3g}" for seconds in pairs[0]]
        print_row(
            "{}×{}".format(*image), f"{size}×{size} {kind}", *times, *map("{:.1f}".format, rows[-1])
        )
    means = [statistics.geometric_mean(column) for column in zip(*rows, strict=True)]
    print_row("geometric mean", "", "", "", *map("{:.1f}".format, means))


def compare_with_naive(sizes: list[int], backend: str, budget: str) -> None:
    print_row("image", "filter", "naive, ms", "tuned, ms", "ratio", "fraction of copy bandwidth")
    print_row(*["---"] * 6)
    ratios = []
    for image, size, kind in itertools.product(IMAGE_SIZES, sizes, FILTER_KINDS):
        options = [f"--backend={backend}", f"--budget={budget}"]
        (breakdown,) = run_abc_benchmark(image, make_filter(size, kind), *options)["devices"]
        ratios.append(breakdown["speed_up"])
        times = [f"{1e3 * breakdown['steps'][end]['kernel']:.4g}" for end in [0, -1]]
        cells = f"{ratios[-1]:.0f}", f"{breakdown['share_of_bandwidth']:.0%}"
        print_row("{}×{}".format(*image), f"{size}×{size} {kind}", *times, *cells)
    print_row("geometric mean", "", "", "", f"{statistics.geometric_mean(ratios):.0f}", "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("baseline", choices=["opencv", "naive"])
    parser.add_argument("--sizes", type=int, nargs="+", default=[3, 5, 7, 9, 11])
    parser.add_argument("--backend", choices=["opencl", "cuda"], default="opencl")
    parser.add_argument("--budget", default="8s", help="the tuning time for each case")
    arguments = parser.parse_args()
    if arguments.baseline == "opencv":
        compare_with_opencv(arguments.sizes)
    else:
        compare_with_naive(arguments.sizes, arguments.backend, arguments.budget)


if __name__ == "__main__":
    main()
