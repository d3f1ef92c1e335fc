"""Tables: reading, checking, encoding and feeding them."""

from benchmarks.data.tables.source import BUILT_IN_TABLES, TableSource

__all__ = ["BUILT_IN_TABLES", "TableSource"]
