"""The `model:` block of a task, and building what it names."""

from copy import deepcopy
from typing import Any

from pydantic import ConfigDict, Field, JsonValue, model_validator
from torch import nn

from benchmarks.errors import InputError, unknown
from benchmarks.paths import Paths
from benchmarks.plugins import is_plugin, load_plugin
from benchmarks.settings import Settings
from benchmarks.workloads.images import zoo
from benchmarks.workloads.images.convolutional import ConvNet, ResNet
from benchmarks.workloads.supervised.architecture import Architecture
from benchmarks.workloads.supervised.data import LabelledData
from benchmarks.workloads.supervised.mlp import Mlp
from benchmarks.workloads.tables.models import ClaimsMlp, ClaimsTransformer
from benchmarks.workloads.text.gpt import Gpt

BUILT_IN_MODELS: dict[str, type[Architecture]] = {
    "mlp": Mlp,
    "convnet": ConvNet,
    "resnet": ResNet,
    "claims-mlp": ClaimsMlp,
    "claims-transformer": ClaimsTransformer,
    "gpt": Gpt,
}


class ModelSpec(Settings):
    """A name or plug-in reference, alone or with its arguments beside it.

    Defaults are filled in, so two spellings of one model are equal.
    """

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, JsonValue] = Field(init=False)

    name: str

    @property
    def args(self) -> dict[str, Any]:
        # A builder that changed a list would otherwise change the next trial's model.
        return deepcopy(self.__pydantic_extra__)

    @model_validator(mode="before")
    @classmethod
    def _resolve(cls, block: Any) -> Any:
        if isinstance(block, str):
            block = {"name": block}
        name = block.get("name") if isinstance(block, dict) else None
        if not isinstance(name, str) or is_plugin(name):
            return block
        args = {key: value for key, value in block.items() if key != "name"}
        return {"name": name, **_with_defaults(name, args)}


def build_model(spec: ModelSpec, data: LabelledData, paths: Paths) -> nn.Module:
    """A new network on the CPU. Its initial weights come from torch's global generator."""
    try:
        if is_plugin(spec.name):
            return _build_plugin(spec, data, paths)
        if spec.name in BUILT_IN_MODELS:
            return BUILT_IN_MODELS[spec.name](**spec.args).build(data)
        return zoo.build_classifier(spec.name, data, **spec.args)
    except InputError as error:
        raise InputError(f"model {spec.name}: {error}") from error


def _with_defaults(name: str, args: dict[str, Any]) -> dict[str, Any]:
    schema = _schema(name)
    for key in args:
        if key not in schema.model_fields:
            raise ValueError(unknown(f"{name} argument", key, schema.model_fields))
    arguments = schema.model_validate(args)
    if isinstance(arguments, zoo.ZooArguments):
        return zoo.resolved_arguments(name, arguments)
    return arguments.model_dump(mode="json")


def _schema(name: str) -> type[Settings]:
    if name in BUILT_IN_MODELS:
        return BUILT_IN_MODELS[name]
    if name in zoo.PAPER_CLASSIFIERS or name in zoo.classifier_names():
        return zoo.ZooArguments
    if name.endswith(".py"):
        raise ValueError(f"{name} names a file alone. Add its function, as in {name}:build")
    raise ValueError(unknown("model", name, [*BUILT_IN_MODELS, *zoo.classifier_names()]))


def _build_plugin(spec: ModelSpec, data: LabelledData, paths: Paths) -> nn.Module:
    build = load_plugin(spec.name, paths)
    try:
        model = build(data.input_shape, data.outputs, **spec.args)
    except Exception as error:
        raise InputError(
            f"called with input_shape {data.input_shape}, outputs {data.outputs} and "
            f"arguments {spec.args}, it raised {type(error).__name__}: {error}"
        ) from error
    if not isinstance(model, nn.Module):
        raise InputError(f"it returned a {type(model).__name__}. Return a torch.nn.Module")
    if not any(parameter.requires_grad for parameter in model.parameters()):
        raise InputError("it has no parameters to train")
    return model
