"""A study of short trials on Ray Tune's defaults with its MLflow callback.

    python perf/stock_study.py FOLDER SEEDS EPOCHS

It trains the `digits` task's model on as many rows, and is spared the final metrics and the report.
"""

import os
import sys
from typing import Any

from ray_jobs.executors.tune.private import private_cluster

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"


def train(config: dict[str, Any]) -> None:
    import torch
    from optiroulette import OptiRoulette
    from ray import tune
    from sklearn.datasets import load_digits
    from torch import nn
    from torch.utils.data import DataLoader, TensorDataset

    torch.manual_seed(config["seed"])
    images, labels = map(torch.as_tensor, load_digits(return_X_y=True))
    images = images.float() / 16
    loader = DataLoader(TensorDataset(images[:1150], labels[:1150]), 128, shuffle=True)
    model = nn.Sequential(nn.Linear(64, 64), nn.GELU(), nn.Linear(64, 10))
    is_roulette = config["mode"] == "roulette"
    optimizer = (
        OptiRoulette(model.parameters()) if is_roulette else torch.optim.AdamW(model.parameters())
    )
    for epoch in range(config["epochs"]):
        if is_roulette:
            optimizer.on_epoch_start(epoch)
        for inputs, truth in loader:
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(inputs), truth)
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 2.0)
            optimizer.step()
        with torch.no_grad():
            accuracy = (
                (model(images[1150:1438]).argmax(1) == labels[1150:1438]).float().mean().item()
            )
        if is_roulette:
            optimizer.on_epoch_end(val_acc=accuracy)
        tune.report({"train_loss": loss.item(), "val_accuracy": accuracy})


def main(folder: str, seeds: str, epochs: str) -> None:
    with private_cluster():
        from ray import tune
        from ray.air.integrations.mlflow import MLflowLoggerCallback

        space = {
            "seed": tune.grid_search(list(range(int(seeds)))),
            "mode": tune.grid_search(["roulette", "adamw"]),
            "epochs": int(epochs),
        }
        mlflow = MLflowLoggerCallback(f"sqlite:///{folder}/stock.db", experiment_name="stock")
        config = tune.RunConfig(storage_path=f"{folder}/tune", callbacks=[mlflow])
        sys.exit(tune.Tuner(train, param_space=space, run_config=config).fit().num_errors)


if __name__ == "__main__":
    main(*sys.argv[1:])
