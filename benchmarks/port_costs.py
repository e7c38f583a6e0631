"""Measures the overhead of `abc port check`, and the thread scaling of the transport example."""

import argparse
import os
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from project import ROOT

ABC = str(ROOT / "target/release/abc")
TRANSPORT = ROOT / "examples/transport"


def run_command(*command: str, stdin: str = "", thread_count: int = 1) -> str:
    environment = {**os.environ, "ABC_THREADS": str(thread_count)}
    return subprocess.check_output(command, input=stdin, text=True, env=environment)


def read_resident_bytes(process_id: int) -> int:
    """Returns the resident set size of a process and all its descendants."""
    try:
        page_count = int(Path(f"/proc/{process_id}/statm").read_text().split()[1])
        child_lists = Path(f"/proc/{process_id}/task").glob("*/children")
        child_ids = [int(child) for path in child_lists for child in path.read_text().split()]
    except OSError:
        return 0
    return page_count * os.sysconf("SC_PAGE_SIZE") + sum(map(read_resident_bytes, child_ids))


def measure_resource_usage(*command: str) -> str:
    """Runs `command`, and formats its exit status, wall time, peak memory and peak disk usage."""
    start_time, peak_memory = time.perf_counter(), 0
    initial_free_disk = min_free_disk = shutil.disk_usage(".").free
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak_memory = max(peak_memory, read_resident_bytes(process.pid))
            min_free_disk = min(min_free_disk, shutil.disk_usage(".").free)
            time.sleep(0.02)
    seconds, peak_disk = time.perf_counter() - start_time, initial_free_disk - min_free_disk
    return (
        f"exit {process.returncode}, {seconds:.1f} s, "
        f"{peak_memory / 1e9:.2f} GB, {peak_disk / 1e9:.1f} GB on disk"
    )


def measure_large_program() -> None:
    """Checks a program with 5,000 globals in 50 COMMON blocks, including 100 arrays of 10 MB."""
    length = 1_250_000
    lines = []
    for block in range(50):
        lines += [f"real(8) a{block}({length}), b{block}({length})"]
        lines += [f"common /c{block}/ a{block}, b{block}"]
        lines += [f"common /c{block}/ s{block}x{number}" for number in range(98)]
    Path("globals.inc").write_text("\n".join(lines) + "\n")

    def repeat_per_block(template: str) -> str:
        return "\n".join(template.replace("#", str(block)) for block in range(50))

    Path("big.f90").write_text(f"""
include 'globals.inc'
character(9) argument
call get_command_argument(1, argument)
read (argument, *) n
{repeat_per_block("call fill(a#, b#, #)")}
do k = 1, 20
  call step(n)
end do
print *, a7(n), s9x97
end
subroutine fill(a, b, k)
real(8) a({length}), b({length})
do i = 1, {length}
  a(i) = i + k / 64d0; b(i) = 1 / a(i)
end do
end
subroutine step(n)
include 'globals.inc'
{repeat_per_block("call mix(n, a#, b#); s#x97 = s#x97 + 1")}
end
subroutine mix(n, a, b)
real(8) a(n), b(n)
a = a + b; b = b * 0.75d0
end
""")
    run_command(ABC, "port", "c", "--fortran", "big.f90")
    body = repeat_per_block(
        "for (int i = 1; i <= *n; i++) C#_A#(i) += C#_B#(i), C#_B#(i) *= .75; C#_S#X97++;"
    )
    Path("port/step.c").write_text(f'#include "fortran.h"\nvoid step_(int *n) {{\n{body}\n}}\n')
    run_command("flang-22", "-O2", "big.f90", "-o", "big")
    check = [ABC, "port", "check", "--fortran", "big.f90", "--port", "port/step.c"]
    for element_count, label in [(length // 100, "1%"), (length, "all")]:
        print(f"Each of 20 calls modifies {label} of the memory.")
        for description, command in [
            ("the program without abc", ["./big", str(element_count)]),
            ("routine check", [*check, f"--args={element_count}", "--routine=step"]),
            ("routine and whole-program check", [*check, f"--args={element_count}"]),
        ]:
            print(f"  {description}:", measure_resource_usage(*command), flush=True)


def read_call_time(*command: str) -> float:
    """Runs `command`, and returns the nanoseconds per call that the Fortran program reports."""
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    match = re.search(r"ns per call:\s*(\S+)", result.stdout + result.stderr)
    if not match:
        raise RuntimeError(f"{command[0]} reported no time per call:\n{result.stderr}")
    return float(match[1])


def measure_call_overhead() -> None:
    """Measures the instrumentation's overhead on calls that are not captured.

    The program times its own loop. abc discards a program's files and standard output, but quotes
    its standard error after a non-zero exit status, so the program reports its time that way.
    """
    Path("axpy.f90").write_text("""
subroutine axpy(n, a, x, y)
  real(8) a, x(n), y(n)
  y = y + a * x
end
""")
    Path("main.f90").write_text("""
real(8), save :: x(1000) = 1, y(1000) = 0, start_time, end_time, min_time = 1d9
character(9) argument
call get_command_argument(1, argument)
read (argument, *) n
count = 2e7 / (n + 20)
do round = 1, 30
  call cpu_time(start_time)
  do i = 1, int(count)
    call axpy(n, 0.5d0, x, y)
  end do
  call cpu_time(end_time)
  min_time = min(min_time, end_time - start_time)
end do
write (0, *) 'ns per call:', min_time / int(count) * 1d9
stop 1
end
""")
    run_command("flang-22", "-O2", "-w", "main.f90", "axpy.f90", "-o", "plain")
    capture = [ABC, "port", "check", "--fortran", "main.f90", "axpy.f90", "--calls=1", "--save=c"]
    for length in ["1", "10", "100", "1000"]:
        times: list[list[float]] = [[], []]
        for _ in range(7):
            for samples, command in zip(times, [["./plain"], [*capture, "--args"]], strict=True):
                samples.append(read_call_time(*command, length))
        baseline, instrumented = map(statistics.median, times)
        print(
            f"axpy of length {length}: {baseline:.2f} ns, instrumented {instrumented:.2f} ns "
            f"({instrumented / baseline - 1:+.1%})"
        )


def measure_thread_scaling() -> None:
    fortran = [str(TRANSPORT / name) for name in ["slab.f90", "main.f90", "simulate.f90"]]
    run_command(ABC, "port", "cuda", "--fortran", *fortran, "--routine=history")
    flags = ["-O2", "-ffp-contract=off"]
    run_command("clang++-22", *flags, "-xc++", "-c", "port/history_launch.cu")
    run_command("flang-22", *flags, "port/abc_port.f90", *fortran, "-o", "serial")
    parallel_inputs = [*fortran[:2], str(TRANSPORT / "port/simulate.f90"), "history_launch.o"]
    run_command("flang-22", *flags, "port/abc_port.f90", *parallel_inputs, "-o", "parallel")
    problem = (TRANSPORT / "shield.txt").read_text().replace("200000", "2000000", 1)
    core_count = len(os.sched_getaffinity(0))
    times: dict[tuple[str, int], list[float]] = {
        ("./serial", 1): [],
        ("./parallel", 1): [],
        ("./parallel", core_count): [],
    }
    outputs = set()
    for _ in range(5):
        for (program, thread_count), samples in times.items():
            start_time = time.perf_counter()
            outputs.add(run_command(program, stdin=problem, thread_count=thread_count))
            samples.append(time.perf_counter() - start_time)
    serial_time, single_time, parallel_time = map(statistics.median, times.values())
    print(
        f"Fortran {serial_time:.2f} s; kernel {single_time:.2f} s on 1 thread, "
        f"{parallel_time:.2f} s on {core_count}"
    )
    efficiency = single_time / parallel_time / core_count
    print(f"parallel efficiency {efficiency:.1%}; all outputs equal: {len(outputs) == 1}")


def main() -> None:
    benchmarks = {
        "size": measure_large_program,
        "calls": measure_call_overhead,
        "threads": measure_thread_scaling,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=benchmarks)
    run_benchmark = benchmarks[parser.parse_args().benchmark]
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        run_benchmark()


if __name__ == "__main__":
    main()
