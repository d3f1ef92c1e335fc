"""What the roulette adds to its member's step on ResNet-110; Muon's and SOAP's steps on a GPT.

    python perf/step_overhead.py [--width 16] [--batch 128] [--repeats 30] [--device cpu]
                                 [--only roulette|matrices] [--gpt-width 128]

The forward and backward pass is the same on both sides, and its noise is larger than what is
measured. So it is timed by itself, and the optimizers' steps are timed in alternation on its
gradients. The exit code is 1 if the roulette adds more than 3% to any member's training step.

Muon and SOAP step the GPT of `shakespeare` beside their libraries' own, with equal settings and
gradients. Each timing is of ten steps, in which SOAP renews its rotations once.
"""

import argparse
import copy
import statistics
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import pytorch_optimizer
import torch
from timing import HEADING, row, seconds
from torch import nn

from benchmarks.workloads.images.convolutional import ResNet
from benchmarks.workloads.text.gpt import Gpt, LanguageModel
from roulette_core import Member, Roulette, RouletteSettings, build_optimizer
from roulette_core.optimizers.layers import hidden_weights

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
    own, added, guard = map(statistics.median, zip(*rows[1:], strict=True))
    return own, added, guard


def torchs_muon(model: nn.Module) -> list[torch.optim.Optimizer]:
    """It takes only the hidden matrices, so its documentation gives the rest to AdamW."""
    hidden = hidden_weights([], model)
    rest = [param for param in model.parameters() if param not in set(hidden)]
    return [torch.optim.Muon(hidden), torch.optim.AdamW(rest, weight_decay=0)]


def time_beside_library(
    name: str, stock: Callable[[nn.Module], list[Any]], args: argparse.Namespace
) -> list[tuple[float, float]]:
    model = LanguageModel(Gpt(width=args.gpt_width), 65).to(args.device)
    twin, tokens = copy.deepcopy(model), torch.randint(65, (12, 65), device=args.device)
    for one in (model, twin):
        nn.functional.cross_entropy(one(tokens[:, :-1]).mT, tokens[:, 1:]).backward()
    ours = build_optimizer(Member(name=name, optimizer=name), model.parameters(), model)
    sides = [ours], stock(twin)

    def ten_steps(side: int) -> float:
        return seconds(lambda: [one.step() for one in sides[side] * 10], args.device)

    pairs = []
    for repeat in range(args.repeats + 1):
        taken = {side: ten_steps(side) for side in (repeat % 2, 1 - repeat % 2)}
        pairs.append((taken[0], taken[1]))
    return pairs[1:]


def matrices(args: argparse.Namespace) -> None:
    print(HEADING)
    for name, stock, title in (
        ("muon", torchs_muon, "Muon's step; torch's Muon and AdamW (goal 2x)"),
        (
            "soap",
            lambda model: [pytorch_optimizer.SOAP(model.parameters())],
            "SOAP's step; pytorch-optimizer's (goal 1x)",
        ),
    ):
        pairs = [(ours / 10, other / 10) for ours, other in time_beside_library(name, stock, args)]
        print(row(f"GPT of width {args.gpt_width}: {title}", pairs), flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--width", type=int, default=16)
    parser.add_argument("--batch", type=int, default=128)
    parser.add_argument("--repeats", type=int, default=30)
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--only", choices=["roulette", "matrices"])
    parser.add_argument("--gpt-width", type=int, default=128)
    args = parser.parse_args()

    torch.manual_seed(0)
    if args.only != "roulette":
        matrices(args)
    return 0 if args.only == "matrices" else roulette(args)


def roulette(args: argparse.Namespace) -> int:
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
