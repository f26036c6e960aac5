"""What a benchmark stores: its plan, and a result for each job."""

from __future__ import annotations

import hashlib
import json
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, model_validator

from stb_training.learners.config import game_of, run_settings
from stb_training.runs.grader import BASELINES
from stb_training.runs.records import (
    CRITIC_COLUMNS,
    DIVERGED,
    Count,
    CurvePoint,
    FinalGrade,
    Grade,
    MistakeRecord,
    Number,
    Record,
)

Digests = dict[str, str]
"""By the name of each of the user's files, its digest. See `code_changes.py`."""


class Job(Record):
    """One run or, with no algorithm, the grading of a game's fixed policies.

    Attributes:
        config: a game's keys, and a learner's whole config, a `function` or a `command`.
        source: the digest by which a plan of version 0.2 knew a function's code.
        tuned: whether the config was picked for this game; None in a plan that does not say.
        chosen: what the user set in a learner's config; None in a plan that does not say.
    """

    algorithm: str
    game: str
    seed: int
    config: dict[str, Any]
    source: str = ""
    tuned: bool | None = None
    chosen: dict[str, Any] | None = None

    def file_stem(self, code: object = None) -> str:
        """Names a result's file, so that users' names never become paths."""
        parts = [self.algorithm, self.game, self.seed, self.config, *filter(None, [code])]
        return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:20]


class Code(Record):
    """The version of an algorithm's files whose runs count, and the folders to find them in."""

    roots: list[str]
    files: Digests


class _GameEntry(BaseModel):
    kind: str
    env: str
    steps: int
    evaluations: int


class Suite(Record):
    """A benchmark's plan.

    Attributes:
        games: by name, the kind, the budget and the game's keys.
        opponents: by game, a digest of the opponent's code or weights.
        code: by algorithm, for those that run the user's code.
    """

    name: str
    games: dict[str, dict[str, Any]]
    jobs: list[Job]
    version: int | None = None
    opponents: dict[str, str] = Field(default_factory=dict)
    code: dict[str, Code] = Field(default_factory=dict)

    def baseline_job(self, game: str) -> Job:
        return Job(algorithm="", game=game, seed=0, config=self.games[game])

    @model_validator(mode="after")
    def _check_games(self) -> Self:
        for entry in self.games.values():
            _GameEntry.model_validate(entry, strict=True)
            run_settings(entry, game_of(entry))
        if any(job.game not in self.games for job in self.jobs):
            raise ValueError("its jobs and games do not match")
        return self


class Failure(Record):
    """For a command, `traceback` is the end of its output."""

    error: str
    traceback: str = ""


class ExactGrade(FinalGrade):
    """The final grade in a game that can be solved."""

    regret: Number
    optimal_value: Number
    illegal_probability: Number
    score_distribution: dict[Annotated[str, Field(pattern="^[0-9]{1,18}$")], Number]
    mistakes: list[MistakeRecord]


class Baselines(Record):
    """The grades of a game's fixed policies."""

    optimal: ExactGrade
    baselines: dict[str, Grade]

    @model_validator(mode="after")
    def _check_policies(self) -> Self:
        graded = {name for name, grade in self.baselines.items() if grade.regret is not None}
        if graded != self.baselines.keys() or graded != set(BASELINES):
            raise ValueError("it does not have the fixed policies")
        return self


class Overestimation(Record):
    """It also has the other fields of `stb_env.Overestimation`."""

    mean: Number


class Trained(Record):
    """One run. A command returns no policy, so it has no `final` grade and no `curve`.

    Attributes:
        steps: those that it took, like `seconds`; with a curve, those of its last point.
        online: the mean regret of the episodes that the learner played.
        online_curve: the same for equal parts of the budget, each with the step at which it ends.
        actions: the form of the actions that it learnt with.
        nearest: whether it trained with `illegal="nearest"`.
        afterstates: whether it asked for them.
        fixed_policy: the name of the policy that it returned, if that is one of ours.
        files: the user's files that it read.
    """

    final: ExactGrade | None
    curve: list[CurvePoint]
    steps: Count | None = None
    seconds: Number | None = None
    versions: dict[str, str | None]
    online: Number | None = None
    online_curve: list[tuple[Count, Number]] = Field(default_factory=list)
    overestimation: Overestimation | None = None
    actions: Literal["plain", "binary", "continuous"] = "plain"
    nearest: bool = False
    afterstates: bool = False
    fixed_policy: str | None = None
    files: Digests = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check_scores(self) -> Self:
        if self.final and self.curve:
            self.steps = self.curve[-1].steps
            self.seconds = self.curve[-1].seconds
        elif self.final or self.curve or None in (self.online, self.steps, self.seconds):
            raise ValueError("its scores are incomplete")
        for point in self.curve:
            errors = [getattr(point, name) or 0 for name in CRITIC_COLUMNS]
            if point.regret is None or max(map(abs, errors)) >= DIVERGED:
                raise ValueError("a point of its curve is incomplete or out of range")
        return self


Result = Failure | Baselines | Trained
