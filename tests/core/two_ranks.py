"""Train on two gloo ranks with different data and scores, and save how each one ends."""

import sys

import torch
import torch._dynamo  # optimizers import it: once here, rather than in each rank
import torch.distributed as dist
from torch import nn

from roulette_core import Roulette


def train(rank, **seed):
    model = nn.parallel.DistributedDataParallel(nn.Linear(4, 2))
    optimizer = Roulette(
        model.parameters(), steps_per_epoch=2, warmup_epochs=1, catastrophic_limit=1, **seed
    )
    for epoch in range(8):
        for _ in range(2):
            optimizer.zero_grad()
            model(torch.randn(8, 4)).square().mean().backward()
            optimizer.step()
        optimizer.end_epoch(0.1 if (rank, epoch) == (0, 3) else 0.9)
    weights = nn.utils.parameters_to_vector(model.parameters()).detach()
    return {"weights": weights, "events": repr(optimizer.pop_events())}


def main(rank, folder):
    dist.init_process_group("gloo", f"file://{folder}/meeting", rank=rank, world_size=2)
    torch.manual_seed(rank)
    torch.save([train(rank), train(rank, seed=rank)], f"{folder}/{rank}.pt")
    dist.destroy_process_group()


if __name__ == "__main__":
    torch.multiprocessing.start_processes(main, (sys.argv[1],), nprocs=2, start_method="fork")
