"""Where the optimizer of each name comes from. Nothing is imported until it is asked for."""

from collections.abc import Callable, Collection
from pkgutil import resolve_name
from typing import Any

_CLASSES = {
    "torch.optim": (
        "Adadelta Adafactor Adagrad Adam Adamax AdamW ASGD NAdam RAdam RMSprop Rprop SparseAdam"
    ),
    "torch_optimizer": (
        "A2GradExp A2GradInc A2GradUni AccSGD AdaMod AggMo Apollo DiffGrad LARS MADGRAD"
        " NovoGrad PID QHAdam QHM SGDW Shampoo Yogi"
    ),
    "roulette_core.optimizers.patches.torch_optim": "AMSGrad LBFGS SGD",
    "roulette_core.optimizers.muon": "Muon",
    "roulette_core.optimizers.patches.third_party": (
        "AdaBelief AdaBound Adahessian AdamP Adan Lamb Lion Lookahead Ranger RangerQH RangerVA"
        " SGDP SWATS"
    ),
    # All of pytorch-optimizer whose name is not taken above.
    "roulette_core.optimizers.patches.pytorch_optimizers": (
        "A2Grad AdaGC AdaGO Adai Adalite AdamC AdamG AdamMini AdamS AdaMuon AdamWSN AdaNorm"
        " AdaPNM AdaShift AdaSmooth AdaTAM AdEMAMix ADOPT Aida Alice AliG Amos Ano ApolloDQN"
        " AvaGrad BCOS CAME Conda DAdaptAdaGrad DAdaptAdam DAdaptAdan DAdaptLion DAdaptSGD"
        " DASH DualAdam EmoFact EmoLynx EmoNavi EXAdam FAdam Fira FlashAdamW FOCUS Fromage FTRL"
        " GaLore Grams Gravity GrokFastAdamW Kate KLShampoo KLSOAP Kron LaProp Magma MARS MSVAG"
        " Nero NorMuon PAdam PNM Prodigy RACS Ranger21 ROSE SaRA ScalableShampoo ScheduleFreeAdamW"
        " ScheduleFreeRAdam ScheduleFreeSGD SCION SCIONLight SGDSaI SignSGD SimplifiedAdEMAMix SM3"
        " SOAP SophiaH SPAM SPlus SRMM SSAM StableAdamW StableSPAM TAM Tiger VSGD"
    ),
}
_PATHS = {
    name.lower(): f"{module}:{name}" for module, names in _CLASSES.items() for name in names.split()
} | {
    "keras-adam": "roulette_core.optimizers.patches.keras_forms:KerasAdam",
    "keras-rmsprop": "roulette_core.optimizers.patches.keras_forms:KerasRMSprop",
    "schedule-free": "schedulefree:AdamWScheduleFree",
}

# Those of pytorch-optimizer that a name alone cannot set up, and why.
UNFIT = {
    "adalomo": "updates the weights inside a backward pass of its own",
    "lomo": "updates the weights inside a backward pass of its own",
    "bsam": "needs the size of the training set",
    "demo": "needs several processes",
    "distributedmuon": "needs several processes",
    "lorarite": "takes only the pairs of LoRA's factors",
    "muonclip": "needs the largest attention logits at each step",
    "spectralsphere": "takes only matrices",
}


def optimizer_names() -> Collection[str]:
    """The names that `Member.optimizer` accepts, in lower case."""
    return _PATHS.keys() | UNFIT.keys()


def optimizer_class(name: str) -> Callable[..., Any]:
    """The class of that name, patched where its library needs it."""
    if name in UNFIT:
        raise ValueError(
            f"{name} {UNFIT[name]}, so it cannot train a model by name. Give a factory that sets "
            "it up for your model, or choose another optimizer."
        )
    return resolve_name(_PATHS[name])
