import os
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, SupportsIndex

import gymnasium
import numpy
from numpy.typing import NDArray

from . import _native

Observation = NDArray[numpy.float32]
Source = str | os.PathLike[str]


class Function(NamedTuple):
    name: str
    """The symbol name."""
    source: Path
    stock_bytes: int
    """The size of its machine code when the unmodified compiler compiles its whole file."""


class CompilerEnv(gymnasium.Env[Observation, SupportsIndex], gymnasium.utils.EzPickle):
    """An episode builds one function's recipe, one action per step. Action 0 ends the episode.

    Each program is a C, C++ or Fortran file, or a directory with a `program.toml`. The reward is
    the fraction of the function's baseline size or run time that the action saved.
    """

    def __init__(
        self,
        programs: Source | Iterable[Source],
        objective: Literal["size", "time"] = "size",
        flags: str | Sequence[str] = (),
        max_steps: int = 16,
        render_mode: None = None,
    ) -> None:
        paths = [programs] if isinstance(programs, str | os.PathLike) else list(programs)
        flags = shlex.split(flags) if isinstance(flags, str) else flags
        gymnasium.utils.EzPickle.__init__(self, paths, objective, flags, max_steps)
        self._native_environment: _native.Environment | None = _native.Environment(
            paths, objective, flags
        )
        self._max_steps = max_steps
        self._step_count: int | None = None
        self.functions = [Function(*function) for function in self._inner.list_functions()]
        self.action_names = ["stop", *self._inner.list_actions()]
        self.observation_names = self._inner.list_features() + self._inner.list_actions()
        self.action_space = gymnasium.spaces.Discrete(len(self.action_names))
        upper_bounds = numpy.array(self._inner.get_upper_bounds(), numpy.float32)
        self.observation_space = gymnasium.spaces.Box(numpy.zeros_like(upper_bounds), upper_bounds)

    @property
    def _inner(self) -> _native.Environment:
        if self._native_environment is None:
            raise gymnasium.error.ClosedEnvironmentError("the environment is closed")
        return self._native_environment

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Starts an episode on a random function, or on `options["function"]`: an element of
        `functions`, its name or its index."""
        super().reset(seed=seed)
        function = (options or {}).get("function", self.np_random.integers(len(self.functions)))
        if isinstance(function, Function):
            function = self.functions.index(function)
        self._inner.reset(
            self._inner.find_function(function) if isinstance(function, str) else function
        )
        self._step_count = 0
        return self._observe(), self._inner.get_info()

    def step(self, action: SupportsIndex) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        """A masked or failing action has no effect, and `info["refusal"]` holds the reason."""
        if self._step_count is None:
            raise gymnasium.error.ResetNeeded("call reset() before step()")
        reward, terminated, refusal = self._inner.step(int(action))
        self._step_count += 1
        truncated = not terminated and self._step_count >= self._max_steps
        info = {**self._inner.get_info(), "refusal": refusal}
        return self._observe(), reward, terminated, truncated, info

    def action_masks(self) -> NDArray[numpy.bool_]:
        """For each action, whether it applies to the function and its current recipe."""
        return numpy.array(self._inner.get_action_mask())

    def save_plan(self, path: Source) -> None:
        """Writes each function's best recipe so far as a plan file, for `ABC_PLAN`."""
        self._inner.save_plan(path)

    def close(self) -> None:
        self._native_environment = None

    def _observe(self) -> Observation:
        return numpy.array(self._inner.get_observation(), numpy.float32)
