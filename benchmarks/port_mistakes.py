"""Mutation test of `abc port check` on the routines of real packages.

It checks the correct ports that `abc port c` generates, and then mutants with one injected bug each.
A mutant that `--routine` does not detect is linked into the program without abc. If the program's
output changes, abc checks that mutant again in whole-program mode.
"""

import argparse
import json
import random
import re
import shutil
import subprocess
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from project import ROOT, load_corpus_programs

ABC = ROOT / "target/release/abc"
PACKAGES = ["lapack", "lbfgsb", "lsoda"]
# L-BFGS-B stores its timers and some uninitialised locals in these arrays.
IGNORE_FLAGS = {"lbfgsb": ["--ignore-variables", "dsave,isave"]}


def mutate_lower_bound(text: str, rng: random.Random) -> str | None:
    """Makes the first subscript of one array start at 0."""
    sites = list(re.finditer(r"^    (--\w+|(\w+) -= \w+_offset);$", text, re.MULTILINE))
    if not sites:
        return None
    site = rng.choice(sites)
    replacement = f"{site[0]} ++{site[2]};" if site[2] else ""
    return text[: site.start()] + replacement + text[site.end() :]


def mutate_subscript_order(text: str, rng: random.Random) -> str | None:
    """Swaps the subscripts of one matrix."""
    pattern = r"\b({})\[(\w+)\s+\+\s+(\w+)\s+\*\s+(\w+_dim1)\]"
    names = sorted(
        {match[1] for match in re.finditer(pattern.format(r"\w+"), text) if match[2] != match[3]}
    )
    if not names:
        return None
    return re.sub(pattern.format(rng.choice(names)), r"\1[\3 + \2 * \4]", text)


def mutate_argument_passing(text: str, rng: random.Random) -> str | None:
    """Makes the routine write to a copy of an output scalar, or else take an input by value."""
    signature = re.search(r"\w+_\(([^{;]*)\)\n\{", text)
    if not signature:
        return None
    scalars = re.findall(r"(integer|doublereal|real|logical)\s+\*\s*(\w+)", signature[1])
    before, body = text[: signature.end()], text[signature.end() :]
    outputs = [
        scalar
        for scalar in scalars
        if re.search(rf"^\s+\*{scalar[1]} [-+*]?= ", body, re.MULTILINE)
    ]
    if outputs:
        c_type, name = rng.choice(outputs)
        return f"{before} {c_type} copy = *{name}; {name} = &copy;{body}"
    code = re.sub(r"/\*.*?\*/", "", body, flags=re.DOTALL)
    inputs = [
        name
        for c_type, name in scalars
        if c_type == "integer"
        and 0 < len(re.findall(rf"\*{name}\b", code)) == len(re.findall(rf"\b{name}\b", code))
    ]
    if not inputs:
        return None
    name = rng.choice(inputs)
    return re.sub(rf"\*\s*{name}\b", name, before) + re.sub(rf"\*{name}\b", name, code)


def mutate_common_layout(text: str, rng: random.Random) -> str | None:
    """Inserts an element into a COMMON block, before a variable that the routine uses."""
    sites = [
        (block.start(1) + member.start(1), member[1])
        for block in re.finditer(r"^struct \{(.*?)\} (\w+_);", text, re.MULTILINE | re.DOTALL)
        for member in re.finditer(r"(\w+)(?:\[\d+\])?[,;]", block[1])
        if re.search(rf"{block[2]}1\.\s*{member[1]}\b", text)
    ]
    if not sites:
        return None
    offset, _ = rng.choice(sites)
    return text[:offset] + "extra, " + text[offset:]


MUTATIONS: dict[str, Callable[[str, random.Random], str | None]] = {
    "lower bound": mutate_lower_bound,
    "subscript order": mutate_subscript_order,
    "argument passing": mutate_argument_passing,
    "COMMON layout": mutate_common_layout,
}


def list_sources(package: str) -> list[Path]:
    if package != "lsoda":
        [program] = load_corpus_programs([package])
        return [Path(program["source_directory"], source["path"]) for source in program["sources"]]
    directories = {
        entry["name"]: Path(entry["source_directory"])
        for entry in load_corpus_programs(["scipy-integrate", "lapack"])
    }
    integrate = directories["scipy-integrate"] / "scipy/scipy/integrate"
    solver = [path for path in sorted(integrate.glob("odepack/*.f")) if "vode" not in path.name]
    lapack_routines = [
        "dgetf2",
        "dgetrs",
        "dlaswp",
        "dtrsm",
        "dswap",
        "dger",
        "dscal",
        "idamax",
        "lsame",
        "xerbla",
        "dlamch",
    ]
    lapack_sources = [
        min(directories["lapack"].glob(f"lapack/**/{name}.f")) for name in lapack_routines
    ]
    return [
        *solver,
        *lapack_sources,
        integrate / "mach/d1mach.f",
        ROOT / "benchmarks/port_lsoda.f90",
    ]


def copy_sources(package: str, directory: Path) -> list[str]:
    """Copies the sources with one routine per fixed-form file, so that a port can replace one."""
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True)
    names = []
    for path in list_sources(package):
        text = path.read_text(errors="replace")
        units = re.findall(r"(?ims).*?^ {6,}end *$\n?", text) if path.suffix == ".f" else [text]
        for index, unit in enumerate(units):
            names.append(f"{path.stem}{f'-{index}' if len(units) > 1 else ''}{path.suffix}")
            (directory / names[-1]).write_text(unit)
    return names


def run_abc_port(directory: Path, *arguments: str) -> dict[str, Any]:
    result = subprocess.run(
        [ABC, "port", *arguments, "--json"],
        cwd=directory,
        capture_output=True,
        text=True,
        check=False,
    )
    if not result.stdout:
        raise RuntimeError(result.stderr)
    report: dict[str, Any] = json.loads(result.stdout)
    return report


def run_without_abc(directory: Path, names: list[str], port: list[str]) -> bytes | None:
    """Builds and runs the program without abc. Returns its output, or `None` if it fails."""
    objects = [f"{Path(name).stem}.o" for name in names]
    if not (directory / objects[0]).exists():
        subprocess.run(["flang-22", "-O2", "-w", "-c", *names], cwd=directory, check=True)
    if port:
        command = ["clang-22", "-O2", "-w", "-fcommon", "-fno-strict-aliasing", "-Iport", "-c"]
        subprocess.run([*command, *port, "-o", "mutant.o"], cwd=directory, check=True)
    link = ["flang-22", "-fuse-ld=lld", "-Wl,--allow-multiple-definition", "-o", "program"]
    subprocess.run([*link, *(["mutant.o"] if port else []), *objects], cwd=directory, check=True)
    result = subprocess.run(
        ["timeout", "20", "./program"], cwd=directory, capture_output=True, check=False
    )
    return result.stdout if result.returncode == 0 else None


def measure_package(package: str, seed: int, totals: Counter[str]) -> None:
    directory = ROOT / "target/port-benchmark" / package
    names, ignore_flags = copy_sources(package, directory), IGNORE_FLAGS.get(package, [])
    run_abc_port(directory, "c", "--fortran", *names)
    ports = sorted(f"port/{path.name}" for path in directory.glob("port/*.c"))
    report = run_abc_port(
        directory, "check", "--fortran", *names, "--port", *ports, "--save=calls", *ignore_flags
    )
    verdicts = {row["name"]: row["verdict"] for row in report["routines"] if row["calls"]}
    print(f"{package}: {dict(Counter(verdicts.values()))}, whole program {report['program']}")
    totals.update(f"correct ports: {verdict}" for verdict in verdicts.values())
    for port in ports:
        text = (directory / port).read_text()
        definition = re.search(r"(\w+?)_(?:f2c)?\([^{;]*\)\n\{", text)
        if not definition or verdicts.get(definition[1]) != "equal":
            continue
        for mutation, mutate in MUTATIONS.items():
            mutant = mutate(text, random.Random(f"{seed} {definition[1]}"))
            if mutant is None:
                continue
            (directory / "mutant.c").write_text(mutant)
            check = [
                "check",
                "--port",
                "mutant.c",
                "--cflags=-Iport",
                "--timeout=5s",
                *ignore_flags,
            ]
            outcome = "detected with --routine"
            report = run_abc_port(directory, *check, "--load=calls", "--routine", definition[1])
            if report["verdict"] != "differs":
                mutant_output = run_without_abc(directory, names, ["mutant.c"])
                if mutant_output == run_without_abc(directory, names, []):
                    outcome = "output unchanged"
                elif run_abc_port(directory, *check, "--fortran", *names)["verdict"] == "differs":
                    outcome = "detected without --routine"
                else:
                    outcome = "MISSED"
                print(f"  {definition[1]}, {mutation}: {outcome}", flush=True)
            totals[f"{mutation}: {outcome}"] += 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("packages", nargs="*", default=PACKAGES, help=", ".join(PACKAGES))
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    totals: Counter[str] = Counter()
    for package in options.packages:
        measure_package(package, options.seed, totals)
    for name, count in sorted(totals.items()):
        print(f"{count:4} {name}")


if __name__ == "__main__":
    main()
