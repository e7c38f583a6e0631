import os
import pickle
import signal
import subprocess
import sysconfig
from pathlib import Path

import gymnasium
import numpy
import pytest
from gymnasium.utils.env_checker import check_env

from abc_compiler import CompilerEnv, Error

ROOT = Path(__file__).parents[2]
ABC = Path(sysconfig.get_path("scripts"), "abc")
SHRINKING = ROOT / "crates/abc/tests/inputs/size_actions.c"
POPCOUNT_PROGRAM = """#include <stdio.h>
__attribute__((noinline)) unsigned long iterate_popcount(unsigned long x) {
  for (int i = 0; i < 12000000; i++) x = x * 5 + __builtin_popcountl(x);
  return x;
}
int main(int argc, char **argv) { printf("%lu", iterate_popcount(argc)); }"""


def compile_and_get_sizes(source, plan):
    command = [ABC, "cc", "-Oz", "-c", source, "-o", "real.o"]
    subprocess.run(command, env={**os.environ, "ABC_PLAN": plan}, check=True)
    lines = subprocess.check_output(["nm", "-S", "real.o"], text=True).splitlines()
    return {row[3]: int(row[1], 16) for row in map(str.split, lines) if len(row) == 4}


@pytest.mark.filterwarnings("error")
def test_size_environment_passes_check_env():
    check_env(gymnasium.make("abc/Size-v0", programs=SHRINKING, render_mode=None).unwrapped)


def test_rewards_sum_to_the_compiled_size_reduction():
    env, rng, best_bytes = CompilerEnv(SHRINKING), numpy.random.default_rng(0), {}
    for function in env.functions * 3:
        _, info = env.reset(options={"function": function.name})
        baseline_bytes, total_reward = info["bytes"], 0
        assert baseline_bytes == function.stock_bytes
        for _ in range(8):
            action = rng.choice(numpy.flatnonzero(env.action_masks()[1:])) + 1
            observation, reward, _, _, info = env.step(action)
            total_reward += reward
            assert info["refusal"] is None and info["recipe"][-1] == env.action_names[action]
            assert observation[env.observation_names.index(info["recipe"][-1])] == 1
            assert total_reward == pytest.approx(1 - info["bytes"] / baseline_bytes)
            best_bytes[function.name] = min(
                best_bytes.get(function.name, baseline_bytes), info["bytes"]
            )
    assert sum(best_bytes.values()) < sum(function.stock_bytes for function in env.functions)
    env.save_plan("plan.toml")
    assert best_bytes.items() <= compile_and_get_sizes(SHRINKING, "plan.toml").items()


def test_extracted_functions_keep_inlined_callees_and_folded_constants():
    Path("mixed.cpp").write_text("""#include <vector>
        static const int table[] = {3, 1, 4};
        static int once(int x) { return x * table[2] + table[x & 1]; }
        __attribute__((weak)) int loose(int x) { return x; }
        int keeps(int x) { return loose(x) + loose(2); }
        int tiny(int x) { return x + 1; }
        struct Shape { Shape(); virtual ~Shape(); int n; };
        Shape::Shape() : n(2) {}
        Shape::~Shape() {}
        extern "C" int outer(const std::vector<int> &v) { return once(v.size()) + tiny(v[0]); }
        extern "C" int jump(int n) { static void *to[] = {&&a, &&b}; goto *to[n]; a: return 7; b: return 9; }""")
    env = CompilerEnv("mixed.cpp", flags="-g -flto")
    sizes = [
        env.reset(options={"function": index})[1]["bytes"] for index in range(len(env.functions))
    ]
    assert len(sizes) >= 5 and sizes == [function.stock_bytes for function in env.functions]


def test_masked_action_has_no_effect_and_episodes_end():
    env = CompilerEnv(SHRINKING, max_steps=3)
    env.reset(seed=0)
    action = env.action_names.index("frame-pointer")
    before = env.step(action)[0]
    after, reward, terminated, truncated, info = env.step(action)
    assert (before == after).all() and not env.action_masks()[action]
    assert (reward, terminated, truncated) == (0, False, False) and "not applicable" in info[
        "refusal"
    ]
    assert env.step(action)[2:4] == (False, True)
    env.reset()
    assert env.step(0)[1:4] == (0, True, False)


def test_killed_worker_fails_only_one_step():
    env = CompilerEnv(SHRINKING)

    def list_child_pids():
        lists = Path("/proc/self/task").glob("*/children")
        return {int(child) for path in lists for child in path.read_text().split()}

    initial_pids = list_child_pids()
    env.reset(seed=0)
    (worker,) = list_child_pids() - initial_pids
    os.kill(worker, signal.SIGKILL)
    action = env.action_names.index("frame-pointer")
    assert "crashed" in env.step(action)[4]["refusal"]
    assert env.step(action)[4]["recipe"] == ["frame-pointer"]
    env.close()
    assert list_child_pids() <= initial_pids


def test_forked_or_pickled_environment_is_independent():
    env = CompilerEnv(SHRINKING)
    action = env.action_names.index("frame-pointer")

    def measure_size(env, function):
        env.reset(options={"function": env.functions[function]})
        return env.step(action)[4]["bytes"]

    sizes = [measure_size(env, 0), measure_size(env, 1)]
    assert sizes[0] != sizes[1] == measure_size(pickle.loads(pickle.dumps(env)), 1)
    if (child := os.fork()) == 0:
        is_correct = all(measure_size(env, 1) == sizes[1] for _ in range(30))
        env.close()
        os._exit(not is_correct)
    assert all(measure_size(env, 0) == sizes[0] for _ in range(30)) and os.waitpid(child, 0)[1] == 0
    assert measure_size(env, 0) == sizes[0] and measure_size(env, 2)


def test_time_environment_passes_check_env_and_identical_code_has_zero_reward():
    Path("popcount.c").write_text(POPCOUNT_PROGRAM)
    env = gymnasium.make("abc/Time-v0", programs="popcount.c").unwrapped
    check_env(env)
    env.reset(options={"function": "iterate_popcount"})
    assert env.step(env.action_names.index("first=adce"))[1] == 0
    _, reward, _, _, info = env.step(env.action_names.index("clone"))
    assert reward != 0 and info["recipe"] == ["first=adce", "clone"]


@pytest.mark.parametrize(
    "programs, options, message",
    [
        ([], {}, "`programs` is empty"),
        ("missing.c", {}, "cannot read missing.c"),
        ("broken.c", {}, "broken.c:1"),
        ("empty.c", {}, "no function"),
        (".", {}, "program.toml"),
        (SHRINKING, {"objective": "speed"}, "size, time"),
        (SHRINKING, {"flags": ["-O3"]}, "-Oz"),
    ],
)
def test_invalid_input_is_rejected(programs, options, message):
    Path("broken.c").write_text("int (")
    Path("empty.c").write_text("int x;")
    with pytest.raises(Error, match=message):
        CompilerEnv(programs, **options)
