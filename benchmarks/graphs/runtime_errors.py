"""Writes graphs that fail for some inputs, with TensorFlow's result or failing node for each."""

import re
from collections.abc import Callable
from typing import Any

import numpy
import tensorflow as tf
from conformance import FIXTURE_DIRECTORY, create_session, write_archive
from freezing import freeze_function

ARGUMENTS = [-5, -1, 0, 1, 3, 4, 9]
raw = tf.raw_ops


def create_branches(n: Any) -> list[Callable[[], Any]]:
    """Returns branch functions, which end in ops that fail for some values of `n`."""

    def create_table() -> Any:
        return tf.range(4) * 10 + n

    def assert_before(condition: Any, compute: Callable[[], Any]) -> Any:
        with tf.control_dependencies([tf.Assert(condition, [n])]):
            return compute()

    def count_up_to_n() -> Any:
        """Takes 2^62 iterations for a negative `n`."""
        limit = tf.cast(n, tf.int64) % 2**62
        return tf.cast(
            tf.while_loop(lambda i: tf.not_equal(i, limit), lambda i: (i + 1,), (limit * 0,))[0],
            tf.int32,
        )

    def sum_in_loop(compute_term: Callable[[Any], Any], count: Any = n) -> Any:
        return tf.while_loop(
            lambda i, _: i < count, lambda i, total: (i + 1, total + compute_term(i)), (0, 0)
        )[1]

    def divide_in_loop_condition() -> Any:
        return tf.while_loop(
            lambda i, _: (9 // (n - i) < 4) & (i < 9), lambda i, _: (i + 3, i), (0, 0)
        )[0]

    def gather_in_nested_branch(i: Any) -> Any:
        return tf.cond(i > 2, lambda: tf.gather(create_table(), i - n + 4), lambda: i)

    return [
        lambda: n + 1,
        lambda: tf.gather(create_table(), n),
        lambda: tf.gather(create_table(), 7),
        lambda: tf.gather_nd(tf.reshape(create_table(), [2, 2]), [0, n]),
        lambda: create_table()[n],
        lambda: tf.slice(create_table(), [n], [3])[0],
        lambda: 7 // n,
        lambda: 7 % (n - 3),
        lambda: raw.TruncateDiv(x=7, y=n + 1),
        lambda: tf.pow(2, n),
        lambda: raw.DenseBincount(input=[n], size=2, weights=[5])[1],
        lambda: tf.linalg.band_part(tf.tile([create_table()], [3, 1]), n, 0)[2, 0],
        lambda: tf.cast(
            raw.CheckNumerics(tensor=9 / tf.cast(n, tf.float32), message='"%s\\'), tf.int32
        ),
        lambda: tf.TensorArray(tf.int32, 4).unstack(create_table()).read(n),
        lambda: tf.TensorArray(tf.int32, 4, element_shape=[]).write(n, 5).stack()[1],
        lambda: assert_before(n >= 0, count_up_to_n),
        lambda: tf.cond(n >= 0, lambda: 8 // count_up_to_n(), lambda: n),
        lambda: sum_in_loop(lambda i: tf.gather(create_table(), i)),
        lambda: sum_in_loop(lambda _: tf.gather(create_table(), n)),
        lambda: sum_in_loop(lambda i: sum_in_loop(lambda j: 9 // (j - 2), i)),
        lambda: sum_in_loop(gather_in_nested_branch),
        divide_in_loop_condition,
    ]


def select_by_case(selector: Any, n: Any) -> Any:
    return tf.switch_case(selector, create_branches(n))


def build_v1_graph() -> Any:
    tf.compat.v1.disable_control_flow_v2()
    with tf.Graph().as_default() as graph:
        selector, n = (tf.compat.v1.placeholder(tf.int32, [], name) for name in ["selector", "n"])
        branches = enumerate(create_branches(n))
        terms = [
            tf.cond(tf.equal(selector, index), branch, lambda: 0) for index, branch in branches
        ]
        tf.add_n(terms, name="Identity")
    return graph.as_graph_def()


def record_results(graph_def: Any) -> str:
    """Lines of: selector, n, and the result or the last part of the failing node's name."""
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(graph_def, name="")
    lines = []
    with create_session(graph) as session:
        for selector in range(len(create_branches(0))):
            for n in ARGUMENTS:
                try:
                    result = session.run("Identity:0", {"selector:0": selector, "n:0": n})
                except tf.errors.OpError as error:
                    result = re.findall(r"\{\{node (.*?)\}\}", error.message)[-1].split("/")[-1]
                lines.append(f"{selector} {n} {result}\n")
    return "".join(lines)


def main() -> None:
    inputs = {name: numpy.array(0, "int32") for name in ["selector", "n"]}
    graphs = {
        "functional": freeze_function(select_by_case, inputs, lower=False)[0],
        "lowered": freeze_function(select_by_case, inputs, lower=True)[0],
        "v1": build_v1_graph(),
    }
    files = {}
    for name, graph_def in graphs.items():
        files[f"{name}.pb"] = graph_def.SerializeToString(deterministic=True)
        files[f"{name}.txt"] = record_results(graph_def).encode()
    write_archive(FIXTURE_DIRECTORY / "runtime_errors.tar.xz", files)


if __name__ == "__main__":
    main()
