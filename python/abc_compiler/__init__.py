"""abc's Python API: a Gymnasium environment, GraphDef import, kernel tuning and convolution."""

import sys
from pathlib import Path

import gymnasium

from . import _native
from ._convolution import convolve
from ._environment import CompilerEnv, Function
from ._graphs import convert_graph_def
from ._kernels import Local, TunedKernel, tune_kernel
from ._native import Error

__all__ = [
    "CompilerEnv",
    "Error",
    "Function",
    "Local",
    "TunedKernel",
    "convert_graph_def",
    "convolve",
    "tune_kernel",
]

_native.set_executable(sys.executable, ["-E", "-S", str(Path(__file__).with_name("_worker.py"))])
gymnasium.register("abc/Size-v0", "abc_compiler:CompilerEnv", kwargs={"objective": "size"})
gymnasium.register("abc/Time-v0", "abc_compiler:CompilerEnv", kwargs={"objective": "time"})
