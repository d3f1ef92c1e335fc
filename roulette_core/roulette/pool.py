"""The members that exist: built at their first turn, and freed when they can have no other."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

from torch import nn
from torch.optim import Optimizer

from roulette_core.optimizers.building import build_optimizer
from roulette_core.optimizers.capabilities import set_mode
from roulette_core.optimizers.loading import map_tensors
from roulette_core.optimizers.patches.base import Group
from roulette_core.roulette import parking, state_transfer
from roulette_core.roulette.families import ADAM_KINDS, scaled_lr
from roulette_core.settings import RouletteSettings

# A group of the roulette with these values leaves every member at its own.
NEUTRAL = {"lr": 1e-3, "weight_decay": 0.06}


class Pool:
    """Holds the members' optimizers. `groups` are always the roulette's own parameter groups."""

    def __init__(self, settings: RouletteSettings, model: nn.Module | None) -> None:
        self.settings = settings
        self.members = settings.members()
        self.model = model
        self.evicted: str | None = None  # kept until its replacement has inherited from it
        self._built: dict[str, Optimizer] = {}
        self._saved: dict[str, dict[str, Any]] = {}  # loaded, and not yet needed
        self._parked: dict[str, parking.Parked] = {}
        self._leaders: dict[str, list[int]] = {}  # for each group of a member, the roulette's

    def get(self, name: str, groups: list[Group]) -> Optimizer:
        if name not in self._built:
            plain = [{"params": group["params"]} for group in groups]
            params = plain if len(plain) > 1 else groups[0]["params"]
            optimizer = build_optimizer(self.members[name], params, self.model)
            if name in self._saved:
                _load(optimizer, self._saved.pop(name))
            places = {param: i for i, group in enumerate(groups) for param in group["params"]}
            self._leaders[name] = [
                next((places[param] for param in group["params"] if param in places), 0)
                for group in optimizer.param_groups
            ]
            self._built[name] = optimizer
        return self._built[name]

    def living(self) -> list[str]:
        """The members that have state."""
        return sorted(self._built.keys() | self._saved.keys())

    def switch(self, previous: str, name: str, groups: list[Group], keep: Collection[str]) -> None:
        """Pass the weights from `previous` to `name`, and free every member not in `keep`."""
        outgoing = self.get(previous, groups)
        set_mode(outgoing, "eval")
        if not state_transfer.outlives_a_pause(outgoing):
            self.free(previous)
        for other in set(self.living()) - {*keep, self.evicted}:
            self.free(other)
        if parking.memory_is_short([param for group in groups for param in group["params"]]):
            for idle in self._built.keys() - self._parked.keys() - {name, self.evicted}:
                self._parked[idle] = parking.park(self._built[idle])
        parking.unpark(self._parked.pop(name, []))
        state_transfer.rejoin(self.get(name, groups))

    def pass_on_momentum(self, name: str, groups: list[Group]) -> None:
        """Let `name` inherit from the member that it replaced, which is then freed."""
        evicted, self.evicted = self.evicted, None
        if evicted is None:
            return
        share = self.settings.momentum_transfer
        if share and {self.members[name].kind, self.members[evicted].kind} <= ADAM_KINDS:
            state_transfer.inherit(self.get(name, groups), self.get(evicted, groups), share)
        self.free(evicted)

    def free(self, name: str) -> None:
        for table in (self._built, self._saved, self._parked):
            table.pop(name, None)

    def effective(self, name: str, groups: list[Group], after: str | None) -> list[Group]:
        """For each of the member's groups, the `lr` and decay that a step would use now."""
        values = []
        for own, i in zip(self.get(name, groups).param_groups, self._leaders[name], strict=True):
            found = {key: own[key] for key in NEUTRAL if own.get(key) is not None}
            if after and "lr" in found:
                pair = self.members[after], self.members[name]
                found["lr"] = scaled_lr(self.settings, *pair, found["lr"])
            values.append({k: v * (float(groups[i][k]) / NEUTRAL[k]) for k, v in found.items()})
        return values

    @contextmanager
    def scaled(self, name: str, groups: list[Group], after: str | None) -> Iterator[Optimizer]:
        """The member with its effective values. It keeps its own, so scaling never compounds."""
        optimizer = self.get(name, groups)
        pairs = zip(optimizer.param_groups, self.effective(name, groups, after), strict=True)
        changes = [(g, key, g[key], value) for g, values in pairs for key, value in values.items()]
        for group, key, _, value in changes:
            group[key] = value
        try:
            yield optimizer
        finally:
            for group, key, own, value in changes:
                # SWATS and its like set a learning rate for themselves in the course of a step.
                changed = group[key] != value and value
                group[key] = group[key] * (own / value) if changed else own

    def state_dict(self) -> dict[str, Any]:
        built = {name: optimizer.state_dict() for name, optimizer in self._built.items()}
        return {"members": self._saved | built, "evicted": self.evicted}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Members take up their state when next needed, over the groups there are by then."""
        self._built, self._parked = {}, {}
        self._saved, self.evicted = _copy_to_host(state["members"]), state["evicted"]

    def __getstate__(self) -> dict[str, Any]:
        # Many optimizers do not survive being copied, but their state does.
        return vars(self) | {"_built": {}, "_parked": {}, "_saved": self.state_dict()["members"]}


def _load(optimizer: Optimizer, saved: dict[str, Any]) -> None:
    """Load a copy of `saved`, which may date from before parameter groups were added."""
    fresh = optimizer.state_dict()
    if "param_groups" in saved:
        old, new = saved["param_groups"], fresh["param_groups"]
        if [group["params"] for group in old] != [group["params"] for group in new[: len(old)]]:
            return  # it regroups the parameters in a way of its own, so it starts afresh
        saved = saved | {"param_groups": [*old, *new[len(old) :]]}
    optimizer.load_state_dict(_copy_to_host(saved))


def _copy_to_host(state: Any) -> Any:
    """torch adopts the tensors it loads, so two optimizers could come to share them."""
    return map_tensors(lambda tensor: tensor.detach().to("cpu", copy=True), state)
