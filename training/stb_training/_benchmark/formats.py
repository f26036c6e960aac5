"""What a benchmark's files must hold, so that a damaged one is known before it is used."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field, NonNegativeInt, TypeAdapter, ValidationError

import stb_env
from stb_training._benchmark.jobs import Result
from stb_training._benchmark.plan import Job, Suite
from stb_training._files import DamagedFileError
from stb_training._runs.config import game_of, run_settings
from stb_training._runs.grader import BASELINES

Number = Annotated[float, Field(gt=-1e30, lt=1e30)]
Count = Annotated[int, Field(ge=0, lt=2**63)]


class _Part(BaseModel, strict=True):
    pass


class _Game(_Part):
    kind: str
    env: str
    steps: int
    evaluations: int


class _Failure(_Part):
    error: str
    traceback: str = ""


class _Grade(_Part):
    value: Number
    regret: Number
    exact: bool


class _Point(_Grade):
    steps: Count
    seconds: Number
    critic_rmse: Number | None = None
    critic_bias: Number | None = None
    critic_explained_variance: Number | None = None


class _Mistake(_Part):
    open: list[int]
    roll: list[int]
    action: NonNegativeInt
    best_action: NonNegativeInt
    visits: Number
    loss: Number
    cost: Number
    action_name: str
    best_action_name: str
    standing: dict[str, Any]


class _Report(_Grade):
    optimal_value: Number
    illegal_probability: Number
    score_distribution: dict[Annotated[str, Field(pattern="^[0-9]{1,18}$")], Number]
    mistakes: list[_Mistake]


class _Baselines(_Part):
    optimal: _Report
    baselines: dict[str, _Grade]


class _Overestimation(_Part):
    mean: Number


class _Run(_Part):
    final: _Report
    overestimation: _Overestimation | None
    curve: Annotated[list[_Point], Field(min_length=1)]
    versions: dict[str, str | None]
    nearest: bool = False
    afterstates: bool = False
    fixed_policy: str | None = None


def checked_plan(values: dict[str, object], path: Path) -> Suite:
    with _damage(path):
        suite = TypeAdapter(Suite).validate_python(values)
        for entry in suite.games.values():
            _Game.model_validate(entry)
            run_settings(entry, game_of(entry))
        if any(job.game not in suite.games for job in suite.jobs):
            raise ValueError("its jobs and games do not match")
    return suite


def checked_result(values: Result, job: Job, path: Path) -> Result:
    with _damage(path):
        if "error" in values:
            _Failure.model_validate(values)
        elif job.algorithm:
            mistakes = _Run.model_validate(values).final.mistakes
            actions = len(stb_env.Model(game_of(job.config)).moves)
            if any(max(m.action, m.best_action) >= actions for m in mistakes):
                raise ValueError("it names an action that the game does not have")
        elif _Baselines.model_validate(values).baselines.keys() != set(BASELINES):
            raise ValueError("it does not have the fixed policies")
    return values


@contextmanager
def _damage(path: Path) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        problem = error.errors()[0]
        where = json.dumps(".".join(map(str, problem["loc"])))
        raise DamagedFileError(f"{path} is damaged: {where}: {problem['msg']}") from None
    except ValueError as error:
        raise DamagedFileError(f"{path} is damaged: {error}") from None
