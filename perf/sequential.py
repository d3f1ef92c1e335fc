"""False verdicts and trials taken under sequential seeds, in seeded simulations.

python perf/sequential.py [--replicates 100000]
"""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from analysis.stats import Floats
from analysis.stats.boundaries import looks_for
from analysis.stats.decision import decide
from analysis.stats.paired import Sampling
from analysis.stats.sequential import Family, seeds_to_take

MOST = 20
_BATCH = 5_000

Noise = Callable[[np.random.Generator, tuple[int, ...]], Floats]


def normal(random: np.random.Generator, shape: tuple[int, ...]) -> Floats:
    return random.normal(size=shape)


def skewed(random: np.random.Generator, shape: tuple[int, ...]) -> Floats:
    """A long tail of bad seeds."""
    return 1 - random.exponential(size=shape)


def one_skewed(random: np.random.Generator, shape: tuple[int, ...]) -> Floats:
    """Only the modes are skewed, and the baseline is normal."""
    noise = skewed(random, shape)
    noise[:, 0] = normal(random, noise[:, 0].shape)
    return noise


@dataclass(frozen=True)
class Scenario:
    """Gains and the margin are in standard deviations of a paired difference."""

    gains: Sequence[float]
    margin: float = 0
    noise: Noise = normal
    errors: float | None = None
    """The baseline's mean count of wrong examples. Scores are then Poisson, and in examples."""
    spreads: Sequence[float] = (1,)
    """Factors on the noise of the baseline and of each mode."""


@dataclass(frozen=True)
class Rates:
    false: float
    """The share of studies with any false verdict."""
    false_fixed: float
    """The same on MOST fixed seeds."""
    covered: float
    """The share of intervals that cover the true gain."""
    trials: float
    """As a share of those of MOST fixed seeds."""
    agrees: float
    """The share of verdicts that are those of MOST fixed seeds."""


def simulate(scenario: Scenario, replicates: int) -> Rates:
    random = np.random.default_rng(0)
    batches = [_batch(scenario, random) for _ in range(max(replicates // _BATCH, 1))]
    return Rates(*np.mean(batches, axis=0))


def _batch(scenario: Scenario, random: np.random.Generator) -> list[float]:
    truth, sampling = np.array(scenario.gains, float), Sampling(looks=looks_for(MOST))
    scores = scenario.noise(random, (_BATCH, len(truth) + 1, MOST)) / np.sqrt(2)
    scores *= np.array(scenario.spreads)[:, None]
    scores[:, 1:] += truth[:, None]
    if scenario.errors is not None:
        scores = -1.0 * random.poisson(scenario.errors - np.append(0, truth)[:, None], scores.shape)
    ours, theirs = np.broadcast_arrays(scores[:, 1:], scores[:, :1])
    margins, relative = np.full(truth.shape, scenario.margin), np.zeros(truth.shape, bool)
    family = Family(ours, theirs, np.zeros(ours.shape), margins, relative)

    counts = seeds_to_take(family, np.ones(ours.shape, bool), sampling.looks)
    is_taken = np.arange(MOST) < counts[..., None]
    taken = replace(family, ours=np.where(is_taken, ours, np.nan))
    whole = np.ones(counts.shape, bool)
    words = decide(taken.evidence(sampling, whole)).word
    fixed = decide(family.evidence(Sampling(), whole)).word
    low, high = taken.gain(sampling).interval()
    return [
        _any_false(words, truth, scenario.margin),
        _any_false(fixed, truth, scenario.margin),
        np.mean((low <= truth) & (truth <= high)),
        np.mean(counts.sum(axis=1) + counts.max(axis=1)) / scores[0].size,
        np.mean(words == fixed),
    ]


def _any_false(words: NDArray[np.str_], truth: Floats, margin: float) -> float:
    false = (words == "better") & (truth <= 0) | (words == "worse") & (truth >= 0)
    false |= (words == "equivalent") & (np.abs(truth) >= margin)
    return float(false.any(axis=1).mean())


SCENARIOS = {
    "no gain, normal": Scenario([0]),
    "no gain, skewed": Scenario([0], noise=skewed),
    "no gain, only the mode skewed": Scenario([0], noise=one_skewed),
    "no gain, whole examples, 10 errors": Scenario([0], 0.5, errors=10),
    "no gain, whole examples, 1 error": Scenario([0], 0.1, errors=1),
    "no gain, 7 modes": Scenario([0] * 7),
    "no gain, 7 skewed modes": Scenario([0] * 7, noise=skewed),
    "no gain in 3 modes, beside 4 clear ones": Scenario([0, 0, 0, 3, 3, -3, -3]),
    "at the margin, normal": Scenario([1], 1),
    "at the margin, skewed": Scenario([1], 1, skewed),
    "at the margin, whole examples, 2 errors": Scenario([-2], 2, errors=2),
    "at the margin, whole examples, 0.2 errors": Scenario([-0.5], 0.5, errors=0.2),
    "at the margin, a perfect baseline": Scenario([-0.25], 0.25, errors=0),
    "at the margin, 8 modes": Scenario([1, -1] * 4, 1),
    "4 modes with no gain, 4 at the margin": Scenario([0, 0, 0, 0, 1, 1, -1, -1], 1),
    "1 noisy mode with no gain, 6 at the margin": Scenario(
        [0, *[1, -1] * 3], 1, spreads=[0.5, 10, *[1] * 6]
    ),
    "limit: skewed, twice the baseline's spread": Scenario([0], noise=skewed, spreads=[1, 2]),
    "limit: skewed, a constant baseline": Scenario([0], noise=skewed, spreads=[0, 1]),
    "limit: a perfect baseline, margin 0.1": Scenario([-0.1], 0.1, errors=0),
    "gain 1": Scenario([1]),
    "gain 3": Scenario([3]),
    "clear, close, equal: -10, 4, 0; margin 3": Scenario([-10, 4, 0], 3),
    "clear, close, equal: -10, 2.5, 0; margin 2": Scenario([-10, 2.5, 0], 2),
    "clear, close, equal: -10, 1.5, 0; margin 1": Scenario([-10, 1.5, 0], 1),
    "4 clear, close, equal: 2.5, 0; margin 2": Scenario([-20, -10, -10, -6, 2.5, 0], 2),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=100_000)
    replicates = parser.parse_args().replicates
    print(f"{'':46}{'false':>8}{'if fixed':>10}{'covered':>10}{'trials':>10}{'agrees':>10}")
    for name, scenario in SCENARIOS.items():
        rates = vars(simulate(scenario, replicates)).values()
        print(f"{name:44}" + "".join(f"{rate:10.1%}" for rate in rates), flush=True)


if __name__ == "__main__":
    main()
