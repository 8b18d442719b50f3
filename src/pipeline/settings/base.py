"""The types that settings are declared with.

Settings are plain dataclasses, so that the models can take them where pydantic is not installed.
"""

from typing import Annotated, Any, ClassVar


class Limits:
    """Bounds that pydantic adds to a field's own schema."""

    def __init__(self, **bounds: Any) -> None:
        self.bounds = bounds

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        return {**handler(source), **self.bounds}


Count = Annotated[int, Limits(ge=1)]
Whole = Annotated[int, Limits(ge=0)]
Positive = Annotated[float, Limits(gt=0)]
Weight = Annotated[float, Limits(ge=0)]
Share = Annotated[float, Limits(ge=0, lt=1)]
Chance = Annotated[float, Limits(ge=0, le=1)]
Name = Annotated[str, Limits(pattern=r"^\w[\w.+-]*$")]


class Section:
    __pydantic_config__: ClassVar = {"extra": "forbid", "allow_inf_nan": False, "coerce_numbers_to_str": True}
