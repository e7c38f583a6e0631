"""The inputs and attributes on which conformance.py compares each op with TensorFlow."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy
from numpy import array, inf, nan

FLOATS = ["float32", "float64"]
INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16"]


@dataclass
class Case:
    """One op. A NumPy array in `arguments` is a graph input; other values are constants."""

    op: str
    arguments: dict[str, Any]
    absolute_tolerance: float = 0.0
    checks_zero_sign: bool = False
    output_count: int | None = None


def create_case(op: str, absolute_tolerance: float = 0.0, **arguments: Any) -> Case:
    return Case(op, arguments, absolute_tolerance)


def get_extreme_values(dtype: str) -> Any:
    """16 values, a multiple of the vector width, since Eigen's scalar remainder loops differ."""
    if dtype == "bool":
        return array([True, False] * 8)
    if dtype in FLOATS:
        info = numpy.finfo(dtype)
        limits = [info.max, info.min, info.tiny, info.tiny / 4, -info.tiny / 4]
        return array([nan, inf, -inf, 0.0, -0.0, *limits, 1, -1, 2, -7, 0.5, 3], dtype)
    low, high = int(numpy.iinfo(dtype).min), int(numpy.iinfo(dtype).max)
    values = [low, low + 1, high, high - 1, high // 2 + 2, 0, 1, -1, 2, -2, 3, -3, 7, -7, 64, 5]
    return array(values).astype(dtype)


def get_unary_inputs(dtype: str) -> Any:
    if dtype not in FLOATS:
        return get_extreme_values(dtype)
    magnitudes = [1e-30, 1e-17, 1e-10, 3e-8, 1e-5, 1e-3, 0.1, 0.49999997, 0.9999999, 1.5, 2.5, 4]
    magnitudes += [6, 9, 17, 26, 40, 80, 87, 88.5, 100, 709, 720, 4e4, 1e5, 8388609, 2**31, 3e9]
    magnitudes += [2**63, 1e20, 255.5, numpy.pi / 2]
    signed = array([magnitudes, numpy.negative(magnitudes)], dtype).ravel()
    return numpy.concatenate([get_extreme_values(dtype), signed])


def generate_pairs(dtype: str) -> tuple[Any, Any]:
    values = get_extreme_values(dtype)
    return values.repeat(16), numpy.tile(values, 16)


def generate_noise(*shape: int, dtype: str = "float32") -> Any:
    """Small integers, whose sums are exact in any order."""
    return numpy.random.default_rng(sum(shape)).integers(-9, 10, shape).astype(dtype)


def generate_nonfinite_noise(*shape: int, values: tuple[float, ...] = (inf, nan, -inf)) -> Any:
    noise = generate_noise(*shape)
    noise.flat[numpy.linspace(0, noise.size - 1, len(values)).astype(int)] = values
    return noise


def generate_elementwise_cases() -> Iterator[Case]:
    unary = """Abs Atan Ceil Cos Erf Erfc Exp Expm1 Floor Inv IsFinite IsInf IsNan Log Log1p Neg
        OnesLike Reciprocal Rint Round Rsqrt Sigmoid Sign Sin Sqrt Square Tan Tanh ZerosLike"""
    binary = """Add AddV2 Div DivNoNan Equal FloorDiv FloorMod Greater GreaterEqual Less LessEqual
        Maximum Minimum Mod Mul MulNoNan NotEqual Pow RealDiv SquaredDifference Sub TruncateDiv
        TruncateMod"""
    for dtype in FLOATS + INTEGERS:
        values, (x, y) = get_unary_inputs(dtype), generate_pairs(dtype)
        for op in unary.split():
            # TensorFlow's float64 Erf overflows to NaN beyond 1e154, where abc returns 1 or -1.
            operand = values.clip(-1e30, 1e30) if (op, dtype) == ("Erf", "float64") else values
            yield Case(op, {"x": operand}, checks_zero_sign=True)
        for op in ["Elu", "LeakyRelu", "Relu", "Relu6", "Selu", "Softplus", "Softsign"]:
            # TensorFlow computes exp(x) - 1 in Elu and Selu, which cancels near 0.
            tolerance = (
                4 * float(numpy.finfo(dtype).eps)
                if dtype in FLOATS and op in ["Elu", "Selu"]
                else 0.0
            )
            yield create_case(op, tolerance, features=values)
        for op in binary.split():
            is_division = dtype in INTEGERS and ("Div" in op or "Mod" in op)
            right = numpy.where(y == 0, 9, y) if is_division else y
            if op == "Pow" and dtype in INTEGERS:
                right = numpy.maximum(y, 0)
            # TensorFlow's vector and scalar code disagree on the maximum of 0 and -0.
            yield Case(op, {"x": x, "y": right}, checks_zero_sign=op not in ["Maximum", "Minimum"])
        yield create_case("AddN", inputs=[x, y])
        yield create_case("SelectV2", condition=x > y, t=x, e=y)
        yield create_case("ClipByValue", t=x, clip_value_min=y, clip_value_max=y[::-1])
        for low, high in [(1, 3), (3, 1)]:
            bounds = {"clip_value_min": array(low, dtype), "clip_value_max": array(high, dtype)}
            yield Case("ClipByValue", {"t": values, **bounds})
    for dtype in FLOATS:
        values = get_unary_inputs(dtype)
        for exponent in [0, 1, 2, 3, 0.5, -0.5, -1]:
            yield Case("Pow", {"x": values, "y": float(exponent)}, checks_zero_sign=True)
        for alpha in [0.0, -0.5, 3.0]:
            yield create_case("LeakyRelu", features=values, alpha=alpha)
    for op in ["LogicalAnd", "LogicalOr", "Equal", "NotEqual"]:
        yield Case(op, dict(zip("xy", generate_pairs("bool"))))
    yield create_case("LogicalNot", x=get_extreme_values("bool"))
    for op, is_strict in itertools.product(["Equal", "NotEqual"], [False, True]):
        x, y = generate_noise(2), generate_noise(3)
        yield create_case(op, x=x, y=y, incompatible_shape_error=is_strict)
    for value in [generate_noise(0), generate_noise(2), array([0.0]), array(0.0), array(nan)]:
        yield create_case("ToBool", input=value)
    matrix = generate_noise(2, 3)
    for condition in [array(True), array([True, False]), array([True]), array([[True], [False]])]:
        yield create_case("Select", condition=condition, x=matrix, y=-matrix)
    yield create_case("Select", condition=array(True), x=matrix, y=matrix[0])
    yield create_case("AddN", inputs=[matrix, matrix[0]])
    yield create_case("AddV2", x=generate_noise(0, 3), y=generate_noise(1, 3))
    yield create_case("FloorDiv", x=generate_noise(0, dtype="int32"), y=array(0, "int32"))
    yield create_case("ClipByValue", t=matrix, clip_value_min=matrix[0], clip_value_max=matrix)
    for length, layout in itertools.product([1, 2, 3], ["NHWC", "NCHW"]):
        yield create_case("BiasAdd", value=matrix, bias=generate_noise(length), data_format=layout)
    yield create_case("BiasAdd", value=generate_noise(2, 3, 4), bias=matrix[0], data_format="NCHW")
    yield create_case("CheckNumerics", tensor=matrix, message="finite")
    for shape in [[2, None], [3, None], [2], None]:
        yield create_case("EnsureShape", input=matrix, shape=shape)


def generate_cast_cases() -> Iterator[Case]:
    for source, target in itertools.permutations([*FLOATS, *INTEGERS, "bool"], 2):
        values = get_unary_inputs(source)
        if source == "int64":
            values = numpy.concatenate([values, 2**60 + 2**36 + numpy.arange(-8, 8)])
        if source in FLOATS and target in INTEGERS and numpy.iinfo(target).bits < 32:
            # Out of range, the conversion is undefined in C++, and TensorFlow's varies by lane.
            limits = numpy.iinfo(target)
            values = values[(values >= limits.min) & (values <= limits.max)]
        yield create_case("Cast", x=values, DstT=target)
        if target in FLOATS or source in FLOATS and target == "int32":
            yield create_case("Cast", x=values, DstT=target, Truncate=True)


def generate_reduction_cases() -> Iterator[Case]:
    for dtype in FLOATS + INTEGERS:
        pairs = numpy.stack(generate_pairs(dtype))
        for op in ["Sum", "Prod", "Max", "Min", "Mean"]:
            yield create_case(op, input=pairs, axis=0)
            yield create_case(op, input=generate_noise(0, 3, dtype=dtype), axis=0)
        for op in ["ArgMax", "ArgMin"]:
            yield create_case(op, input=pairs, dimension=0)
        yield create_case("Cumsum", x=pairs, axis=0)
        yield create_case("TopKV2", input=get_extreme_values(dtype)[1:], k=7)
        boundaries = [-1e30, -7.5, -0.5, 0.0, 0.5, 2.5, 2.0**24, 2.0**30, 2.0**62, 1e30]
        large = array([2**24 - 1, 2**24 + 1, 2**30 - 1, 2**62 - 1, 2**62]).astype(dtype)
        values = numpy.concatenate([get_extreme_values(dtype), large])
        yield create_case("Bucketize", input=values, boundaries=boundaries)
        yield create_case("Bucketize", input=values, boundaries=boundaries[1:-3])
    matrix, rows = generate_noise(3, 4), generate_nonfinite_noise(5, 19)
    for boundaries in [[], [2.0, 1.0], [1.0, 1.0]]:
        yield create_case("Bucketize", input=matrix, boundaries=boundaries)
    for op in ["Sum", "Prod", "Max", "Min", "Mean", "All", "Any"]:
        convert: Callable[[Any], Any] = (lambda x: x > 0) if op in ["All", "Any"] else numpy.asarray
        for axes in [[], [0, 0], [1, -1], [2], [-1, 0]]:
            yield create_case(op, input=convert(matrix), axis=axes, keep_dims=True)
        yield create_case(op, input=convert(rows), axis=1)
        for shape in [(3, 0), (0, 3), (0, 0)]:
            yield create_case(op, input=convert(generate_noise(*shape)), axis=1)
    for op in ["ArgMax", "ArgMin"]:
        for x in [rows, generate_noise(3, 0), generate_noise(0, 3)]:
            yield create_case(op, input=x, dimension=-1, output_type="int32")
        yield create_case(op, input=matrix, dimension=0, output_type="int16")
    for exclusive, reverse in itertools.product([False, True], repeat=2):
        for x in [rows, generate_noise(2, 0), generate_noise(2, 1)]:
            yield create_case("Cumsum", x=x, axis=-1, exclusive=exclusive, reverse=reverse)
    for k in [0, 1, 4, 5]:
        yield create_case("TopKV2", input=matrix, k=k, index_type="int64")
    yield create_case("TopKV2", input=generate_noise(0, 3), k=2)
    bins = abs(generate_noise(2, 7, dtype="int32"))
    for indices, size, is_binary in itertools.product([bins, bins[0], bins[:, :0]], [0, 6], [0, 1]):
        for weights in [generate_noise(0), generate_noise(*indices.shape), generate_noise(1)]:
            options = {"size": size, "weights": weights, "binary_output": bool(is_binary)}
            yield Case("DenseBincount", {"input": indices, **options})
    for dtype, op in itertools.product(FLOATS, ["Softmax", "LogSoftmax"]):
        yield create_case(op, 1e-7, logits=numpy.stack(generate_pairs(dtype), 1))
        for logits_shape in [(0, 3), (3, 0), (4,), ()]:
            yield create_case(op, 1e-7, logits=generate_noise(*logits_shape, dtype=dtype))
    channels = array([1, 2, 0], "float32")
    for op, is_training, x in itertools.product(
        ["FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"],
        [False, True],
        [generate_noise(2, 3, 3, 3), generate_nonfinite_noise(1, 3, 2, 3, values=(inf,))],
    ):
        arguments = {"x": x, "scale": channels + 1, "offset": channels, "mean": -channels}
        arguments |= {"variance": channels, "is_training": is_training, "epsilon": 0.01}
        yield Case(op, arguments, 1e-5, output_count=3)
        arguments = arguments | {"exponential_avg_factor": 0.25, "data_format": "NCHW"}
        if x.shape[1] == 3:
            yield Case(op, arguments, 1e-5, output_count=3)
    yield Case(op, arguments | {"scale": channels[:1]}, output_count=1)
    yield Case(op, arguments | {"x": generate_noise(0, 3, 2, 2)}, output_count=1)
    for radius, beta in [(0, 0.5), (2, 1.0), (9, 0.75)]:
        yield create_case("LRN", input=generate_noise(1, 2, 2, 5), depth_radius=radius, beta=beta)
    yield create_case("LRN", input=generate_noise(0, 2, 2, 5))


def generate_product_cases() -> Iterator[Case]:
    for rows, depth, columns in [(0, 3, 2), (2, 0, 3), (2, 3, 0)]:
        a, b = generate_noise(rows, depth), generate_noise(depth, columns)
        yield create_case("MatMul", a=a, b=b)
        yield create_case("Einsum", inputs=[a, b], equation="ab,bc->ca")
    square = generate_nonfinite_noise(5, 5)
    for first, second in itertools.product([False, True], repeat=2):
        yield create_case("MatMul", a=square, b=square, transpose_a=first, transpose_b=second)
        yield create_case("BatchMatMul", x=square[None], y=square[None], adj_x=first, adj_y=second)
    for dtype in ["int32", "int64"]:
        limits = get_extreme_values(dtype).reshape(4, 4)
        yield create_case("MatMul", a=limits, b=limits)
    limits = get_extreme_values("int8").reshape(4, 4)
    yield create_case("BatchMatMulV3", x=limits, y=limits, Tout="int32")
    for op, count in itertools.product(["BatchMatMul", "BatchMatMulV2"], [0, 1, 2]):
        yield create_case(op, x=generate_noise(count, 2, 3), y=generate_noise(1, 3, 2))
    for equation in ["aa->a", "ab->", "ab->ba", "a...->...", "...a->a"]:
        yield create_case("Einsum", inputs=[square], equation=equation)
    yield create_case("Einsum", inputs=[square, generate_noise(5, 5)], equation="ab,cd->ac")


def generate_window_cases() -> Iterator[Case]:
    images = [generate_nonfinite_noise(1, 5, 6, 2), generate_noise(0, 5, 6, 2)]
    images += [generate_noise(1, 2, 1, 2), generate_noise(1, 0, 4, 2)]
    weights, strides = generate_noise(3, 2, 2, 2), [1, 2, 3, 1]
    for x, padding in itertools.product(images, ["SAME", "VALID"]):
        yield create_case("Conv2D", input=x, filter=weights, strides=strides, padding=padding)
        options = {"strides": [1, 2, 2, 1], "padding": padding}
        yield Case("DepthwiseConv2dNative", {"input": x, "filter": weights, **options})
        window = {"ksize": [1, 3, 2, 1], "strides": strides, "padding": padding}
        yield Case("AvgPool", {"value": x, **window})
        for op in ["MaxPool", "MaxPoolV2"]:
            yield Case(op, {"input": x, **window})
        window = {"ksizes": [1, 3, 2, 1], "strides": strides, "padding": padding}
        yield Case("ExtractImagePatches", {"images": x, "rates": [1, 1, 2, 1], **window})
    x = generate_noise(1, 5, 6, 2)
    explicit = {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 1, 0, 1, 1, 0, 0]}
    for op in ["Conv2D", "DepthwiseConv2dNative"]:
        yield Case(op, {"input": x, "filter": weights, "strides": [1, 2, 2, 1], **explicit})
        for dilations in [[2, 1, 1, 1]] + [[1, 2, 2, 1]] * (op == "Conv2D"):
            options = {"strides": [1] * 4, "padding": "SAME", "dilations": dilations}
            yield Case(op, {"input": x, "filter": weights, **options})
        for other in [generate_noise(3, 2, 1, 2), generate_noise(3, 2, 2, 0)]:
            yield create_case(op, input=x, filter=other, strides=[1] * 4, padding="SAME")
    window = {"ksize": [1, 2, 2, 1], "strides": [1, 2, 2, 1]}
    yield Case("MaxPool", {"input": x, **window, **explicit})
    for dtype in FLOATS + INTEGERS:
        lowest = numpy.full((1, 3, 3, 16), get_extreme_values(dtype)[2 * (dtype in FLOATS)])
        yield Case("MaxPool", {"input": lowest, **window, "padding": "SAME"})
    for size, stride, batch in [(3, 2, 1), (2, 3, 1), (1, 2, 1), (3, 2, 0)]:
        gradient = generate_nonfinite_noise(1, 3, 3, 2)[:batch]
        sizes, steps = [batch, 3 * stride, 3 * stride, 1], [1, stride, stride, 1]
        options = {"input_sizes": sizes, "strides": steps, "padding": "SAME"}
        kernel = abs(generate_noise(size, size, 1, 2)) + 1
        yield Case("Conv2DBackpropInput", {"filter": kernel, "out_backprop": gradient, **options})
    volume, kernel = generate_nonfinite_noise(1, 3, 4, 3, 2), generate_noise(2, 2, 2, 2, 2)
    for padding in ["SAME", "VALID"]:
        options = {"strides": [1, 1, 2, 1, 1], "padding": padding}
        yield Case("Conv3D", {"input": volume, "filter": kernel, **options})
        yield Case("AvgPool3D", {"input": volume, "ksize": [1, 2, 2, 2, 1], **options})
        # Whether MaxPool3D propagates a NaN depends on its position in TensorFlow's vectors.
        without_nan = numpy.where(numpy.isnan(volume), -inf, volume)
        yield Case("MaxPool3D", {"input": without_nan, "ksize": [1, 1, 1, 2, 1], **options})
    options = {"input_sizes": [1, 3, 4, 3, 2], "strides": [1] * 5, "padding": "SAME"}
    yield Case("Conv3DBackpropInputV2", {"filter": kernel, "out_backprop": volume, **options})


def generate_resize_cases() -> Iterator[Case]:
    for op in ["ResizeNearestNeighbor", "ResizeBilinear", "ResizeBicubic"]:
        for corners, centers in itertools.product([False, True], repeat=2):
            options = {"align_corners": corners, "half_pixel_centers": centers}
            for size in [[5, 6], [5, 9], [1, 2], [10, 12]]:
                x = generate_nonfinite_noise(1, 5, 6, 2)
                yield Case(op, {"images": x, "size": size, **options}, 2e-5)
        for dtype in ["float64", "uint8", "int32"]:
            x = generate_noise(1, 2, 3, 1, dtype=dtype)
            yield create_case(op, 1e-4, images=x, size=[3, 5])
        for shape in [(0, 2, 2, 1), (1, 0, 2, 1), (1, 2, 2, 0)]:
            yield create_case(op, images=generate_noise(*shape), size=[3, 3])


def generate_array_cases() -> Iterator[Case]:
    full, empty = get_extreme_values("float32").reshape(4, 4), generate_noise(0, 4)
    for shape in [[0, -1], [-1, 2], [-1, 0], [-1], [2, 0, -1], [-1, -1], [3, -1]]:
        for x in [full, empty, generate_noise(2, 0, 3)]:
            yield create_case("Reshape", tensor=x, shape=shape)
    indices = array([[0, 3], [2, 2]], "int32")
    for x in [full, empty]:
        for op in ["Identity", "Rank", "Shape", "Size", "Snapshot", "StopGradient"]:
            yield create_case(op, input=x)
        yield create_case("ShapeN", input=[x, full], out_type="int64")
        yield create_case("IdentityN", input=[x, full])
        for axis in [-3, 2, 3]:
            yield create_case("ExpandDims", input=x, axis=axis)
        for axes in [[], [0], [-2], [1]]:
            yield create_case("Squeeze", input=x[None], axis=axes)
        for order in [[1, 0], [-1, 0], [0, 0]]:
            yield create_case("Transpose", x=x, perm=order)
        for multiples in [[2, 3], [0, 1], [-1, 1]]:
            yield create_case("Tile", input=x, multiples=multiples)
        yield create_case("BroadcastTo", input=x, shape=[2, len(x), 4])
        yield create_case("BroadcastTo", input=x[:1], shape=[0, 4])
        for lower, upper in [(0, -1), (-1, 1), (5, 0), (0, 5)]:
            yield create_case("MatrixBandPart", input=x, num_lower=lower, num_upper=upper)
        yield create_case("ConcatV2", values=[x, empty, x], axis=-2)
        yield create_case("Concat", concat_dim=1, values=[x, x])
        yield create_case("Pack", values=[x, x], axis=-1)
        for count in [4, 2]:
            yield create_case("Unpack", value=x, num=count, axis=1)
        for axis, count in [(0, 2), (1, 4), (1, 3)]:
            yield create_case("Split", axis=axis, value=x, num_split=count)
        for sizes in [[0, -1], [4, 0], [5, -1]]:
            yield create_case("SplitV", value=x, size_splits=sizes, axis=1, num_split=2)
        yield create_case("Pad", input=x, paddings=[[1, 0], [0, 2]])
        yield create_case("PadV2", input=x, paddings=[[0, 1], [0, 0]], constant_values=nan)
        for mode, width in itertools.product(["REFLECT", "SYMMETRIC"], [3, 4, 5]):
            yield create_case("MirrorPad", input=x, paddings=[[0, 0], [width, 1]], mode=mode)
        for begin, size in [([0, 4], [-1, 0]), ([0, 5], [-1, -1]), ([0, 2], [0, 3])]:
            yield create_case("Slice", input=x, begin=begin, size=size)
        yield create_case("Slice", input=x, begin=array([0, 4]), size=[0, 0])
        for axes in [[0], [-1, 0], [1, 1]]:
            yield create_case("ReverseV2", tensor=x, axis=axes)
        for shifts, axes in [([-9], [1]), ([1, 2], [0, 0]), ([1], [0, 1])]:
            yield create_case("Roll", input=x, shift=shifts, axis=axes)
        for selected in [indices, indices[:0], array(1), array([-1]), array([2**32])]:
            yield create_case("Gather", params=x, indices=selected, validate_indices=False)
            yield create_case("GatherV2", params=x, indices=selected, axis=-1)
        for points in [indices, indices[:0], indices[:, :0], indices[:, :1], array([[1, 4]])]:
            for policy in ["", "IGNORE"]:
                yield create_case("GatherNd", params=x, indices=points, bad_indices_policy=policy)
        image = x.reshape(len(x) // 4, 2, 2, 4)
        for op, block in itertools.product(["SpaceToDepth", "DepthToSpace"], [2, 3]):
            yield create_case(op, input=image, block_size=block)
        yield create_case("SpaceToBatchND", input=x, block_shape=[3], paddings=[[1, 1]])
        yield create_case("BatchToSpaceND", input=x, block_shape=[2], crops=[[3, 5]])
    for count in [1, -1]:
        yield create_case("GatherV2", params=full[:2], indices=indices, axis=1, batch_dims=count)
    rng = numpy.random.default_rng(0)
    for _ in range(40):
        bounds = {name: rng.integers(-5, 6, 3).tolist() for name in ["begin", "end"]}
        masks = ["begin", "end", "ellipsis", "new_axis", "shrink_axis"]
        bits = {f"{mask}_mask": int((rng.random(3) < 0.25) @ [1, 2, 4]) for mask in masks}
        steps = rng.choice([-2, -1, 1, 1, 1, 3], 3).tolist()
        yield Case(
            "StridedSlice", {"input": generate_noise(3, 4, 5), "strides": steps, **bounds, **bits}
        )
    yield create_case("Fill", dims=[2, 0], value=array(1.0))
    yield create_case("Fill", dims=[2, 2], value=array([1.0, 2.0]))
    yield create_case("BroadcastArgs", s0=[0, 1], s1=[2, 1, 3])
    yield create_case("BroadcastArgs", s0=[70000, 1], s1=[70000])
    for depth, axis in [(0, -1), (3, 0), (3, -2), (300, -1)]:
        for dtype in ["uint8", "int64"]:
            selected = get_extreme_values(dtype)[4:9]
            yield create_case(
                "OneHot", indices=selected, depth=depth, on_value=nan, off_value=1.0, axis=axis
            )
    ranges: list[tuple[float, float, float]]
    ranges = [(0, 0, 1), (5, 0, -2), (0, 5, -1), (0, 1, 0), (1, 0, 3), (-(2**31), 2**31 - 1, 2**30)]
    ranges += [
        (2**60, 2**60 + 3, 1),
        (0.0, 1.0, 0.1),
        (1.0, 1.3, 0.1),
        (0.0, 99.0, 0.7),
        (0.0, inf, 1.0),
    ]
    for start, limit, delta in ranges:
        yield create_case("Range", start=start, limit=limit, delta=delta)


CASE_GROUPS: dict[str, Callable[[], Iterator[Case]]] = {
    "elementwise": generate_elementwise_cases,
    "casts": generate_cast_cases,
    "reductions": generate_reduction_cases,
    "products": generate_product_cases,
    "windows": generate_window_cases,
    "resizing": generate_resize_cases,
    "arrays": generate_array_cases,
}
