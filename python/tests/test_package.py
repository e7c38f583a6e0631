import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from abc_compiler import Error, convert_graph_def

ROOT = Path(__file__).parents[2]
ABC = Path(sysconfig.get_path("scripts"), "abc")
GRAPH = ROOT / "examples/graphs/tiny.pbtxt"


def test_convert_graph_def_matches_the_command():
    class Message:
        def SerializeToString(self):
            return GRAPH.read_bytes()

    passes = "linalg-fuse-elementwise-ops,cse"
    command = [ABC, "graph", "convert", GRAPH, "--pipeline", passes]
    expected = subprocess.check_output(command, text=True)
    for graph_def in GRAPH.read_text(), GRAPH.read_bytes(), Message():
        assert convert_graph_def(graph_def, passes) == expected != convert_graph_def(graph_def)
    assert "tensor<4x2xf32>" in convert_graph_def(Message(), shapes={"product": (4, 2)})
    with pytest.raises(Error, match="no-such-pass"):
        convert_graph_def(Message(), "no-such-pass")


def test_documented_examples_run():
    """Except the one that needs PyTorch, which `scripts/benchmark-interfaces` covers."""
    shutil.copytree(ROOT / "examples", "examples")
    blocks = re.findall("```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    runnable = [block for block in blocks if "stable_baselines3" not in block]
    assert len(runnable) == len(blocks) - 1 >= 4
    subprocess.run([sys.executable, "-c", "\n".join(runnable)], check=True)


def test_stubs_match_the_native_module():
    subprocess.run([sys.executable, "-m", "mypy.stubtest", "abc_compiler._native"], check=True)
