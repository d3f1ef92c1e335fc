"""Tables of paired differences in final scores."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from analysis.output.table import Column, Table, label
from analysis.output.words import decimals_for, interval, listing, number, p_value, percent
from analysis.report.comparisons import Comparison, decimals_of
from analysis.report.resampling import Tradeoff
from analysis.report.sections import Section
from analysis.report.tables.columns import MODE, SEEDS, training, training_amount

_RECORD = Column(
    "won-lost", lambda row: f"{row.wins}-{row.losses}" if row.wins + row.losses else ""
)
_STOPPING = (
    "Seeds stopped once a comparison was decided. Intervals and p-values of differences allow for "
    "that; means, deviations, counts and ranks are only descriptive."
)
_LANGUAGE = {"loss": "loss", "perplexity": "perplexity", "bits_per_byte": "bits per byte"}


def differences(section: Section, split: str, split_name: str) -> Table:
    """Every mode, in the order of the ranking, with its difference from the baseline."""
    report, task = section.report, section.task
    compared = {row.mode: row for row in section.primary(split)}
    own = {
        row.mode: row for row in report.scores if (row.split, row.metric) == (split, task.metric)
    }
    decimals = section.decimals if split == "test" else decimals_of(compared.values())
    columns = [MODE, *_paired(lambda _: decimals), _RECORD]
    if split == "test":
        verdicts = {verdict.mode: verdict for verdict in report.verdicts}
        compared = {m: replace(row, p_holm=verdicts[m].p_holm) for m, row in compared.items()}
        columns += [
            Column("verdict", lambda row: verdicts[row.mode].verdict, numeric=False),
            Column("only tuned", lambda row: verdicts[row.mode].only_tuned or "", numeric=False),
        ]

    def cells(mode: str) -> tuple[str, ...]:
        n, mean = (own[mode].n, own[mode].mean) if mode in own else (0, None)
        rest = ["baseline", *[""] * len(columns[4:])]
        if mode in compared:
            rest = [str(column.cell(compared[mode])) for column in columns[3:]]
        return mode, str(n), number(mean, decimals), *rest

    modes = [row.mode for row in section.ranking if own or (split == "test" and compared)]
    leading = [at for at, mode in enumerate(modes) if mode in section.leading and split == "test"]
    better = "higher" if task.direction == "max" else "lower"
    note = (
        "Bold marks the best mean and the modes that cannot be told from it. A difference is the "
        f"mode minus {report.baseline}. Holm p is its p-value, corrected for the number of "
        "comparisons; the interval is not corrected."
    )
    if report.manifest.paired:
        note += " Won-lost counts the seeds on which the mode was ahead and behind."
    if report.manifest.looks:
        note += f" {_STOPPING}"
    return Table(
        f"{task.name}: {section.metric(split_name)} against {report.baseline} ({better} is better)",
        tuple(columns),
        tuple(map(cells, modes)),
        note if compared and split == "test" else "",
        frozenset((row, column) for row in leading for column in (0, 2)),
    )


def language(section: Section) -> Table:
    means = {
        (row.mode, row.metric): row.mean for row in section.report.scores if row.split == "test"
    }

    def column(metric: str) -> Column:
        decimals = decimals_for(mean for (_, name), mean in means.items() if name == metric)
        return Column(
            _LANGUAGE[metric], lambda row: number(means.get((row.mode, metric)), decimals)
        )

    return Table.of(
        f"{section.task.name}: mean test loss, perplexity and bits per byte",
        [row for row in section.ranking if (row.mode, "perplexity") in means],
        [MODE, *map(column, _LANGUAGE)],
        "Loss and perplexity are per token. Only bits per byte compares across tokenizers.",
    )


def all_metrics(section: Section) -> Table:
    groups = defaultdict(list)
    for row in section.report.comparisons:
        if "/" not in row.split:
            groups[row.split, row.metric].append(row)
    decimals = {kind: decimals_of(rows) for kind, rows in groups.items()}
    return Table.of(
        f"{section.task.name}: every metric against {section.report.baseline}",
        [row for rows in groups.values() for row in rows],
        [
            *(label("split"), label("metric"), MODE),
            *_paired(lambda row: decimals[row.split, row.metric]),
            Column("p", lambda row: p_value(row.p_value)),
            Column("sign-flip p", lambda row: p_value(row.p_permutation)),
            Column("effect size", lambda row: number(row.effect_size, 2, "+")),
            _RECORD,
        ],
        "Holm's family is every task and mode, for one split and metric. The sign-flip p comes "
        "from a permutation test, and the effect size is the mean difference over its deviation."
        + (f" {_STOPPING}" if section.report.manifest.looks else ""),
    )


def hindsight(section: Section) -> Table:
    rows = section.report.hindsight
    table = _tradeoffs(section, "resampling against the best fixed optimizer in hindsight", rows)
    sizes = listing(row.baseline_modes for row in rows)
    spent = listing(training_amount(section, row.baseline_cost) for row in rows)
    return replace(
        table,
        note=f"{table.note} The share is of the full search, which trains {sizes} candidates alone "
        f"for {spent}. The best is picked by its mean "
        "test score, which favours it.",
    )


def scouts(section: Section) -> Table:
    return _tradeoffs(section, "short scouts against the longest", section.report.scouts)


def _tradeoffs(section: Section, title: str, rows: Sequence[Tradeoff]) -> Table:
    decimals = section.decimals
    seeds, _, *difference = _paired(lambda _: decimals)
    cost = training(section, "cost", "cost")
    share = Column("cost share", lambda row: percent(row.cost_share))
    return Table.of(
        f"{section.task.name}: {title}",
        rows,
        [MODE, label("against", "baseline"), seeds, *difference, cost, share],
        f"Differences are in {section.metric()}, costs in {section.unit}.",
    )


def _paired(decimals: Callable[[Comparison], int]) -> list[Column]:
    return [
        SEEDS,
        Column("mean", lambda row: number(row.mean, decimals(row))),
        Column("difference", lambda row: number(row.mean_difference, decimals(row), "+")),
        Column("95% interval", lambda row: interval(row.ci_low, row.ci_high, decimals(row))),
        Column("Holm p", lambda row: p_value(row.p_holm)),
    ]
