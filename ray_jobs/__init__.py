"""The command line, scheduling on Ray Tune, and the MLflow mirror."""

import gc

# Every process of ours starts by importing large libraries. At Python's default threshold the
# collector spends a fifth of that time walking objects that are all still in use.
gc.set_threshold(50_000)
