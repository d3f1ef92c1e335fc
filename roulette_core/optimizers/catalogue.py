"""Where the optimizer of each name comes from. Nothing is imported until it is asked for."""

from collections.abc import Callable, Collection
from pkgutil import resolve_name
from typing import Any

_CLASSES = {
    "torch.optim": (
        "Adadelta Adafactor Adagrad Adam Adamax AdamW ASGD NAdam RAdam RMSprop Rprop SparseAdam"
    ),
    "torch_optimizer": (
        "A2GradExp A2GradInc A2GradUni AccSGD AdaMod AdamP AggMo Apollo DiffGrad LARS MADGRAD"
        " NovoGrad PID QHAdam QHM SGDP SGDW Shampoo SWATS Yogi"
    ),
    "roulette_core.optimizers.patches.torch_optim": "AMSGrad LBFGS SGD",
    "roulette_core.optimizers.muon": "Muon",
    "roulette_core.optimizers.patches.third_party": (
        "AdaBelief AdaBound Adahessian Adan Lamb Lion Lookahead Ranger RangerQH RangerVA"
    ),
}
_PATHS = {
    name.lower(): f"{module}:{name}" for module, names in _CLASSES.items() for name in names.split()
} | {
    "keras-adam": "roulette_core.optimizers.patches.keras_forms:KerasAdam",
    "keras-rmsprop": "roulette_core.optimizers.patches.keras_forms:KerasRMSprop",
    "schedule-free": "schedulefree:AdamWScheduleFree",
}


def optimizer_names() -> Collection[str]:
    """The names that `Member.optimizer` accepts, in lower case."""
    return _PATHS.keys()


def optimizer_class(name: str) -> Callable[..., Any]:
    """The class of that name, patched where its library needs it."""
    return resolve_name(_PATHS[name])
