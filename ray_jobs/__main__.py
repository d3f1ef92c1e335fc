"""`roulette`, and `python -m ray_jobs` for a debugger or a checkout that is not installed."""

import atexit
import os
import sys

from ray_jobs.exiting import flush_all


def command() -> None:
    """The command as a whole process. It ends once every other `atexit` function has run."""
    code: object = None

    @atexit.register
    def skip_the_teardown() -> None:
        if isinstance(code, int):
            sys.stdout.flush()  # If this fails, Python ends as usual, and reports the lost output.
            flush_all()
            os._exit(code)

    from ray_jobs.cli.app import main

    try:
        main()
    except SystemExit as end:
        code = end.code
        raise


if __name__ == "__main__":
    command()
