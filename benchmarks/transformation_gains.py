"""Lists the packages in which each of abc's own transformations saves 10% of a hot function's time.

It reads the trials that `abc train --budget` records. A recipe's first trial selected it for
repetition, so only the later ones count. They are compared with the faster of the function's
baseline time and its median time under other recipes, which have other code layouts.
"""

import argparse
import gzip
import json
import statistics
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from project import ROOT

SITE_FEATURE_SUFFIX = "-site-fraction"
MIN_REDUCTION = 0.1
MIN_FRESH_RUN_COUNT = 4
LISTED_PACKAGE_COUNT = 4


@dataclass
class Gain:
    package: str
    function: str
    action: str
    reduction: float


def compute_time_change(record: dict[str, Any], trial: dict[str, Any]) -> float:
    """Return the time that `trial` added, as a fraction of its function's baseline time."""
    indices = [trial["function"], *trial.get("companions", [])]
    times = [record["functions"][index]["time"] / max(1, record["stock_runs"]) for index in indices]
    return float((trial["time"] - sum(times)) / times[0])


def list_gains(record: dict[str, Any]) -> Iterator[Gain]:
    """Yield the confirmed time reduction of each single action that was repeated."""
    trials_by_function: dict[int, list[dict[str, Any]]] = defaultdict(list)
    for trial in record["trials"]:
        if trial["runs"] > 0:
            trials_by_function[trial["function"]].append(trial)
    for index, trials in trials_by_function.items():
        for action in {trial["recipe"][0] for trial in trials if len(trial["recipe"]) == 1}:
            fresh = [trial for trial in trials if trial["recipe"] == [action]][1:]
            run_count = sum(trial["runs"] for trial in fresh)
            if run_count < MIN_FRESH_RUN_COUNT:
                continue
            others = [trial for trial in trials if action not in trial["recipe"]]
            changes = [compute_time_change(record, trial) for trial in others]
            reference = 1 + min(0, statistics.median(changes or [0]))
            total = sum(trial["runs"] * compute_time_change(record, trial) for trial in fresh)
            reduction = 1 - (1 + total / run_count) / reference
            yield Gain(record["package"], record["functions"][index]["name"], action, reduction)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=Path, default=ROOT / "models/trials-znver3.json.gz")
    database = json.loads(gzip.decompress(parser.parse_args().trials.read_bytes()))
    records = [it for it in database["records"] if not it.get("is_generated")]
    gains = [gain for it in records if not it.get("is_for_size") for gain in list_gains(it)]
    gains.sort(key=lambda gain: gain.reduction, reverse=True)
    print("| transformation | matches in | saves 10% in | time saved in the best function |")
    print("|---|---:|---:|---|")
    for column, feature in enumerate(database["columns"]):
        stem = feature.removesuffix(SITE_FEATURE_SUFFIX)
        if stem == feature:
            continue
        matching = {
            record["package"]
            for record in records
            if any(it["time"] and it["features"][column] for it in record["functions"])
        }
        best: dict[str, float] = {}
        for gain in gains:
            if gain.action.split("=")[0] == stem and gain.reduction >= MIN_REDUCTION:
                best.setdefault(gain.package, gain.reduction)
        listed = [f"{name} {value:.0%}" for name, value in best.items()][:LISTED_PACKAGE_COUNT]
        print(f"| `{stem}` | {len(matching)} | {len(best)} | {', '.join(listed)} |")


if __name__ == "__main__":
    main()
