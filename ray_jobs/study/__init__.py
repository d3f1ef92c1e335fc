"""Running a study: which trials it needs, which the store has, and who holds it."""
