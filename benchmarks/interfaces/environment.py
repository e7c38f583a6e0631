"""Measures the Size-v0 environment on real packages: step latency, size error and PPO's result."""

import argparse
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy

from abc_compiler import CompilerEnv

CORPUS = Path(__file__).resolve().parent.parent.parent / "corpus"
TRAINING_PROGRAMS = ["zlib", "cjson", "lua", "bzip2"]
HELD_OUT_PROGRAMS = ["picosat", "utf8proc", "libtommath", "pugixml"]


def time_steps(env: CompilerEnv) -> None:
    """Times four unmasked actions on every function, so that each step compiles."""
    rng, times, errors = numpy.random.default_rng(0), [], []
    for index, function in enumerate(env.functions):
        _, info = env.reset(options={"function": index})
        errors.append(abs(info["bytes"] - function.stock_bytes) / max(function.stock_bytes, 1))
        for _ in range(4):
            action = rng.choice(numpy.flatnonzero(env.action_masks()[1:])) + 1
            start = time.perf_counter()
            env.step(action)
            times.append(1e3 * (time.perf_counter() - start))
    median_size = statistics.median(function.stock_bytes for function in env.functions)
    print(f"{len(errors)} functions, with a median of {median_size:.0f} bytes.")
    print("A step's median, mean and 90th percentile, in ms:", end=" ")
    print(
        *(
            f"{ms:.1f}"
            for ms in [numpy.median(times), numpy.mean(times), numpy.quantile(times, 0.9)]
        )
    )
    print(
        f"Compiled in isolation, {errors.count(0) / len(errors):.0%} have the same size;", end=" "
    )
    print(f"the mean difference is {statistics.mean(errors):.1%}.", flush=True)


def measure_size_reduction(env: CompilerEnv, select_action: Callable[[object], int]) -> float:
    """Returns the relative reduction of the total size of every fourth function."""
    initial_size = final_size = 0
    for index in range(0, len(env.functions), 4):
        observation, info = env.reset(options={"function": index})
        initial_size, has_ended = initial_size + info["bytes"], False
        while not has_ended:
            observation, _, is_terminated, is_truncated, info = env.step(select_action(observation))
            has_ended = is_terminated or is_truncated
        final_size += info["bytes"]
    return 1 - final_size / initial_size


def train_agent(held_out_env: CompilerEnv, step_count: int) -> None:
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_checker import check_env
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    torch.set_num_threads(1)
    env = CompilerEnv([CORPUS / name for name in TRAINING_PROGRAMS])
    check_env(env)
    # Without normalization, rewards of about 1% are far below the error of an untrained critic.
    normalized_env = VecNormalize(DummyVecEnv([lambda: env]), gamma=0)
    agent = PPO(
        "MlpPolicy", normalized_env, n_steps=512, learning_rate=1e-3, gamma=0, ent_coef=0.03, seed=0
    )

    def select_action(observation: object) -> int:
        return int(agent.predict(normalized_env.normalize_obs(observation))[0])

    def print_size_reduction(stage: str) -> None:
        training, held_out = (
            measure_size_reduction(split_env, select_action) for split_env in [env, held_out_env]
        )
        print(f"{stage}, the size reduction is {training:.1%} on the training packages", end=" ")
        print(f"and {held_out:.1%} on the held-out packages.", flush=True)

    print_size_reduction("Before training")
    start = time.perf_counter()
    agent.learn(step_count)
    print_size_reduction(f"After {step_count} steps in {time.perf_counter() - start:.0f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--steps", type=int, default=50_000, help="the number of PPO training steps"
    )
    step_count = parser.parse_args().steps
    held_out_env = CompilerEnv([CORPUS / name for name in HELD_OUT_PROGRAMS])
    time_steps(held_out_env)
    if step_count:
        train_agent(held_out_env, step_count)


if __name__ == "__main__":
    main()
