"""The records that runs and benchmarks store: a grade, a point of a curve, and a run's result."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from stb_training.common.files import DamagedFileError

DIVERGED = 1e30  # a critic's error that is larger, or NaN, is stored as None
CRITIC_COLUMNS = ("critic_rmse", "critic_bias", "critic_explained_variance")

Number = Annotated[float, Field(gt=-DIVERGED, lt=DIVERGED)]
Count = Annotated[int, Field(ge=0, lt=2**63)]
Digits = Annotated[str, Field(pattern="^[0-9]{1,18}$")]
Totals = Annotated[str, Field(pattern="^[0-9]{1,18}(,[0-9]{1,18})?$")]


class Record(BaseModel):
    """Something that is stored as JSON. It keeps the keys that it does not declare."""

    model_config = ConfigDict(extra="allow", defer_build=True)

    @classmethod
    def read(cls, values: object, path: Path) -> Self:
        """Returns the record that the file at `path` holds, or refuses that file as damaged."""
        try:
            return cls.model_validate_json(json.dumps(values, allow_nan=False), strict=True)
        except (ValueError, RecursionError) as error:
            raise damaged(path, error) from None

    def to_dict(self) -> dict[str, Any]:
        """Returns plain JSON, without the optional fields that were never set."""
        return self.model_dump(mode="json", exclude_unset=True)


class Grade(Record):
    """A policy's expected return and regret. The `train_` fields are for the training levels.

    In a game that cannot be solved, `regret` is None and `value` is a mean over episodes.
    """

    value: Number
    regret: Number | None
    exact: bool
    value_interval: tuple[Number, Number] | None = None
    train_value: Number | None = None
    train_regret: Number | None = None


class CurvePoint(Record):
    """A grade during training. A shipped learner adds its own statistics, such as its losses."""

    __pydantic_extra__: dict[str, int | float | None]

    steps: Count
    seconds: Number
    value: Number
    regret: Number | None
    exact: bool
    # A stored run can hold any error of a critic that had diverged.
    critic_rmse: float | None = None
    critic_bias: float | None = None
    critic_explained_variance: float | None = None
    train_regret: Number | None = None


Curve = Annotated[list[CurvePoint], Field(min_length=1)]


class MistakeRecord(Record):
    """The fields of `stb_env.Mistake`."""

    open: list[int]
    roll: list[int]
    action: Count
    best_action: Count
    visits: Number
    loss: Number
    cost: Number
    action_name: str
    best_action_name: str
    standing: dict[str, Any]


class RegretSplits(Record):
    """`stb_env.Report.regret_by`. An estimate has no splits."""

    model_config = ConfigDict(extra="forbid")

    decision: dict[Literal["move", "dice", "bet"], Number] = Field(default_factory=dict)
    open_tiles: dict[Digits, Number] = Field(default_factory=dict)
    roll: dict[Digits, Number] = Field(default_factory=dict)
    totals: dict[Totals, Number] = Field(default_factory=dict)


class FinalGrade(Grade):
    """The fields of `stb_env.Report`. The optional ones are missing in an unsolvable game."""

    optimal_value: Number | None
    illegal_probability: Number | None = None
    score_distribution: dict[Digits, Number] | None = None
    mistakes: list[MistakeRecord] | None = None
    exploitability: Number | None = None
    regret_by: RegretSplits | None = None


class RunResult(FinalGrade):
    """The result of a training run. `against` names the opponents that it was graded against."""

    steps: Count
    seconds: Number
    baselines: dict[str, Grade]
    against: str | list[str] | None = None
    grading_seconds: Number | None = None
    stopped_early: bool = False
    hint: str | None = None


class RunStart(Record):
    """What is known when a run starts: its config, and `Run.digests`."""

    config: dict[str, Any]
    digests: dict[str, str] = Field(default_factory=dict)
    origin: dict[str, Any] | None = None
    """The config that trained the agent that `init` names."""


class RunProgress(Record):
    """What a checkpoint and a result both hold about the training so far."""

    curve: Curve
    seconds: Number


def damaged(path: Path, error: Exception | str) -> DamagedFileError:
    """Returns the one-line error for a damaged file."""
    reason = str(error)
    if isinstance(error, ValidationError):
        problem = error.errors()[0]
        reason = problem["msg"].removeprefix("Value error, ")
        if problem["loc"]:
            reason = f"{json.dumps('.'.join(map(str, problem['loc'])))}: {reason}"
    return DamagedFileError(f"{path} is damaged: {reason}")
