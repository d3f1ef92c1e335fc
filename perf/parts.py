"""What surrounds training, at a small and a large size, each against the obvious way to do it."""

import argparse
import copy
import hashlib
import itertools
import os
import tempfile
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.csv
import torch
from own_workload import own_workload
from PIL import Image
from report_scale import generate
from timing import HEADING, row, seconds
from torch import nn
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

from analysis.store import Store, TrialKey
from benchmarks.paths import Paths
from benchmarks.runtime import Runtime
from benchmarks.workloads.images.convolutional import ResNet
from benchmarks.workloads.images.data import ImageSource
from benchmarks.workloads.tables.layout import Block
from benchmarks.workloads.tables.models import ClaimsMlp, ClaimsTransformer
from benchmarks.workloads.tables.source import TableSource
from ray_jobs.mirror.tracking import Tracking, quiet_environment
from ray_jobs.worker.checkpoints import Checkpoint
from roulette_core import build_optimizer
from roulette_core.resampling.snapshot import restore, take_snapshot

Work = Callable[[], Any]
Rows = Iterator[tuple[str, Work, Work]]
"""A name, our way and the other."""

RANDOM = np.random.default_rng(0)
FRESH = itertools.count()
CORES = os.cpu_count() or 1


def prepare(source: ImageSource | TableSource, folder: Path) -> Work:
    return lambda: source.prepare(Paths(folder, str(folder), folder / f"cache-{next(FRESH)}"))


def image_files(folder: Path) -> Rows:
    for count, size in ((300, (400, 300)), (6000, (400, 300)), (200, (1600, 1200))):
        root = folder / str(count)
        for index in range(count):
            (root / str(index % 10)).mkdir(parents=True, exist_ok=True)
            coarse = Image.fromarray(RANDOM.integers(0, 256, (12, 16, 3), np.uint8))
            coarse.resize(size).save(root / f"{index % 10}/{index}.jpg")
        # Ours is bicubic. torchvision's default filter is half as wide.
        for kind in (v2.InterpolationMode.BILINEAR, v2.InterpolationMode.BICUBIC):
            transform = v2.Compose([v2.Resize(64, kind), v2.CenterCrop(64), v2.PILToTensor()])
            loader = DataLoader(ImageFolder(root, transform), 64, num_workers=CORES)
            yield (
                f"Decoding {count:,} photographs of {size[0]}x{size[1]}; ImageFolder, {kind.value}",
                prepare(ImageSource(path=str(root), size=64), folder),
                lambda loader=loader: deque(loader, maxlen=0),
            )


def least_for_a_cache(path: Path, numbers: np.ndarray) -> None:
    """The quickest parse at hand, then a hash and a durable copy. Nothing is checked or coded."""
    pyarrow.csv.read_csv(path)
    hashlib.sha256(numbers.data)
    with path.with_suffix(".npy").open("wb") as file:
        np.save(file, numbers)
        os.fsync(file.fileno())


def table_files(folder: Path) -> Rows:
    for count in (10_000, 1_000_000):
        path = folder / f"{count}.csv"
        numbers = {f"x{i}": RANDOM.normal(size=count).round(3) for i in range(6)}
        levels = {f"c{i}": RANDOM.choice(list("abcdefghij"), count) for i in range(4)}
        pd.DataFrame(numbers | levels | {"y": RANDOM.poisson(0.1, count)}).to_csv(path, index=False)

        def plain(path: Path = path) -> None:
            pd.get_dummies(pd.read_csv(path)).to_numpy(np.float32)

        ours = prepare(TableSource(path=str(path), kind="counts", target="y"), folder)
        yield f"Preparing a CSV of {count:,} rows; pandas with get_dummies", ours, plain
        least = partial(least_for_a_cache, path, RANDOM.normal(size=(11, count)))
        yield "Only parsing, hashing and saving it; the same", least, plain


class Textbook(nn.Module):
    """A claims model from torch's layers. It looks features up, and is spared interpolating."""

    def __init__(self, blocks: list[Block], *, attends: bool) -> None:
        super().__init__()
        width = 16 if attends else 4
        self.tables = nn.ModuleList(nn.Embedding(block.size, width) for block in blocks)
        self.cls = nn.Parameter(torch.zeros(1, 1, width))
        self.encoder = attends and nn.TransformerEncoderLayer(
            width, 2, 32, 0.0, "gelu", batch_first=True, norm_first=True
        )
        sizes = [width, width] if attends else [width * len(blocks), 64, 32]
        hidden = [(nn.Linear(*pair), nn.GELU()) for pair in itertools.pairwise(sizes)]
        self.head = nn.Sequential(*itertools.chain(*hidden), nn.Linear(sizes[-1], 1))

    def forward(self, levels: torch.Tensor) -> torch.Tensor:
        tokens = torch.stack([t(x) for t, x in zip(self.tables, levels.T, strict=True)], 1)
        if not self.encoder:
            return self.head(tokens.flatten(1))
        tokens = torch.cat([self.cls.expand(len(tokens), -1, -1), tokens], 1)
        return self.head(self.encoder(tokens)[:, 0])


def claims_models(folder: Path) -> Rows:
    blocks = [Block(size, True) for size in (6, 11, 2, 22)] + [Block(16, False)] * 5
    data: Any = SimpleNamespace(blocks=blocks, outputs=1, target_scale=1)

    def passes(model: nn.Module, inputs: torch.Tensor) -> Work:
        return lambda: [model(inputs).sum().backward() for _ in range(20)]

    for kind, batch in itertools.product((ClaimsMlp, ClaimsTransformer), (256, 4096)):
        levels = torch.stack([torch.randint(block.size, (batch,)) for block in blocks], 1)
        weights = [torch.eye(block.size)[x] for block, x in zip(blocks, levels.T, strict=True)]
        yield (
            f"20 passes of {kind.__name__}, batch {batch:,}; torch's layers",
            passes(kind().build(data), torch.cat(weights, 1).T.contiguous().T),
            passes(Textbook(blocks, attends=kind is ClaimsTransformer), levels),
        )


def resnets() -> Iterator[tuple[str, nn.Module]]:
    data: Any = SimpleNamespace(input_shape=(3, 32, 32), outputs=100)
    for depth, width in ((20, 16), (110, 64)):
        yield f"ResNet-{depth} at width {width}", ResNet(depth=depth, width=width).build(data)


def scouts(folder: Path) -> Rows:
    for name, model in resnets():
        yield (
            f"A scout's copy and return, {name}; deepcopy and load_state_dict",
            lambda model=model: restore(model, take_snapshot(model)),
            lambda model=model: model.load_state_dict(copy.deepcopy(model.state_dict())),
        )


def checkpoints(folder: Path) -> Rows:
    checkpoint = Checkpoint(Store(folder).folder("study"), TrialKey("task", "mode", 0), "")

    def plain(state: Any) -> None:
        with (folder / "plain.pt").open("wb") as file:
            torch.save(state, file)
            file.flush()
            os.fsync(file.fileno())

    for name, model in resnets():
        optimizer = build_optimizer("adamw", model.parameters())
        model(torch.zeros(2, 3, 32, 32)).sum().backward()
        optimizer.step()
        state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
        yield (
            f"Saving {name} with AdamW; torch.save and fsync",
            lambda state=state: checkpoint.save(state),
            lambda state=state: plain(state),
        )


def mirror(folder: Path) -> Rows:
    os.environ.update(quiet_environment(), MLFLOW_LOGGING_LEVEL="WARNING")
    import mlflow

    from ray_jobs.mirror.study import StudyMirror

    tracking = Tracking(f"sqlite:///{folder}/mlflow.db", folder / "mlflow.db")
    mlflow.set_tracking_uri(tracking.uri)

    def ours(study: Any) -> None:
        study.write_manifest(study.manifest().model_copy(update={"id": f"study-{next(FRESH)}"}))
        deque(StudyMirror(study, tracking).update(), maxlen=0)

    def stock(study: Any) -> None:
        for _, trial in study.read("epochs").to_pandas().groupby(["mode", "seed"]):
            with mlflow.start_run():
                for epoch in trial.select_dtypes("number").to_dict("records"):
                    mlflow.log_metrics(epoch, step=epoch["epoch"])

    for seeds, epochs in ((2, 10), (5, 100)):
        generate(folder, str(epochs), 1, 2, seeds, epochs)
        study = Store(folder).study(str(epochs))
        yield (
            f"Mirroring {2 * seeds} trials x {epochs} epochs; log_metrics at each epoch",
            lambda study=study: ours(study),
            lambda study=study: stock(study),
        )


PARTS = (own_workload, image_files, table_files, claims_models, scouts, checkpoints, mirror)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the parts whose name holds this")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print(HEADING)
    for part in (part for part in PARTS if options.only in part.__name__):
        Runtime().configure()
        with tempfile.TemporaryDirectory() as folder:
            for name, ours, other in part(Path(folder)):
                _, *pairs = [(seconds(ours), seconds(other)) for _ in range(options.repeats + 1)]
                print(row(name, pairs), flush=True)


if __name__ == "__main__":
    main()
