"""Times abc's CUDA convolution, untuned and tuned, against CuPy and cuDNN on the same GPU.

Times are kernel times, measured with CUDA events. abc reads 8-bit pixels and writes 16-bit
sums where they fit, or floats. CuPy reads 8-bit pixels and writes floats; cuDNN takes floats.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cupy
import numpy
import torch
from cupyx.scipy import ndimage

from project import ROOT

IMAGE_SIDE = 4096
LAUNCHES_PER_BATCH = 30


def time_abc(abc: Path, weights: Any, budget: str) -> Any:
    """Runs `abc conv bench`, which compares every timed kernel's result with the CPU's."""
    with tempfile.TemporaryDirectory() as directory:
        numpy.savetxt(Path(directory, "filter.txt"), weights, "%g")
        options = ["--backend=cuda", f"--size={IMAGE_SIDE}x{IMAGE_SIDE}", f"--budget={budget}"]
        command = [
            str(abc),
            "conv",
            "bench",
            "--json",
            "--filter=filter.txt",
            "--cache=.",
            *options,
        ]
        return json.loads(subprocess.check_output(command, cwd=directory))["devices"][0]


def time_on_device(launch: Callable[[], object]) -> float:
    """The median seconds per launch. Launches are queued in batches, to hide Python's overhead."""
    times = []
    for _ in range(6):
        start, end = cupy.cuda.Event(), cupy.cuda.Event()
        start.record()
        for _ in range(LAUNCHES_PER_BATCH):
            launch()
        end.record()
        end.synchronize()
        times.append(1e-3 * cupy.cuda.get_elapsed_time(start, end) / LAUNCHES_PER_BATCH)
    return float(statistics.median(times[1:]))


def time_libraries(weights: Any) -> tuple[float, float]:
    pixels = numpy.random.default_rng(0).integers(0, 256, (IMAGE_SIDE, IMAGE_SIDE), numpy.uint8)
    image, taps = cupy.asarray(pixels), cupy.asarray(weights)
    sums = cupy.empty(pixels.shape, cupy.float32)
    cupy_time = time_on_device(lambda: ndimage.correlate(image, taps, sums, "constant"))
    operands = [torch.tensor(array).float().cuda()[None, None] for array in (pixels, weights)]

    def run_cudnn() -> Any:
        return torch.nn.functional.conv2d(*operands, padding=len(weights) // 2)

    cudnn_time = time_on_device(run_cudnn)
    numpy.testing.assert_allclose(run_cudnn()[0, 0].cpu().numpy(), sums.get(), atol=1)
    return cupy_time, cudnn_time


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--abc", type=Path, default=ROOT / "target/release/abc")
    parser.add_argument("--sizes", type=int, nargs="+", default=[3, 5, 7, 11, 15])
    parser.add_argument("--budget", default="15s", help="the tuning time for each filter")
    arguments = parser.parse_args()
    torch.backends.cudnn.benchmark = True
    print(torch.cuda.get_device_name(), "CuPy", cupy.__version__, end=" ")
    print("cuDNN", torch.backends.cudnn.version())
    names = ["filter", "naive", "default", "tuned", "CuPy", "cuDNN", "abc's transfers"]
    print("|", " | ".join(names), "|\n" + "|---" * len(names) + "|")
    for size in arguments.sizes:
        weight_values = numpy.array([-3, -2, -1, 1, 2, 3], numpy.float32)
        weights = numpy.random.default_rng(size).choice(weight_values, (size, size))
        default, tuned = (
            time_abc(arguments.abc.resolve(), weights, budget)["steps"]
            for budget in ["0s", arguments.budget]
        )
        kernels = [step["kernel"] for step in (default[0], default[-1], tuned[-1])]
        times = [*kernels, *time_libraries(weights), tuned[-1]["transfer"]]
        cells = [f"{size}×{size}", *(f"{1e3 * seconds:.3g} ms" for seconds in times)]
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
