"""A tuned comparison in plain loops on Ray Tune's defaults with its MLflow callback.

    python perf/stock_verdict.py FIRST_SEED

It searches eight learning rates for each mode, then trains the winners on 20 seeds. It reads
suite.json and data.pt, which perf/verdict.py leaves in the working folder, and writes stock.csv.
"""

import json
import os
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from ray_jobs.executors.tune.private import private_cluster

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
CANDIDATES, SEEDS = 8, 20


def train(config: dict[str, Any], task: dict[str, Any], data: str) -> None:
    import copy
    from importlib import import_module
    from itertools import chain, islice, repeat

    import torch
    from ray import tune
    from stock_models import StockGpt, stock_convnet
    from torch.nn.functional import cross_entropy
    from torch.utils.data import DataLoader, TensorDataset

    torch.manual_seed(config["seed"])
    splits, size, mode = torch.load(data), task["model"], config["run"]["mode"]
    is_gpt = size["name"] == "gpt"
    symbols = 1 + max(int(part.max()) for split in splits.values() for part in split)
    model = (
        StockGpt(symbols, size["layers"], size["width"])
        if is_gpt
        else stock_convnet(*size["widths"])
    )
    module, name = {
        "adamw": ("torch.optim", "AdamW"),
        "sgd": ("torch.optim", "SGD"),
        "lion": ("lion_pytorch", "Lion"),
        "soap": ("pytorch_optimizer", "SOAP"),
    }[mode["name"]]
    optimizer = getattr(import_module(module), name)(
        model.parameters(), lr=config["run"]["lr"], **mode["args"]
    )
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, task["steps"])
    loader = DataLoader(TensorDataset(*splits["train"]), task["batch_size"], shuffle=True)
    batches = chain.from_iterable(repeat(loader))

    def loss(inputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return cross_entropy(model(inputs).flatten(0, -2), labels.flatten())

    @torch.no_grad()
    def score(split: str) -> float:
        model.eval()
        whole = DataLoader(TensorDataset(*splits[split]), task["batch_size"])
        return sum(len(x) * loss(x, y).item() for x, y in whole) / len(splits[split][0])

    best, weights, seconds = float("inf"), model.state_dict(), 0.0
    for _ in range(task["steps"] // task["eval_every"]):
        model.train()
        began = time.perf_counter()
        for batch in islice(batches, task["eval_every"]):
            optimizer.zero_grad()
            loss(*batch).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), task["clip_norm"])
            optimizer.step()
            schedule.step()
        seconds += time.perf_counter() - began
        tune.report({"val_loss": (val_loss := score("val"))})
        if not np.isfinite(val_loss):
            break
        if val_loss < best:
            best, weights = val_loss, copy.deepcopy(model.state_dict())
    model.load_state_dict(weights)
    tune.report({"best_val_loss": best, "test_loss": score("test"), "train_seconds": seconds})


def fit(name: str, task: dict[str, Any], runs: list[dict[str, Any]], seeds: list[int]) -> Any:
    import pandas as pd
    from ray import tune
    from ray.air.integrations.mlflow import MLflowLoggerCallback

    here = Path.cwd()
    mlflow = MLflowLoggerCallback(f"sqlite:///{here}/stock.db", experiment_name=name)
    results = tune.Tuner(
        tune.with_parameters(train, task=task, data=str(here / "data.pt")),
        param_space={"run": tune.grid_search(runs), "seed": tune.grid_search(seeds)},
        run_config=tune.RunConfig(storage_path=str(here / "tune"), callbacks=[mlflow]),
    ).fit()
    return pd.DataFrame(
        {"mode": one.config["run"]["mode"]["name"], "seed": one.config["seed"]}
        | {"run": one.config["run"]}
        | {key: one.metrics.get(key) for key in ("best_val_loss", "test_loss", "train_seconds")}
        for one in results
    )


def main(first_seed: int) -> None:
    suite = json.loads(Path("suite.json").read_text())
    (task,) = suite["tasks"]
    candidates = [
        {"mode": mode, "lr": float(lr)}
        for mode in suite["modes"]
        for lr in np.geomspace(*mode["search"]["lr"]["loguniform"], CANDIDATES)
    ]
    *seeds, search_seed = range(first_seed, first_seed + SEEDS + 1)
    with private_cluster():
        searched = fit("search", task, candidates, [search_seed])
        winners = searched.loc[searched.groupby("mode")["best_val_loss"].idxmin(), "run"]
        paired = fit("paired", task, list(winners), seeds)
    paired["lr"] = [run["lr"] for run in paired["run"]]
    paired[["mode", "seed", "lr", "test_loss", "train_seconds"]].to_csv("stock.csv", index=False)


if __name__ == "__main__":
    main(int(sys.argv[1]))
