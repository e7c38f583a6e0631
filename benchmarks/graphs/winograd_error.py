"""Measures the rounding error of `abc graph`'s Winograd convolution against a float64 sum."""

import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy
import tensorflow as tf

ABC = Path(__file__).resolve().parents[2] / "target/release/abc"
CHANNEL_COUNT = 64


def convolve_with_abc(image: Any, weights: Any) -> Any:
    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, image.shape, "x")
        tf.nn.conv2d(x, weights, 1, "VALID", name="y")
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
        numpy.save(Path(directory, "x.npy"), image)
        arguments = ["graph", "run", "graph.pb", "--input=x=x.npy", "--output=y=y.npy"]
        subprocess.run([str(ABC), *arguments], cwd=directory, check=True)
        return numpy.load(Path(directory, "y.npy"))


def main() -> None:
    rng = numpy.random.default_rng(0)
    noise = rng.standard_normal((1, 34, 34, CHANNEL_COUNT), numpy.float32)
    is_outlier = rng.random(noise.shape) < 1e-3
    outliers = numpy.where(is_outlier, noise * 1e4, noise)
    weights = rng.standard_normal((3, 3, CHANNEL_COUNT, CHANNEL_COUNT), numpy.float32)
    for name, image in [("normal noise", noise), ("outliers of 1e4", outliers)]:
        exact = tf.nn.conv2d(image.astype("float64"), weights.astype("float64"), 1, "VALID").numpy()
        window_maxima = tf.nn.max_pool2d(abs(image), 3, 1, "VALID").numpy()
        scale = window_maxima @ abs(weights).sum((0, 1))
        error = abs(convolve_with_abc(image, weights) - exact)
        print(f"{name}: {(error / scale).max() * 2**24:.2g} x 2^-24 x S, at most {error.max():.2g}")


if __name__ == "__main__":
    main()
