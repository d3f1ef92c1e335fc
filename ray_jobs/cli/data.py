"""`roulette data`."""

from pathlib import Path

from benchmarks import builtin
from benchmarks.errors import InputError, unknown
from benchmarks.suite import load_suite
from benchmarks.suite.expansion import expand
from benchmarks.task import Task
from ray_jobs.locations import paths_for
from ray_jobs.terminal import show


def prepare(names: list[str], data_dir: str | None) -> None:
    """Every name is checked before any work starts."""
    for folder, tasks in [_tasks(name) for name in names]:
        for task in tasks:
            fingerprint = task.prepare(paths_for(folder, data_dir))
            show(f"{task.name}: ready, fingerprint {fingerprint}")


def _tasks(name: str) -> tuple[Path, tuple[Task, ...]]:
    tasks = builtin.definitions("tasks")
    # A data set goes by the first built-in task that uses it.
    users = {expand("tasks", task)["dataset"]["name"]: task for task in reversed(tasks)}
    if name in tasks or name in users:
        return Path.cwd(), (
            Task.model_validate(expand("tasks", name if name in tasks else users[name])),
        )
    if name in builtin.suites() or Path(name).is_file():
        file = load_suite(name)
        return file.folder, file.suite.tasks
    raise InputError(unknown("data set, task or suite", name, {*users, *tasks, *builtin.suites()}))
