"""A comparison's verdicts as a table."""

from ..gate.verdicts import CONFIDENCE, WORDS, Change, Comparison
from ..units import time_text
from .tables import TextTable


def _percent(share: float) -> str:
    return f"{share:+.1%}" if share < 100 else "over +10,000%"


def _row(each: Change) -> list[str]:
    verdict = WORDS[each.verdict] + " (raw times)" * each.weak
    figures = [_percent(each.change), f"{_percent(each.low)} to {_percent(each.high)}"]
    if each.stopped_short:
        verdict, figures = f"{verdict}: stopped short of the solution", ["", ""]
    times = [time_text(each.old_seconds), time_text(each.new_seconds)]
    return [each.case, each.entry, verdict, *times, *figures]


def changes_table(comparison: Comparison, more_rounds: str) -> TextTable:
    counts = {word: comparison.count(verdict) for verdict, word in WORDS.items()}
    notes = [
        *comparison.notes,
        f"interval: all of them hold together with {CONFIDENCE:.0%} confidence.",
        *(f"Not judged, for lack of a counterpart or of rounds: {e}" for e in comparison.unjudged),
    ]
    if counts["too noisy"]:
        notes.append(f"too noisy: it may have changed. Try {more_rounds} or a quieter machine.")
    notes.append(f"Regressions: {counts['slower']} of {len(comparison.changes)}.")
    title = ", ".join(f"{count} {word}" for word, count in counts.items() if count)
    headings = ["case", "entry", "verdict", "old", "new", "change", "interval"]
    return TextTable(title, headings, list(map(_row, comparison.changes)), 3, notes)
