"""`run --only`: the tasks, modes and seeds of a suite that this run trains."""

from collections.abc import Sequence
from dataclasses import dataclass

from benchmarks.errors import InputError, unknown
from benchmarks.suite import SuiteFile
from ray_jobs.study.plan import Pair, Planned


@dataclass(frozen=True)
class Selection:
    """An empty part stands for all."""

    tasks: frozenset[str] = frozenset()
    modes: frozenset[str] = frozenset()
    seeds: tuple[int, ...] = ()

    @classmethod
    def of(cls, file: SuiteFile, picks: Sequence[str]) -> Selection:
        """A pick is a name or a seed, after `task=`, `mode=` or `seed=` if it could be two."""
        names = {
            "task": {task.name: [task.name] for task in file.suite.tasks},
            "mode": {mode.name: [mode.name] for mode in file.suite.modes},
            "seed": {str(seed): [str(seed)] for seed in file.suite.seeds},
        }
        for (section, name), cell in file.cells.items():
            names[str(section).removesuffix("s")].setdefault(cell.of, []).append(str(name))
        picked: dict[str, list[str]] = {noun: [] for noun in names}
        for pick in picks:
            noun, _, name = pick.partition("=")
            if noun not in names:
                nouns, name = [noun for noun in names if pick in names[noun]], pick
                if len(nouns) > 1:
                    ways = " or ".join(f"{noun}={pick}" for noun in nouns)
                    raise InputError(f"--only {pick} can mean two things. Write {ways}")
                if not nouns:
                    known = [name for own in names.values() for name in own]
                    raise InputError(f"--only: {unknown('task, mode or seed', pick, known)}")
                (noun,) = nouns
            if name not in names[noun]:
                raise InputError(f"--only: {unknown(noun, name, names[noun])}")
            picked[noun] += names[noun][name]
        seeds = tuple(map(int, picked["seed"]))
        return cls(frozenset(picked["task"]), frozenset(picked["mode"]), seeds)

    def has_pair(self, pair: Pair) -> bool:
        return (not self.tasks or pair.task in self.tasks) and (
            not self.modes or pair.mode in self.modes
        )

    def has(self, trial: Planned) -> bool:
        """A search has its own seeds, and runs whole."""
        has_seed = trial.is_search or not self.seeds or trial.key.seed in self.seeds
        return has_seed and self.has_pair(trial.pair)
