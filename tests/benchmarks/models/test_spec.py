import subprocess
import sys

import pytest
from pydantic import ValidationError

from benchmarks.errors import InputError
from benchmarks.workloads.models import ModelSpec

PLUGIN = """
from torch import nn

def build(input_shape, outputs, hidden=3):
    return nn.Sequential(nn.Linear(input_shape[0], hidden), nn.Linear(hidden, outputs))

def forgets_to_return(input_shape, outputs):
    nn.Linear(1, 1)

def empty(input_shape, outputs):
    return nn.Identity()
"""


@pytest.mark.parametrize(
    ("block", "flat"),
    [
        ("resnet", {"name": "resnet", "depth": 20, "width": 16}),
        ({"name": "resnet", "depth": 8}, {"name": "resnet", "depth": 8, "width": 16}),
        ({"name": "mlp", "widths": [4]}, {"name": "mlp", "widths": [4], "activation": "gelu"}),
        ("resnet50", {"name": "resnet50", "small_stem": False}),
        ({"name": "resnet50", "weights": None}, {"name": "resnet50", "small_stem": False}),
        (
            {"name": "resnet50", "weights": "default"},
            {"name": "resnet50", "small_stem": False, "weights": "IMAGENET1K_V2"},
        ),
        ("m.py:build", {"name": "m.py:build"}),
        ({"name": "m.py:build", "args": [1, None]}, {"name": "m.py:build", "args": [1, None]}),
    ],
)
def test_a_block_dumps_flat_with_its_defaults_and_survives_json(block, flat):
    spec = ModelSpec.model_validate(block)
    assert spec.model_dump() == flat == {"name": spec.name, **spec.args}
    assert ModelSpec.model_validate_json(spec.model_dump_json()) == spec


@pytest.mark.parametrize(
    ("block", "message"),
    [
        ("convnett", "unknown model 'convnett'. Did you mean 'convnet'"),
        ("densenet12", "Did you mean 'densenet121'"),
        ("my_model.py", "as in my_model.py:build"),
        ({"name": "resnet", "dept": 8}, "unknown resnet argument 'dept'. Did you mean 'depth'"),
        ({"name": "resnet", "depth": 18}, "Choose 14 or 20"),
        ({"name": "resnet", "width": True}, "valid integer"),
        ({"name": "mlp", "widths": [0]}, "greater than or equal to 1"),
        ({"name": "convnet", "widths": []}, "at least 1 item"),
        ({"name": "claims-transformer", "heads": 3}, "multiple of heads"),
        ({"name": "vgg11", "small_stem": True}, "small_stem is for ResNets"),
        ({"name": "resnet18", "weights": "IMAGENET1K_V2"}, "Did you mean 'IMAGENET1K_V1'"),
        ({"name": "resnet18", "weights": "DEFAULT", "small_stem": True}, "pretrained first layer"),
        ({"name": "gpt", "heads": 3}, "multiple of heads"),
        ({"depth": 8}, "name\n  Field required"),
    ],
)
def test_a_bad_block_is_refused_with_its_cause(block, message):
    with pytest.raises(ValidationError, match=message):
        ModelSpec.model_validate(block)


def test_checking_the_built_in_names_imports_no_heavy_library():
    code = (
        "import sys, benchmarks.workloads.supervised.objectives; from benchmarks.workloads.models import *;"
        "[ModelSpec(name=name) for name in [*BUILT_IN_MODELS, 'resnet50']];"
        "print({'torchvision', 'sklearn', 'duckdb', 'pandas'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_plugin_gets_the_shape_the_outputs_and_its_arguments(build, tmp_path):
    (tmp_path / "mine.py").write_text(PLUGIN)
    model = build({"name": "mine.py:build", "hidden": 7}, (5,), 2)
    assert [layer.weight.shape for layer in model] == [(7, 5), (2, 7)]


@pytest.mark.parametrize(
    ("block", "message"),
    [
        ({"name": "mine.py:build", "hiden": 7}, "unexpected keyword argument 'hiden'"),
        ("mine.py:forgets_to_return", "returned a NoneType"),
        ("mine.py:empty", "no parameters"),
    ],
)
def test_a_faulty_plugin_is_named_with_the_cause(build, tmp_path, block, message):
    (tmp_path / "mine.py").write_text(PLUGIN)
    with pytest.raises(InputError, match=f"model mine.py:.*{message}"):
        build(block, (5,), 2)
