"""The sources of runs made elsewhere: files and MLflow experiments."""
