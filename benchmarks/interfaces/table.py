"""Times each of abc's interfaces on inputs of three sizes, against a comparable tool."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import inputs

SCRIPT_DIRECTORY = Path(__file__).resolve().parent
RELEASE_DIRECTORY = SCRIPT_DIRECTORY.parent.parent / "target/release"
PYTHON_PROBE, RUST_PROBE = (
    f"{sys.executable} {SCRIPT_DIRECTORY}/probe.py",
    f"{RELEASE_DIRECTORY}/examples/probe",
)


@dataclass
class Benchmark:
    """One row of a table: a shell command of abc, and the equivalent command of another tool."""

    name: str
    shell_command: str
    peer: str = ""
    peer_command: str = ""


@dataclass
class BenchmarkGroup:
    """One table: benchmarks that share their generated inputs."""

    write_inputs: Callable[[int], object]
    unit: str
    sizes: list[int]
    benchmarks: list[Benchmark]


def create_compile_benchmark(name: str, peer: str, flags: str) -> Benchmark:
    return Benchmark(f"`abc {name}`", f"abc {name} {flags}", peer, f"{peer} {flags}")


def create_cli_benchmark(
    name: str, arguments: str = "", peer: str = "", peer_command: str = ""
) -> Benchmark:
    return Benchmark(f"`abc {name}`", f"abc {name} {arguments}", peer, peer_command)


def create_api_benchmarks(name: str, operation: str, peer: str) -> list[Benchmark]:
    return [
        Benchmark(
            f"{name}, {language}",
            f"{probe} {operation} abc",
            peer,
            f"{PYTHON_PROBE} {operation} peer",
        )
        for language, probe in [("Rust", RUST_PROBE), ("Python", PYTHON_PROBE)]
    ]


def create_filter_benchmark(extension: str) -> Benchmark:
    shell_command = f"abc conv in.{extension} --filter filter.txt -o out.{extension}"
    return Benchmark(
        f"`abc conv`, {extension.upper()}",
        shell_command,
        "OpenCV",
        f"{PYTHON_PROBE} convolution {extension}",
    )


BUILD_FLAGS = "--build 'make -s -j2' --run ./program"
GROUPS = {
    "compiling": BenchmarkGroup(
        inputs.write_sources,
        "functions",
        [1, 100, 1000],
        [
            create_compile_benchmark("cc", "clang-22", "-O3 -c many.c"),
            create_compile_benchmark("c++", "clang++-22", "-O3 -c many.cpp"),
            create_compile_benchmark("cargo", "cargo", "build --release --target-dir $SCRATCH"),
            create_cli_benchmark("explain", "many.c", "clang-22", "clang-22 -O3 -c many.c"),
            Benchmark(
                "opening `Size-v0`",
                f"{PYTHON_PROBE} opening size",
                "clang-22",
                "clang-22 -Oz -c many.c",
            ),
            Benchmark(
                "a step of `Size-v0`",
                f"{PYTHON_PROBE} stepping size",
                "clang-22",
                "clang-22 -Oz -c many.c",
            ),
        ],
    ),
    "plans": BenchmarkGroup(
        inputs.write_plan,
        "entries",
        [10, 1000, 10_000],
        [
            Benchmark(
                "`abc cc` with a plan",
                "ABC_PLAN=plan.toml abc cc -O3 -c one.c",
                "clang-22",
                "clang-22 -O3 -c one.c",
            )
        ],
    ),
    "fortran": BenchmarkGroup(
        inputs.write_fortran,
        "routines",
        [1, 50, 500],
        [
            create_compile_benchmark("fc", "flang-22", "-O3 -c many.f"),
            create_cli_benchmark(
                "port scan", "--fortran many.f", "flang-22", "flang-22 -O2 many.f"
            ),
            create_cli_benchmark("port c", "--fortran many.f", "f2c", "f2c -Nx9999 -Nn9999 many.f"),
            create_cli_benchmark("port check", "--fortran many.f --port port/many.c"),
            create_cli_benchmark("port cuda", "--fortran many.f --routine r0 --out gpu"),
        ],
    ),
    "projects": BenchmarkGroup(
        inputs.write_project,
        "files",
        [1, 20, 200],
        [
            create_cli_benchmark("bisect", BUILD_FLAGS, "one build", "make -sB -j2 CC=clang-22"),
            create_cli_benchmark("tune --budget 15s", f"{BUILD_FLAGS} --out $SCRATCH/plan.toml"),
            create_cli_benchmark("eval --runs 2", "own --cache $SCRATCH"),
            create_cli_benchmark(
                "train-predictor", "own --cache $SCRATCH --counts $SCRATCH/counts.json.gz"
            ),
            Benchmark("a step of `Time-v0`", f"{PYTHON_PROBE} stepping time"),
        ],
    ),
    "images": BenchmarkGroup(
        lambda rows: inputs.write_image(*{400: (600, 400)}.get(rows, (rows, rows))),
        "rows",
        [400, 4096, 12_950],
        [
            create_filter_benchmark("png"),
            create_filter_benchmark("pgm"),
            *create_api_benchmarks("`convolve`", "convolution", "OpenCV"),
        ],
    ),
    "kernels": BenchmarkGroup(
        inputs.write_kernel,
        "floats",
        [10_000, 1_000_000, 10_000_000],
        [
            create_cli_benchmark(
                "kernel tune",
                "scale.toml --out $SCRATCH/out.json",
                "Kernel Tuner",
                f"{PYTHON_PROBE} tuning peer",
            ),
            *create_api_benchmarks("tuning a kernel", "tuning", "Kernel Tuner"),
        ],
    ),
    "graphs": BenchmarkGroup(
        inputs.write_graph,
        "nodes",
        [10, 1000, 10_000],
        [
            create_cli_benchmark(
                "graph convert", "graph.pb", "TensorFlow", f"{PYTHON_PROBE} conversion peer"
            ),
            *create_api_benchmarks("`convert_graph_def`", "conversion", "TensorFlow"),
            create_cli_benchmark("graph build", "graph.pb"),
            create_cli_benchmark("graph run", "graph.pb --input n0=x.npy --output n$SIZE=y.npy"),
            create_cli_benchmark("graph tune --budget 3s", "graph.pb --out $SCRATCH/plan.toml"),
        ],
    ),
    "others": BenchmarkGroup(
        inputs.write_kernel,
        "",
        [1],
        [
            create_cli_benchmark("doctor"),
            create_cli_benchmark("actions"),
            create_cli_benchmark("kernel devices"),
            create_cli_benchmark("kernel compile", "scale.toml"),
            create_cli_benchmark("conv bench --budget 1s", "--size 600x400 --cache $SCRATCH"),
            create_cli_benchmark(
                "campaign --programs 10", "--out $SCRATCH/campaign.toml --cache $SCRATCH"
            ),
            create_cli_benchmark(
                "train --iterations 20", f"--trials {SCRIPT_DIRECTORY}/../../models/trials.json.gz"
            ),
        ],
    ),
}


def run_once(shell_command: str, size: int) -> tuple[float, int]:
    """Returns the seconds and the largest process's peak MiB. A probe reports its own time."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        environment = {
            "SCRATCH": temporary_directory,
            "POCL_CACHE_DIR": temporary_directory,
            "PYOPENCL_NO_CACHE": "1",
            "SIZE": str(size),
        }
        # A direct child would inherit this process's peak RSS, so GNU time measures it.
        timed_command = [
            "/usr/bin/time",
            "--format=%M",
            f"--output={temporary_directory}/peak",
            "sh",
            "-c",
            shell_command,
        ]
        with open(f"{temporary_directory}/stdout", "w") as stdout_file:
            start = time.perf_counter()
            run = subprocess.run(
                timed_command,
                env=os.environ | environment,
                stdout=stdout_file,
                stderr=subprocess.PIPE,
                check=False,
                text=True,
            )
            seconds = time.perf_counter() - start
        if run.returncode:
            sys.exit(f"{shell_command}\n{run.stderr}")
        if shell_command.startswith((PYTHON_PROBE, RUST_PROBE)):
            seconds = float(Path(temporary_directory, "stdout").read_text().split()[-1])
        return seconds, int(Path(temporary_directory, "peak").read_text()) >> 10


def measure_command(shell_command: str, size: int) -> tuple[float, int]:
    """Returns the median of as many runs as fit in a second."""
    runs, deadline = [], time.perf_counter() + 1
    while time.perf_counter() < deadline:
        runs.append(run_once(shell_command, size))
    return statistics.median_low(runs)


def measure_cell(benchmark: Benchmark, size: int, peer_times: dict[str, float]) -> str:
    seconds, memory = measure_command(benchmark.shell_command, size)
    text = f"{seconds:.3g} s" if seconds >= 1 else f"{1e3 * seconds:.3g} ms"
    if benchmark.peer and benchmark.peer_command not in peer_times:
        peer_times[benchmark.peer_command] = measure_command(benchmark.peer_command, size)[0]
    ratio = f", **{seconds / peer_times[benchmark.peer_command]:.3g}×**" if benchmark.peer else ""
    return f"{text}, {memory} MiB{ratio}"


def print_table(group: BenchmarkGroup) -> None:
    columns = []
    for size in group.sizes:
        with tempfile.TemporaryDirectory() as directory:
            os.chdir(directory)
            group.write_inputs(size)
            peer_times: dict[str, float] = {}
            columns.append(
                [measure_cell(benchmark, size, peer_times) for benchmark in group.benchmarks]
            )
    sizes = [f"{size:,} {group.unit}" if group.unit else "" for size in group.sizes]
    rows = [
        [benchmark.name, benchmark.peer, *cells]
        for benchmark, *cells in zip(group.benchmarks, *columns, strict=True)
    ]
    for row in [["", "peer", *sizes], ["---"] * (2 + len(sizes)), *rows]:
        print("|", " | ".join(row), "|")
    print(flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="GROUP", help=", ".join(GROUPS))
    names = parser.parse_args().names or GROUPS
    os.environ["PATH"] = f"{RELEASE_DIRECTORY}:{os.environ['PATH']}"
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    os.environ.setdefault("CUDA_PATH", str(RELEASE_DIRECTORY.parent / "cuda"))
    for name in names:
        print_table(GROUPS[name])


if __name__ == "__main__":
    main()
