"""The store: Parquet files in a folder or under a URI, and the only source of truth."""

from analysis.store.files import Files, without_credentials
from analysis.store.manifest import (
    Candidate,
    Gate,
    GridCell,
    Manifest,
    ModeEntry,
    SearchEntry,
    SearchRange,
    TaskEntry,
    TrialKey,
)
from analysis.store.schemas import SCHEMAS, Folder
from analysis.store.study import Store, StudyFolder

__all__ = [
    "SCHEMAS",
    "Candidate",
    "Files",
    "Folder",
    "Gate",
    "GridCell",
    "Manifest",
    "ModeEntry",
    "SearchEntry",
    "SearchRange",
    "Store",
    "StudyFolder",
    "TaskEntry",
    "TrialKey",
    "without_credentials",
]
