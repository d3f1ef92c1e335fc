"""The command line, scheduling on Ray Tune, and the MLflow mirror."""
