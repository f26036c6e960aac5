"""Constrained number types for pydantic settings. Unlike pydantic's own, they reject booleans."""

from typing import Annotated

from pydantic import BeforeValidator, Field


def _reject_bool(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("should be a number, not true or false")
    return value


Integer = Annotated[int, BeforeValidator(_reject_bool)]
Count = Annotated[Integer, Field(ge=1)]
Number = Annotated[float, BeforeValidator(_reject_bool), Field(ge=0, allow_inf_nan=False)]
Positive = Annotated[Number, Field(gt=0)]
Fraction = Annotated[Number, Field(le=1)]
