"""The algorithms that a training config can name."""

from importlib import import_module

from stb_agents.common.learner import Algorithm

ALGORITHMS: dict[str, Algorithm] = {
    name: import_module(f"stb_agents.{name}").ALGORITHM for name in ("ppo", "dqn", "qlearning")
}
"""The algorithms that `stb train` and the benchmark can run. Each key is a subpackage's name."""
