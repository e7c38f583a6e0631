"""Times the transport example of `abc port cuda` on a GPU against the Fortran, and compares outputs.

`prepare` needs LLVM 22 and `run` needs nvcc, so the two stages can run on different machines.
"""

import argparse
import shutil
import statistics
import subprocess
import time
from pathlib import Path

from project import ROOT

EXAMPLE = ROOT / "examples/transport"
ROUND_COUNT = 5


def run_command(directory: Path, *command: str | Path, stdin: str = "") -> str:
    return subprocess.check_output(command, cwd=directory, input=stdin, text=True)


def prepare_objects(abc: Path, directory: Path) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    slab, main, loop = (EXAMPLE / name for name in ["slab.f90", "main.f90", "simulate.f90"])
    generate = ["port", "cuda", "--routine=history", "--out=.", "--force", "--fortran"]
    run_command(directory, abc, *generate, slab, main, loop)
    flang = ["flang-22", "-O2", "-ffp-contract=off"]
    run_command(directory, *flang, "abc_port.f90", slab, main, loop, "-o", "serial")
    run_command(directory, *flang, "-c", "abc_port.f90", slab, main, EXAMPLE / "port/simulate.f90")
    resources = Path(run_command(directory, "flang-22", "-print-resource-dir").strip())
    shutil.copy(next(resources.rglob("libflang_rt.runtime.a")), directory)


def compare_programs(directory: Path, particle_counts: list[int]) -> None:
    objects = ["abc_port.o", "slab.o", "main.o", "simulate.o", "libflang_rt.runtime.a"]
    nvcc = ["nvcc", "-O2", "-arch=native", "--fmad=false"]
    run_command(directory, *nvcc, "history_launch.cu", *objects, "-o", "gpu")
    print("| problem | particles | Fortran, s | GPU, s | equal output |\n|---|---|---|---|---|")
    for problem in "shield.txt", "absorber.txt":
        _, parameters = (EXAMPLE / problem).read_text().split(maxsplit=1)
        for particle_count in particle_counts:
            outputs, medians = set(), []
            for program, round_count in ("./serial", 1), ("./gpu", ROUND_COUNT):
                times = []
                for _ in range(round_count):
                    start = time.perf_counter()
                    outputs.add(
                        run_command(directory, program, stdin=f"{particle_count} {parameters}")
                    )
                    times.append(time.perf_counter() - start)
                medians.append(f"{statistics.median(times):.2f}")
            cells = [problem, str(particle_count), *medians, str(len(outputs) == 1)]
            print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stage", choices=["prepare", "run"])
    parser.add_argument("--directory", type=Path, default=ROOT / "target/gpu-transport")
    parser.add_argument("--abc", type=Path, default=ROOT / "target/release/abc")
    parser.add_argument("--particles", type=int, nargs="+", default=[2_000_000, 20_000_000])
    arguments = parser.parse_args()
    if arguments.stage == "prepare":
        prepare_objects(arguments.abc.resolve(), arguments.directory)
    else:
        compare_programs(arguments.directory, arguments.particles)


if __name__ == "__main__":
    main()
