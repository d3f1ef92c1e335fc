"""The part that each column of a table plays."""

from collections import Counter
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from benchmarks.settings import Settings
from benchmarks.workloads.supervised.data import Kind
from benchmarks.workloads.tables.column import Lookalikes

Name = Annotated[str, Field(min_length=1, coerce_numbers_to_str=True)]


class Roles(Settings):
    target: Name
    kind: Kind
    exposure: Name | None = None
    features: Annotated[tuple[Name, ...], Field(min_length=1)] | None = None
    """By default every column without another role, in order of name."""
    categorical: tuple[Name, ...] = ()
    """Features to read as levels. A column of words is one without being listed."""
    split: Name | None = None
    """A column that says `train` or `test`."""
    decimal: Literal[".", ","] | None = None
    na: Literal["missing", "level"] = "missing"
    """What NA, null and the like are in a column of words, where they have no quotes."""
    lookalikes: Lookalikes | None = None
    """What becomes of levels that may be one, such as Paris and paris. By default, a refusal."""

    @property
    def reserved(self) -> list[str]:
        """The columns that are not features."""
        return [name for name in (self.target, self.exposure, self.split) if name]

    @model_validator(mode="after")
    def _each_column_has_one_role(self) -> Self:
        if self.exposure and self.kind != "counts":
            raise ValueError(f"exposure is for kind: counts, not {self.kind}. Leave it out")
        features = self.features or self.categorical
        for name, count in Counter([*self.reserved, *features]).items():
            if count > 1:
                raise ValueError(f"column {name!r} is named twice. Give it one role")
        if strays := [name for name in self.categorical if name not in features]:
            raise ValueError(f"categorical column {strays[0]!r} is not in features. Add it there")
        return self
