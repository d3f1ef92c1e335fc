"""How a table's features lie in the vector that a model receives."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, runtime_checkable


class Block(NamedTuple):
    """One feature's run of inputs. Their weights sum to one."""

    size: int
    categorical: bool


@runtime_checkable
class Tabular(Protocol):
    """What a table's feed offers beyond LabelledData."""

    @property
    def blocks(self) -> Sequence[Block]: ...

    @property
    def target_scale(self) -> float:
        """The unit in which a model predicts: for regression, the training targets' spread."""
