"""Repeated Optimizer Resampling."""
