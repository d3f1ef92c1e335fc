"""Suites, tasks, data, models, modes, and the training of one trial."""
