"""What the roulette adds to its member's training step on ResNet-110, with the guard apart.

    python perf/step_overhead.py [--width 16] [--batch 128] [--repeats 30] [--device cpu]

The forward and backward pass is the same on both sides, and its noise is larger than what is
measured. So it is timed by itself, and the optimizers' steps are timed in alternation on its
gradients. The exit code is 1 if the roulette adds more than 3% to any member's training step.
"""

import argparse
import statistics
import sys
from types import SimpleNamespace
from typing import Any

import torch
from timing import seconds
from torch import nn

from benchmarks.workloads.images.convolutional import ResNet
from roulette_core import Roulette, RouletteSettings, build_optimizer

LIMIT = 0.03


def time_backward(model: nn.Module, batch: int, device: torch.device) -> float:
    images = torch.randn(batch, 3, 32, 32, device=device).to(memory_format=torch.channels_last)
    labels = torch.randint(100, (batch,), device=device)
    # The faster precision leaves the roulette the larger share.
    bf16 = device.type == "cuda" or torch.ops.mkldnn._is_mkldnn_bf16_supported()

    def backward() -> None:
        model.zero_grad()
        with torch.autocast(device.type, torch.bfloat16, enabled=bf16):
            loss = nn.functional.cross_entropy(model(images), labels)
        loss.backward()

    return min(seconds(backward, device) for _ in range(4))


def time_steps(
    model: nn.Module, member: str, repeats: int, device: torch.device
) -> tuple[float, float, float]:
    """Median seconds of the member's step, and of what the roulette and then its guard add."""
    params = list(model.parameters())
    alone: dict[str, Any] = {"steps_per_epoch": 352, "pool": [member], "warmup_epochs": 0}
    optimizers = [
        build_optimizer(member, params),
        Roulette(params, skip_nonfinite=False, **alone),
        Roulette(params, **alone),
    ]
    rows = []
    for repeat in range(repeats + 1):
        order = [(repeat + offset) % 3 for offset in range(3)]
        taken = {i: seconds(optimizers[i].step, device) for i in order}
        rows.append((taken[0], taken[1] - taken[0], taken[2] - taken[1]))
    own, roulette, guard = map(statistics.median, zip(*rows[1:], strict=True))
    return own, roulette, guard


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--width", type=int, default=16)
    parser.add_argument("--batch", type=int, default=128)
    parser.add_argument("--repeats", type=int, default=30)
    parser.add_argument("--device", type=torch.device, default="cpu")
    args = parser.parse_args()

    torch.manual_seed(0)
    shapes: Any = SimpleNamespace(input_shape=(3, 32, 32), outputs=100)
    model = ResNet(depth=110, width=args.width).build(shapes)
    model.to(args.device)
    backward = time_backward(model, args.batch, args.device)
    print(f"ResNet-110, width {args.width}, batch {args.batch}, {args.device}, ", end="")
    print(f"{torch.get_num_threads()} threads: forward and backward {backward * 1e3:.0f} ms")
    print(f"{'member':<8}{'update':>11}{'roulette adds':>21}{'guard adds':>21}")
    settings, worst = RouletteSettings(), 0.0
    for member in (settings.warmup_optimizer, *settings.pool):
        own, *added = time_steps(model, member.name, args.repeats, args.device)
        cells = (f"{extra * 1e3:9.2f} ms {extra / (backward + own):8.2%}" for extra in added)
        print(f"{member.name:<8}{own * 1e3:8.2f} ms{''.join(cells)}")
        worst = max(worst, added[0] / (backward + own))
    return int(worst > LIMIT)


if __name__ == "__main__":
    sys.exit(main())
