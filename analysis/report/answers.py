"""Each task's answer in plain sentences: which mode to use, how, and what it gains."""

from dataclasses import dataclass

from analysis.output.words import amount, count, interval, listing, number, ratio_interval, size
from analysis.report.recipes import in_words
from analysis.report.sections import Section
from analysis.report.targets import Speedup
from analysis.report.tuning import MISS

MOST_ANSWERS = 4
"""With more tasks than this, a table of their leaders comes first."""

_MEANINGS = {
    "better": "That is better, beyond chance.",
    "worse": "That is worse, beyond chance.",
    "equivalent": "That is equivalent: within ±{margin}, the margin below which a difference "
    "does not matter.",
    "undecided": "That is undecided: these runs show neither a difference nor that there is none.",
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
    facts = {"Rivals": _rivals(section), "Settings": _settings(section, best)}
    # What the best mode gains over the baseline; or, if it is the baseline, how near the next is.
    scored = [row.mode for row in section.ranking if row.mean is not None]
    if mode := next((name for name in scored if name != section.report.baseline), None):
        facts |= {
            "Score": _score(section, mode),
            "Time": " ".join(filter(None, [_sooner(section, mode), _seconds(section, mode)])),
            "Memory": _memory(section, mode),
        }
    return Answer(task.name, _headline(section), tuple(fact for fact in facts.items() if fact[1]))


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
    rank = "a" if alone else "the highest" if task.direction == "max" else "the lowest"
    so_far = " so far" if section.report.provisional else ""
    rivals = [row for row in section.ranking if row.mode not in section.leader.incomplete]
    if (max if task.direction == "max" else min)(row.mean or 0 for row in rivals) != best.mean:
        so_far += " on the seeds that the modes share"
    return (
        f"On {task.name}, {best.mode} has {rank} mean test {task.metric}{so_far}: {score} "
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


def _settings(section: Section, mode: str) -> str:
    row = next((row for row in section.report.settings if row.mode == mode), None)
    if row is None:
        return ""
    search = next((one for one in section.report.tuning if one.mode == mode and one.chosen), None)
    if search is None:
        return f"{_capital(in_words(row.values))}. They were not searched."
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
    meaning = _MEANINGS[verdict.verdict].format(margin=f"{verdict.margin or 0:.3g}")
    return f"{who} scores {difference} against the baseline, {report.baseline}. {meaning}"


def _sooner(section: Section, mode: str) -> str:
    """To the hardest of the task's targets that all the mode's runs met, or else the baseline's."""
    report, task = section.report, section.task
    sign = 1 if task.direction == "max" else -1
    own = [row for row in report.speedups if row.mode == mode and row.bound in ("exact", "lower")]
    rows = own or [row for row in report.catch_ups if row.mode == mode]
    if not rows:
        return ""
    target = max((row.target for row in rows), key=lambda value: sign * value)
    by_clock = {row.clock: row for row in rows if row.target == target}
    goal = f"a validation {task.metric} of {target:g}"
    if not own:
        goal = f"a validation {task.metric} of {number(target, section.decimals)}"
        goal += f", which every {report.baseline} run reaches,"
    first = by_clock[section.clock]
    if first.bound not in ("exact", "lower"):
        return f"Some runs of {mode} never reach {goal.rstrip(',')}."
    if first.speedup is None:
        return ""
    gains = [_gain(first, section.unit)]
    seconds = by_clock.get("train_seconds")
    if seconds and seconds.speedup is not None and _is_timed(section, mode):
        gains.append(_gain(seconds, "seconds"))
    why = f", as some {report.baseline} runs never do" if first.bound == "lower" else ""
    return f"{mode} reaches {goal} {' and '.join(gains)}{why}."


def _gain(row: Speedup, unit: str) -> str:
    ratio, low, high = row.speedup or 1, row.ci_low, row.ci_high
    word, bound = "sooner", "at least "
    if ratio < 1:
        word, bound, ratio = "later", "at most ", 1 / ratio
        if low is not None:
            low, high = 1 / high if high else 0, 1 / low if low else None
    span = "" if low is None else f" (95% interval {ratio_interval(low, high)})"
    return f"{bound if row.bound == 'lower' else ''}{ratio:.2f}x {word} in {unit}{span}"


def _is_timed(section: Section, mode: str) -> bool:
    """Whether the mode's seconds can be compared with the baseline's."""
    return any(row.mode == mode and row.overhead is not None for row in section.report.costs)


def _seconds(section: Section, mode: str) -> str:
    if not _is_timed(section, mode):
        return ""
    seconds = {row.mode: amount(row.train_seconds) for row in section.report.costs}
    baseline = section.report.baseline
    return f"A whole run of {mode} takes {seconds[mode]} s, against {seconds[baseline]} s."


def _memory(section: Section, mode: str) -> str:
    costs, baseline = {row.mode: row for row in section.report.costs}, section.report.baseline
    ours, theirs = costs[mode], costs[baseline]
    if ours.optimizer_state_bytes is None or theirs.optimizer_state_bytes is None:
        return ""
    text = (
        f"{mode} keeps {size(ours.optimizer_state_bytes)} of optimizer state, "
        f"against {size(theirs.optimizer_state_bytes)} for {baseline}."
    )
    if ours.peak_memory_bytes and theirs.peak_memory_bytes and _is_timed(section, mode):
        text += (
            f" Its trials peak at {size(ours.peak_memory_bytes)}, "
            f"against {size(theirs.peak_memory_bytes)}."
        )
    states = {name: costs[name].optimizer_state_bytes for name in section.leading}
    known = {name: state for name, state in states.items() if state is not None}
    if known and (lightest := min(known, key=known.__getitem__)) not in (mode, baseline):
        text += f" Of the leading modes, {lightest} keeps the least: {size(known[lightest])}."
    return text


def _capital(text: str) -> str:
    """A setting's own name keeps its case."""
    return f"L{text[1:]}" if text.startswith("learning rate") else text
