"""The MLflow experiment that a study's runs lie in."""

import itertools
import re
from collections.abc import Iterator

from mlflow import MlflowClient
from mlflow.entities import Run

from ray_jobs.mirror import database
from ray_jobs.mirror.tracking import Tracking

STUDY_TAG = "roulette.study"
_FOR_TRAINING = {"mlflow.experimentKind": "custom_model_development"}


class Experiments:
    def __init__(self, tracking: Tracking) -> None:
        if tracking.database:
            database.create_if_missing(tracking.database)
            if tracking.is_the_stores:
                database.relink_artifacts(tracking.database)
        self.client = MlflowClient(tracking.uri)
        self._artifacts = database.artifact_root(tracking.database) if tracking.database else None
        self._folder = _databricks_home(tracking.uri) if tracking.is_databricks else ""

    def named(self, study: str) -> str:
        """Its id, once it exists. A deleted experiment keeps its name, so a number is added."""
        numbered = (f"{study} ({n})" for n in itertools.count(2))
        for name in itertools.chain([study], numbered):
            found = self.client.get_experiment_by_name(path := self._folder + name)
            if found is None:
                return self.client.create_experiment(path, self._artifacts, _FOR_TRAINING)
            if found.lifecycle_stage == "active":
                return found.experiment_id
        raise AssertionError("the names never run out")

    def runs_of(self, experiment: str, study_id: str) -> Iterator[Run]:
        if not re.fullmatch(r"[\w-]+", study_id):
            raise ValueError(f"the id in study.json is damaged: {study_id!r}")
        query, token = f"tags.`{STUDY_TAG}` = '{study_id}'", None
        while True:
            page = self.client.search_runs([experiment], query, max_results=500, page_token=token)
            yield from page
            if not (token := page.token):
                return


def _databricks_home(uri: str) -> str:
    """There an experiment's name is a path in the workspace. The user's own folder is private."""
    from databricks.sdk import WorkspaceClient

    profile = uri.partition("://")[2] or None
    return f"/Users/{WorkspaceClient(profile=profile).current_user.me().user_name}/"
