"""The algorithms that a config can name."""

from importlib import import_module

from stb_agents._common.learner import Algorithm

ALGORITHMS: dict[str, Algorithm] = {
    name: import_module(f"stb_agents.{name}").ALGORITHM for name in ("ppo", "dqn", "qlearning")
}
"""By the name of its folder, each algorithm that `stb train` and the benchmark can run."""
