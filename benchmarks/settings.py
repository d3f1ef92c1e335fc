"""The base of every block in a suite file."""

from collections.abc import Collection, Mapping
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, StrictInt, StringConstraints, model_validator
from pydantic_core import PydanticCustomError

from benchmarks.errors import unknown

Name = Annotated[str, StringConstraints(min_length=1, max_length=100, pattern=r"^[^\x00-\x1f]*$")]
Count = Annotated[StrictInt, Field(ge=1)]
Positive = Annotated[float, Field(gt=0, strict=True)]


def refusal(message: str, *place: str | int) -> PydanticCustomError:
    """A validation error that points at `place` inside the block being checked."""
    return PydanticCustomError("refused", "{message}", {"message": message, "place": place})


def refuse_unknown_keys(block: Any, known: Collection[str], *place: str | int) -> None:
    for key in block if isinstance(block, Mapping) else ():
        if key not in known:
            raise refusal(unknown("key", key, known), *place, str(key))


class Settings(BaseModel):
    """Frozen, and refuses unknown keys and numbers that are not finite."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _only_known_keys(cls, block: Any) -> Any:
        if cls.model_config.get("extra") == "forbid":
            refuse_unknown_keys(block, [f.alias or name for name, f in cls.model_fields.items()])
        return block
