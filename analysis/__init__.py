"""The store, the statistics and the report."""
