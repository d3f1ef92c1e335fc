"""An imported study: its manifest, and each run's rows in the store."""

import math
import uuid
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from itertools import combinations
from typing import Any

import numpy as np

from analysis.errors import StudyError, suggestion
from analysis.importing.evaluations import evaluations
from analysis.importing.names import Meaning
from analysis.importing.scoring import Run, score_runs
from analysis.importing.table import Rules, RunTable
from analysis.output.words import count, listing
from analysis.store import SCHEMAS, Manifest, ModeEntry, StudyFolder, TaskEntry

MOST_CELLS = 5_000_000
"""The report pads each task's curves to modes x seeds x the longest curve."""
_WRITERS = 8

Seeds = Mapping[str, Mapping[str, Sequence[int]]]


def refuse_taken(folder: StudyFolder) -> None:
    if folder.find_manifest() or any(map(folder.stamps, SCHEMAS)):
        raise StudyError(
            f"{folder.files.location} already holds a study or a part of one, and import never "
            "overwrites. Give another --study, or delete that folder."
        )


class ImportedStudy:
    """Checks all of `table` when it is made, so that `write` meets no bad input."""

    def __init__(self, name: str, table: RunTable, rules: Rules) -> None:
        tasks, modes = (table.keys[column].unique().tolist() for column in ("task", "mode"))
        if rules.baseline not in modes:
            hint = suggestion(rules.baseline, modes, f"It has {listing(modes, most=20)}.")
            raise StudyError(f"it has no mode {rules.baseline!r} for --baseline. {hint}")
        if not np.isfinite(table.numbers[rules.metric]).any():
            raise StudyError(f"its {rules.metric} holds no number. Give another --metric.")
        found = evaluations(table, rules)
        self._rules, self._clock = rules, found.clock
        self._at = found.points["at"].to_numpy()
        self._numbers = {name: values.to_numpy() for name, values in found.numbers.items()}
        self._others, self._curves = rules.other_metrics(self._numbers), rules.curves(self._numbers)
        self.runs, lengths = score_runs(table, found, rules)

        by_task: dict[str, list[Run]] = {task: [] for task in tasks}
        seeds: dict[str, dict[str, list[int]]] = {task: defaultdict(list) for task in tasks}
        for run in self.runs:
            by_task[run.key.task].append(run)
            seeds[run.key.task][run.key.mode].append(run.key.seed)
        apart = None if rules.unpaired else _modes_apart(seeds)
        self.manifest = Manifest(
            id=uuid.uuid4().hex,
            name=name,
            suite=name,
            created_at=datetime.now(UTC),
            baseline=rules.baseline,
            seeds=tuple(sorted({run.key.seed for run in self.runs})),
            tasks=tuple(self._task(task, runs) for task, runs in by_task.items()),
            modes=tuple(ModeEntry(name=mode, kind="fixed") for mode in modes),
            paired=not (rules.unpaired or apart),
            imported_from=table.source,
            imported_seeds={
                task: {mode: tuple(own) for mode, own in by_mode.items()}
                for task, by_mode in seeds.items()
            },
            import_notes=(*table.notes, *filter(None, [apart]), *lengths, *self._doubts()),
        )
        self._refuse_too_large()

    def write(self, folder: StudyFolder) -> None:
        """The manifest comes last, so that a study is there whole or not at all."""
        refuse_taken(folder)
        pool = ThreadPoolExecutor(_WRITERS)
        try:
            list(pool.map(lambda run: self._write_run(folder, run), self.runs))
            folder.write_manifest(self.manifest)
        except BaseException:
            pool.shutdown(cancel_futures=True)
            folder.discard(run.key for run in self.runs)
            raise
        pool.shutdown()

    def _trained(self, run: Run) -> list[int]:
        """The store keeps no evaluation of the untrained model."""
        return [point for point in run.evaluated if self._at[point] > 0]

    def _task(self, name: str, runs: list[Run]) -> TaskEntry:
        times = [self._at[self._trained(run)] for run in runs]
        end = math.ceil(max(each.max(initial=1) for each in times))
        budget = {"epochs": end}
        if self._clock == "step" and any(map(len, times)):
            gaps = np.concatenate([np.diff(each, prepend=0) for each in times])
            every = max(round(float(np.median(gaps))), 1)
            budget = {"epochs": max(map(len, times)), "steps": end, "eval_every": every}
        rules = self._rules
        return TaskEntry(
            name=name,
            metric=rules.metric,
            direction=rules.direction,
            margin=rules.margin,
            relative_margin=rules.relative_margin,
            directions=self._others | self._validation_direction(),
            **budget,
        )

    def _validation_direction(self) -> dict[str, Any]:
        rules = self._rules
        return {rules.validation: rules.validation_better} if rules.validation else {}

    def _doubts(self) -> Iterator[str]:
        rules = self._rules
        usual = Meaning.of(rules.metric).direction
        if usual not in (None, rules.direction):
            yield (
                f"{rules.metric} is judged with --direction {rules.direction}, though its name "
                f"suggests {usual}."
            )
        starts_at_zero = any(self._at[run.evaluated[0]] == 0 for run in self.runs if run.evaluated)
        if self._clock and starts_at_zero and "val_score" in self._curves:
            yield (
                f"{self._clock.capitalize()} 0 is taken as the untrained model. If it is the first "
                "one trained, speed-ups need an import with --zero-based. Scores do not."
            )

    def _refuse_too_large(self) -> None:
        longest: dict[str, int] = defaultdict(int)
        for run in self.runs:
            longest[run.key.task] = max(longest[run.key.task], len(run.evaluated))
        modes, manifest = len(self.manifest.modes), self.manifest
        cells = sum(modes * len(manifest.seed_axis(task)) * n for task, n in longest.items())
        if cells > MOST_CELLS:
            raise StudyError(
                f"with every mode and seed given its task's longest curve (up to "
                f"{count(max(longest.values()), 'evaluation')}), it would have {cells:,} "
                f"evaluations, and a study takes {MOST_CELLS:,}. Thin the longest curves, or "
                "import it in parts."
            )

    def _write_run(self, folder: StudyFolder, run: Run) -> None:
        trained = self._trained(run)
        epochs = [self._epoch(number, point) for number, point in enumerate(trained, 1)]
        if epochs:
            folder.write("epochs", run.key, epochs)
        trial = {"status": run.status, "error": run.error, "execution": uuid.uuid4().hex}
        if run.scored is not None:
            scores = [("test", name, run.scored) for name in (self._rules.metric, *self._others)]
            if self._rules.validation and run.chosen is not None:
                scores.append(("val", self._rules.validation, run.chosen))
            rows = [
                {"split": split, "metric": name, "value": self._number(name, point)}
                for split, name, point in scores
            ]
            folder.write("metrics", run.key, rows)
        totals: dict[str, float] = {}
        if epochs:
            totals = {"epochs": len(epochs), "epoch_equivalents": epochs[-1]["epoch_equivalents"]}
            if (best := run.scored if run.chosen is None else run.chosen) is not None:
                totals["best_epoch"] = sum(point <= best for point in trained)
        folder.write("trials", run.key, [trial | totals])

    def _epoch(self, number: int, point: int) -> dict[str, Any]:
        at, in_steps = float(self._at[point]), self._clock == "step"
        curves = {curve: self._number(name, point) for curve, name in self._curves.items()}
        time = (
            {"step": int(at), "epoch_equivalents": number}
            if in_steps
            else {"epoch_equivalents": at}
        )
        return {"epoch": number, **time, **curves}

    def _number(self, column: str, point: int) -> float | None:
        value = float(self._numbers[column][point])
        return value if math.isfinite(value) else None


def _modes_apart(seeds: Seeds) -> str | None:
    """Why the runs cannot be paired, if they cannot: pairing would leave most of them out."""
    for task, modes in seeds.items():
        for (one, ours), (other, theirs) in combinations(
            [(mode, set(found)) for mode, found in modes.items()], 2
        ):
            shared, fewer = len(ours & theirs), min(len(ours), len(theirs))
            if 2 * shared <= fewer:
                some = f"only {shared} of {fewer} seeds" if shared else "no seed"
                return f"On {task}, {one} and {other} share {some}, so no runs are paired."
    return None
