"""The OptiRoulette meta-optimizer."""
