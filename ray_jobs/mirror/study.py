"""A study's MLflow runs: a parent, and a child for each trial. Streaming is back-filling."""

import contextlib
import itertools
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from urllib.parse import unquote

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Run

from analysis.store import Folder, Manifest, StudyFolder, TrialKey
from analysis.store.study import file_stem
from ray_jobs.mirror.names import flattened
from ray_jobs.mirror.summary import publish_summary
from ray_jobs.mirror.tracking import Tracking
from ray_jobs.mirror.trial import TRIAL_TAG, Rows, TrialRun

_STUDY_TAG = "roulette.study"
_FOR_TRAINING = {"mlflow.experimentKind": "custom_model_development"}


class StudyMirror:
    def __init__(
        self, study: StudyFolder, tracking: Tracking, on_progress: Callable[[], None]
    ) -> None:
        self._study, self._on_progress = study, on_progress
        with _one_creator(tracking):
            self._client = MlflowClient(tracking.uri)
            self._experiment = _experiment(self._client, study.manifest().name, tracking.artifacts)
        self._families: dict[str, _Family] = {}

    def update(self) -> None:
        for folder, suffix in ((self._study.search, " (search)"), (self._study, "")):
            if manifest := folder.find_manifest():
                if suffix not in self._families:
                    self._families[suffix] = _Family(
                        self._client, self._experiment, manifest, suffix
                    )
                for _ in self._families[suffix].update(folder, manifest):
                    self._on_progress()

    def close(self, *, publish: bool) -> None:
        """Leave no run open. With `publish`, the parent also gets the verdicts and the report."""
        if publish:
            for _ in publish_summary(
                self._client, self._families[""].parent.info.run_id, self._study
            ):
                self._on_progress()
        for family in self._families.values():
            family.close()


class _Family:
    """A parent run and its children."""

    def __init__(
        self, client: MlflowClient, experiment: str, manifest: Manifest, suffix: str
    ) -> None:
        self._client = client
        self._seen: dict[TrialKey, object] = {}
        self._statuses: dict[TrialKey, str | None] = {}
        runs = list(_runs_of(client, experiment, manifest.id))
        self._children = {
            run.data.tags[TRIAL_TAG]: TrialRun(client, run)
            for run in runs
            if TRIAL_TAG in run.data.tags
        }
        tags = {_STUDY_TAG: manifest.id, "study": manifest.name, "suite": manifest.suite}
        parents = [run for run in runs if TRIAL_TAG not in run.data.tags]
        self.parent = (
            parents[0]
            if parents
            else client.create_run(experiment, tags=tags, run_name=manifest.name + suffix)
        )
        client.update_run(self.parent.info.run_id, status="RUNNING")

    def update(self, study: StudyFolder, manifest: Manifest) -> Iterator[None]:
        """Mirror each trial whose files have changed, and yield after each."""
        self._planned = manifest.trials()
        trials, epochs = study.stamps("trials"), study.stamps("epochs")
        for key in self._planned:
            stem = file_stem(key)
            stamps = trials.get(stem), epochs.get(stem)
            # An object store's times are whole seconds, so an open trial is always read again.
            if any(stamps) and (stamps != self._seen.get(key) or stem not in trials):
                self._update_trial(study, manifest, key)
                self._seen[key] = stamps
                yield

    def close(self) -> None:
        for child in self._children.values():
            child.abandon()
        statuses = {self._statuses.get(key) for key in self._planned}
        status = "KILLED" if None in statuses else "FAILED" if "failed" in statuses else "FINISHED"
        self._client.set_terminated(self.parent.info.run_id, status)

    def _update_trial(self, study: StudyFolder, manifest: Manifest, key: TrialKey) -> None:
        def read(folder: Folder) -> list[dict[str, object]]:
            return study.read(folder, keys=[key]).to_pylist()

        # Read first, because it is written last: with it, the other files are complete.
        trial = next(iter(read("trials")), None)
        self._statuses[key] = str(trial["status"]) if trial else None
        child = self._children.get(file_stem(key))
        if child and child.shows(trial):
            return
        has_results = trial is not None and trial["status"] != "failed"
        rows, params = (
            Rows(trial, read("epochs"), read("metrics") if has_results else []),
            _params(manifest, key),
        )
        if child and child.contradicts(params, rows):
            child.delete()
            child = None
        child = child or TrialRun.create(self._client, self.parent, key, params, rows)
        self._children[file_stem(key)] = child
        child.update(params, rows)


def _params(manifest: Manifest, key: TrialKey) -> dict[str, str]:
    task = next(task for task in manifest.tasks if task.name == key.task)
    mode = next(mode for mode in manifest.modes if mode.name == key.mode)
    params = {name: str(value) for name, value in key._asdict().items()}
    params |= dict(flattened(task.settings, "task")) | dict(flattened(mode.settings, "mode"))
    for search in manifest.searches:
        for candidate in search.candidates:
            if search.mode == key.mode and search.winners.get(key.task) == candidate.name:
                params |= dict(flattened(candidate.values, "tuned"))
    return params


def _runs_of(client: MlflowClient, experiment: str, study_id: str) -> Iterator[Run]:
    if not re.fullmatch(r"[\w-]+", study_id):
        raise ValueError(f"the id in study.json is damaged: {study_id!r}")
    query, token = f"tags.`{_STUDY_TAG}` = '{study_id}'", None
    while True:
        page = client.search_runs([experiment], query, max_results=500, page_token=token)
        yield from page
        if not (token := page.token):
            return


def _experiment(client: MlflowClient, study: str, artifacts: str | None) -> str:
    """The experiment named after the study. A deleted one keeps its name, so a number is added."""
    for name in itertools.chain([study], (f"{study} ({n})" for n in itertools.count(2))):
        found = client.get_experiment_by_name(name)
        if found is None:
            return client.create_experiment(name, artifacts, _FOR_TRAINING)
        if found.lifecycle_stage == "active":
            return found.experiment_id
    raise AssertionError("the names never run out")


def _one_creator(tracking: Tracking) -> contextlib.AbstractContextManager[object]:
    """Two studies that start together in a new store would both lay out its database."""
    if not tracking.uri.startswith("sqlite:///"):
        return contextlib.nullcontext()
    database = Path(unquote(tracking.uri.removeprefix("sqlite:///")))
    return FileLock(database.with_name(f".{database.name}.lock"))
