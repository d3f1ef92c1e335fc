"""A study's MLflow runs: a parent, and a child for each trial. Streaming is back-filling."""

import time
from collections.abc import Iterator
from typing import Any

from analysis.store import Folder, Manifest, StudyFolder, TrialKey
from analysis.store.study import file_stem
from ray_jobs.mirror.experiments import STUDY_TAG, Experiments
from ray_jobs.mirror.names import flattened
from ray_jobs.mirror.rows import Rows, millis
from ray_jobs.mirror.summary import publish_summary, retract_summary
from ray_jobs.mirror.tracking import Tracking
from ray_jobs.mirror.trial import TRIAL_TAG, TrialRun


class StudyMirror:
    """Its generators yield after each step, so that the caller can show progress or stop."""

    def __init__(self, study: StudyFolder, tracking: Tracking) -> None:
        self._study, self._experiments = study, Experiments(tracking)
        self._name = study.manifest().name
        self._experiment = self._experiments.named(self._name)
        self._paired = _Family(self._experiments, self._experiment, study, self._name)
        self._search = self._search_family()

    def try_artifacts(self) -> None:
        """Raises now, and not after training, if their store needs a package that is missing."""
        self._experiments.client.list_artifacts(self._paired.parent_id)

    def update(self) -> Iterator[None]:
        self._search = self._search or self._search_family()
        for family in filter(None, (self._search, self._paired)):
            yield from family.update()

    def close(self) -> None:
        """Leave no run open."""
        for family in filter(None, (self._paired, self._search)):
            family.close()

    def publish(self) -> Iterator[None]:
        """Give the parent the verdicts and the report."""
        return publish_summary(self._experiments.client, self._paired.parent_id, self._study)

    def _search_family(self) -> _Family | None:
        """In an experiment of its own, since MLflow's table loads only 100 runs at a time."""
        if (manifest := self._study.search.find_manifest()) is None:
            return None
        name, experiment = f"{self._name} (search)", self._experiment
        # Runs cannot be moved, so those that an earlier release put beside the paired ones stay.
        if not any(self._experiments.runs_of(experiment, manifest.id)):
            experiment = self._experiments.named(name)
        return _Family(self._experiments, experiment, self._study.search, name)


class _Family:
    """A parent run and its children."""

    def __init__(
        self, experiments: Experiments, experiment: str, study: StudyFolder, name: str
    ) -> None:
        self._client, self._study, self._manifest = experiments.client, study, study.manifest()
        self._seen: dict[TrialKey, object] = {}
        self._statuses: dict[TrialKey, str | None] = {}
        runs = list(experiments.runs_of(experiment, self._manifest.id))
        self._children = {
            run.data.tags[TRIAL_TAG]: TrialRun(self._client, run)
            for run in runs
            if TRIAL_TAG in run.data.tags
        }
        self._parent = next((run for run in runs if TRIAL_TAG not in run.data.tags), None) or (
            self._client.create_run(
                experiment, millis(self._manifest.created_at), _tags(self._manifest), name
            )
        )
        self.parent_id: str = self._parent.info.run_id
        self._may_have_summary = bool(runs)
        self._client.update_run(self.parent_id, status="RUNNING")

    def update(self) -> Iterator[None]:
        """Mirror each trial whose files have changed, and yield after each."""
        self._manifest = self._study.manifest()
        trials, epochs = self._study.stamps("trials"), self._study.stamps("epochs")
        for stem, child in list(self._children.items()):
            if child.has_results and stem not in trials:
                self._retract_summary()
                self._children.pop(stem).delete()
                yield
        for key in self._manifest.trials():
            stem = file_stem(key)
            stamps = trials.get(stem), epochs.get(stem)
            if stem not in trials:
                self._statuses.pop(key, None)
                self._retract_summary()
            # An object store's times are whole seconds, so an open trial is always read again.
            if any(stamps) and (stamps != self._seen.get(key) or stem not in trials):
                self._update_trial(key)
                self._seen[key] = stamps
                yield

    def close(self) -> None:
        for child in self._children.values():
            child.abandon()
        statuses = {self._statuses.get(key) for key in self._manifest.trials()}
        status = "KILLED" if None in statuses else "FAILED" if "failed" in statuses else "FINISHED"
        ends = [child.ended for child in self._children.values()] or [round(time.time() * 1000)]
        self._client.set_terminated(
            self.parent_id, status, max(self._parent.info.start_time, *ends)
        )

    def _retract_summary(self) -> None:
        if self._may_have_summary:
            retract_summary(self._client, self.parent_id)
            self._may_have_summary = False

    def _update_trial(self, key: TrialKey) -> None:
        def read(folder: Folder) -> list[dict[str, Any]]:
            return self._study.read(folder, keys=[key]).to_pylist()

        # Read first, because it is written last: with it, the other files are complete.
        trial = next(iter(read("trials")), None)
        self._statuses[key] = trial["status"] if trial else None
        child = self._children.get(file_stem(key))
        if child and child.shows(trial):
            return
        self._retract_summary()
        has_results = trial is not None and trial["status"] != "failed"
        task = next(task for task in self._manifest.tasks if task.name == key.task)
        metrics = read("metrics") if has_results else []
        rows = Rows(task, trial, read("epochs"), metrics, self._manifest.created_at)
        params = _params(self._manifest, key, rows)
        if child and child.contradicts(params, rows):
            child.delete()
            child = None
        child = child or TrialRun.create(self._client, self._parent, key, params, rows)
        self._children[file_stem(key)] = child
        child.update(params, rows)


def _tags(manifest: Manifest) -> dict[str, str]:
    return {STUDY_TAG: manifest.id, "study": manifest.name, "suite": manifest.suite}


def _params(manifest: Manifest, key: TrialKey, rows: Rows) -> dict[str, str]:
    mode = next(mode for mode in manifest.modes if mode.name == key.mode)
    params = {name: str(value) for name, value in key._asdict().items()}
    params |= dict(flattened(rows.task.settings, "task")) | dict(flattened(mode.settings, "mode"))
    for search in manifest.searches:
        for candidate in search.candidates:
            if search.mode == key.mode and search.winners.get(key.task) == candidate.name:
                params |= dict(flattened(candidate.values, "tuned"))
    return params
