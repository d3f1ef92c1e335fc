"""Tables: reading, checking, encoding and feeding them."""

from benchmarks.workloads.tables.source import BUILT_IN_TABLES, TableSource

__all__ = ["BUILT_IN_TABLES", "TableSource"]
