"""Which of a source's columns hold the task, the mode, the seed and the time."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from analysis.errors import StudyError, suggestion
from analysis.importing.table import CLOCKS
from analysis.output.words import listing
from benchmarks.workloads.files.spelling import folded

ROLES = ("task", "mode", "seed", *CLOCKS)


@dataclass(frozen=True)
class Columns:
    named: Mapping[str, Sequence[str]]
    """By role, where the user named them. A task or a mode may take several."""
    task: str | None
    """The name of the one task, for a source that has no column for it."""

    @classmethod
    def of(cls, options: Iterable[str], task: str | None) -> Columns:
        named: dict[str, list[str]] = {}
        for option in options:
            role, _, column = (part.strip() for part in option.partition("="))
            if role not in ROLES or not column:
                raise StudyError(
                    f"--column {option}: write ROLE=COLUMN, such as task=problem. "
                    f"The roles are {listing(ROLES)}."
                )
            if role in named and role not in ("task", "mode"):
                raise StudyError(f"--column names the {role} twice. Give one column.")
            named.setdefault(role, []).append(column)
        if task and "task" in named:
            raise StudyError("--task and --column task= both name the task. Give one of them.")
        return cls(named, task)

    def among(self, available: Sequence[str]) -> dict[str, list[str]]:
        """By role, as the source spells them. A clock that is named is the only one."""
        roles = {
            role: [spelled(name, available, f"--column {role}=") for name in names]
            for role, names in self.named.items()
        }
        for role in ROLES:
            if role in roles or (role == "task" and self.task):
                continue
            if role not in CLOCKS:
                one_task = ", or --task NAME if all runs are of one task" * (role == "task")
                way_out = f"Add --column {role}=COLUMN{one_task}."
                roles[role] = [spelled(role, available, way_out=way_out)]
            elif not self.named.keys() & CLOCKS and (found := _alike(role, available)):
                roles[role] = found[:1]
        return roles


def spelled(name: str, available: Sequence[str], option: str = "", way_out: str = "") -> str:
    """The one of `available` that is `name`, letter case and spacing apart."""
    if len(found := _alike(name, available)) == 1:
        return found[0]
    has = f"It has {listing(available, most=20)}."
    hint = f"{way_out} {has}" if way_out else suggestion(name, available, has)
    raise StudyError(f"it has no column {name!r}{f' for {option}' * bool(option)}. {hint}")


def _alike(name: str, available: Sequence[str]) -> list[str]:
    return [name] if name in available else [n for n in available if folded(n) == folded(name)]
