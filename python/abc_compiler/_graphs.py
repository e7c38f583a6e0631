from collections.abc import Mapping, Sequence
from typing import Protocol

from . import _native


class Message(Protocol):
    def SerializeToString(self) -> bytes: ...


def convert_graph_def(
    graph_def: Message | bytes | str,
    pass_pipeline: str = "",
    *,
    outputs: Sequence[str] = (),
    shapes: Mapping[str, Sequence[int]] = {},
) -> str:
    """Converts a frozen GraphDef to MLIR, and runs `pass_pipeline` (in mlir-opt's syntax) on it.

    `graph_def` is a TensorFlow object, its binary form or its text form. `outputs` names the output
    nodes, and `shapes` gives the placeholder shapes that the graph leaves unknown.
    """
    if isinstance(graph_def, str):
        graph_def = graph_def.encode()
    elif not isinstance(graph_def, bytes):
        graph_def = graph_def.SerializeToString()
    return _native.convert_graph_def(graph_def, pass_pipeline, outputs, dict(shapes))
