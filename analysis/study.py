"""A stored study as data frames."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import pandas as pd

from analysis.store import Folder, Manifest, StudyFolder, TrialKey

if TYPE_CHECKING:
    from analysis.report import Report

KEY = list(TrialKey._fields)
SCORED = ("finished", "diverged")
"""The statuses of trials that have a result."""


@dataclass(frozen=True)
class Study:
    """A study's manifest and rows. Each frame is read when first used, and then kept.

    The frames hold only trials that the manifest lists. All but `trials` and `epochs` hold only
    trials that had a result when `trials` was read, so a running study gives a consistent view.
    """

    folder: StudyFolder
    manifest: Manifest

    @classmethod
    def open(cls, folder: StudyFolder) -> Study:
        return cls(folder, folder.manifest())

    @property
    def name(self) -> str:
        """The folder's name, by which the store knows the study even after a copy or a move."""
        return self.folder.files.root.rpartition("/")[2]

    @cached_property
    def trials(self) -> pd.DataFrame:
        return self._stored[self._is_listed].reset_index(drop=True)

    @cached_property
    def unlisted(self) -> pd.DataFrame:
        """Stored trials whose task, mode or seed has left the suite."""
        return self._stored[~self._is_listed].reset_index(drop=True)

    @cached_property
    def epochs(self) -> pd.DataFrame:
        """Every epoch so far, those of running and failed trials included."""
        return self.folder.read("epochs", keys=self.manifest.trials()).to_pandas()

    @cached_property
    def metrics(self) -> pd.DataFrame:
        return self.read("metrics")

    @cached_property
    def events(self) -> pd.DataFrame:
        return self.read("events")

    @cached_property
    def rounds(self) -> pd.DataFrame:
        return self.read("rounds")

    @cached_property
    def roc(self) -> pd.DataFrame:
        return self.read("roc")

    @cached_property
    def search(self) -> Study | None:
        """The tuning trials, if there are any."""
        manifest = self.folder.search.find_manifest()
        return None if manifest is None else Study(self.folder.search, manifest)

    @cached_property
    def report(self) -> Report:
        """The report with the suite's own baseline and targets."""
        # Imported on use, here and below, because the report is built on this module.
        from analysis.report import build_report

        return build_report(self)

    def __repr__(self) -> str:
        from analysis.report.notebook import as_text

        return as_text(self.report)

    def _repr_html_(self) -> str:
        from analysis.report.notebook import as_html

        return as_html(self.report)

    def read(
        self,
        folder: Folder,
        columns: Sequence[str] | None = None,
        modes: Collection[str] | None = None,
    ) -> pd.DataFrame:
        """The key and `columns` of the trials that have a result, in all modes or in `modes`."""
        scored = self.trials[self.trials["status"].isin(SCORED)]
        keys = [key for key in _keys(scored) if modes is None or key.mode in modes]
        names = None if columns is None else [*KEY, *columns]
        return self.folder.read(folder, names, keys).to_pandas()

    @cached_property
    def _stored(self) -> pd.DataFrame:
        return self.folder.read("trials").to_pandas()

    @cached_property
    def _is_listed(self) -> pd.Series:
        listed = set(self.manifest.trials())
        return pd.Series([key in listed for key in _keys(self._stored)], dtype=bool)


def working_seconds(trials: pd.DataFrame) -> pd.Series:
    """Training seconds without any wait for a core, which is the machine's doing and no mode's."""
    return trials["uncontended_seconds"].fillna(trials["train_seconds"])


def _keys(rows: pd.DataFrame) -> list[TrialKey]:
    return list(map(TrialKey, *(rows[column].tolist() for column in KEY), strict=True))
