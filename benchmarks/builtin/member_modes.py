"""The built-in optimizers as modes, and the range in which to search each learning rate."""

import json
from typing import Any

from roulette_core import MEMBERS, Member, optimizer_names

_USUAL_RANGE = (1e-4, 1e-1)
_OTHER_RANGES = {
    (1e-6, 1e-3): "kate",
    (1e-5, 1e-2): "lion adatam came emofact emolynx emonavi signsgd simplifiedademamix tiger",
    (1e-3, 1.0): (
        "sgd accsgd adafactor adagrad adahessian adamuon aggmo asgd fromage ftrl lars nero normuon"
        " padam pid qhm scalableshampoo scion scionlight sgdp sgdw shampoo sm3 sophiah ssam tam"
    ),
    (1e-2, 10.0): (
        "adadelta adago adai adamg apollo avagrad gravity lbfgs msvag pnm schedulefreesgd"
        " splus srmm dadaptadagrad dadaptadam dadaptadan dadaptlion dadaptsgd"
    ),
    (0.1, 10.0): "prodigy",  # it estimates its own step size, which `lr` multiplies
}
_RANGES = {name: span for span, names in _OTHER_RANGES.items() for name in names.split()}
_WITHOUT_LR = {"a2grad", "a2gradexp", "a2gradinc", "a2graduni", "alig"}


def lr_range(optimizer: str) -> tuple[float, float]:
    """Where the best learning rate of the library optimizer of that name usually lies."""
    return _RANGES.get(optimizer, _USUAL_RANGE)


def lr_search(optimizer: str) -> dict[str, Any]:
    """That range as a mode's `search`, which is empty for an optimizer that takes no `lr`."""
    return {} if optimizer in _WITHOUT_LR else {"lr": {"loguniform": list(lr_range(optimizer))}}


def member_modes() -> dict[str, dict[str, Any]]:
    """Each built-in member as a fixed mode."""
    return {name: _mode(member) for name, member in MEMBERS.items()}


def library_modes() -> dict[str, dict[str, Any]]:
    """Every other optimizer that has a name as a fixed mode, with its library's defaults."""
    others = sorted(set(optimizer_names()) - MEMBERS.keys())
    return {name: _mode(Member(name=name, optimizer=name)) for name in others}


def _mode(member: Member) -> dict[str, Any]:
    args = json.loads(json.dumps(member.args))
    return {"optimizer": member.optimizer, "args": args, "search": lr_search(member.kind)}
