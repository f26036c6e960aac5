"""What a benchmark is to run."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Job:
    """One run or, with no algorithm, the grading of a game's fixed policies."""

    algorithm: str
    game: str
    seed: int
    config: dict[str, Any]
    """Plain JSON: a learner's whole config, or a game with a `function` and its `settings`."""
    source: str = ""
    """A digest of a user's code."""
    tuned: bool | None = None
    """Whether the config was picked for this game; None in a plan that does not say."""
    chosen: dict[str, object] | None = None
    """What the user set in a learner's config. None for a function, and in an older plan."""

    @property
    def id(self) -> str:
        """Names the result's file, so users' names never become paths."""
        parts = [self.algorithm, self.game, self.seed, self.config, *filter(None, [self.source])]
        return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:20]


@dataclass(frozen=True)
class Suite:
    name: str
    games: dict[str, dict[str, Any]]
    """By name: the kind, the budget and the game's keys."""
    jobs: list[Job]
    version: int | None = None
    opponents: dict[str, str] = field(default_factory=dict)
    """By game, a digest of the opponent's code or weights."""

    def baseline_job(self, game: str) -> Job:
        return Job("", game, 0, self.games[game])
