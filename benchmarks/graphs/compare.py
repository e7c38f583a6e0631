"""Checks abc's libraries against TensorFlow, or times them against it, ONNX Runtime and IREE.

Models, plans and the other runtimes' files are cached in target/graphs, so a rerun resumes.
"""

import argparse
import ctypes
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import iree.runtime
import numpy
import onnxruntime
import tensorflow as tf
from freezing import create_session, generate_noise
from models import APPLICATIONS, WORK_DIRECTORY, get_frozen_model
from tensorflow.core.protobuf import config_pb2

ABC = WORK_DIRECTORY.parent / "release/abc"
TOOL_DIRECTORY = Path(sys.executable).parent
TIMED_MODELS = ["MobileNetV2", "ResNet50", "dense", "encoder"]
ROUND_COUNT = 9
ROUND_SECONDS = 0.15
Runner = Callable[[], Any]


def run_command(*arguments: object, directory: Path) -> None:
    subprocess.run(list(map(str, arguments)), cwd=directory, check=True, stdout=subprocess.DEVNULL)


def measure_abc(directory: Path, *arguments: str) -> tuple[float, int]:
    """Runs `abc graph`. Returns its wall time in seconds and its peak resident set in bytes."""
    timer = ["/usr/bin/time", "--format=%e %M", "--output=usage.txt"]
    run_command(*timer, ABC, "graph", *arguments, directory=directory)
    seconds, kibibytes = (directory / "usage.txt").read_text().split()
    return float(seconds), 1024 * int(kibibytes)


def replace_erfc(graph_def: Any) -> Any:
    """Rewrites GELU's erfc(-x · √½), which ONNX lacks, as erf(x / √2) + 1, which it fuses."""
    nodes = {node.name: node for node in graph_def.node}
    type_attribute = {"T": tf.compat.v1.AttrValue(type=tf.float32.as_datatype_enum)}
    for node in [node for node in graph_def.node if node.op == "Erfc"]:
        x, name = nodes[nodes[node.input[0]].input[0]].input[0], node.name
        for label, number in [("one", 1.0), ("root", 2**0.5)]:
            value = tf.compat.v1.AttrValue(tensor=tf.make_tensor_proto(number))
            graph_def.node.add(
                name=f"{name}/{label}",
                op="Const",
                attr={"dtype": type_attribute["T"], "value": value},
            )
        graph_def.node.add(
            name=f"{name}/div", op="RealDiv", input=[x, f"{name}/root"], attr=type_attribute
        )
        graph_def.node.add(name=f"{name}/erf", op="Erf", input=[f"{name}/div"], attr=type_attribute)
        node.op, node.input[:] = "AddV2", [f"{name}/erf", f"{name}/one"]
    return graph_def


class Model:
    def __init__(self, name: str) -> None:
        self.directory = get_frozen_model(name)
        self.x = numpy.load(self.directory / "in.npz")["x"]
        self.expected = numpy.load(self.directory / "out.npz")["Identity"]

    def compute_error(self, run: Runner) -> float:
        """The largest absolute error, as a fraction of the expected output's range."""
        error = abs(numpy.asarray(run()) - self.expected).max()
        return float(error / numpy.ptp(self.expected))

    def build(self, name: str, *options: str) -> tuple[float, int]:
        return measure_abc(self.directory, "build", "graph.pb", f"--out=lib{name}.so", *options)

    def load_library(self, name: str, threads: int) -> Runner:
        library = ctypes.CDLL(str(self.directory / f"lib{name}.so"))
        open_instance, run = library[f"{name}_open"], library[f"{name}_run"]
        open_instance.restype = ctypes.c_void_p
        y = numpy.empty_like(self.expected)
        addresses = [open_instance(threads), self.x.ctypes.data, y.ctypes.data]
        arguments = [ctypes.c_void_p(address) for address in addresses]
        return lambda: (run(*arguments), y)[1]

    def create_default_runner(self, threads: int) -> Runner:
        self.build(f"default{threads}")
        return self.load_library(f"default{threads}", threads)

    def create_tuned_runner(self, threads: int, budget: str) -> Runner:
        plan = f"{threads}.plan.toml"
        if not (self.directory / plan).exists():
            options = [f"--jobs={threads}", f"--budget={budget}", f"--out={plan}"]
            run_command(ABC, "graph", "tune", "graph.pb", *options, directory=self.directory)
        self.build(f"tuned{threads}", f"--plan={plan}")
        return self.load_library(f"tuned{threads}", threads)

    def read_graph_def(self) -> Any:
        return tf.compat.v1.GraphDef.FromString((self.directory / "graph.pb").read_bytes())

    def create_tensorflow_runner(self, threads: int) -> Runner:
        """Uses a session's callable, which has less overhead per call than a tf.function."""
        options = config_pb2.CallableOptions(feed=["x:0"], fetch=["Identity:0"])
        session = create_session(self.read_graph_def(), threads)
        run = session._make_callable_from_options(options)
        return lambda: run(self.x)[0]

    def convert_to_onnx(self) -> Path:
        if not (self.directory / "model.onnx").exists():
            graph_def = replace_erfc(self.read_graph_def())
            (self.directory / "erf.pb").write_bytes(graph_def.SerializeToString())
            files = ["--graphdef=erf.pb", "--output=model.onnx"]
            options = ["--inputs=x:0", "--outputs=Identity:0", "--opset=18"]
            converter = [sys.executable, "-m", "tf2onnx.convert"]
            run_command(*converter, *files, *options, directory=self.directory)
        return self.directory / "model.onnx"

    def create_onnx_runner(self, threads: int) -> Runner:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        session = onnxruntime.InferenceSession(self.convert_to_onnx(), options)
        return lambda: session.run(None, {"x:0": self.x})[0]

    def create_iree_runner(self, threads: int) -> Runner:
        if not (self.directory / "model.vmfb").exists():
            importer = TOOL_DIRECTORY / "iree-import-onnx"
            run_command(
                importer, self.convert_to_onnx(), "-o", "model.mlir", directory=self.directory
            )
            target = (
                "--iree-hal-target-device=local --iree-hal-local-target-device-backends=llvm-cpu"
            )
            options = [*target.split(), "--iree-llvmcpu-target-cpu=host", "--iree-opt-level=O3"]
            run_command(
                TOOL_DIRECTORY / "iree-compile",
                "model.mlir",
                *options,
                "-o",
                "model.vmfb",
                directory=self.directory,
            )
        driver = "local-sync" if threads == 1 else "local-task"
        module = iree.runtime.load_vm_flatbuffer_file(
            str(self.directory / "model.vmfb"), driver=driver
        )
        run = module[next(name for name in module.vm_module.function_names if "$" not in name)]
        return lambda: run(self.x)


def measure_median_time(run: Runner) -> float:
    """Pauses until the previous runtime's threads sleep, warms up, and then times `run`."""
    time.sleep(0.05)
    run()
    times: list[float] = []
    while sum(times) < ROUND_SECONDS:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def report_accuracy(names: list[str]) -> None:
    print_row("model", "error, of the output's range", "build, s", "memory, MiB")
    print_row(*["---"] * 4)
    for name in names or [*APPLICATIONS, "dense", "encoder"]:
        model = Model(name)
        seconds, memory = model.build("model")
        error = model.compute_error(model.load_library("model", 0))
        print_row(name, f"{error:.0e}", f"{seconds:.1f}", memory >> 20)


def report_import_time() -> None:
    """Measures import and build time on a chain of residual layers, with five nodes per layer."""
    print_row("nodes", "binary, s", "MiB", "text, s", "MiB", "build, s", "MiB")
    print_row(*["---"] * 7)
    for count in [1000, 10_000, 100_000]:
        with tf.Graph().as_default() as graph:
            x = tf.compat.v1.placeholder(tf.float32, [1, 8], "x")
            for layer in range(count // 5):
                x = (x + tf.nn.relu(x @ generate_noise(8, 8, seed=layer))) * x
        graph_def = graph.as_graph_def()
        (WORK_DIRECTORY / "chain.pb").write_bytes(graph_def.SerializeToString())
        (WORK_DIRECTORY / "chain.pbtxt").write_text(str(graph_def))
        commands = ["convert chain.pb", "convert chain.pbtxt", "build chain.pb"]
        usages = [measure_abc(WORK_DIRECTORY, *command.split()) for command in commands]
        print_row(count, *[cell for seconds, memory in usages for cell in [seconds, memory >> 20]])


def report_speed(names: list[str], threads: int, budget: str) -> None:
    runtimes = ["TensorFlow", "ONNX Runtime", "IREE"]
    print_row(
        "model",
        "abc, ms",
        "tuned, ms",
        *runtimes,
        "TensorFlow / abc",
        "ONNX Runtime / tuned",
        "IREE / tuned",
    )
    print_row(*["---"] * 9)
    rows, notes = [], []
    for name in names or TIMED_MODELS:
        model = Model(name)
        runners = [
            model.create_default_runner(threads),
            model.create_tuned_runner(threads, budget),
            model.create_tensorflow_runner(threads),
            model.create_onnx_runner(threads),
            model.create_iree_runner(threads),
        ]
        labels = ["abc", "tuned", *runtimes]
        errors = dict(zip(labels, map(model.compute_error, runners), strict=True))
        notes += [
            f"{label} has a relative error of {error:.0e} on {name}."
            for label, error in errors.items()
            if not error < 1e-4
        ]
        rounds = [[measure_median_time(run) for run in runners] for _ in range(ROUND_COUNT)]
        rows.append(
            [
                statistics.median(times[a] / times[b] for times in rounds)
                for a, b in [(2, 0), (3, 1), (4, 1)]
            ]
        )
        medians = [f"{1e3 * statistics.median(times):.3g}" for times in zip(*rounds, strict=True)]
        print_row(name, *medians, *map("{:.2f}".format, rows[-1]))
    means = [statistics.geometric_mean(column) for column in zip(*rows, strict=True)]
    print_row("geometric mean", *[""] * 5, *map("{:.2f}".format, means))
    print("", *notes, sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["accuracy", "speed", "importing"])
    parser.add_argument("names", nargs="*")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--budget", default="60s", help="the tuning budget for each model")
    arguments = parser.parse_args()
    WORK_DIRECTORY.mkdir(parents=True, exist_ok=True)
    if arguments.job == "accuracy":
        report_accuracy(arguments.names)
    elif arguments.job == "importing":
        report_import_time()
    else:
        report_speed(arguments.names, arguments.threads, arguments.budget)


if __name__ == "__main__":
    main()
