"""From a table of runs made elsewhere to a study in the store."""
