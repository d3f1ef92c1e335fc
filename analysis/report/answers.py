"""Each task's answer in plain sentences: which mode to use, how, and what it gains."""

from dataclasses import dataclass
from math import inf
from statistics import median_high

from analysis.output.words import (
    ABSENT,
    amount,
    count,
    interval,
    listing,
    number,
    ratio_interval,
    size,
)
from analysis.report.build import Report
from analysis.report.recipes import in_words
from analysis.report.sections import Section
from analysis.report.targets import Speedup
from analysis.report.tuning import MISS
from analysis.report.verdicts import is_lost_to_correction, sequential_hint

MOST_ANSWERS = 4
"""With more tasks than this, a table of their leaders comes first."""
MOST_SENTENCES = 6
"""With more verdicts than this, tables hold them, and their sentences are a step away."""
TERMS = (
    "A mode is an optimizer with its settings, and the baseline is the mode that the others are "
    "compared with. A seed is one repeat of a run. A 95% interval holds the true value in 19 "
    "studies of 20."
)

_MEANINGS = {
    "better": "That is better, beyond chance.",
    "worse": "That is worse, beyond chance.",
    "equivalent": "That is equivalent: within ±{margin}, the margin below which a difference "
    "does not matter.",
    "undecided": "That is undecided: {doubt}.",
    "incomplete": "That is incomplete: some trials have no result.",
}
_OTHER_SCORES = {"perplexity": "perplexity {}", "bits_per_byte": "{} bits per byte"}


@dataclass(frozen=True)
class Answer:
    task: str
    headline: str
    facts: tuple[tuple[str, str], ...]
    """A label and a sentence or two."""


def answer(section: Section) -> Answer:
    task, best = section.task, section.leader.mode
    if best is None:
        why = "yet" if section.report.provisional else "for all its seeds"
        return Answer(task.name, f"On {task.name}, no mode has a score {why}.", ())
    facts = {
        "Rivals": _rivals(section),
        "Diverged": _divergence(section),
        "Settings": _settings(section, best),
    }
    # What the best mode gains over the baseline; or, if it is the baseline, how near the next is.
    scored = [row.mode for row in section.ranking if row.mean is not None]
    if mode := next((name for name in scored if name != section.report.baseline), None):
        facts |= {
            "Score": _score(section, mode),
            "Time": _time(section, mode),
            "Memory": _memory(section, mode),
        }
    facts["Seeds"] = _stopping(section)
    return Answer(task.name, _headline(section), tuple(fact for fact in facts.items() if fact[1]))


def open_questions(report: Report) -> str:
    """The way on from undecided verdicts, for where their own sentences are not shown."""
    needed = [row.seeds_needed for row in report.verdicts if row.seeds_needed]
    if not needed or report.provisional or report.manifest.imported_from or report.manifest.looks:
        return ""
    return (
        f"More seeds would decide {count(len(needed), 'undecided verdict')}. "
        f"{sequential_hint(median_high(needed), 'a comparison')}"
    )


def _headline(section: Section) -> str:
    task, best = section.task, section.ranking[0]
    others = [
        _OTHER_SCORES[row.metric].format(number(row.mean, 3))
        for row in section.report.scores
        if (row.mode, row.split) == (best.mode, "test")
        and row.metric in _OTHER_SCORES.keys() - {task.metric}
    ]
    score = number(best.mean, section.decimals) + (f" ({', '.join(others)})" if others else "")
    alone = sum(row.mean is not None for row in section.ranking) == 1
    rank = "this" if alone else "the highest" if task.direction == "max" else "the lowest"
    so_far = " so far" if section.report.provisional else ""
    rivals = [row for row in section.ranking if row.mode not in section.leader.incomplete]
    if (max if task.direction == "max" else min)(row.mean or 0 for row in rivals) != best.mean:
        so_far += " on the seeds that the modes share"
    return (
        f"On {task.name}, {best.mode} has {rank} mean {section.metric()}{so_far}: {score} "
        f"over {count(best.n, 'seed' if section.report.manifest.paired else 'run')}."
    )


def _rivals(section: Section) -> str:
    leader = section.leader
    behind = [
        row.mode
        for row in section.ranking
        if row.mode not in (*section.leading, *leader.incomplete)
    ]
    sentences = []
    if leader.indistinguishable:
        gaps = "its gap" if len(leader.indistinguishable) == 1 else "their gaps"
        sentences.append(
            f"{listing(leader.indistinguishable, 8)} cannot be told from it: {gaps} could be "
            "chance, or too small to matter."
        )
    if behind:
        sentences.append(f"It is ahead of {listing(behind, 8)}, beyond chance.")
    if leader.incomplete:
        sentences.append(f"Not ranked, for lack of results: {listing(leader.incomplete, 8)}.")
    return " ".join(sentences)


def _divergence(section: Section) -> str:
    """A leading mode that diverges is no safe choice, whatever its score."""
    diverged = [
        f"{row.mode} on {row.diverged} of {count(row.diverged + row.finished, 'seed')}"
        for row in section.report.costs
        if row.diverged and row.mode in section.leading
    ]
    if not diverged:
        return ""
    return f"{listing(diverged, 8)}. Such a run is scored at its best weights before that."


def _stopping(section: Section) -> str:
    manifest = section.report.manifest
    if not manifest.looks or section.report.provisional:
        return ""
    taken = sum(row.finished + row.diverged + row.failed for row in section.report.costs)
    return (
        f"Each comparison stopped once it was decided, or at {manifest.looks[-1]} seeds: {taken:,} "
        f"trials of a possible {manifest.looks[-1] * len(manifest.modes):,}. Verdicts and the "
        "intervals here allow for that. Means are only descriptive."
    )


def _settings(section: Section, mode: str) -> str:
    row = next((row for row in section.report.settings if row.mode == mode), None)
    if row is None:
        return "" if section.report.manifest.imported_from else "Not searched."
    search = next((one for one in section.report.tuning if one.mode == mode and one.chosen), None)
    if search is None:
        return f"{_capital(in_words(row.values))}; not searched."
    chosen = in_words({name: row.values[name] for name in row.searched})
    rest = in_words({name: one for name, one in row.values.items() if name not in row.searched})
    text = f"{_capital(chosen)}, the best of {search.candidates} tried on the validation set"
    text += f"; also {rest}." if rest else "."
    if search.sensitivity is not None:
        cost = number(search.sensitivity, section.decimals)
        text += f" A learning rate {MISS} times off costs about {cost} in {section.task.metric}."
    return text


def _score(section: Section, mode: str) -> str:
    report, decimals = section.report, section.decimals
    [row] = [row for row in section.primary() if row.mode == mode]
    [verdict] = [verdict for verdict in report.verdicts if verdict.mode == mode]
    if row.mean_difference is None:
        return f"The baseline, {report.baseline}, has no score to compare with."
    difference = number(row.mean_difference, decimals, "+")
    if row.ci_low is not None:
        difference += f" (95% interval {interval(row.ci_low, row.ci_high, decimals)})"
    who = mode if mode == section.leader.mode else f"The runner-up, {mode},"
    margin, diverged = verdict.margin or 0, {row.mode: row.diverged for row in report.costs}
    doubt = "these runs show neither a difference nor that there is none"
    if diverged[mode] > diverged[report.baseline]:
        doubt = "it diverged more often"
    elif verdict.seeds_needed and is_lost_to_correction(row, margin):
        doubt = "among this study's comparisons, such an interval can be chance"
    meaning = _MEANINGS[verdict.verdict].format(margin=f"{margin:.3g}", doubt=doubt)
    uneven = f" But only {verdict.only_tuned} was tuned." if verdict.only_tuned else ""
    return f"{who} scores {difference} against the baseline, {report.baseline}. {meaning}{uneven}"


def _time(section: Section, mode: str) -> str:
    sentences = (_budget_needed(section, mode), _sooner(section, mode), _seconds(section, mode))
    return " ".join(filter(None, sentences))


def _budget_needed(section: Section, mode: str) -> str:
    for row in section.report.budget_speedups:
        if (row.task, row.mode) == (section.task.name, mode) and row.speedup is not None:
            about = {"lower": "more than", "upper": "at most"}.get(row.bound, "about")
            span = ratio_interval(row.ci_low, row.ci_high)
            return (
                f"To match the final score of {mode}, {row.baseline} needs {about} "
                f"{amount(row.baseline_budget)} {row.unit}, or {row.speedup:.2f} times as many"
                f"{'' if span == ABSENT else f' (95% interval {span})'}."
            )
    return ""


def _sooner(section: Section, mode: str) -> str:
    """To the hardest of the task's targets that all the mode's runs met, or else the baseline's."""
    report, metric = section.report, section.metric("validation")
    sign = 1 if section.task.direction == "max" else -1
    own = [row for row in report.speedups if row.mode == mode and row.bound in ("exact", "lower")]
    rows = own or [row for row in report.catch_ups if row.mode == mode]
    if not rows:
        return ""
    target = max((row.target for row in rows), key=lambda value: sign * value)
    by_clock = {row.clock: row for row in rows if row.target == target}
    first, seconds = by_clock[section.clock], by_clock.get("train_seconds")
    goal = f"The target is a {metric} of {target:g}."
    if not own:
        level = number(target, section.decimals)
        goal = f"Every run of {report.baseline} reaches a {metric} of {level}."
    if first.bound not in ("exact", "lower"):
        return f"{goal} Not every run of {mode} does."
    if first.speedup is None:
        return ""
    shown = [(first, section.unit)]
    if seconds and seconds.speedup is not None and _is_timed(section, mode):
        shown.append((seconds, "seconds"))
    text = f"{goal} {mode} gets there {' and '.join(_gain(*one) for one in shown)}"
    text += f"; some runs of {report.baseline} never do." if first.bound == "lower" else "."
    if unsure := [unit for row, unit in shown if (row.ci_low or 0) <= 1 <= (row.ci_high or inf)]:
        which = "" if len(unsure) == len(shown) else f" in {unsure[0]}"
        text += f" The difference{which} could be chance."
    return text if own else f"{text} That level comes from the results, so this is descriptive."


def _gain(row: Speedup, unit: str) -> str:
    ratio, low, high = row.speedup or 1, row.ci_low, row.ci_high
    word, bound = "sooner", "at least "
    if ratio < 1:
        word, bound, ratio = "later", "at most ", 1 / ratio
        if low is not None:
            low, high = 1 / high if high else 0, 1 / low if low else None
    span = "" if low is None else f" (95% interval {ratio_interval(low, high)})"
    gain = "equally soon" if f"{ratio:.2f}" == "1.00" else f"{ratio:.2f}x {word}"
    return f"{bound if row.bound == 'lower' else ''}{gain} in {unit}{span}"


def _is_timed(section: Section, mode: str) -> bool:
    """Whether the mode's seconds can be compared with the baseline's."""
    return any(
        row.mode == mode and row.timed_alike and row.overhead is not None
        for row in section.report.costs
    )


def _seconds(section: Section, mode: str) -> str:
    if not _is_timed(section, mode):
        return ""
    seconds = {row.mode: amount(row.train_seconds) for row in section.report.costs}
    baseline = section.report.baseline
    return f"A run of {mode} trains for {seconds[mode]} s, against {seconds[baseline]} s."


def _memory(section: Section, mode: str) -> str:
    costs, baseline = {row.mode: row for row in section.report.costs}, section.report.baseline
    ours, theirs = costs[mode], costs[baseline]
    if ours.optimizer_state_bytes is None or theirs.optimizer_state_bytes is None:
        return ""
    text = (
        f"{mode} keeps {size(ours.optimizer_state_bytes)} of optimizer state, "
        f"against {size(theirs.optimizer_state_bytes)} for {baseline}."
    )
    if ours.peak_memory_bytes and theirs.peak_memory_bytes and ours.device == theirs.device:
        text += (
            f" Its trials peak at {size(ours.peak_memory_bytes)}, "
            f"against {size(theirs.peak_memory_bytes)}."
        )
    sound = [name for name in section.leading if not costs[name].diverged]
    states = {name: costs[name].optimizer_state_bytes for name in sound}
    known = {name: state for name, state in states.items() if state is not None}
    lightest = min(known, key=known.__getitem__, default=None)
    if lightest and known[lightest] < min(ours.optimizer_state_bytes, theirs.optimizer_state_bytes):
        text += f" Of the leading modes, {lightest} keeps the least: {size(known[lightest])}."
    return text


def _capital(text: str) -> str:
    """A setting's own name keeps its case."""
    return f"L{text[1:]}" if text.startswith("learning rate") else text
