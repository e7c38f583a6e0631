"""Keras models with seeded weights, frozen with batch size 1."""

from pathlib import Path
from typing import Any

import keras
import numpy
from freezing import freeze_function, generate_noise, randomize_model, save_graph

WORK_DIRECTORY = Path(__file__).resolve().parents[2] / "target/graphs"
APPLICATIONS = [
    "MobileNetV2",
    "ResNet50",
    "ResNet50V2",
    "MobileNet",
    "MobileNetV3Small",
    "EfficientNetB0",
    "EfficientNetV2B0",
    "DenseNet121",
    "InceptionV3",
    "Xception",
    "NASNetMobile",
    "ConvNeXtTiny",
    "VGG16",
]


def build_dense_model() -> Any:
    widths = [1024, 1024, 512]
    hidden = [keras.layers.Dense(width, "relu") for width in widths]
    return keras.Sequential([keras.Input((784,)), *hidden, keras.layers.Dense(10, "softmax")])


def build_encoder_model(tokens: int = 128, width: int = 256, heads: int = 4, depth: int = 4) -> Any:
    layers, token_ids = keras.layers, keras.Input((tokens,), dtype="int32")
    x = layers.Embedding(1000, width)(token_ids) + 0.05 * generate_noise(1, tokens, width)
    for _ in range(depth):
        x = layers.LayerNormalization()(x + layers.MultiHeadAttention(heads, width // heads)(x, x))
        hidden = layers.Dense(4 * width, "gelu")(x)
        x = layers.LayerNormalization()(x + layers.Dense(width)(hidden))
    return keras.Model(token_ids, x)


def get_frozen_model(name: str) -> Path:
    """Returns the directory of the frozen model `name`, and creates the model on the first call."""
    directory = WORK_DIRECTORY / name
    if not (directory / "out.npz").exists():
        keras.utils.set_random_seed(0)
        build_model = {"dense": build_dense_model, "encoder": build_encoder_model}.get(name)
        model = build_model() if build_model else getattr(keras.applications, name)(weights=None)
        shape = [224 if length is None else length for length in model.input_shape[1:]]
        examples = generate_noise(2, *shape)
        if name == "encoder":
            examples = numpy.random.default_rng(0).integers(0, 1000, (2, *shape), numpy.int32)
        inputs = {"x": examples[:1]}
        randomize_model(model, examples)
        graph_def, outputs = freeze_function(lambda x: model(x, training=False), inputs)
        save_graph(directory, graph_def, inputs, outputs)
        keras.backend.clear_session()
    return directory
