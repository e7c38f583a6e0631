"""Builds Debian packages with abc and with the baseline compiler, and compares their test results.

Results are cached by the hash of the compiler's executable, so an interrupted run resumes.
"""

import argparse
import hashlib
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from debian import PACKAGES, unpack_sources
from project import ROOT

WORK_DIRECTORY = ROOT / "target/packages"
BASELINE_COMPILERS = ["clang-22", "clang++-22", "flang-22"]
SHELL_FUNCTIONS = r"""
list_ctest_results() {
  ctest --test-dir "$@" |
    sed -En 's/.*Test +#[0-9]+: ([^ ]+) .* Passed .*/PASS \1/p;t;s/.*Test +#[0-9]+: ([^ ]+) .*/FAIL \1/p'
}
"""
LIST_CLONES_COMMAND = r"""find . -type f \( -name '*.o' -o -executable \) -exec nm {} + 2>/dev/null |
  sed -n 's/.* \(.*[.]abc_base\)$/\1/p'"""


def hash_file(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16]


def build_and_test(name: str, compilers: list[str]) -> dict[str, Any]:
    """Builds and tests the package `name` with the C, C++ and Fortran `compilers`."""
    package = PACKAGES[name]
    directory = (
        WORK_DIRECTORY / f"{name}-{hash_file(Path(shutil.which(compilers[0]) or compilers[0]))}"
    )
    result_path, fallback_log = directory / "result.json", directory / "fallbacks.log"
    if not result_path.exists():
        unpack_sources(name, directory)
        compiler_variables = dict(zip(["CC", "CXX", "FC"], compilers, strict=True))
        environment = {**os.environ, **compiler_variables, "ABC_LOG": str(fallback_log)}
        with (directory / "messages.log").open("w") as log:
            options: dict[str, Any] = {"cwd": directory, "env": environment, "stderr": log}
            subprocess.run(["sh", "-ec", package["build"]], stdout=log, check=True, **options)
            test_output = subprocess.check_output(
                ["sh", "-c", SHELL_FUNCTIONS + package["test"]], **options
            )
        new_result = {
            "tests": sorted(set(test_output.decode(errors="replace").splitlines())),
            "configured": [hash_file(directory / file) for file in package.get("configured", [])],
            "clones": len(
                set(subprocess.check_output(LIST_CLONES_COMMAND, shell=True, cwd=directory).split())
            ),
            "fallbacks": fallback_log.read_text().splitlines() if fallback_log.exists() else [],
        }
        result_path.write_text(json.dumps(new_result))
    result: dict[str, Any] = json.loads(result_path.read_text())
    return result


def compare_results(name: str, baseline: dict[str, Any], optimized: dict[str, Any]) -> bool:
    """Prints one row of the table, and returns whether the two builds agree."""
    passed_count, failed_count = (
        sum(test.startswith(prefix) for test in baseline["tests"]) for prefix in ["PASS", "FAIL"]
    )
    differences = sorted(set(baseline["tests"]) ^ set(optimized["tests"]))
    differences += ["the configured files differ"] * (
        baseline["configured"] != optimized["configured"]
    )
    differences += ["no test passed"] * (passed_count == 0)
    differences += ["abc cloned no function"] * (optimized["clones"] == 0)
    cells = [
        name,
        passed_count,
        failed_count,
        len(differences),
        optimized["clones"],
        len(optimized["fallbacks"]),
    ]
    print("|", " | ".join(map(str, cells)), "|")
    for line in differences + optimized["fallbacks"]:
        print(f"{name}: {line}", file=sys.stderr)
    return not differences


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="PACKAGE", help=", ".join(PACKAGES))
    parser.add_argument(
        "--abc",
        type=Path,
        default=ROOT / "target/release",
        help="the directory of the abc executable",
    )
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    names = arguments.names or list(PACKAGES)
    abc_compilers = [
        str(arguments.abc.resolve() / name) for name in ["abc-cc", "abc-cxx", "abc-fc"]
    ]
    with ThreadPoolExecutor(arguments.jobs) as pool:
        futures = [
            [pool.submit(build_and_test, name, compilers) for name in names]
            for compilers in [BASELINE_COMPILERS, abc_compilers]
        ]
        print("| package | passed | failed | differences | cloned functions | fallbacks |")
        print("|---|---:|---:|---:|---:|---:|")
        rows = zip(names, *futures, strict=True)
        agreements = [
            compare_results(name, baseline.result(), optimized.result())
            for name, baseline, optimized in rows
        ]
    sys.exit(not all(agreements))


if __name__ == "__main__":
    main()
