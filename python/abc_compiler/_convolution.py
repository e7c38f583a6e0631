from typing import Any, Literal

import numpy
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _native

SAMPLE_TYPES = numpy.dtype(numpy.uint8), numpy.dtype(numpy.uint16), numpy.dtype(numpy.float32)


def convolve(
    image: ArrayLike,
    filter: ArrayLike,
    *,
    dtype: DTypeLike = numpy.float32,
    backend: Literal["cpu", "opencl", "cuda"] | None = None,
    jobs: int | None = None,
    budget: float | None = None,
) -> NDArray[Any]:
    """Convolves each channel of a zero-padded H×W or H×W×C image with `filter`.

    The image and the result are uint8, uint16 or float32; integer results are rounded and
    clamped. With a `budget` in seconds, each device's kernel is first tuned for this shape.
    """
    image = numpy.asarray(image)
    input_dtype = image.dtype.newbyteorder("=")
    for sample_type in input_dtype, numpy.dtype(dtype):
        if sample_type not in SAMPLE_TYPES:
            raise TypeError(f"dtype {sample_type} is not uint8, uint16 or float32; use astype()")
    if image.ndim not in (2, 3):
        raise TypeError(f"image has shape {image.shape}; expected H×W or H×W×C")
    if numpy.ndim(filter) != 2:
        raise TypeError(f"filter has shape {numpy.shape(filter)}; expected two dimensions")
    output = numpy.empty(image.shape, dtype)
    config = {
        "shape": (*image.shape, 1)[:3],
        "filter": numpy.asarray(filter, numpy.float32),
        "backend": backend,
        "jobs": jobs,
        "budget": budget,
    }
    _native.convolve(numpy.require(image, input_dtype, ["C", "A"]), output, config)
    return output
