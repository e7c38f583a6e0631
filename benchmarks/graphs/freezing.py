"""Freezes a function into a GraphDef, and saves it with TensorFlow's outputs."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy
import tensorflow as tf
from tensorflow.python.framework import convert_to_constants

Arrays = dict[str, Any]


def generate_noise(*shape: int, seed: int = 0) -> Any:
    return numpy.random.default_rng(seed).standard_normal(shape, numpy.float32)


def randomize_model(model: Any, example: Any) -> Any:
    """Randomizes biases and calibrates batch normalization on `example`.

    With freshly initialized weights, biases are zero and a deep network's output ignores its input.
    """
    rng = numpy.random.default_rng(1)
    for weight in model.trainable_weights:
        if weight.ndim == 1:
            weight.assign(weight.numpy() + rng.uniform(-0.1, 0.1, weight.shape))
    for layer in model._flatten_layers():
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
    model(example, training=True)
    return model


def freeze_function(
    function: Callable[..., Any], inputs: Arrays, lower: bool = True
) -> tuple[Any, Any]:
    """Returns the GraphDef and its output names. `lower` turns If and While into Switch nodes."""
    signature = [tf.TensorSpec(array.shape, array.dtype, name) for name, array in inputs.items()]
    concrete = tf.function(function, autograph=False).get_concrete_function(*signature)
    frozen = convert_to_constants.convert_variables_to_constants_v2(concrete, lower)
    return frozen.graph.as_graph_def(), [output.op.name for output in frozen.outputs]


def create_session(graph_def: Any, threads: int = 0) -> Any:
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(graph_def, name="")
    config = tf.compat.v1.ConfigProto(
        intra_op_parallelism_threads=threads, inter_op_parallelism_threads=min(threads, 1)
    )
    return tf.compat.v1.Session(graph=graph, config=config)


def save_graph(directory: Path, graph_def: Any, inputs: Arrays, outputs: list[str]) -> None:
    """Writes graph.pb, and in.npz and out.npz with one array for each input and output node."""
    with create_session(graph_def) as session:
        feeds = {f"{name}:0": array for name, array in inputs.items()}
        results = session.run({name: f"{name}:0" for name in outputs}, feeds)
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "graph.pb").write_bytes(graph_def.SerializeToString(deterministic=True))
    numpy.savez(directory / "in.npz", **inputs)
    numpy.savez(directory / "out.npz", **results)
