"""Writes the small graphs that the tests use, with TensorFlow's outputs for them."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy
import tensorflow as tf
from freezing import Arrays, freeze_function, generate_noise, randomize_model, save_graph

FIXTURE_DIRECTORY = Path(__file__).resolve().parents[2] / "crates/abc/tests/inputs/graphs"
raw, layers = tf.raw_ops, keras.layers


def generate_integers(*shape: int, low: int = -9, high: int = 9, dtype: str = "int32") -> Any:
    return numpy.random.default_rng(sum(shape)).integers(low, high, shape).astype(dtype)


def write_op_fixture(fixture: str, build_ops: Callable[..., Arrays], **inputs: Any) -> None:
    """Each input has its value as a default, so the same graph also tests constant folding."""
    with tf.Graph().as_default() as graph:
        placeholders = {
            name: tf.compat.v1.placeholder_with_default(value, value.shape, name)
            for name, value in inputs.items()
        }
        with tf.name_scope("op"):
            results = build_ops(**placeholders)
        outputs = [tf.identity(value, name).op.name for name, value in results.items()]
    save_graph(FIXTURE_DIRECTORY / fixture, graph.as_graph_def(), inputs, outputs)


def build_elementwise_ops(x: Any, y: Any, i: Any, j: Any, special: Any, pixels: Any) -> Arrays:
    unary_ops = [
        "Abs",
        "Atan",
        "Ceil",
        "Cos",
        "Elu",
        "Erf",
        "Erfc",
        "Exp",
        "Expm1",
        "Floor",
        "Neg",
        "Reciprocal",
        "Relu",
        "Relu6",
        "Round",
        "Selu",
        "Sigmoid",
        "Sign",
        "Sin",
        "Softplus",
        "Softsign",
        "Square",
        "Tanh",
        "LeakyRelu",
        "OnesLike",
        "ZerosLike",
    ]
    binary_ops = [
        "AddV2",
        "Sub",
        "Mul",
        "Div",
        "FloorDiv",
        "FloorMod",
        "Mod",
        "Maximum",
        "Minimum",
        "SquaredDifference",
        "Less",
        "LessEqual",
        "Greater",
        "GreaterEqual",
        "Equal",
        "NotEqual",
    ]

    def apply_unary(op: str, value: Any) -> Any:
        is_activation = op in ["Elu", "Selu", "Relu", "Relu6", "LeakyRelu", "Softplus", "Softsign"]
        return getattr(raw, op)(**{"features" if is_activation else "x": value})

    return {
        **{op: apply_unary(op, 4 * x) for op in unary_ops},
        **{op: apply_unary(op, abs(x)) for op in ["Log", "Log1p", "Sqrt", "Rsqrt"]},
        **{
            f"{op}_special": apply_unary(op, special)
            for op in ["IsNan", "IsInf", "IsFinite", "Relu", "Sigmoid", "Tanh", "Round"]
        },
        **{op: getattr(raw, op)(x=x, y=y) for op in binary_ops},
        **{f"{op}_int": getattr(raw, op)(x=i, y=j) for op in binary_ops},
        **{f"{op}_int": apply_unary(op, i) for op in ["Abs", "Neg", "Sign", "Relu"]},
        **{f"Cast_{t}": tf.cast(20 * abs(x), t) for t in ["int32", "int64", "uint8", "float64"]},
        "Cast_bool": tf.cast(i, tf.bool),
        "Cast_pixels": tf.cast(pixels, tf.float32) / 255
        + tf.cast(tf.cast(pixels, tf.int8), tf.float32),
        "Erfc_double": tf.math.erfc(tf.cast(x, tf.float64)),
        "Sin_large": tf.sin(1e5 * x),
        "Pow": abs(x) ** y + x**3 + x**2,
        "Pow_int": i ** abs(j),
        "DivNoNan": tf.math.divide_no_nan(x, tf.round(y)),
        "Logic": (x > 0) & ~(y > 0) | (i > 5),
        "Select": raw.Select(condition=y[0, :3] > 0, x=x, y=-2 * x),
        "SelectV2": tf.where(y > 0, x, y),
        "Clip": raw.ClipByValue(t=x, clip_value_min=-0.5, clip_value_max=0.7),
        "AddN": tf.add_n([x, x * x, x]),
    }


def build_array_ops(x: Any, image: Any, i: Any, at: Any) -> Arrays:
    paddings, matrix = [[1, 0], [0, 2], [2, 1]], tf.reshape(x, [-1, 4])
    return {
        "Shape": tf.cast(raw.Shape(input=x)[1] * raw.Size(input=x) + raw.Rank(input=x), tf.float32)
        * x,
        "Reshape": tf.squeeze(tf.expand_dims(tf.transpose(matrix), -1), [2]),
        "Transpose": tf.reshape(tf.transpose(image, [2, 0, 3, 1]), [-1, 9]) + 1,
        "Broadcast": tf.broadcast_to(x[:, :1], [2, 3, 4, 5]),
        "Tile": tf.tile(x, [2, 1, 3]),
        "Fill": tf.fill([2, 3], x[0, 0, 0]),
        "Range": tf.range(7.0, -2.0, -2.0) * x[0, 0],
        "OneHot": tf.one_hot(i, 4, 2.0, -1.0, axis=1),
        "Band": tf.linalg.band_part(x, 1, 2),
        "Concat": tf.concat([x, tf.tanh(x[:, 1:]), x[:, :0]], -2),
        "Pack": tf.stack([x, -x], -1),
        "Unpack": tf.unstack(x, axis=1)[2],
        "Split": tf.split(x, 2, 1)[1],
        "SplitV": tf.split(x, [1, -1, 2], 2)[1],
        "Pad": tf.pad(x, paddings),
        "PadV2": tf.pad(x * 2, paddings, constant_values=x[1, 1, 1]),
        "Reflect": tf.pad(x, paddings, "REFLECT"),
        "Symmetric": tf.pad(x, paddings, "SYMMETRIC"),
        "Slice": tf.slice(x, [1, 0, 2], [2, 3, -1]),
        "Slice_moving": tf.slice(x, [0, at, 1], [2, 2, 3]),
        "Strided": x[::-1, None, -3:, 4:0:-2],
        "Strided_dots": x[1, ..., None, ::3],
        "Strided_moving": x[:2, -at],
        "Reverse": tf.reverse(image, [1, -1]),
        "Roll": tf.roll(x, [1, -7], [0, 2]),
        "Gather": tf.gather(x, i, axis=2),
        "Gather_rows": tf.gather(matrix, i),
        "Gather_batch": tf.gather(x, i, axis=2, batch_dims=1),
        "GatherNd": tf.gather_nd(x, i),
        "SpaceToBatch": tf.space_to_batch(image, [2, 3], [[1, 1], [0, 0]]),
        "BatchToSpace": tf.batch_to_space(
            tf.tile(image, [2, 1, 1, 1]) + generate_noise(4, 1, 1, 1), [2, 2], [[1, 0], [0, 3]]
        ),
        "SpaceToDepth": tf.nn.space_to_depth(image, 2),
        "DepthToSpace": tf.nn.depth_to_space(image, 2),
        "Patches": tf.image.extract_patches(
            image[:1, ..., :2], [1, 2, 3, 1], [1, 2, 2, 1], [1, 2, 1, 1], "SAME"
        ),
        **{
            f"Resize{method}_{corners}_{centers}": getattr(raw, f"Resize{method}")(
                images=image[:1, ..., :2],
                size=[9, 4],
                align_corners=corners,
                half_pixel_centers=centers,
            )
            for method in ["Bilinear", "NearestNeighbor", "Bicubic"]
            for corners, centers in [(False, False), (True, False), (False, True)]
        },
    }


def build_reduction_ops(x: Any, w: Any, i: Any) -> Arrays:
    reductions = {
        "Sum": x,
        "Mean": x,
        "Max": x,
        "Min": x,
        "Prod": x / 9 + 1,
        "All": x < 2,
        "Any": x > 2,
    }
    batch_norm_arguments = {
        "x": x[None],
        "scale": w[:, 0],
        "offset": w[:, 1],
        "mean": w[:, 2],
        "variance": w[:, 3] ** 2,
    }
    return {
        **{
            f"{op}_{len(axes)}": getattr(raw, op)(input=value, axis=axes, keep_dims=len(axes) == 2)
            for op, value in reductions.items()
            for axes in [[-1], [0, 1]]
        },
        "Sum_all": tf.reduce_sum(x),
        "Mean_int": tf.reduce_mean(i, 1),
        "Mean_narrow": tf.reduce_mean(tf.cast(i + 200, tf.uint8)),
        "TopK": tf.math.top_k(x, 3).values,
        "TopK_positions": tf.math.top_k(i, 6).indices,
        "Bucketize": raw.Bucketize(input=tf.round(x[0]), boundaries=[-1.0, 0.5, 1.0]),
        "Bincount": raw.DenseBincount(input=abs(i), size=7, weights=x[0, :3, :21]),
        "Bincount_binary": raw.DenseBincount(
            input=abs(i[0]), size=12, weights=x[0, 0, :0], binary_output=True
        ),
        "Max_int": tf.reduce_max(i, 1),
        "ArgMax": tf.argmax(i, 1),
        "ArgMin": tf.argmin(x, 1, tf.int32),
        "Cumsum": tf.cumsum(x[0], 1),
        "Cumsum_back": tf.cumsum(i, 1, exclusive=True, reverse=True),
        "Softmax": tf.nn.softmax(50 * x[0]),
        "LogSoftmax": tf.nn.log_softmax(x[0]),
        "BatchNorm": raw.FusedBatchNormV3(**batch_norm_arguments, is_training=False)[0],
        "BatchNorm_training": raw.FusedBatchNormV3(**batch_norm_arguments, epsilon=0.1)[0],
        "LRN": tf.nn.lrn(x[None, :1], 2, 1.5, 0.3, 0.75),
        "MatMul": tf.nn.relu(x[0] @ generate_noise(37, 21) + generate_noise(21)),
        "MatMul_flipped": tf.matmul(w, x[1], True, True),
        "MatMul_vector": tf.matmul(x[0, :1], x[1], transpose_b=True),
        "MatMul_int": tf.matmul(i, i, transpose_b=True),
        "BatchMatMul": raw.BatchMatMulV2(x=x[:, None], y=x[None], adj_y=True),
        "Einsum": raw.Einsum(inputs=[x, tf.reshape(w, [37, 2, 3])], equation="abc,cde->dabe"),
        "Einsum_dots": raw.Einsum(inputs=[x, x[:1]], equation="...ab,...cb->...ca"),
        "Einsum_trace": raw.Einsum(inputs=[w[:6]], equation="aa->"),
    }


def build_window_ops(x: Any, volume: Any) -> Arrays:
    w, channels_first = generate_noise(3, 2, 4, 5), tf.transpose(x, [0, 3, 1, 2])
    many_channels = tf.tile(
        tf.pad(x, [[0, 0], [0, 3], [0, 0], [0, 0]], "REFLECT"), [1, 1, 1, 16]
    ) * generate_noise(64)
    explicit = [[0, 0], [2, 0], [1, 3], [0, 0]]
    return {
        "Conv": tf.nn.bias_add(
            tf.nn.conv2d(x, generate_noise(3, 3, 4, 19), 1, "VALID"), generate_noise(19)
        ),
        "Conv_strided": tf.nn.conv2d(x, w, [2, 3], "SAME"),
        "Conv_dilated": tf.nn.conv2d(x, w, 1, "SAME", dilations=[2, 3]),
        "Conv_explicit": tf.nn.conv2d(x, w, 2, explicit),
        "Conv_grouped": tf.nn.conv2d(x, generate_noise(2, 2, 2, 6), 2, "VALID"),
        "Conv_single": tf.nn.conv2d(x, w[..., :1], 1, "SAME"),
        "Conv_by_data": tf.nn.conv2d(x, tf.reshape(x[0, :6, :3], [2, 3, 4, 3]), 2, "VALID"),
        "Conv_batched": tf.nn.atrous_conv2d(x, w, 2, "SAME"),
        "Conv_first": tf.nn.bias_add(
            tf.nn.conv2d(channels_first, w, [1, 2], "SAME", "NCHW"), generate_noise(5), "NCHW"
        ),
        # Large enough for Winograd's algorithm. The filter is folded from two small constants.
        "Conv_deep": tf.nn.relu(
            tf.nn.conv2d(
                many_channels,
                tf.constant(generate_noise(3, 3, 64, 1)) * generate_noise(1, 3, 1, 65),
                1,
                "SAME",
            )
            + generate_noise(65)
        )[:, ::3, 1::4, ::7],
        "Conv3D": tf.nn.conv3d(volume, generate_noise(2, 3, 2, 2, 3), [1, 2, 1, 2, 1], "SAME"),
        "Depthwise": tf.nn.depthwise_conv2d(x, generate_noise(3, 3, 4, 1), [1, 2, 2, 1], "SAME"),
        "Depthwise_twice": tf.nn.depthwise_conv2d(
            x, generate_noise(2, 3, 4, 2), [1] * 4, "VALID", dilations=[2, 2]
        ),
        "Transposed": tf.nn.conv2d_transpose(
            x, generate_noise(3, 4, 2, 4), [2, 14, 15, 2], 2, "SAME"
        ),
        "Transposed_valid": tf.nn.conv2d_transpose(
            x, generate_noise(2, 2, 1, 4), [2, 22, 9, 1], [3, 1], "VALID"
        ),
        "Transposed_grouped": tf.nn.conv2d_transpose(
            x, generate_noise(3, 3, 3, 4), [2, 14, 15, 6], 2, "SAME"
        ),
        "Transposed3D": tf.nn.conv3d_transpose(
            volume, generate_noise(2, 3, 2, 1, 2), [1, 6, 4, 9, 1], [2, 1, 2], "SAME"
        ),
        "MaxPool": tf.nn.max_pool2d(x - 3, [3, 2], [2, 1], "SAME"),
        "MaxPoolV2": raw.MaxPoolV2(
            input=x, ksize=[1, 2, 3, 1], strides=[1, 2, 2, 1], padding="VALID"
        ),
        "AvgPool": tf.nn.avg_pool2d(x, [3, 4], [2, 3], "SAME"),
        "MaxPool3D": tf.nn.max_pool3d(volume, 2, 2, "SAME"),
        "AvgPool3D": tf.nn.avg_pool3d(volume, 2, 1, "SAME"),
    }


def build_control_flow(x: Any, n: Any) -> list[Any]:
    helper = tf.function(lambda value: (tf.tanh(value) * 2, value - 1), autograph=False)

    def run_iteration(i: Any, a: Any, b: Any, steps: Any) -> Any:
        inner = tf.while_loop(lambda j, _: j < i, lambda j, c: (j + 1, c + x[j] / 2), (0, a))[1]
        mixed = tf.cond(i % 2 == 0, lambda: inner * 0.5, lambda: helper(inner)[0])
        return i + 1, b, mixed, steps.write(i, a)

    def build_nested_branches(sign: int) -> Any:
        def inner() -> Any:
            return tf.cond(sign * n > 2, lambda: (x + 1, x[0]), lambda: (x * 3, x[1]))

        return tf.cond(sign * x[0, 0] > 0, inner, lambda: (helper(x)[1], x[2]))

    _, a, b, steps = tf.while_loop(
        lambda i, *_: i < n, run_iteration, (0, x[0], x[1], tf.TensorArray(tf.float32, 4))
    )
    is_large = n > 3
    first_branch = tf.cond(is_large, lambda: x * x, lambda: -x)
    second_branch = tf.cond(is_large, lambda: tf.exp(first_branch), lambda: first_branch)
    zero_trip_loop = tf.while_loop(lambda v: v[0] > 99, lambda v: (v - 1,), (x[3],))[0]
    cases = [tf.switch_case(n + k, [lambda: x, lambda: x + 5, lambda: 7 * x]) for k in [-3, -9]]
    return [
        a,
        b,
        steps.stack(),
        second_branch,
        zero_trip_loop,
        *cases,
        *build_nested_branches(1),
        *build_nested_branches(-1),
    ]


def build_v1_control_flow(x: Any, n: Any) -> Arrays:
    """TensorFlow 1 control flow: Switch, Merge, Enter, Exit and NextIteration."""
    rows = tf.TensorArray(tf.float32, 4, clear_after_read=False).unstack(x)

    def run_iteration(i: Any, state: Any, steps: Any) -> Any:
        state = tf.cond(i > 1, lambda: tf.tanh(state + rows.read(i)), lambda: state - rows.read(i))
        return i + 1, state, steps.write(i, state)

    _, state, steps = tf.while_loop(
        lambda i, *_: i < n, run_iteration, (0, x[3], tf.TensorArray(tf.float32, 4))
    )
    training = tf.compat.v1.placeholder_with_default(False, [], "training")
    dropout = tf.cond(training, lambda: x * tf.random.uniform([5]), lambda: x + 1)
    return {"state": state, "steps": steps.stack(), "dropout": dropout}


def build_recurrent_model(x: Any) -> Any:
    x = layers.Bidirectional(layers.GRU(5, return_sequences=True))(x)
    return layers.LSTM(7)(layers.LSTM(18, return_sequences=True)(x))


def build_vision_model(x: Any) -> Any:
    x = layers.BatchNormalization()(layers.Conv2D(24, 3, 2, "same")(x))
    y = layers.DepthwiseConv2D(3, padding="same", activation="swish")(layers.ReLU(6)(x))
    gate = layers.Dense(24, "hard_sigmoid")(layers.GlobalAveragePooling2D(keepdims=True)(y))
    x = layers.Concatenate()(
        [x + y * gate, layers.SeparableConv2D(9, 3, 1, "same", dilation_rate=2)(x)]
    )
    x = layers.Conv2DTranspose(4, 3, 2)(layers.MaxPooling2D(3, 2, "same")(x))
    x = layers.GroupNormalization(2)(layers.UpSampling2D()(layers.Conv2D(6, 2, groups=2)(x)))
    return layers.Dense(10, "softmax")(layers.Flatten()(layers.AveragePooling2D(4)(x)))


def build_attention_model(token_ids: Any) -> Any:
    x = layers.Embedding(30, 20, mask_zero=True)(token_ids)
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 9)(x, x, use_causal_mask=True))
    return layers.Dense(20)(layers.Dense(35, "gelu")(layers.Conv1D(12, 3, padding="causal")(x)))


def write_function_fixture(
    name: str, function: Callable[..., Any], lower: bool, **inputs: Any
) -> None:
    graph_def, outputs = freeze_function(function, inputs, lower)
    save_graph(FIXTURE_DIRECTORY / name, graph_def, inputs, outputs)


def write_model_fixture(
    fixture: str, build_layers: Callable[[Any], Any], x: Any, lower: bool = True
) -> None:
    keras.utils.set_random_seed(0)
    model_input = keras.Input(x.shape[1:], dtype=x.dtype.name)
    model = randomize_model(keras.Model(model_input, build_layers(model_input)), x)
    write_function_fixture(fixture, lambda x: model(x, training=False), lower, x=x)


def main() -> None:
    shutil.rmtree(FIXTURE_DIRECTORY, ignore_errors=True)
    special = numpy.array(
        [numpy.nan, numpy.inf, -numpy.inf, 0, 100, -100, 0.5, 1.5, 2.5], numpy.float32
    )
    divisors = numpy.array([-3, -1, 2, 5, 7] * 4, numpy.int32)[:19]
    pixels = generate_integers(7, low=0, high=256, dtype="uint8")
    write_op_fixture(
        "elementwise",
        build_elementwise_ops,
        x=generate_noise(3, 19),
        y=generate_noise(1, 19),
        i=generate_integers(3, 19),
        j=divisors,
        special=special,
        pixels=pixels,
    )
    write_op_fixture(
        "arrays",
        build_array_ops,
        x=generate_noise(3, 4, 5),
        image=generate_noise(2, 4, 6, 12),
        i=generate_integers(3, 2, low=0, high=3),
        at=numpy.array(1, "int32"),
    )
    write_op_fixture(
        "sums",
        build_reduction_ops,
        x=generate_noise(2, 5, 37),
        w=generate_noise(37, 6, seed=1),
        i=generate_integers(3, 21),
    )
    write_op_fixture(
        "windows",
        build_window_ops,
        x=generate_noise(2, 7, 8, 4),
        volume=generate_noise(1, 3, 4, 5, 2),
    )
    control_inputs = {"x": generate_noise(4, 5), "n": numpy.array(4, "int32")}
    for lower, suffix in [(True, ""), (False, "_functional")]:
        write_function_fixture(f"control{suffix}", build_control_flow, lower, **control_inputs)
        write_model_fixture(
            f"recurrent{suffix}", build_recurrent_model, generate_noise(2, 6, 3), lower
        )
    write_model_fixture("vision", build_vision_model, generate_noise(2, 17, 19, 3))
    write_model_fixture(
        "attention", build_attention_model, generate_integers(2, 11, low=0, high=30)
    )
    tf.compat.v1.disable_control_flow_v2()
    write_op_fixture("old_control", build_v1_control_flow, **control_inputs)


if __name__ == "__main__":
    main()
