"""Types of numbers, for settings that pydantic checks."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field


def _not_a_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number, not true or false")
    return value


Integer = Annotated[int, BeforeValidator(_not_a_flag)]
Count = Annotated[Integer, Field(ge=1)]
Number = Annotated[float, BeforeValidator(_not_a_flag), Field(ge=0, allow_inf_nan=False)]
Positive = Annotated[Number, Field(gt=0)]
Fraction = Annotated[Number, Field(le=1)]
