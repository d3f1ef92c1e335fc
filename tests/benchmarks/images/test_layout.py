import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from benchmarks.workloads.images.layout import survives_channels_last


@pytest.mark.parametrize("instructions", ["AVX2", "ALL"])
def test_narrow_models_get_the_gradients_of_the_plain_layout(instructions, tmp_path):
    done = subprocess.run(
        [sys.executable, Path(__file__).with_name("narrow_gradients.py")],
        cwd=tmp_path,
        env=os.environ | {"ONEDNN_MAX_CPU_ISA": instructions, "OMP_WAIT_POLICY": "passive"},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stdout[-200:] + done.stderr


@pytest.mark.quick
@pytest.mark.parametrize(
    ("channels", "kernel", "stride", "is_kept"),
    [(15, 1, 2, False), (3, 1, (1, 2), False), (16, 1, 2, True), (3, 3, 2, True), (3, 1, 1, True)],
)
def test_only_a_narrow_strided_1x1_convolution_costs_the_layout(channels, kernel, stride, is_kept):
    layer = torch.nn.Conv2d(channels, 4, kernel, stride)
    assert survives_channels_last(layer, (channels, 8, 8)) == is_kept


@pytest.mark.quick
@pytest.mark.parametrize("wanted", [True, False])
def test_grey_images_are_convolved_channels_last_unless_the_task_declines(begin, wanted):
    trainer = begin("sgd", f"{{use: digits, model: convnet, channels_last: {wanted}}}").trainer
    seen = []
    trainer.model[0].register_forward_hook(lambda *call: seen.append(call[2]))
    trainer.loss(next(trainer.workload.batches(trainer.sampling, 0))[0])
    assert seen[0].is_contiguous(memory_format=torch.channels_last) == wanted
