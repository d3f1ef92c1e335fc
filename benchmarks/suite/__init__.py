"""The suite file: reading it, filling in built-ins, and refusing what is wrong."""

from benchmarks.suite.loading import SuiteFile, load_suite
from benchmarks.suite.schema import Checkpoints, Resources, Suite

__all__ = ["Checkpoints", "Resources", "Suite", "SuiteFile", "load_suite"]
