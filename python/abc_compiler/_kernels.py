import json
import os
import tempfile
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypedDict, cast

import numpy
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _native

Value = bool | int | float | str
Expression = int | str


@dataclass(frozen=True)
class Local:
    """An OpenCL `__local` argument. `count` may be an expression of the parameters."""

    dtype: DTypeLike
    count: Expression


class Trial(TypedDict):
    parameters: dict[str, Value]
    seconds: float
    time: float | None
    failure: str | None
    message: str | None


class Ratio(TypedDict):
    estimate: float
    low: float
    high: float


class TunedKernel(TypedDict):
    """The result, with the keys of `abc kernel tune --json`. Times are in seconds."""

    version: int
    kernel: str
    device: dict[str, Any]
    parameters: dict[str, Value]
    threads: list[int]
    block: list[int] | None
    time: float
    baseline: dict[str, Value]
    baseline_time: float | None
    speed_up: Ratio | None
    configurations: int | None
    seconds: float
    recalled: int
    trials: list[Trial]


def tune_kernel(
    source: str | os.PathLike[str],
    kernel: str,
    arguments: Mapping[str, NDArray[Any] | numpy.generic | Local],
    *,
    expected: Mapping[str, ArrayLike],
    parameters: Mapping[str, Sequence[Value]],
    scratch: Collection[str] = (),
    threads: Sequence[Expression] = (),
    grid: Sequence[Expression] = (),
    block: Sequence[Expression] = (),
    shared: Expression | None = None,
    constraints: Sequence[str] = (),
    constants: Mapping[str, Value] = {},
    options: Sequence[str] = (),
    absolute: float | None = None,
    relative: float | None = None,
    language: Literal["opencl", "cuda"] = "opencl",
    device: str | None = None,
    budget: float = 60,
    timeout: float = 10,
    strategy: Literal["guided", "random", "genetic", "annealing"] = "guided",
    seed: int = 0,
    jobs: int | None = None,
) -> TunedKernel:
    """Searches for the fastest parameter values with which a kernel produces `expected`.

    `source` is a path, or a string with the code in `language`. `arguments` are in the kernel's
    order, and are not modified; a scalar needs a NumPy type. A candidate may write only to the
    arrays named in `expected` or `scratch`. The other keywords are the keys of a spec and the flags
    of `abc kernel tune`, with times in seconds.
    """
    if unknown_names := expected.keys() - arguments.keys():
        raise TypeError(f"`expected` has keys that `arguments` lacks: {sorted(unknown_names)}")
    if unknown_names := set(scratch) - arguments.keys():
        raise TypeError(f"`scratch` has names that `arguments` lacks: {sorted(unknown_names)}")
    with tempfile.TemporaryDirectory() as directory:
        if isinstance(source, str):
            code, source = (
                source,
                Path(directory, "kernel.cu" if language == "cuda" else "kernel.cl"),
            )
            source.write_text(code, "utf-8")
        spec = {
            "version": 1,
            "source": "",
            "kernel": kernel,
            "options": options,
            "constraints": constraints,
            "constants": dict(constants),
            "parameters": {name: list(values) for name, values in parameters.items()},
            "launch": {"threads": threads, "grid": grid, "block": block, "shared": shared},
            "arguments": [
                build_argument_spec(
                    name, value, expected.get(name), Path(directory, f"argument-{index}")
                )
                | {"scratch": name in scratch}
                for index, (name, value) in enumerate(arguments.items())
            ],
            "tolerance": {
                name: bound
                for name, bound in [("absolute", absolute), ("relative", relative)]
                if bound is not None
            },
        }
        tuner_config = {
            "device": device,
            "budget": budget,
            "timeout": timeout,
            "strategy": strategy,
            "seed": seed,
            "jobs": jobs,
        }
        spec_json = json.dumps(spec, default=lambda value: numpy.asarray(value).tolist())
        summary = _native.tune_kernel(spec_json, os.path.abspath(source), directory, tuner_config)
        return cast(TunedKernel, json.loads(summary))


def build_argument_spec(
    name: str, value: object, expected: ArrayLike | None, stem: Path
) -> dict[str, object]:
    """Builds one entry of a spec's `arguments`, and saves its arrays as .npy files."""
    if isinstance(value, Local):
        return {"name": name, "type": numpy.dtype(value.dtype).name, "local": value.count}
    if isinstance(value, numpy.generic):
        # A spec's integers are signed, so a uint64 is passed as an expression.
        is_unsigned = isinstance(value, numpy.uint64)
        scalar = str(value) if is_unsigned else value.item()
        return {"name": name, "type": value.dtype.name, "value": scalar}
    if not isinstance(value, numpy.ndarray):
        raise TypeError(f"argument {name} needs a NumPy type, as in numpy.int32({value!r})")
    argument_spec: dict[str, object] = {"name": name}
    for key, array in ("file", value), ("expected", expected):
        if array is not None:
            argument_spec[key] = f"{stem.name}-{key}.npy"
            numpy.save(f"{stem}-{key}.npy", numpy.asarray(array, value.dtype))
    return argument_spec
