"""`roulette run --dry-run`: the trials, time and memory that a study will take."""

from collections import Counter

from analysis.output.console import show_table
from analysis.output.table import Column, Table
from benchmarks.preflight import Prepared, preflight
from ray_jobs.cli.run import check_against
from ray_jobs.study.agenda import Agenda
from ray_jobs.study.cost import TrialsLeft, span
from ray_jobs.study.driver import Request, checked, planned, refuse_changes
from ray_jobs.terminal import show

Left = dict[tuple[str, str], TrialsLeft]


def preview(request: Request, against: str | None) -> int:
    """Downloads nothing, starts no cluster, and leaves the store as it is."""
    if against:
        check_against(request, against)
    request = checked(request)
    file, paths, earlier = request.file, request.paths, request.study.find_manifest()
    needs = {task.name: task.needed(paths) for task in file.suite.tasks}
    assumed = {task.name: task.data for task in earlier.tasks} if earlier else {}
    prepared = {
        one.name: Prepared(one, {}, assumed.get(one.name, ""), 0, {}) for one in file.suite.tasks
    }
    prepared |= preflight(file.with_tasks([task for task in needs if not needs[task]]), paths)
    manifests = planned(request, prepared, lambda: "fp32")
    agenda, manifest = manifests.agenda, manifests.of_study()
    left = agenda.trials_left(manifest)
    if agenda.searches:
        show(show_table(_counts("Search trials", agenda, left, is_search=True)))
    show(show_table(_counts("Trials", agenda, left, is_search=False)))
    show(f"Seeds: {', '.join(map(str, manifest.seeds))}")
    if manifest.looks:
        show(f"Looks: after {', '.join(map(str, manifest.looks))} seeds")
    for task, need in needs.items():
        show(f"Data for {task}: {need or 'ready'}")
    refuse_changes(request, manifests)
    return 0


def _counts(title: str, agenda: Agenda, left: Left, *, is_search: bool) -> Table:
    pairs = [pair for pair in left if not is_search or pair in agenda.searches]
    found = Counter(
        (trial.pair, state)
        for trial, state in agenda.states.items()
        if trial.is_search == is_search and agenda.selection.has(trial)
    )
    changed = Counter(
        (key.task, key.mode.rpartition(" #")[0] if is_search else key.mode)
        for key in (agenda.searched if is_search else agenda.paired).changed
    )

    def amount(some: list[tuple[str, str]], states: tuple[str, ...] = ()) -> str:
        had = sum(found[pair, state] for pair in some for state in states)  # type: ignore[index]
        fewest = sum(left[pair].search if is_search else left[pair].fewest for pair in some)
        most = sum(left[pair].search if is_search else left[pair].most for pair in some)
        return span(had + fewest, had + most)

    have = ("stored", "reused")
    columns = [
        Column("task", lambda pair: pair[0], numeric=False),
        Column("mode", lambda pair: pair[1], numeric=False),
        Column("trials", lambda pair: amount([pair], have)),
        Column("stored", lambda pair: found[pair, "stored"]),
        Column("stored with other settings", changed.__getitem__),
        Column("to train", lambda pair: amount([pair])),
    ]
    if "reused" in agenda.states.values():
        columns.insert(-1, Column("to reuse", lambda pair: found[pair, "reused"]))
    return Table.of(
        f"{title}: {amount(pairs, have)}, of which {amount(pairs)} to train", pairs, columns
    )
