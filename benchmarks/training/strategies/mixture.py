"""What the roulette and resampling share: settings that list members, some of them plug-ins."""

from collections import UserString
from collections.abc import Callable
from typing import Any, ClassVar

from pydantic import BaseModel, ValidationError

from benchmarks.paths import Paths
from benchmarks.plugins import is_plugin, load_plugin, plugin_identity
from benchmarks.recipe import Recipe
from benchmarks.settings import refusal, refuse_unknown_keys
from benchmarks.training.strategies.base import StrategySpec

type _Resolver = Callable[[str], Callable[..., Any]]

_OF_THE_TASK = {"direction", "min_delta", "max_epochs"}
_HOLD_MEMBERS = ("pool", "backups", "candidates", "warmup_optimizer")


class _StandIn(UserString):
    """Takes a plug-in's place where settings are checked or hashed, and nothing is built."""

    def __call__(self) -> None:
        raise TypeError(f"{self} was not loaded")


class MixtureSpec[S: BaseModel](StrategySpec):
    schema: type[S]
    scaled: ClassVar[tuple[str, ...]]
    """The arguments that scale all its members."""

    def settings(self, paths: Paths | None = None) -> S:
        """Its plug-ins are loaded only if `paths` is given."""
        return self._resolved(_StandIn if paths is None else lambda one: load_plugin(one, paths))

    def scales(self) -> dict[str, Any]:
        return {name: self.mode.args[name] for name in self.scaled if name in self.mode.args}

    def check(self) -> None:
        known = {*self.scaled, *self.schema.model_fields} - _OF_THE_TASK
        refuse_unknown_keys(self.mode.args, known, "args")
        for name in (name for name, value in self.scales().items() if value is None):
            raise refusal("should be a number of at least 0, not None", "args", name)
        try:
            self.settings()
        except ValidationError as error:
            first = error.errors()[0]
            cause = first["msg"].removeprefix("Value error, ")
            raise refusal(cause, "args", *first["loc"]) from None

    def plugins(self) -> list[str]:
        found: list[str] = []

        def note(reference: str) -> _StandIn:
            found.append(reference)
            return _StandIn(reference)

        self._resolved(note)
        return found

    def identity(self, paths: Paths, recipe: Recipe | None) -> dict[str, Any]:
        settings = self._resolved(lambda reference: _StandIn(plugin_identity(reference, paths)))
        return {"args": settings.model_dump(exclude=_OF_THE_TASK) | self.scales()}

    def _resolved(self, resolve: _Resolver) -> S:
        return self.schema(
            **{
                name: _with_plugins(value, resolve) if name in _HOLD_MEMBERS else value
                for name, value in self.mode.args.items()
                if name not in self.scaled
            }
        )


def _with_plugins(members: Any, resolve: _Resolver) -> Any:
    if isinstance(members, list):
        return [_with_plugins(member, resolve) for member in members]
    block = {"optimizer": members} if isinstance(members, str) else members
    reference = block.get("optimizer") if isinstance(block, dict) else None
    if not (isinstance(reference, str) and is_plugin(reference)):
        return members
    return {"name": reference.rpartition(":")[2].lower(), **block, "optimizer": resolve(reference)}
