"""MLflow as a mirror of the store. Only the mirror's own process imports MLflow."""
