"""Downloads the Debian source packages that `packages.toml` pins."""

import shutil
import subprocess
import tomllib
from pathlib import Path
from typing import Any

from project import ROOT

PACKAGES: dict[str, dict[str, Any]] = tomllib.loads((ROOT / "benchmarks/packages.toml").read_text())


def unpack_sources(name: str, directory: Path) -> None:
    """Replaces `directory` with the sources of the package `name`."""
    fetch_arguments = [PACKAGES[name][key] for key in ["debian", "file", "sha256"]]
    tarball = subprocess.check_output(
        [ROOT / "target/release/examples/fetch", *fetch_arguments], text=True
    )
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True)
    options = ["--strip-components=1", "--no-same-owner"]
    subprocess.run(["tar", "-xf", tarball.strip(), *options], cwd=directory, check=True)
