"""All that keeps a table from being used, told in one message with the options that mend it."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..io.table import Table

_FAULTS_SHOWN = 10


@dataclass(frozen=True)
class Fault:
    text: str  # where it is, what it is, and the ways out
    option: str | None = None  # one that gets past it


def column_fault(table: Table, column: int, error: object) -> Fault:
    """Of a column that could be left out. The error ends in the other ways out."""
    if not table.is_file:
        return Fault(f"{error}, or leave the column out")
    option = f"--ignore {table.choice(column)}"
    return Fault(f"{error}, or leave the column out with {option}", option)


def refuse(source: str, faults: Sequence[Fault]) -> None:
    """Raise, unless there are no faults."""
    if len(faults) == 1:
        raise ValueError(faults[0].text)
    if not faults:
        return
    texts = [fault.text.removeprefix(source).lstrip(",: ") for fault in faults[:_FAULTS_SHOWN]]
    message = f"{source} has {len(faults):,} problems."
    message += "".join(f" ({at}) {text}." for at, text in enumerate(texts, start=1))
    if len(faults) > _FAULTS_SHOWN:
        message += f" And {len(faults) - _FAULTS_SHOWN:,} more."
    if options := [fault.option for fault in faults if fault.option]:
        scope = "all" if len(options) == len(faults) else str(len(options))
        message += f" To get past {scope} of them, add: {' '.join(options)}"
    raise ValueError(message)
