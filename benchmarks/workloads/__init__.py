"""What is trained: the interface, then a folder for each kind of data."""
