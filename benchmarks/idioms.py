"""Compares each of abc's own transformations with the same change made by hand.

idioms/ACTION/ holds one idiom written in several forms. Each is a whole program that prints a
checksum, with its hand-transformed version under `#ifdef BY_HAND`. abc's share of the hand gain is
(baseline time - abc's time) / (baseline time - hand time).
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from project import ABC, ROOT

IDIOMS = ROOT / "benchmarks/idioms"
# For each source suffix: the baseline compiler, and abc's subcommand.
COMPILERS = {".c": ("clang-22", "cc"), ".cpp": ("clang++-22", "c++"), ".f90": ("flang-22", "fc")}
# Below this hand speed-up, a share would be mostly noise.
MIN_HAND_SPEEDUP = 1.05
TARGET_SHARE = 0.8


@dataclass
class FormResult:
    """The CPU times of one form's builds, in seconds. `variant` is abc's fastest."""

    source: Path
    variant: str
    baseline_time: float
    hand_time: float
    abc_time: float

    @property
    def hand_speedup(self) -> float:
        return self.baseline_time / self.hand_time

    @property
    def abc_speedup(self) -> float:
        return self.baseline_time / self.abc_time

    @property
    def share(self) -> float | None:
        if self.hand_speedup < MIN_HAND_SPEEDUP:
            return None
        return (self.baseline_time - self.abc_time) / (self.baseline_time - self.hand_time)


def list_forms(action: str) -> list[Path]:
    return sorted(path for path in (IDIOMS / action).iterdir() if path.suffix in COMPILERS)


def list_variants(abc: Path, action: str) -> list[str]:
    catalogue = json.loads(subprocess.check_output([abc, "actions", "--json"]))
    variants = [row["action"] for row in catalogue if row["action"].split("=")[0] == action]
    if not variants:
        raise SystemExit(f"`{abc} actions` does not list the action {action}")
    return variants


def get_compile_arguments(source: Path, executable: Path) -> list[str]:
    preprocess = ["-cpp"] if source.suffix == ".f90" else []
    return ["-O3", *preprocess, str(source), "-o", str(executable)]


def build_without_abc(source: Path, executable: Path, flags: list[str]) -> Path:
    compiler, _ = COMPILERS[source.suffix]
    subprocess.run([compiler, *flags, *get_compile_arguments(source, executable)], check=True)
    return executable


def build_with_abc(abc: Path, variant: str, source: Path, executable: Path) -> Path:
    plan = executable.with_suffix(".toml")
    plan.write_text(f'version = 1\ndefault = ["{variant}"]\n')
    _, subcommand = COMPILERS[source.suffix]
    command = [str(abc), subcommand, *get_compile_arguments(source, executable)]
    subprocess.run(command, env={**os.environ, "ABC_PLAN": str(plan)}, check=True)
    return executable


def get_child_cpu_time() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure_times(executables: list[Path], expected: bytes, round_count: int) -> list[float]:
    """Return each executable's best CPU time in interleaved runs, which must print `expected`."""
    times: dict[Path, list[float]] = {executable: [] for executable in executables}
    for round_index in range(round_count):
        offset = round_index % len(executables)
        for executable in executables[offset:] + executables[:offset]:
            start_time = get_child_cpu_time()
            output = subprocess.check_output([executable], timeout=60)
            times[executable].append(get_child_cpu_time() - start_time)
            if output != expected:
                raise SystemExit(f"{executable} printed {output!r}, expected {expected!r}")
    return [min(times[executable]) for executable in executables]


def measure_form(
    source: Path, baseline: Path, hand: Path, variants: dict[str, Path], round_count: int
) -> FormResult:
    """Choose the fastest of `variants`, then time it in fresh runs, free of selection bias."""
    expected = subprocess.check_output([baseline], timeout=60)
    best = next(iter(variants))
    if len(variants) > 1:
        times = measure_times(list(variants.values()), expected, round_count)
        _, best = min(zip(times, variants, strict=True))
    times = measure_times([baseline, hand, variants[best]], expected, round_count)
    return FormResult(source, best, *times)


def build_and_measure_form(
    abc: Path, source: Path, variants: list[str], round_count: int
) -> FormResult:
    with tempfile.TemporaryDirectory(prefix=f"{source.parent.name}-{source.stem}-") as name:
        directory = Path(name)
        baseline = build_without_abc(source, directory / "baseline", [])
        hand = build_without_abc(source, directory / "hand", ["-DBY_HAND"])
        builds = {
            variant: build_with_abc(abc, variant, source, directory / variant)
            for variant in variants
        }
        return measure_form(source, baseline, hand, builds, round_count)


def print_row(cells: list[str]) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def print_form_header() -> None:
    print_row(["form", "baseline", "by hand", "abc", "variant", "share of the hand gain"])
    print_row(["---"] * 6)


def print_form(result: FormResult) -> None:
    no_share = f"none: the hand gain is under {MIN_HAND_SPEEDUP - 1:.0%}"
    print_row(
        [
            str(result.source.relative_to(IDIOMS)),
            f"{result.baseline_time * 1000:.0f} ms",
            f"{result.hand_speedup:.2f}×",
            f"{result.abc_speedup:.2f}×",
            result.variant,
            no_share if result.share is None else f"{result.share:.0%}",
        ]
    )


def print_summary(results: dict[str, list[FormResult]]) -> None:
    """Print each action's geometric mean speed-ups, and the mean share of the forms with one."""
    print()
    print_row(["action", "by hand", "abc", "mean share", f"forms at {TARGET_SHARE:.0%} or more"])
    print_row(["---"] * 5)
    for action, forms in results.items():
        shares = [form.share for form in forms if form.share is not None]
        print_row(
            [
                action,
                f"{statistics.geometric_mean(form.hand_speedup for form in forms):.2f}×",
                f"{statistics.geometric_mean(form.abc_speedup for form in forms):.2f}×",
                f"{statistics.mean(shares):.0%}" if shares else "none",
                f"{sum(share >= TARGET_SHARE for share in shares)} of {len(shares)}",
            ]
        )


def main() -> None:
    all_actions = sorted(path.name for path in IDIOMS.iterdir() if path.is_dir())
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("actions", nargs="*", metavar="ACTION", help="default: all")
    parser.add_argument("--rounds", type=int, default=7, help="runs of each build (default: 7)")
    parser.add_argument("--abc", type=Path, default=ABC, help="the abc executable to measure")
    arguments = parser.parse_args()
    if unknown := [action for action in arguments.actions if action not in all_actions]:
        parser.error(f"no programs for {', '.join(unknown)}: expected {', '.join(all_actions)}")
    if arguments.rounds < 1:
        parser.error(f"--rounds must be at least 1, found {arguments.rounds}")

    actions = arguments.actions or all_actions
    variants = {action: list_variants(arguments.abc, action) for action in actions}
    results: dict[str, list[FormResult]] = {action: [] for action in actions}
    print_form_header()
    for action, forms in results.items():
        for source in list_forms(action):
            result = build_and_measure_form(
                arguments.abc, source, variants[action], arguments.rounds
            )
            print_form(result)
            forms.append(result)
    print_summary(results)


if __name__ == "__main__":
    main()
