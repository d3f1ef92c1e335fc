"""Trials on Ray Tune, in a private cluster or in the one that RAY_ADDRESS names."""
