"""Live progress on stderr: bars on a terminal, plain lines anywhere else."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TaskID,
    TextColumn,
    TimeElapsedColumn,
)

from analysis.store import TrialKey
from ray_jobs.job import Job, Listener, Update
from ray_jobs.terminal import label, say, stderr

_LINE_SECONDS = 30
_MOST_BARS = 12


@contextmanager
def show_progress(jobs: list[Job], stored: int, title: str) -> Iterator[Listener]:
    if not stderr().is_terminal:
        yield _Lines(jobs, stored)
        return
    columns = [
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TextColumn("{task.fields[note]}", markup=False),
        TimeElapsedColumn(),
    ]
    with Progress(*columns, console=stderr(), refresh_per_second=2, redirect_stdout=False) as bars:
        yield _Bars(bars, jobs, stored, title)


def _score(update: Update) -> str:
    return "" if update.score is None else f"val {update.score:.5g}"


def reached(evaluations: int, steps: int | None, eval_every: int | None) -> str:
    """How far a trial is after so many evaluations, in the unit of its task's budget."""
    if steps and eval_every:
        return f"step {min(evaluations * eval_every, steps)}"
    return f"epoch {evaluations}"


def _say_notes(update: Update) -> None:
    for note in update.notes:
        say(f"{label(update.key)} {note}")


class _Lines:
    def __init__(self, jobs: list[Job], stored: int) -> None:
        self._done, self._total = stored, stored + len(jobs)
        self._budgets = {job.key: job.trial.task.step_budget for job in jobs}
        self._last_line: dict[TrialKey, float] = {}

    def __call__(self, update: Update) -> None:
        _say_notes(update)
        now = time.monotonic()
        if update.status != "running":
            self._done += 1
        elif now - self._last_line.setdefault(update.key, now) < _LINE_SECONDS:
            return
        self._last_line[update.key] = now
        where = reached(update.epoch, *self._budgets[update.key])
        detail = f" at {where}, {_score(update)}" if update.epoch else ""
        say(f"[{self._done}/{self._total}] {label(update.key)} {update.status}{detail}")


class _Bars:
    def __init__(self, bars: Progress, jobs: list[Job], stored: int, title: str) -> None:
        self._bars = bars
        self._epochs = {job.key: job.trial.task.evaluations for job in jobs}
        self._all = bars.add_task(
            title, total=stored + len(jobs), completed=stored, note="starting"
        )
        self._running: dict[TrialKey, TaskID] = {}

    def __call__(self, update: Update) -> None:
        _say_notes(update)
        key = update.key
        if update.status != "running":
            self._bars.update(self._all, advance=1, note="")
            if key in self._running:
                self._bars.remove_task(self._running.pop(key))
            return
        self._bars.update(self._all, note="")
        if key not in self._running and len(self._running) < _MOST_BARS:
            self._running[key] = self._bars.add_task(label(key), total=self._epochs[key], note="")
        if key in self._running:
            self._bars.update(self._running[key], completed=update.epoch, note=_score(update))
