import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy
import pytest

from abc_compiler import Error, Local, convolve, tune_kernel

SCALE = """__kernel void scale(__global int *out, __global const int *in, int n, __local int *unused_local) {
  int i = get_global_id(0);
  if (i < n) out[i] = FACTOR * in[i];
}"""


def convolve_reference(image, weights):
    margins = [(length // 2, length) for length in weights.shape] + [(0, 0)] * (image.ndim - 2)
    padded, (height, width) = numpy.pad(image.astype(float), margins), image.shape[:2]
    return sum(
        weight * padded[k : k + height, m : m + width]
        for (k, m), weight in numpy.ndenumerate(weights)
    )


@pytest.mark.parametrize("backend, case_count", [("cpu", 150), ("opencl", 3)])
def test_convolve_matches_the_reference_for_any_layout(backend, case_count):
    rng = numpy.random.default_rng(0)
    layouts = [numpy.asarray, numpy.asfortranarray, lambda array: array[::-1, ::2]]
    for case in range(case_count):
        shape = [*rng.integers(1, 90, 2), 3][: 2 + case % 2]
        dtype = ["u1", ">u2", "f4"][case % 3]
        image = layouts[rng.integers(3)](rng.integers(0, 256, shape).astype(dtype))
        weights = rng.integers(-3, 4, rng.integers(1, 7, 2)).T
        expected = convolve_reference(image, weights)
        assert (convolve(image, weights, backend=backend) == expected).all()
        assert (convolve(image, weights, dtype="u1") == expected.clip(0, 255)).all()


def test_float_samples_are_not_narrowed_to_integers():
    image = numpy.random.default_rng(0).normal(0, 1e5, (40, 50)).astype("f4")
    for weights in numpy.ones((3, 3)), numpy.array([[0, 1, 0], [1, -4, 1]]):
        for options in {}, {"backend": "opencl", "budget": 0}:
            actual = convolve(image, weights, **options)
            assert actual == pytest.approx(convolve_reference(image, weights), abs=1)


@pytest.mark.parametrize(
    "image, weights, message",
    [
        (numpy.zeros((3, 3)), [[1]], "float64 is not"),
        (numpy.zeros(3, "u1"), [[1]], "H×W"),
        (numpy.zeros((0, 3), "u1"), [[1]], "empty"),
        (numpy.zeros((3, 3), "u1"), [1], "two dimensions"),
        (numpy.zeros((3, 3), "u1"), [[numpy.nan]], "finite"),
    ],
)
def test_invalid_arrays_are_rejected(image, weights, message):
    with pytest.raises((TypeError, Error), match=message):
        convolve(image, weights)


def tune_scale(factors, dtype=numpy.int32, **options):
    values = numpy.arange(2 * 999, dtype="i4")[::2]
    out, unused_local = numpy.zeros_like(values), Local("int32", "FACTOR")
    arguments = {"out": out, "in": values, "n": dtype(999), "unused_local": unused_local}
    settings = {
        "parameters": {"FACTOR": factors},
        "threads": [999],
        "block": [16],
        "timeout": 120,
        **options,
    }
    result = tune_kernel(SCALE, "scale", arguments, expected={"out": 3 * values}, **settings)
    assert not out.any()
    return result


def test_only_a_correct_configuration_is_selected():
    result = tune_scale(numpy.array([2, 3, 4]), constraints=["FACTOR < 4"])
    assert result["parameters"] == {"FACTOR": 3} and len(result["trials"]) == 2
    with pytest.raises(Error, match="element 1 is 4, expected 6"):
        tune_scale([2])
    with pytest.raises(TypeError, match="numpy.int32"):
        tune_scale([3], dtype=int)


def test_scratch_arrays_large_scalars_and_paths_that_are_not_utf8(tmp_path):
    source = tmp_path / os.fsdecode(b"caf\xe9.cl")
    source.write_text("""__kernel void copy(__global ulong *out, __global int *workspace, ulong n) {
      *workspace = 1, *out = n;
    }""")
    large_value = numpy.uint64(2**64 - 3)
    arguments = {"out": numpy.zeros(1, "u8"), "workspace": numpy.zeros(1, "i4"), "n": large_value}
    settings = {
        "expected": {"out": [large_value]},
        "parameters": {"UNUSED": [0]},
        "threads": [1],
        "timeout": 120,
    }
    assert tune_kernel(source, "copy", arguments, scratch=["workspace"], **settings)["time"] > 0
    with pytest.raises(Error, match="modified element 0 of argument 2"):
        tune_kernel(source, "copy", arguments, **settings)


def test_concurrent_first_use_of_a_device():
    program = """import abc_compiler, concurrent.futures, numpy
def sum_convolution(_):
    return abc_compiler.convolve(numpy.ones((4, 4), "u1"), [[2]], backend="opencl").sum()
print(sum(concurrent.futures.ThreadPoolExecutor(4).map(sum_convolution, range(4))))"""
    assert float(subprocess.check_output([sys.executable, "-c", program])) == 4 * 32


def test_sigint_raises_keyboard_interrupt_and_does_not_cancel_the_next_search():
    # A job that a shell starts in the background inherits an ignored SIGINT.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with ThreadPoolExecutor() as pool:
        list(pool.map(tune_scale, [[3], [3, 4, 5]]))
    threading.Timer(0.7, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        tune_scale(range(3, 999), budget=600)
        time.sleep(1)
    assert tune_scale([3])["parameters"] == {"FACTOR": 3}
