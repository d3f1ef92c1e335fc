"""`python -m ray_jobs` is `roulette`, for a debugger or a checkout that is not installed."""

from ray_jobs.cli.app import main

main()
