"""`roulette list`."""

import textwrap
from collections.abc import Iterable
from operator import itemgetter

from analysis.errors import StudyError
from analysis.output.console import show_table
from analysis.output.table import Column, Table
from analysis.store import Store
from analysis.store.study import file_stem
from benchmarks import builtin
from ray_jobs.terminal import say, show


def list_all(store_uri: str) -> None:
    store, rows = Store(store_uri), []
    for name in store.names():
        try:
            manifest = store.folder(name).manifest()
        except StudyError as error:
            say(f"Warning: {error}")
            continue
        planned = set(map(file_stem, manifest.trials()))
        ended = planned & store.folder(name).stamps("trials").keys()
        rows.append(
            (
                name,
                manifest.suite,
                f"{manifest.created_at:%Y-%m-%d %H:%M}",
                f"{len(ended)}/{len(planned)}",
            )
        )
    headings = ("study", "suite", "begun (UTC)", "trials ended")
    columns = [
        Column(heading, itemgetter(index), numeric=False) for index, heading in enumerate(headings)
    ]
    where = store.files.location
    show(
        show_table(Table.of(f"Studies in {where}", rows, columns))
        if rows
        else f"No studies in {where}."
    )
    from benchmarks.builtin.member_modes import library_modes, member_modes

    names: dict[str, Iterable[str]] = {
        "suites": builtin.suites(),
        "tasks": builtin.definitions("tasks"),
        "modes": builtin.definitions("modes") | member_modes(),
        "library optimizers": library_modes(),
    }
    for noun, found in names.items():
        show(
            "\n"
            + textwrap.fill(f"Built-in {noun}: {', '.join(found)}", 100, break_on_hyphens=False)
        )
