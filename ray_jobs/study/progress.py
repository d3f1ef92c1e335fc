"""Live progress on stderr: bars on a terminal, plain lines anywhere else."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TaskID,
    TextColumn,
    TimeElapsedColumn,
)

from analysis.store import Manifest, TrialKey
from ray_jobs.job import Update
from ray_jobs.study.cost import TimeLeft
from ray_jobs.terminal import label, reached, say, stderr

_LINE_SECONDS = 30
_MOST_BARS = 12


class Outlook(NamedTuple):
    trials: int
    """In all, as far as is known. A search or a look may add more."""
    time: TimeLeft


@contextmanager
def show_progress(manifest: Manifest, stored: int) -> Iterator[Lines]:
    if not stderr().is_terminal:
        yield Lines(manifest, stored)
        return
    columns = [
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TextColumn("{task.fields[note]}", markup=False),
        TimeElapsedColumn(),
    ]
    with Progress(*columns, console=stderr(), refresh_per_second=2, redirect_stdout=False) as bars:
        yield _Bars(manifest, stored, bars)


class Lines:
    def __init__(self, manifest: Manifest, stored: int) -> None:
        self.outlook = Outlook(stored, TimeLeft(0, 0, ()))
        self._tasks = {task.name: task for task in manifest.tasks}
        self._done = stored
        self._last_line: dict[TrialKey, float] = {}

    def hear(self, update: Update) -> None:
        for note in update.notes:
            say(f"{label(update.key)} {note}")
        self._done += update.status != "running"
        self._show(update, max(self.outlook.trials, self._done))

    def _show(self, update: Update, total: int) -> None:
        now, task = time.monotonic(), self._tasks[update.key.task]
        is_recent = now - self._last_line.setdefault(update.key, now) < _LINE_SECONDS
        if update.status == "running" and is_recent:
            return
        self._last_line[update.key] = now
        where = reached(update.epoch, task.steps, task.eval_every)
        detail = f" at {where}, {_score(update)}" if update.epoch else ""
        left = f"; {left}" if (left := self._time_left()) and self._done < total else ""
        say(f"[{self._done}/{total}] {label(update.key)} {update.status}{detail}{left}")

    def _time_left(self) -> str:
        estimate = self.outlook.time
        return (
            f"{'over' if estimate.untimed else 'about'} {estimate} left"
            if estimate.most >= 1
            else ""
        )


class _Bars(Lines):
    def __init__(self, manifest: Manifest, stored: int, bars: Progress) -> None:
        super().__init__(manifest, stored)
        self._bars = bars
        self._all = bars.add_task("trials", total=None, completed=stored, note="starting")
        self._running: dict[TrialKey, TaskID] = {}

    def _show(self, update: Update, total: int) -> None:
        key, task = update.key, self._tasks[update.key.task]
        self._bars.update(self._all, total=total, completed=self._done, note=self._time_left())
        if update.status != "running":
            if key in self._running:
                self._bars.remove_task(self._running.pop(key))
            return
        if key not in self._running and len(self._running) < _MOST_BARS:
            budget = task.steps or task.epochs
            self._running[key] = self._bars.add_task(label(key), total=budget, note="")
        if key in self._running:
            done = min(update.epoch * (task.eval_every or 1), task.steps or task.epochs)
            self._bars.update(self._running[key], completed=done, note=_score(update))


def _score(update: Update) -> str:
    which = "val" if update.status == "running" else "best val"
    return "no score" if update.score is None else f"{which} {update.score:.5g}"
