"""Runs from an MLflow experiment: parameters and tags are columns, and each step is a row."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

import numpy as np
import pandas as pd

from analysis.errors import StudyError, suggestion
from analysis.importing.table import CLOCKS, MOST_ROWS, MOST_RUNS, Rules, RunTable
from analysis.output.words import count, listing
from analysis.store import TrialKey, without_credentials
from analysis.study import KEY
from ray_jobs.importing.cells import Cells
from ray_jobs.importing.columns import Columns, spelled
from ray_jobs.mirror.tracking import quiet_environment

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run

_READERS = 8
_LARGEST = 1e308
"""MLflow stores infinity as the largest float."""


@dataclass(frozen=True)
class Experiment:
    name: str
    uri: str
    query: str = ""
    """A filter in MLflow's search syntax."""

    def read(self, columns: Columns, rules: Rules) -> tuple[RunTable, Rules]:
        """The table, and `rules` with the metrics spelled as in it."""
        _refuse_a_missing_store(self.uri)
        # MLflow reads these when imported. It no longer opens an mlruns folder unless asked to.
        os.environ.update(quiet_environment(), MLFLOW_ALLOW_FILE_STORE="true")
        from mlflow import MlflowClient
        from mlflow.exceptions import MlflowException
        from sqlalchemy.exc import SQLAlchemyError

        try:
            client = MlflowClient(self.uri)
            table, rules = _table(
                client, list(_runs(client, self.name, self.query)), columns, rules
            )
        except (MlflowException, SQLAlchemyError) as error:
            cause = str(error).splitlines()[0][:400]
            raise StudyError(
                f"cannot read it from {without_credentials(self.uri)}: {cause}"
            ) from None
        return replace(table, source=f"the MLflow experiment {self.name}"), rules


def _refuse_a_missing_store(uri: str) -> None:
    """MLflow would create an empty one."""
    path = unquote(uri.removeprefix("sqlite:///").removeprefix("file://").partition("?")[0])
    if ":" not in path and uri != "databricks" and not Path(path).exists():
        raise StudyError(
            f"--from-mlflow: there is no {path}. Give a server's address, sqlite:///mlflow.db or "
            "an mlruns folder."
        )
    if Path(uri).is_file():
        raise StudyError(f"--from-mlflow: write a database as sqlite:///{uri}")


def _runs(client: MlflowClient, name: str, query: str) -> Iterator[Run]:
    experiment = client.get_experiment_by_name(name)
    if experiment is None:
        names = [one.name for one in client.search_experiments()]
        hint = suggestion(name, names, f"It has {listing(names, most=20)}.")
        raise StudyError(f"MLflow has no such experiment. {hint}")
    token, total = None, 0
    while True:
        page = client.search_runs(
            [experiment.experiment_id], query, order_by=["start_time"], page_token=token
        )
        if (total := total + len(page)) > MOST_RUNS:
            raise StudyError(f"it has over {MOST_RUNS:,} runs. Choose some with --filter.")
        yield from page
        if not (token := page.token):
            return


def _table(
    client: MlflowClient, runs: list[Run], columns: Columns, rules: Rules
) -> tuple[RunTable, Rules]:
    if not runs:
        raise StudyError("it has no runs, or none that --filter lets through.")
    metrics = sorted({name for run in runs for name in run.data.metrics})
    rules = replace(
        rules,
        metric=spelled(rules.metric, metrics, "--metric"),
        validation=rules.validation and spelled(rules.validation, metrics, "--validation"),
    )
    fields = pd.DataFrame(map(_fields, runs)).fillna("")
    roles = columns.among([*fields, "step"])
    named = {role: roles[role] for role in CLOCKS if role in columns.named}
    if any(names != ["step"] for names in named.values()):
        raise StudyError("time is MLflow's step. If that counts epochs, write --column epoch=step.")
    clock = next(iter(named), "step")
    roles = {role: names for role, names in roles.items() if role not in CLOCKS}
    # A parent run, or one that died before it logged its settings, is no run of any mode.
    is_named = (fields[[names[0] for names in roles.values()]] != "").all(axis=1)
    fields = fields[is_named | np.array([rules.metric in run.data.metrics for run in runs])]
    keys = Cells(fields, lambda row: _label(runs[row])).keys(roles, columns.task)

    status = pd.Series([runs[row].info.status for row in keys.index], keys.index)
    finished = status == "FINISHED"
    retried = ~finished & finished.groupby([keys[name] for name in KEY]).transform("any")
    notes = [
        f"Left out of the import, {reason}: {count(n, 'MLflow run')}."
        for reason, n in [
            (f"for lack of {rules.metric} and of a task, mode or seed", len(runs) - len(keys)),
            ("as unfinished attempts at a seed that also has a finished run", int(retried.sum())),
        ]
        if n
    ]
    _refuse_twins(keys[finished], runs)
    keys = keys[~retried].drop_duplicates(keep="last")
    unfinished = {
        TrialKey(task, mode, int(seed)): f"MLflow has it as {status[row]} ({_label(runs[row])})."
        for row, task, mode, seed in keys[~finished[keys.index]].itertuples()
    }
    numbers = _histories(client, {row: runs[row] for row in keys.index}, rules.needed(metrics))
    owners, steps = (numbers.index.get_level_values(level) for level in (0, 1))
    keys = keys.loc[owners].assign(**{clock: steps.to_numpy(float)}).reset_index(drop=True)

    def where(row: int) -> str:
        return f"{_label(runs[owners[row]])} at step {steps[row]}"

    return RunTable(
        "", keys, numbers.reset_index(drop=True), where, unfinished, tuple(notes)
    ), rules


def _fields(run: Run) -> dict[str, str]:
    tags = {name: value for name, value in run.data.tags.items() if not name.startswith("mlflow.")}
    return {"run_name": run.info.run_name, "run_id": run.info.run_id, **tags, **run.data.params}


def _label(run: Run) -> str:
    return f"run {run.info.run_name!r} ({run.info.run_id[:8]})"


def _refuse_twins(keys: pd.DataFrame, runs: list[Run]) -> None:
    twins = keys[keys.duplicated(keep=False)]
    if len(twins):
        task, mode, seed = first = twins.iloc[0]
        one, other = (_label(runs[row]) for row in twins.index[(twins == first).all(axis=1)][:2])
        raise StudyError(
            f"{one} and {other} are both {mode} on {task} with seed {seed}. If their settings "
            "differ, make the parameter that tells them apart a part of the mode: --column "
            "mode=optimizer --column mode=lr. Otherwise leave one out with --filter."
        )


def _histories(client: MlflowClient, runs: dict[int, Run], metrics: list[str]) -> pd.DataFrame:
    """By run and step. A run that logged none of `metrics` has one empty row."""
    frames, rows = {}, 0
    pool = ThreadPoolExecutor(_READERS)
    try:
        found = pool.map(lambda run: _history(client, run, metrics), runs.values())
        for row, frame in zip(runs, found, strict=True):
            if (rows := rows + len(frame)) > MOST_ROWS:
                raise StudyError(f"it has over {MOST_ROWS:,} steps. Choose runs with --filter.")
            frames[row] = frame
    finally:
        pool.shutdown(cancel_futures=True)
    return pd.concat(frames)


def _history(client: MlflowClient, run: Run, metrics: list[str]) -> pd.DataFrame:
    curves = {}
    for name in filter(run.data.metrics.__contains__, metrics):
        points = client.get_metric_history(run.info.run_id, name)
        points.sort(key=lambda point: point.timestamp)
        steps = [max(point.step, 0) for point in points]
        # Logged without a step, every point is at 0. Otherwise a resumed run's later value stands.
        if len(steps) > 1 and not any(steps):
            steps = list(range(1, len(steps) + 1))
        values = [point.value if abs(point.value) < _LARGEST else np.inf for point in points]
        curves[name] = dict(zip(steps, values, strict=True))
    return pd.DataFrame(curves or {metrics[0]: {0: np.nan}}, columns=metrics, dtype=float)
