"""Whether this checkout trains to the same numbers, bit for bit, as another commit does."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

ROOT = Path(__file__).absolute().parents[1]
FOLDERS = ("epochs", "metrics", "events", "rounds", "roc", "trials")


def write_inputs(folder: Path) -> None:
    shutil.copytree(ROOT / "perf/recorded", folder, dirs_exist_ok=True)
    random = np.random.RandomState(0)
    labels = np.arange(400) % 4
    images = random.randint(0, 200, (400, 8, 8, 3)) + 15 * labels[:, None, None, None]
    np.savez(folder / "colours.npz", images=images.astype(np.uint8), labels=labels)
    x = random.rand(600).round(3)
    table = {"x": x, "level": random.choice(["a", "b", "c"], 600), "y": random.poisson(3 * x)}
    pd.DataFrame(table).to_csv(folder / "table.csv", index=False)


def train(source: Path, folder: Path, store: str) -> None:
    command = [sys.executable, "-m", "ray_jobs", "run", "suite.yaml", "--no-ray", "--store", store]
    environment = os.environ | {"PYTHONPATH": str(source)}
    subprocess.run(command, cwd=folder, env=environment, check=True, stdout=subprocess.DEVNULL)


def differences(before: Path, after: Path) -> tuple[int, list[tuple[str, str]]]:
    """How many rows were compared, and the tasks and modes in which any differs."""
    rows, found = 0, set()
    for name in FOLDERS:
        old, new = (pd.read_parquet(store / "recorded" / name) for store in (before, after))
        old = old.drop(columns=["train_seconds", "ended_at"], errors="ignore")
        if name == "trials":
            old = old[["task", "mode", "seed", "status", "best_epoch", "identity"]]
        both = pd.concat([old.drop_duplicates(), new[old.columns].drop_duplicates()])
        found |= set(both.drop_duplicates(keep=False)[["task", "mode"]].itertuples(False, None))
        rows += len(old)
    return rows, sorted(found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    commit = parser.parse_args().commit
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        archive = folder / "source.tar"
        subprocess.run(["git", "archive", "-o", archive, commit], cwd=ROOT, check=True)
        shutil.unpack_archive(archive, folder / "source")
        write_inputs(folder)
        train(folder / "source", folder, "before")
        train(ROOT, folder, "after")
        rows, found = differences(folder / "before", folder / "after")
    print(f"{rows:,} rows compared.")
    sys.exit(f"These differ: {found}" if found else None)


if __name__ == "__main__":
    main()
