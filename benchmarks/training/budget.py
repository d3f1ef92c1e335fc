"""How long a trial trains, and when it is validated."""

import math
from dataclasses import dataclass
from typing import Self

from benchmarks.errors import InputError
from benchmarks.recipe import Recipe


@dataclass(frozen=True)
class Budget:
    """An interval is the steps from one evaluation to the next. In a task of epochs it is an epoch.

    >>> budget = Budget.of(Recipe(name="x", steps=10, eval_every=4, accumulate=2), None)
    >>> budget.steps_of(3), budget.batches_of(3)
    (range(8, 10), range(16, 20))
    """

    steps: int
    eval_every: int
    accumulate: int
    batches_per_epoch: int | None = None
    """For a task of epochs, whose last step in each epoch takes the batches that are left."""

    @classmethod
    def of(cls, recipe: Recipe, batches_per_epoch: int | None) -> Self:
        steps, eval_every = recipe.step_budget
        if steps and eval_every:
            return cls(steps, eval_every, recipe.accumulate)
        if batches_per_epoch is None:
            raise InputError(
                "the training data has no length, so it has no epochs. Give the task `steps`"
            )
        per_epoch = math.ceil(batches_per_epoch / recipe.accumulate)
        return cls(recipe.evaluations * per_epoch, per_epoch, recipe.accumulate, batches_per_epoch)

    @classmethod
    def before_reading(cls, recipe: Recipe) -> Self:
        """For checks that come before the data: as if an epoch had very many steps."""
        return cls.of(recipe, 10**12)

    def steps_of(self, interval: int) -> range:
        """Steps count from 0, and intervals from 1."""
        return range((interval - 1) * self.eval_every, min(interval * self.eval_every, self.steps))

    def batches_of(self, interval: int) -> range:
        if per_epoch := self.batches_per_epoch:
            return range((interval - 1) * per_epoch, interval * per_epoch)
        steps = self.steps_of(interval)
        return range(steps.start * self.accumulate, steps.stop * self.accumulate)
