"""The `roulette` command: its options in app.py, and a module for the work of each command."""
