"""Compares every op of `abc graph` with TensorFlow: extreme values, empty shapes and attributes.

Each case runs through constant folding, the linalg pipeline and the fused kernels. Where
TensorFlow raises an error, abc must too. The reference is TensorFlow's own CPU kernels, so set
TF_ENABLE_ONEDNN_OPTS=0. The exit status is 1 if any case differs.
"""

import argparse
import hashlib
import io
import re
import subprocess
import sys
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy
import tensorflow as tf
from cases import CASE_GROUPS, Case

REPOSITORY = Path(__file__).resolve().parents[2]
FIXTURE_DIRECTORY = REPOSITORY / "crates/abc/tests/inputs/graph_conformance"
RELATIVE_TOLERANCES = {"float32": 1e-5, "float64": 1e-12}
EXACT_OPS = re.compile(
    "Abs|Add|AddV2|Cast|Ceil|ClipByValue|Div|Floor|FloorDiv|FloorMod|Max|Maximum|MaxPool|Min|"
    "Minimum|Mod|Mul|Neg|RealDiv|Relu|Relu6|Rint|Round|Sub|TruncateDiv|TruncateMod"
)
BATCH_SIZE = 30
PATH_OPTIONS = {"folded": [], "linalg": ["--pipeline=cse"], "kernels": []}


@dataclass
class Reference:
    """A case's graph and TensorFlow's outputs for it, which are None if it raised an error."""

    name: str
    case: Case
    nodes: list[Any]
    inputs: dict[str, Any]
    outputs: dict[str, Any] | None

    def describe(self) -> str:
        def summarize(value: Any) -> Any:
            if isinstance(value, list):
                return [summarize(item) for item in value]
            is_large = isinstance(value, numpy.ndarray) and not 0 < value.size < 3
            return f"{value.dtype}{list(value.shape)}" if is_large else value

        arguments = (f"{key}={summarize(value)}" for key, value in self.case.arguments.items())
        return f"{self.name}({', '.join(arguments)})"


def create_session(graph: Any) -> Any:
    """Runs each op's own kernel, without Grappler's rewrites."""
    config = tf.compat.v1.ConfigProto(intra_op_parallelism_threads=1)
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = -1
    return tf.compat.v1.Session(graph=graph, config=config)


def run_tensorflow(name: str, case: Case) -> Reference | None:
    """None if TensorFlow does not define the op for these types."""
    inputs: dict[str, Any] = {}

    def create_input(value: Any) -> Any:
        if isinstance(value, list):
            return [create_input(item) for item in value]
        if not isinstance(value, numpy.ndarray):
            return value
        digest = hashlib.sha256(f"{value.dtype}{value.shape}".encode() + value.tobytes())
        node = f"x{digest.hexdigest()[:6]}"
        if node not in inputs:
            inputs[node] = value
            # Without a static shape, TensorFlow reports a bad shape from the op's kernel.
            tf.compat.v1.placeholder_with_default(tf.constant(value, name=f"{node}_"), None, node)
        return graph.get_tensor_by_name(f"{node}:0")

    with tf.Graph().as_default() as graph:
        arguments = {key: create_input(value) for key, value in case.arguments.items()}
        try:
            results = tf.nest.flatten(getattr(tf.raw_ops, case.op)(**arguments, name=name))
        except (TypeError, ValueError):
            return None
    tensors = {result.name.removesuffix(":0"): result for result in results[: case.output_count]}
    try:
        with create_session(graph) as session:
            outputs = session.run(tensors, {f"{node}:0": value for node, value in inputs.items()})
    except tf.errors.OpError as error:
        if "No OpKernel was registered" in error.message:
            return None
        outputs = None
    return Reference(name, case, list(graph.as_graph_def().node), inputs, outputs)


def serialize_graph(references: list[Reference]) -> bytes:
    nodes = {node.name: node for reference in references for node in reference.nodes}
    graph = tf.compat.v1.GraphDef(
        node=nodes.values(), versions={"producer": tf.version.GRAPH_DEF_VERSION}
    )
    return bytes(graph.SerializeToString(deterministic=True))


def get_relative_tolerance(case: Case, expected: Any) -> float:
    return (
        0.0 if EXACT_OPS.fullmatch(case.op) else RELATIVE_TOLERANCES.get(expected.dtype.name, 0.0)
    )


def find_mismatch(case: Case, actual: Any, expected: Any) -> str | None:
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"{actual.dtype}{actual.shape}, expected {expected.dtype}{expected.shape}"
    matches = actual == expected
    if expected.dtype.kind == "f":
        # A result near the smallest normal number may underflow in one implementation only.
        absolute = case.absolute_tolerance + 4 * numpy.finfo(expected.dtype).tiny
        relative = get_relative_tolerance(case, expected)
        matches = numpy.isclose(actual, expected, relative, absolute, equal_nan=True)
        if case.checks_zero_sign:
            is_zero = (actual == 0) & (expected == 0)
            matches &= ~is_zero | (numpy.signbit(actual) == numpy.signbit(expected))
    indices = numpy.flatnonzero(~matches)
    operands = [
        value for value in case.arguments.values() if getattr(value, "shape", None) == actual.shape
    ]
    examples = [
        f"[{index}] {' '.join(str(operand.flat[index]) for operand in operands)}"
        f" -> {actual.flat[index]!s}, expected {expected.flat[index]!s}"
        for index in indices[:4]
    ]
    return f"{len(indices)} elements: {'; '.join(examples)}" if len(indices) else None


def compare_path(abc: Path, path: str, references: list[Reference]) -> dict[str, str]:
    """Runs the cases as one graph, and returns the differences by case name."""
    differences: dict[str, str] = {}
    remaining = {reference.name: reference for reference in references}
    with tempfile.TemporaryDirectory() as directory:
        while remaining:
            Path(directory, "graph.pb").write_bytes(serialize_graph(list(remaining.values())))
            command = [str(abc), "graph", "run", "graph.pb", "-j1", *PATH_OPTIONS[path]]
            inputs = {
                node: value
                for reference in remaining.values()
                for node, value in reference.inputs.items()
            }
            for node, value in inputs.items() if path != "folded" else []:
                numpy.save(Path(directory, node), value)
                command.append(f"--input={node}={node}.npy")
            nodes = [
                node
                for reference in remaining.values()
                for node in reference.outputs or [reference.name]
            ]
            command += [f"--output={node}={node}.npy" for node in nodes]
            result = subprocess.run(
                command, cwd=directory, capture_output=True, text=True, check=False
            )
            if result.returncode == 0:
                break
            names = [token for token in re.findall(r"\w+", result.stderr) if token in remaining]
            if not names:
                sys.exit(f"abc failed without naming a node:\n{result.stderr[:2000]}")
            if remaining.pop(names[0]).outputs is not None:
                differences[names[0]] = f"rejected: {result.stderr.strip()[:300]}"
        for name, reference in remaining.items():
            if reference.outputs is None:
                differences[name] = "TensorFlow raises an error, and abc does not"
            for node, expected in (reference.outputs or {}).items():
                actual = numpy.load(Path(directory, f"{node}.npy"))
                if mismatch := find_mismatch(reference.case, actual, numpy.asarray(expected)):
                    differences[name] = f"{node}: {mismatch}"
    return differences


def split_batches(references: list[Reference]) -> list[list[Reference]]:
    """The linalg path compiles a graph as one function, in time superlinear in its size."""
    return [
        references[start : start + BATCH_SIZE] for start in range(0, len(references), BATCH_SIZE)
    ]


def write_archive(path: Path, files: dict[str, bytes]) -> None:
    path.parent.mkdir(exist_ok=True)
    with tarfile.open(path, "w:xz") as archive:
        for name, contents in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(contents)
            archive.addfile(member, io.BytesIO(contents))


def write_fixture(group: str, references: list[Reference]) -> None:
    """Writes graph.pb, in/NODE.npy, out/NODE.npy, errors.txt and tolerances.txt."""
    files, tolerances = {"graph.pb": serialize_graph(references)}, []
    for reference in references:
        case, outputs = reference.case, reference.outputs or {}
        for directory, arrays in [("in", reference.inputs), ("out", outputs)]:
            for node, value in arrays.items():
                numpy.save(buffer := io.BytesIO(), numpy.asarray(value, order="C"))
                files[f"{directory}/{node}.npy"] = buffer.getvalue()
        for node, value in outputs.items():
            relative = get_relative_tolerance(case, value)
            tolerances.append(
                f"{node} {relative} {case.absolute_tolerance} {case.checks_zero_sign}\n"
            )
    files["tolerances.txt"] = "".join(tolerances).encode()
    files["errors.txt"] = "".join(
        f"{reference.name}\n" for reference in references if not reference.outputs
    ).encode()
    write_archive(FIXTURE_DIRECTORY / f"{group}.tar.xz", files)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--abc", type=Path, default=REPOSITORY / "target/release/abc")
    parser.add_argument("--groups", nargs="+", choices=CASE_GROUPS, default=list(CASE_GROUPS))
    parser.add_argument("--paths", nargs="*", choices=PATH_OPTIONS, default=list(PATH_OPTIONS))
    parser.add_argument("--ops", default="", help="only ops that match this regular expression")
    parser.add_argument("--write-fixtures", action="store_true", help="write the test fixtures")
    options = parser.parse_args()
    numpy.seterr(all="ignore")
    difference_count = 0
    for group in options.groups:
        cases = [(f"{case.op}_{index}", case) for index, case in enumerate(CASE_GROUPS[group]())]
        selected = (run_tensorflow(*pair) for pair in cases if re.search(options.ops, pair[1].op))
        references = {reference.name: reference for reference in selected if reference}
        valid = [reference for reference in references.values() if reference.outputs]
        invalid = [reference for reference in references.values() if not reference.outputs]
        print(f"{group}: {len(valid)} results and {len(invalid)} errors", flush=True)
        for path in options.paths:
            for batch in split_batches(valid) + split_batches(invalid):
                for name, difference in compare_path(options.abc.resolve(), path, batch).items():
                    print(f"  {path}: {references[name].describe()}: {difference}", flush=True)
                    difference_count += 1
        if options.write_fixtures:
            write_fixture(group, list(references.values()))
    sys.exit(f"{difference_count} differences" if difference_count else 0)


if __name__ == "__main__":
    main()
