"""Validation of users' settings, with one plain message for a mistake."""

from collections.abc import Mapping
from numbers import Real
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from recbandit_envs.core.errors import InputError, unknown

OneOrMany = BeforeValidator(lambda value: [value] if isinstance(value, str | Real) else value)
Names = Annotated[list[str], OneOrMany, Field(default_factory=list)]


class Options(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        arbitrary_types_allowed=True,
        protected_namespaces=(),
        defer_build=True,
    )

    @classmethod
    def parse(cls, values: Mapping[str, Any], where: str) -> Self:
        """Validate `values`. An error starts with `where` and names the key."""
        for key in values:
            if key not in cls.model_fields:
                raise InputError(f"{where}: {unknown('key', key, cls.model_fields)}")
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problem = error.errors()[0]
            message = problem["msg"].removeprefix("Value error, ").replace("Input should", "should")
            if problem["type"] == "missing":
                message = f"'{problem['loc'][0]}' is missing"
            elif problem["loc"]:
                message = f"{problem['loc'][0]}: {problem['input']!r:.60} {message}"
            raise InputError(f"{where}: {message}") from None
