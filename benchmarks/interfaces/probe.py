"""Times one Python API call on the inputs in the working directory, and prints the seconds.

Usage: probe.py OPERATION VARIANT
"""

import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy

import abc_compiler
from inputs import KERNEL, PARAMETERS

Call = Callable[[], object]


def measure_seconds(call: Call) -> float:
    """Returns the median time of as many calls as fit in half a second."""
    times: list[float] = []
    while sum(times) < 0.5:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def prepare_convolution(variant: str) -> Call:
    import cv2

    weights = numpy.loadtxt("filter.txt", numpy.float32)

    def filter_with_opencv(image: object) -> object:
        return cv2.filter2D(image, -1, weights, borderType=cv2.BORDER_CONSTANT)

    if variant in ("png", "pgm"):
        return lambda: cv2.imwrite(
            f"peer.{variant}", filter_with_opencv(cv2.imread(f"in.{variant}", -1))
        )
    image = cv2.imread("in.pgm", -1)
    if variant == "peer":
        return lambda: filter_with_opencv(image)
    return lambda: abc_compiler.convolve(image, weights, dtype=numpy.uint8)


def prepare_graph_conversion(variant: str) -> Call:
    graph_bytes = Path("graph.pb").read_bytes()
    if variant == "abc":
        return lambda: abc_compiler.convert_graph_def(graph_bytes)
    import tensorflow as tf

    graph_def = tf.compat.v1.GraphDef.FromString(graph_bytes)
    return lambda: tf.mlir.experimental.convert_graph_def(graph_def, "")


def prepare_kernel_tuning(variant: str) -> Call:
    values, expected = numpy.load("in.npy"), numpy.load("out.npy")
    out, count = numpy.zeros_like(expected), numpy.int32(len(values))
    if variant == "abc":
        return lambda: abc_compiler.tune_kernel(
            KERNEL,
            "scale",
            {"out": out, "in": values, "count": count},
            expected={"out": expected},
            parameters=PARAMETERS,
            threads=[f"{count} / ITEMS"],
            block=["BLOCK"],
        )
    import kernel_tuner

    return lambda: kernel_tuner.tune_kernel(
        "scale",
        KERNEL,
        len(values),
        [out, values, count],
        PARAMETERS,
        grid_div_x=["BLOCK", "ITEMS"],
        block_size_names=["BLOCK"],
        answer=[expected, None, None],
        quiet=True,
    )


def prepare_environment_creation(objective: str) -> Call:
    return lambda: abc_compiler.CompilerEnv("many.c", "size").close()


def prepare_environment_step(objective: str) -> Call:
    """Each call takes an unmasked action, so that it compiles."""
    is_size = objective == "size"
    env = abc_compiler.CompilerEnv(
        "many.c" if is_size else "corpus/own", "size" if is_size else "time"
    )
    env.reset(seed=0)
    rng = numpy.random.default_rng(0)

    def take_step() -> None:
        if env.step(rng.choice(numpy.flatnonzero(env.action_masks()[1:])) + 1)[3]:
            env.reset()

    return take_step


if __name__ == "__main__":
    operations = {
        "convolution": prepare_convolution,
        "conversion": prepare_graph_conversion,
        "tuning": prepare_kernel_tuning,
        "opening": prepare_environment_creation,
        "stepping": prepare_environment_step,
    }
    print(measure_seconds(operations[sys.argv[1]](sys.argv[2])))
