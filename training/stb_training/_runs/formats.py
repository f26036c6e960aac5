"""What a run's stored results must hold, so that a damaged file is refused as it is read."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from stb_training._files import DamagedFileError


class _Grade(BaseModel):
    model_config = ConfigDict(strict=True)

    value: float
    regret: float | None
    exact: bool
    train_regret: float | None = None


class _Point(_Grade):
    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, float | None]

    steps: Annotated[int, Field(ge=0)]


class Progress(BaseModel):
    """The header of a checkpoint."""

    model_config = ConfigDict(strict=True)

    curve: Annotated[list[_Point], Field(min_length=1)]
    seconds: float


class Result(Progress, _Grade):
    optimal_value: float | None
    steps: int
    baselines: dict[str, _Grade]
    exploitability: float = 0.0


def check_stored(model: type[BaseModel], values: Mapping[str, object], path: Path) -> None:
    try:
        model.model_validate(values)
        json.dumps(values, allow_nan=False)
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"]))
        raise DamagedFileError(f"{path} is damaged: {where}: {problem['msg']}") from None
    except (ValueError, RecursionError) as error:
        raise DamagedFileError(f"{path} is damaged ({error})") from error
