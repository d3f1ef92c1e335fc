"""`roulette run --dry-run`: the trials, time and memory that a study will take."""

import os
import re
from collections import Counter

import torch

from analysis.output.console import show_table
from analysis.output.table import Column, Table
from analysis.output.words import amount, count, listing, size
from analysis.store import Manifest
from benchmarks.preflight import Prepared, preflight
from benchmarks.runtime import Runtime
from ray_jobs.cli.run import check_against
from ray_jobs.study.agenda import Agenda
from ray_jobs.study.cost import TrialsLeft, span, time_left
from ray_jobs.study.driver import Request, checked, planned, refuse_changes
from ray_jobs.study.forecast import Forecast, forecast
from ray_jobs.study.plan import Pair
from ray_jobs.terminal import show
from ray_jobs.worker.hardware import Hardware, inspect

Left = dict[tuple[str, str], TrialsLeft]

_LOCAL_WORK = re.compile(r"decode |read the tokens |run ")
"""How a task words what it needs, when that is no download."""


def preview(request: Request, against: str | None) -> int:
    """Downloads nothing, starts no cluster, and leaves the store as it is."""
    if against:
        check_against(request, against)
    request = checked(request)
    file, paths, earlier = request.file, request.paths, request.study.find_manifest()
    to_fetch = {
        task.name: need
        for task in file.suite.tasks
        if (need := task.needed(paths)) and not all(map(_LOCAL_WORK.match, need.split("; ")))
    }
    assumed = {task.name: task.data for task in earlier.tasks} if earlier else {}
    prepared = {
        one.name: Prepared(one, {}, assumed.get(one.name, ""), 0, {}) for one in file.suite.tasks
    }
    prepared |= preflight(file.with_tasks(prepared.keys() - to_fetch.keys()), paths)
    here = inspect(file.suite.resources.runtime(has_gpus=torch.cuda.is_available()))
    precision = here.fastest_precision if isinstance(here, Hardware) else "fp32"
    manifests = planned(request, prepared, lambda: precision)
    agenda, manifest = manifests.agenda, manifests.of_study()
    left = agenda.trials_left(manifest)
    if agenda.searches:
        show(show_table(_counts("Search trials", agenda, left, is_search=True)))
    show(show_table(_counts("Trials", agenda, left, is_search=False)))
    show(f"Seeds: {', '.join(map(str, manifest.seeds))}")
    if manifest.looks:
        show(f"Comparisons are tested after {', '.join(map(str, manifest.looks))} seeds")
    for task in prepared:
        show(f"Data for {task}: {to_fetch.get(task, 'ready')}")
    refuse_changes(request, manifests)
    pairs = [Pair(*pair) for pair, own in left.items() if own.search or own.most]
    if pairs and isinstance(here, str):
        show(f"Not timed: the suite trains on a GPU, and torch cannot use one here: {here}")
    elif pairs and isinstance(here, Hardware):
        found = forecast(
            agenda.plan, [one for one in pairs if one.task not in to_fetch], here.runtime
        )
        _show_cost(request, manifest, left, found, here.runtime)
        if untimed := [pair.task for pair in pairs if pair.task in to_fetch]:
            show(f"Not timed: {listing(untimed)}. `roulette data` fetches the data.")
    return 0


def _show_cost(
    request: Request, manifest: Manifest, left: Left, found: Forecast, runtime: Runtime
) -> None:
    if paces := found.paces:
        columns = [
            Column("task", lambda pair: pair.task, numeric=False),
            Column("mode", lambda pair: pair.mode, numeric=False),
            Column("ms a step", lambda pair: amount(1000 * paces[pair].step_seconds)),
            Column("seconds a trial", lambda pair: amount(paces[pair].trial_seconds)),
            Column("peak memory", lambda pair: size(paces[pair].peak_memory_bytes)),
        ]
        pairs = [Pair(*pair) for pair in left if pair in paces]
        show(show_table(Table.of(f"Timed on {runtime.name()}", pairs, columns)))
        seconds = {(task, mode): one.trial_seconds for (task, mode), one in paces.items()}
        timed, workers = {pair: left[pair] for pair in seconds}, _workers(request, runtime)
        whole, shared = (time_left(manifest, timed, seconds, n, {}) for n in (1, workers))
        bound = "at most" if any(one.may_stop_sooner for one in paces.values()) else "about"
        hours = " to ".join(dict.fromkeys(amount(one / 3600) for one in (whole.least, whole.most)))
        show(
            f"Time: {bound} {shared} with {count(workers, 'worker')} on this machine, "
            f"plus start-up. That is {hours} worker-hours."
        )
        peak = max(one.peak_memory_bytes for one in paces.values())
        show(f"Memory: about {size(peak)} for the largest trial, plus its libraries and data.")
    for pair, cause in found.crashes.items():
        show(f"Not timed: {pair.task} / {pair.mode} failed with {cause}")


def _workers(request: Request, runtime: Runtime) -> int:
    """As many trials as a private cluster would run at once."""
    if not request.use_ray:
        return 1
    by_cpus = (os.cpu_count() or 1) / request.file.suite.resources.cpus
    by_gpus = torch.cuda.device_count() / runtime.gpus if runtime.gpus else by_cpus
    return max(int(min(by_cpus, by_gpus)), 1)


def _counts(title: str, agenda: Agenda, left: Left, *, is_search: bool) -> Table:
    pairs = [pair for pair in left if not is_search or pair in agenda.searches]
    found: Counter[tuple[tuple[str, str], str]] = Counter(
        (trial.pair, state)
        for trial, state in agenda.states.items()
        if trial.is_search == is_search and agenda.selection.has(trial)
    )
    changed = Counter(
        (key.task, key.mode.rpartition(" #")[0] if is_search else key.mode)
        for key in (agenda.searched if is_search else agenda.paired).changed
    )

    def trials(some: list[tuple[str, str]], states: tuple[str, ...] = ()) -> str:
        had = sum(found[pair, state] for pair in some for state in states)
        fewest = sum(left[pair].search if is_search else left[pair].fewest for pair in some)
        most = sum(left[pair].search if is_search else left[pair].most for pair in some)
        return span(had + fewest, had + most)

    have = ("stored", "reused")
    columns = [
        Column("task", lambda pair: pair[0], numeric=False),
        Column("mode", lambda pair: pair[1], numeric=False),
        Column("trials", lambda pair: trials([pair], have)),
        Column("stored", lambda pair: found[pair, "stored"]),
        Column("stored with other settings", changed.__getitem__),
        Column("to train", lambda pair: trials([pair])),
    ]
    if "reused" in agenda.states.values():
        columns.insert(-1, Column("to reuse", lambda pair: found[pair, "reused"]))
    return Table.of(
        f"{title}: {trials(pairs, have)}, of which {trials(pairs)} to train", pairs, columns
    )
