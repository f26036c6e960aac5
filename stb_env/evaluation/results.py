"""What `head_to_head` and `overestimation` return."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(frozen=True)
class HeadToHead:
    """How a policy fares against its opponents."""

    value: float
    """The policy's expected return, averaged over the seats."""
    by_seat: tuple[float, ...]
    exact: bool
    interval: tuple[float, float] | None = None
    """A simulation's 95% confidence interval for `value`."""
    episodes: int | None = None
    game: str = field(default="", compare=False)
    """The game that was played, in words."""


@dataclass(frozen=True)
class Overestimation:
    """Means over the decisions that the agent's greedy play meets, weighted by their visits."""

    mean: float
    """Of the agent's highest legal Q-value minus the exact value of perfect play from there."""
    mean_absolute: float
    decisions: float
    """The expected number of decisions in an episode."""
    game: str = field(default="", compare=False)
    """The game that was graded, in words."""
